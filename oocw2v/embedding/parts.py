"""A document's vector is the weighted mean of its parts'. Most have only one.

It has more if it is very long, or if its key is repeated.
"""

from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats


class Parts(NamedTuple):
    vectors: Floats
    weights: Array  # float64; 0 for a part with no known word, whose vector is zero

    def taken(self, chosen: Array) -> "Parts":
        return Parts(self.vectors[chosen], self.weights[chosen])


def are_first(owners: Array, documents: int) -> Array:
    """Which parts begin a document. Those are numbered as they appear, after so many others."""
    highest_before = np.maximum.accumulate(np.append(documents - 1, owners))[:-1]
    firsts: Array = owners > highest_before
    return firsts


def add_later(documents: Parts, owners: Array, later: Parts) -> None:
    """Fold parts into the documents that they belong to, in place and one after another."""
    vectors, weights = documents
    for owner, vector, weight in zip(owners.tolist(), *later, strict=True):
        if weight:
            weights[owner] += weight
            vectors[owner] += np.float32(weight / weights[owner]) * (vector - vectors[owner])
