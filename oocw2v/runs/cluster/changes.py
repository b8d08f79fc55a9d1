"""A worker's changes to a table, and the rule that merges those of several workers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.base.disk import BUFFER, DiskArray
from oocw2v.errors import StoreError
from oocw2v.paging.shards import Shards
from oocw2v.store.records import FileRecord


def change_type(width: int) -> np.dtype[Any]:
    """A row's place in its shard, then the bits of its change."""
    return np.dtype(("<i4", (1 + width,)))


class Changes(NamedTuple):
    """Where in a worker's file some changes to one shard lie."""

    file: str
    start: int
    end: int
    xxh3: str


class Recording(Shards):
    """Takes what would be written as new shards, and keeps only how its rows differ.

    A task that pages in several rounds starts each from the snapshot, as another worker would.
    """

    def record_into(self, file: DiskArray) -> "Recording":
        self.file = file
        self.changes: dict[int, list[Changes]] = {}  # by shard
        return self

    def write(self, number: int, values: Floats) -> FileRecord:
        values -= self.read(number)
        changed = np.flatnonzero(values.any(axis=1))
        for start, end in spans(len(changed), BUFFER // self.file.dtype.itemsize):
            changes = np.empty(end - start, self.file.dtype)
            rows = changed[start:end]
            changes[:, 0], changes[:, 1:] = rows, values[rows].view("<i4")
            first, checksum = len(self.file), xxhash.xxh3_64_hexdigest(changes.data)
            self.file.append(changes)
            where = Changes(self.file.path.name, first, len(self.file), checksum)
            self.changes.setdefault(number, []).append(where)
        return FileRecord(file="", bytes=0, xxh3="")

    def switch(self, written: list[FileRecord]) -> None:
        pass


def read(folder: Path, where: Changes, width: int) -> Array:
    with DiskArray(folder / where.file, change_type(width), where.end) as file:
        changes = file.read(where.start, where.end)
    if xxhash.xxh3_64_hexdigest(changes.data) != where.xxh3:
        raise StoreError(
            f"{file.path} is not as a worker wrote it. The last checkpoint is safe: check the "
            "shared storage, and run the same command again"
        )
    return changes


def merge(values: Floats, changes: Iterable[Array], sums: int) -> None:
    """Add the changes to the shard's values.

    Workers that learnt different things about a row have changes at right angles, which add up.
    Where they learnt the same thing the sum overshoots, so it is scaled back, towards the mean.
    """
    total, apart = np.zeros_like(values), np.zeros(len(values), np.float32)
    for part in changes:
        rows, change = part[:, 0], part[:, 1:].view(np.float32)
        total[rows] += change
        apart[rows] += np.einsum("ij,ij->i", change[:, sums:], change[:, sums:])
    together = np.einsum("ij,ij->i", total[:, sums:], total[:, sums:])
    scale = np.divide(apart, together, out=np.ones_like(apart), where=together > apart)
    total[:, sums:] *= scale[:, None]
    values += total
