"""Stripes whose tokens are bags of rows: a word's own, and those of its n-grams."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oocw2v.backend import Subwords
from oocw2v.base.arrays import Array, Ids
from oocw2v.base.jit import FLOAT, compiled, helper, reads, writes
from oocw2v.base.rowset import RowSet
from oocw2v.base.workspace import refuse_strays
from oocw2v.corpus.ngrams import Bags, bags_of
from oocw2v.methods.common.spellings import Spellings, distinct_in
from oocw2v.methods.common.stripes import Extended, Stripes, rows_in
from oocw2v.options import Settings
from oocw2v.paging.schedule import Layout, Loaded, Place
from oocw2v.store.journal import Journal
from oocw2v.store.ngrams import NGRAMS

# The words of a stripe are trained apart, so their changes to an n-gram that they share would add
# up and overshoot. It takes the sum of at most this many; of more, as many times their mean.
CROWD = float(os.environ.get("CROWD", 4))
_COUNTERS = 1 << 16  # a stripe's n-grams are counted by their low bits, which seldom clash


@helper
def _bits_set(bits: int) -> int:
    """For a number that is not negative. LLVM makes one instruction of it."""
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@compiled(reads("int64"), reads("int32"), writes("int32"))
def _rank(words: Array, before: Array, buckets: Array) -> None:
    """`RowSet.ranks`, in place."""
    for i in range(len(buckets)):
        word, lower = buckets[i] >> 6, ~(-1 << (buckets[i] & 63))
        buckets[i] = before[word] + _bits_set(words[word] & lower)


@compiled(reads("int32"), reads("int32"), FLOAT, writes("int32"), writes("float32"))
def _share(ngrams: Array, edges: Array, crowd: float, counters: Array, shares: Array) -> None:
    for stripe in range(len(edges) - 1):
        own, out = ngrams[edges[stripe] : edges[stripe + 1]], shares[edges[stripe] :]
        for ngram in own:
            counters[ngram & _COUNTERS - 1] += 1
        for i in range(len(own)):
            out[i] = min(
                np.float32(1), np.float32(crowd) / np.float32(counters[own[i] & _COUNTERS - 1])
            )
        for ngram in own:
            counters[ngram & _COUNTERS - 1] = 0


def ranked_bags(keys: bytes, settings: Settings, buckets: RowSet) -> Bags:
    """The keys' n-grams as rows of a table that has only these buckets."""
    bags = bags_of(keys, settings)
    words, before = buckets.index
    _rank(words.view(np.int64), before, bags.ngrams)
    return bags


class BagStripes(Extended):
    def __init__(
        self,
        journal: Journal,
        settings: Settings,
        stripes: Stripes,
        spellings: Spellings,
        buckets: RowSet,
        layout: Layout,
    ) -> None:
        super().__init__(stripes, f"{stripes.kernel}-subwords", NGRAMS, layout, len(buckets))
        self._settings, self._spellings, self._buckets = settings, spellings, buckets
        self._work = journal.store.work

    def _bags(self, start: int, end: int) -> Bags:
        stripes = self._stripes.places(start, end).tolist()
        keys = b"".join(map(self._spellings.of, stripes))
        return ranked_bags(keys, self._settings, self._buckets)

    def ids(self, start: int, end: int) -> Mapping[str, Ids]:
        return rows_in(*self._stripes.read(start, end)) | {NGRAMS: self._bags(start, end).ngrams}

    def load(self, start: int, end: int, place: Place) -> Loaded:
        text, pools = self._stripes.read(start, end)
        by_slot, tokens = self._stripes.windows(start, text, pools, place)
        found, bags = distinct_in(text.reshape(end - start, -1)), self._bags(start, end)
        spelt = np.array([len(bags.starts) - 1])
        refuse_strays(spelt, len(found.rows), len(found.rows) + 1, self._work)

        words = place("input", found.rows)
        keep = np.append(by_slot.keep, np.float32(1)).take(words, mode="clip")
        shares = np.empty(len(bags.ngrams), np.float32)
        _share(bags.ngrams, bags.starts[found.firsts], CROWD, np.zeros(_COUNTERS, np.int32), shares)
        page = Subwords(
            text=replace(by_slot, contexts=found.places.reshape(text.shape), keep=keep),
            firsts=found.firsts,
            words=words,
            starts=bags.starts,
            ngrams=place(NGRAMS, bags.ngrams),
            shares=shares,
        )
        return Loaded(page, end, tokens)
