"""A set of row numbers at a bit for each possible row, which can number its members in order."""

import numpy as np

from oocw2v.base.arrays import Array, Ids, spans
from oocw2v.base.disk import Readable, batches

_ONE = np.uint64(1)
_WORDS_AT_ONCE = 1 << 14


class RowSet:
    """It is also `Readable`, as its members in order."""

    dtype = np.dtype("<i4")

    def __init__(self, rows: int) -> None:
        """Empty, with room for the numbers below `rows`."""
        self._words = np.zeros(rows // 64 + 1, "<u8")
        self._counted: Array | None = None

    def add(self, rows: Array) -> None:
        """Negative numbers are passed over."""
        rows = rows[rows >= 0]
        np.bitwise_or.at(self._words, rows >> 6, _ONE << (rows & 63).astype(np.uint64))
        self._counted = None

    def add_all(self, rows: Readable) -> None:
        for _, part in batches(rows, 1 << 20):
            self.add(part)

    def add_below(self, end: int) -> None:
        self._words[: end >> 6] = np.iinfo(np.uint64).max
        self.add(np.arange(end & ~63, end))

    def discard(self, rows: Array) -> None:
        rows = rows[rows >= 0]
        np.bitwise_and.at(self._words, rows >> 6, ~(_ONE << (rows & 63).astype(np.uint64)))
        self._counted = None

    def keep_first(self, count: int) -> None:
        if count < len(self):
            end = int(self.read(count, count + 1)[0])
            self._words[(end >> 6) + 1 :] = 0
            self.discard(np.arange(end, (end | 63) + 1))

    def has(self, rows: Array) -> Array:
        """Whether each is a member, which no negative number is."""
        bits = self._words[np.maximum(rows, 0) >> 6] >> (rows & 63).astype(np.uint64) & _ONE
        found: Array = (bits == _ONE) & (rows >= 0)
        return found

    @property
    def _before(self) -> Array:
        """The members before each word, and then all of them."""
        if self._counted is None:
            self._counted = np.zeros(len(self._words) + 1, np.int32)
            np.cumsum(np.bitwise_count(self._words), dtype=np.int32, out=self._counted[1:])
        return self._counted

    @property
    def index(self) -> tuple[Array, Array]:
        """For compiled code: the bits, 64 to a word, and the members before each."""
        return self._words, self._before

    def __len__(self) -> int:
        return int(self._before[-1])

    def ranks(self, rows: Array) -> Ids:
        """How many members lie below each row; -1 for a negative one."""
        words, lower = rows >> 6, (_ONE << (rows & 63).astype(np.uint64)) - _ONE
        lower &= self._words[words]
        ranks: Ids = self._before[words] + np.bitwise_count(lower)
        ranks[rows < 0] = -1
        return ranks

    def read(self, start: int, end: int) -> Ids:
        first = int(self._before.searchsorted(np.int32(start), "right")) - 1
        last = int(self._before.searchsorted(np.int32(min(end, len(self)))))
        parts = [np.zeros(0, np.int32)]
        for low, high in spans(last - first, _WORDS_AT_ONCE):
            words = first + low + np.flatnonzero(self._words[first + low : first + high])
            bits = np.flatnonzero(np.unpackbits(self._words[words].view("u1"), bitorder="little"))
            parts.append((64 * words[bits >> 6] + (bits & 63)).astype(np.int32))
        skipped = start - int(self._before[first])
        return np.concatenate(parts)[skipped : skipped + end - start]
