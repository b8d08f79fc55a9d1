"""Columns of text in flat arrays, so that no row of a log needs a Python object."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.jit import compiled, reads, writes
from oocw2v.sources.notes import BadRecords
from oocw2v.sources.rules import GAP

_GAP = GAP[0]
_SPANS = reads("uint8"), reads("int64"), reads("int64")


@compiled(*_SPANS, writes("uint64"))
def _hash(data: Array, starts: Array, ends: Array, out: Array) -> None:
    for row in range(len(starts)):
        code = np.uint64(0x243F6A8885A308D3)
        for at in range(starts[row], ends[row]):
            code = (code ^ np.uint64(data[at])) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        code *= np.uint64(0xBF58476D1CE4E5B9)
        out[row] = code ^ code >> np.uint64(29)


@compiled(*_SPANS, reads("int64"), writes("uint8"))
def _copy(data: Array, starts: Array, ends: Array, places: Array, out: Array) -> None:
    for row in range(len(starts)):
        for offset in range(ends[row] - starts[row]):
            out[places[row] + offset] = data[starts[row] + offset]


class Column(NamedTuple):
    """Cell `n` is the UTF-8 at `data[starts[n]:ends[n]]`."""

    data: Array
    starts: Array
    ends: Array

    @classmethod
    def of(cls, cells: list[bytes]) -> "Column":
        """From a cell for each row."""
        lengths = np.fromiter(map(len, cells), np.int64, len(cells))
        ends = np.cumsum(lengths)
        return cls(np.frombuffer(b"".join(cells), np.uint8), ends - lengths, ends)

    @classmethod
    def of_tokens(cls, data: Array) -> "Column":
        """From bytes in which GAP follows each cell."""
        ends = np.flatnonzero(data == _GAP)
        return cls(data, np.append(0, ends + 1)[:-1], ends)

    @property
    def lengths(self) -> Array:
        """In bytes."""
        return np.subtract(self.ends, self.starts)

    def cell(self, row: int) -> bytes:
        """One of them."""
        return self.data[self.starts[row] : self.ends[row]].tobytes()

    def taken(self, rows: Array) -> "Column":
        """These rows, by number or by mask."""
        return Column(self.data, self.starts[rows], self.ends[rows])

    def hashes(self) -> Array:
        """64 bits for each cell, the same on any machine."""
        out = np.empty(len(self.starts), np.uint64)
        _hash(*self, out)
        return out

    def tokens(self) -> Array:
        """The cells end to end, with GAP after each."""
        sizes = self.lengths + 1
        out = np.full(sizes.sum(), _GAP, np.uint8)
        _copy(*self, np.cumsum(sizes) - sizes, out)
        return out

    def padded(self, width: int) -> Array:
        """A line of so many bytes for each cell: its first ones, and then zeros."""
        out = np.zeros((len(self.starts), width), np.uint8)
        ends = np.minimum(self.ends, self.starts + width)
        _copy(self.data, self.starts, ends, np.arange(len(out)) * width, out.reshape(-1))
        return out


class Cells(NamedTuple):
    """Some rows of a log, as they were written."""

    numbers: Array  # of their lines, or in Parquet their rows
    columns: list[Column]  # the session, the item, and the time if one is asked for

    def taken(self, rows: Array) -> "Cells":
        """These rows, by number or by mask."""
        return Cells(self.numbers[rows], [column.taken(rows) for column in self.columns])


class Rows(NamedTuple):
    """Rows that have been found but not parsed, since a resumed run passes over most."""

    size: int
    parse: Callable[[], Cells]
    share: float = 0  # of the file that ends with them, where its position does not tell


class Table(NamedTuple):
    """What is known of one plain file of a log."""

    kind: str  # as it is reported
    fields: list[str]  # in the order of `Cells.columns`
    bad: BadRecords
