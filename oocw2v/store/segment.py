"""One file of a vocabulary: some keys in byte order with their counts, and the same by row.

The first file has every key that the model had then. A later one has the keys of some updates,
with what those added to their counts.
"""

import bisect
import functools
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Ids
from oocw2v.base.disk import DiskArray, Readable, read_padded, take
from oocw2v.base.workspace import Workspace
from oocw2v.store import files, hdf5
from oocw2v.store.directory import Store
from oocw2v.store.keys import END, STRIDE, KeyList, mark_strides
from oocw2v.store.patches import SortedRows
from oocw2v.store.records import FileRecord


class Index(NamedTuple):
    """Keys in byte order, with their counts and rows; -1 for a key that has no row."""

    keys: DiskArray
    counts: DiskArray
    rows: DiskArray


def save_vocabulary(
    store: Store,
    work: Workspace,
    keys: DiskArray,
    counts: DiskArray,
    index: Index,
    later: Mapping[str, Readable] = {},
) -> FileRecord:
    """`later` has what only a later segment needs: the `rows` of the counts, and the `totals`."""
    arrays = {**later, "counts": counts, "index/counts": index.counts, "index/rows": index.rows}
    arrays["keys/bytes"], arrays["keys/starts"] = keys, mark_strides(keys, "stride-rows", work)[0]
    # Each level of the index holds the first key of each stride of the level below: a static tree.
    level_keys = index.keys
    for level in itertools.count():
        starts, firsts = mark_strides(level_keys, f"stride-{level}", work)
        arrays[f"index/{level}/bytes"], arrays[f"index/{level}/starts"] = level_keys, starts
        if len(starts) <= 2:
            break
        level_keys = firsts
    path = store.new_file("vocabulary", ".h5")
    hdf5.write(path, arrays)
    work.discard("stride-")
    return files.record_of(store, path)


class Segment:
    def __init__(self, store: Store, record: FileRecord, cache_bytes: int) -> None:
        """`cache_bytes` is for each level of the index, whatever the length of the keys."""
        self.record, self._file = record, files.StoredFile(store, record)
        arrays = hdf5.read(self._file)
        self.keys = KeyList(arrays, "keys")  # of the rows that it adds
        levels = itertools.takewhile(lambda n: f"index/{n}/bytes" in arrays, itertools.count())
        self._leaves, *branches = (KeyList(arrays, f"index/{level}") for level in levels)
        self.index = Index(self._leaves.blob, arrays["index/counts"], arrays["index/rows"])
        self._counts, self._rows = arrays["counts"], None
        # These two are of the vocabulary up to and including this segment.
        self.words, self.distinct = len(self._counts), len(self.index.rows)
        if "totals" in arrays:
            self.words, self.distinct = arrays["totals"].read().tolist()
            self._rows = SortedRows(arrays["rows"]) if len(self._counts) else None
        average = len(self.index.keys) // max(1, len(self.index.rows))
        cached = functools.lru_cache(cache_bytes // (STRIDE * (average + 48)))
        self._branches = [cached(level.stride) for level in reversed(branches)]

    def counts_between(self, start: int, end: int) -> Array:
        if not self._rows:
            return read_padded(self._counts, start, end, 0)
        counts, places = np.zeros(end - start, np.int64), self._rows.between(start, end)
        counts[self._rows.array.read(*places) - start] = self._counts.read(*places)
        return counts

    def counts_of(self, rows: Ids) -> Array:
        """For rising rows."""
        places, found = self._rows.search(rows) if self._rows else (rows, rows < len(self._counts))
        counts = np.zeros(len(rows), np.int64)
        counts[found] = take(self._counts, places[found])
        return counts

    def _stride_of(self, key: bytes) -> int:
        position = 0
        for stride in self._branches:
            position = position * STRIDE + bisect.bisect(stride(position), key, 1) - 1
        return position

    def nearby(self, key: bytes) -> list[bytes]:
        return self._leaves.stride(self._stride_of(key))

    def value(self, column: DiskArray, key: bytes, default: int) -> int:
        """What a column of the index has for the key."""
        stride = self._stride_of(key)
        keys = END + self._leaves.stride_bytes(stride)
        at = keys.find(END + key + END)
        if at < 0:
            return default
        position = stride * STRIDE + keys.count(END, 0, at)
        return int.from_bytes(column.read_bytes(position, position + 1), "little", signed=True)

    def positions(self, keys: list[bytes]) -> Array:
        """Where sorted keys are in the index, or -1. Only the strides that hold them are read."""
        found: list[int] = []
        while len(found) < len(keys):
            number = self._stride_of(keys[len(found)])
            stride = self._leaves.stride(number)
            end = max(len(found) + 1, bisect.bisect(keys, stride[-1], len(found)))
            for key in keys[len(found) : end]:
                at = bisect.bisect(stride, key) - 1
                found.append(number * STRIDE + at if stride[at] == key else -1)
        return np.array(found, np.int64)

    def close(self) -> None:
        self._file.close()
