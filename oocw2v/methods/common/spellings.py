"""How the words of each stripe are spelt, kept on disk so that no page looks a key up by row."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Ids, spans
from oocw2v.base.disk import Readable
from oocw2v.methods.common import blocks
from oocw2v.store.journal import Journal
from oocw2v.store.keys import END, key_bounds, pick_keys

KEYS_AT_ONCE = 1 << 12
RANGE_KEYS, RANGE_BYTES = 1 << 20, 16 << 20  # that one pass over the text holds
STRIPES_AT_ONCE = 32
PICKED_BYTES = 1 << 19


class RowKeys:
    """The keys of a table's rows, in working files."""

    def __init__(
        self, journal: Journal, rows: int, keys: Callable[[int, int], list[bytes]]
    ) -> None:
        """`keys` gives those of a span of rows."""
        self._bytes = journal.work.array("row-keys", np.uint8)
        self._starts = journal.work.array("row-starts", "<i8")
        if not len(self._starts):
            self._starts.append(np.zeros(1))
        for start, end in journal.spans("row-keys", rows, KEYS_AT_ONCE, "spelling"):
            joined = END.join(keys(start, end)) + END
            self._starts.append(len(self._bytes) + key_bounds(joined)[1:])
            self._bytes.append(joined)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def between(self, start: int, end: int) -> bytes:
        first, last = (int(self._starts.read(row, row + 1)[0]) for row in (start, end))
        return self._bytes.read_bytes(first, last)

    def spans(self, start: int, end: int, most_bytes: int) -> list[tuple[int, int]]:
        """These rows in spans, each of one key, or of at most RANGE_KEYS and so many bytes."""
        edges = [start]
        while edges[-1] < end:
            ahead = min(RANGE_KEYS, most_bytes, end - edges[-1])
            starts = self._starts.read(edges[-1], edges[-1] + ahead + 1)
            fitting = int(starts.searchsorted(starts[0] + most_bytes, "right")) - 1
            edges.append(edges[-1] + max(1, fitting))
        return list(itertools.pairwise(edges))


class Distinct(NamedTuple):
    """The distinct rows of each of some stripes, rising, one stripe after another."""

    rows: Ids
    firsts: Ids  # stripe i has `rows[firsts[i] : firsts[i + 1]]`
    places: Ids  # for each token, where its row is in `rows`; -1 for the end of a sentence


def distinct_in(stripes: Ids) -> Distinct:
    """`stripes` has a stripe's positions in each of its rows."""
    length = stripes.shape[1]
    ranked = stripes.astype(np.int64) << 32 | np.arange(stripes.size).reshape(-1, length)
    ranked.sort()
    rows, positions = (ranked >> 32).astype(np.int32), ranked & 0xFFFFFFFF
    is_first = rows >= 0
    is_first[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    counted = np.cumsum(is_first, dtype=np.int32).reshape(-1, length)
    places = np.empty(stripes.size, np.int32)
    places[positions] = np.where(rows < 0, 0, counted) - 1
    return Distinct(rows[is_first], np.append(np.int32(0), counted[:, -1]), places)


class Spellings:
    """For each stripe, the keys of its distinct rows, from the row `first` on.

    The text is passed over once for each range of rows whose keys fit in memory, so a stripe's
    keys lie in one piece for each range.
    """

    def __init__(
        self, journal: Journal, keys: RowKeys, first: int, stored: Readable, window: int, cuts: int
    ) -> None:
        """`stored` is the stripes before each is cut up into `cuts` smaller ones."""
        self._journal, self._stored, self._window, self._cuts = journal, stored, window, cuts
        self._bytes = journal.work.array("spelt-keys", np.uint8)
        self._starts = journal.work.array("spelt-starts", "<i8")  # by range, then by stripe
        self._stripes = len(stored) * cuts
        journal.once("spelt", lambda: self._write(keys, first))

    def _write(self, keys: RowKeys, first: int) -> None:
        if not len(self._starts):
            self._starts.append(np.zeros(1))
        for low, high in keys.spans(first, len(keys), RANGE_BYTES):
            held = keys.between(low, high)
            bounds, name = key_bounds(held), f"spelt-{low}"
            for span in self._journal.spans(name, len(self._stored), STRIPES_AT_ONCE, "spelling"):
                text = blocks.cut_up(self._stored.read(*span), self._window, self._cuts)
                within = np.where((low <= text) & (text < high), text - low, -1)
                self._append(held, bounds, distinct_in(within.reshape(len(text), -1)))

    def _append(self, held: bytes, bounds: Array, found: Distinct) -> None:
        sizes = bounds[found.rows + 1] - bounds[found.rows]
        ends = np.append(0, np.cumsum(sizes))
        self._starts.append(len(self._bytes) + ends[found.firsts[1:]])
        for start, end in spans(len(sizes), PICKED_BYTES // int(sizes.max(initial=1))):
            self._bytes.append(pick_keys(held, bounds, found.rows[start:end]))

    def of(self, stripe: int) -> bytes:
        firsts = range(stripe, len(self._starts) - 1, self._stripes)
        pieces = (np.frombuffer(self._starts.read_bytes(at, at + 2), "<i8") for at in firsts)
        return b"".join(self._bytes.read_bytes(*piece.tolist()) for piece in pieces)
