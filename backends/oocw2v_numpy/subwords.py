"""What a page of subwords means: each stripe trains its bags' vectors as if they were rows."""

from collections.abc import Mapping

import numpy as np

from oocw2v.backend import Subwords, Tally, Task
from oocw2v.base.arrays import Floats
from oocw2v_numpy.windows import train_windows


def train_subwords(task: Task, tables: Mapping[str, Floats], page: Subwords) -> Tally:
    """For each stripe: make the vectors, train them, and hand their changes back to the rows."""
    inputs, ngrams, tally = tables["input"], tables["ngrams"], Tally()
    for number in range(len(page.firsts) - 1):
        bags = range(page.firsts[number], page.firsts[number + 1])
        members = [slice(page.starts[bag], page.starts[bag + 1]) for bag in bags]
        before = inputs[page.words[bags]]
        for vector, own in zip(before, members, strict=True):
            vector += ngrams[page.ngrams[own]].sum(axis=0) / (len(page.ngrams[own]) + 1)

        vectors = before.copy()
        tally += train_windows(task, {**tables, "input": vectors}, page.stripe(number))

        changes = (vectors - before) * page.gains[bags, None]
        for bag, own, change in zip(bags, members, changes, strict=True):
            shares = page.shares[own].astype(change.dtype)
            np.add.at(ngrams, page.ngrams[own], np.outer(shares, change))
            inputs[page.words[bag]] += (1 - shares.sum() / (len(shares) + 1)) * change
    return tally
