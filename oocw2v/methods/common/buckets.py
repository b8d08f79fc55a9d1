"""The buckets that a run trains, and the row that each has in the run's table."""

import numpy as np

from oocw2v.base.arrays import Array, Ids
from oocw2v.base.jit import compiled, helper, reads, writes
from oocw2v.base.rowset import RowSet
from oocw2v.corpus.ngrams import Bags, bags_of, bytes_at_once
from oocw2v.methods.common.spellings import RowKeys
from oocw2v.options import Settings

MOST_ORDERED = 1 << 21  # buckets; the order takes 4 bytes for each
ORDERING_KEYS = 1 << 17


@helper
def _bits_set(bits: int) -> int:
    """For a number that is not negative. LLVM makes one instruction of it."""
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@compiled(reads("int64"), reads("int32"), reads("int32"), writes("int32"))
def _to_rows(words: Array, before: Array, order: Array, buckets: Array) -> None:
    """In place: `RowSet.ranks`, and then their places in the order, if there is one."""
    for i in range(len(buckets)):
        word, lower = buckets[i] >> 6, ~(-1 << (buckets[i] & 63))
        rank = before[word] + _bits_set(words[word] & lower)
        buckets[i] = order[rank] if len(order) else rank


class Buckets:
    """Rows are in the order in which the first keys name them, so that a word's lie together.

    That takes over a third off the wait for memory. Too many buckets keep the order of their
    numbers.
    """

    def __init__(self, members: RowSet, keys: RowKeys, settings: Settings) -> None:
        self.members, self._settings = members, settings
        self._order = np.zeros(0, np.int32)
        if len(members) <= MOST_ORDERED:
            self._order = self._by_first_use(keys)

    def _by_first_use(self, keys: RowKeys) -> Ids:
        order, placed = np.full(len(self.members), -1, np.int32), 0
        for span in keys.spans(0, min(len(keys), ORDERING_KEYS), bytes_at_once(self._settings)):
            ranks = self.bags(keys.between(*span)).ngrams
            fresh, firsts = np.unique(ranks[order[ranks] < 0], return_index=True)
            order[fresh[firsts.argsort()]] = np.arange(placed, placed + len(fresh))
            placed += len(fresh)
        order[order < 0] = np.arange(placed, len(order), dtype=np.int32)
        return order

    def __len__(self) -> int:
        return len(self.members)

    def rows(self, start: int, end: int) -> Array:
        """Those of a span of the members."""
        return self._order[start:end] if len(self._order) else np.arange(start, end)

    def bags(self, keys: bytes) -> Bags:
        """The keys' n-grams as rows."""
        bags = bags_of(keys, self._settings)
        words, before = self.members.index
        _to_rows(words.view(np.int64), before, self._order, bags.ngrams)
        return bags
