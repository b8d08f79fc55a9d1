"""A file of changes to some of a table's rows: blocks that each cover a range, then their index.

A change takes a byte for each value. Its error, about 0.6% of it, is lost in the noise of training.
"""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from oocw2v.base.arrays import Array, Floats, Ids
from oocw2v.base.disk import DiskArray, writing
from oocw2v.base.jit import compiled, reads, writes
from oocw2v.base.workspace import not_as_written, refuse_strays
from oocw2v.paging.schedule import Layout
from oocw2v.store.tables import refuse_huge

FOLDER = "patches"  # in the model's work folder
MOST_STEPS = 127
_ENTRY = np.dtype([("row", "<i8"), ("count", "<i8"), ("start", "<i8"), ("xxh3", "<u8")])


class Patch(NamedTuple):
    file: str
    start: int  # the byte at which its index begins
    size: int
    xxh3: int  # of the index


class Block(NamedTuple):
    rows: Ids  # from the first of its range
    exact: Floats  # for each row, the size of its steps, and the changes to its running sums
    steps: Array

    @staticmethod
    def row_bytes(layout: Layout) -> int:
        return 8 + 3 * layout.sums + layout.width

    @classmethod
    def of(cls, data: Array, layout: Layout) -> "Block":
        count = len(data) // cls.row_bytes(layout)
        rows, exact, steps = np.split(data, [4 * count, 4 * count * (2 + layout.sums)])
        return cls(
            rows.view("<i4"),
            exact.view("<f4").reshape(count, -1),
            steps.view(np.int8).reshape(count, -1),
        )

    def add_to(self, values: Floats, squares: Floats) -> None:
        """Add each change to its row, and its squared length to `squares`."""
        _add(*self, values, squares)


@compiled(
    reads("float32", 2), reads("int32", 2), reads("int32"), writes("float32", 2), writes("int8", 2)
)
def _pack(change: Array, bits: Array, rows: Array, exact: Array, steps: Array) -> None:
    sums = exact.shape[1] - 1
    for i in range(len(rows)):
        values, magnitudes, out = change[rows[i], sums:], bits[rows[i], sums:], steps[i]
        largest = np.int32(0x0D000000)  # so that a step is a normal number
        for j in range(len(out)):
            largest = max(largest, np.int32(magnitudes[j] & 0x7FFFFFFF))
        exact[i, 0] = np.int32(largest).view(np.float32) / np.float32(MOST_STEPS)
        per_step = np.float32(1) / exact[i, 0]
        for j in range(len(out)):
            out[j] = np.int32(np.rint(values[j] * per_step))
        for j in range(sums):
            exact[i, 1 + j] = change[rows[i], j]


@compiled(
    reads("int32"), reads("float32", 2), reads("int8", 2), writes("float32", 2), writes("float32")
)
def _add(rows: Array, exact: Array, steps: Array, values: Array, squares: Array) -> None:
    sums = exact.shape[1] - 1
    for i in range(len(rows)):
        own, out, step, square = steps[i], values[rows[i], sums:], exact[i, 0], np.int64(0)
        for j in range(len(own)):
            out[j] += step * np.float32(own[j])
            square += np.int32(own[j]) * np.int32(own[j])
        squares[rows[i]] += step * step * np.float32(square)
        for j in range(sums):
            values[rows[i], j] += exact[i, 1 + j]


class Writer:
    def __init__(self, work: Path, layout: Layout) -> None:
        self._file = DiskArray(work / FOLDER / secrets.token_hex(8), np.uint8, write=True)
        self._layout, self._entries = layout, bytearray()

    def add(self, first_row: int, change: Floats) -> None:
        """A block of those of these rows that are not zero."""
        refuse_huge(change)
        rows = np.flatnonzero(change.any(axis=1))
        if not len(rows):
            return
        data = np.empty(len(rows) * Block.row_bytes(self._layout), np.uint8)
        block = Block.of(data, self._layout)
        block.rows[:] = rows
        _pack(change, change.view(np.int32), *block)
        entry = first_row, len(rows), len(self._file), xxhash.xxh3_64_intdigest(data.data)
        self._entries += np.array(entry, _ENTRY).tobytes()
        self._file.append(data)

    def close(self) -> None:
        self._file.close()

    def finish(self) -> Patch:
        file, start, index = self._file, len(self._file), bytes(self._entries)
        with writing(file.path), file:  # a network's file system may fail only on closing
            file.append(index)
        return Patch(file.path.name, start, len(file), xxhash.xxh3_64_intdigest(index))


class Reader:
    """For the blocks of a patch that begin among some rows. Its file is open only to be read."""

    def __init__(self, work: Path, layout: Layout, patch: Patch, rows: range) -> None:
        self._path, self._layout = work / FOLDER / patch.file, layout
        self._entries = self._read(patch.start, patch.size, patch.xxh3).view(_ENTRY)
        self._entries = self.within(rows)

    def within(self, rows: range) -> Array:
        firsts = self._entries["row"]
        entries: Array = self._entries[(rows.start <= firsts) & (firsts < rows.stop)]
        return entries

    def _read(self, start: int, end: int, checksum: int) -> Array:
        with DiskArray(self._path, np.uint8, end) as file:
            data = file.read(start, end)
        if xxhash.xxh3_64_intdigest(data.data) != checksum:
            raise not_as_written(self._path)
        return data

    def blocks(self, rows: range) -> Iterator[tuple[int, Block]]:
        """Each after the place of its range among these rows."""
        for first, count, start, checksum in self.within(rows).tolist():
            data = self._read(start, start + count * Block.row_bytes(self._layout), checksum)
            block = Block.of(data, self._layout)
            refuse_strays(block.rows, 0, rows.stop - first, self._path)
            yield first - rows.start, block

    def add_to(self, first_row: int, values: Floats) -> None:
        """Add their changes to these rows."""
        squares = np.zeros(len(values), np.float32)
        for at, block in self.blocks(range(first_row, first_row + len(values))):
            block.add_to(values[at:], squares[at:])
