"""The vocabulary file: keys and counts by row, and an index of every key ever seen."""

import bisect
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from oocw2v.base.disk import DiskArray
from oocw2v.base.workspace import Workspace
from oocw2v.store import files, hdf5
from oocw2v.store.directory import Store
from oocw2v.store.keys import END, STRIDE, KeyList, key_batches, mark_strides
from oocw2v.store.records import FileRecord


class Index(NamedTuple):
    """Keys in byte order, with their counts and rows; -1 for a key that has no row."""

    keys: DiskArray
    counts: DiskArray
    rows: DiskArray


def save_vocabulary(
    store: Store, work: Workspace, keys: DiskArray, counts: DiskArray, index: Index
) -> FileRecord:
    arrays = {"counts": counts, "index/counts": index.counts, "index/rows": index.rows}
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


class Vocabulary:
    def __init__(self, store: Store, record: FileRecord) -> None:
        self._arrays = arrays = hdf5.read(files.StoredFile(store, record))
        self.counts = arrays["counts"]
        self.keys = KeyList(arrays, "keys")
        levels = itertools.takewhile(lambda n: f"index/{n}/bytes" in arrays, itertools.count())
        self._leaves, *branches = (KeyList(arrays, f"index/{level}") for level in levels)
        self.index = Index(self._leaves.blob, arrays["index/counts"], arrays["index/rows"])
        # About 8 MB for each level at most, whatever the length of the keys.
        average = len(self.index.keys) // max(1, len(self.index.rows))
        cached = functools.lru_cache((8 << 20) // (STRIDE * (average + 48)))
        self._branches = [cached(level.stride) for level in reversed(branches)]

    def __len__(self) -> int:
        return len(self.counts)

    def key(self, row: int) -> str:
        return self.keys[row].decode()

    def batches(self) -> Iterator[list[str]]:
        """All keys in row order, a list at a time."""
        for keys in key_batches(self.keys.blob, 1 << 17):
            yield [key.decode() for key in keys.split(END)[:-1]]

    def row(self, key: str) -> int:
        """The key's row, or -1."""
        return self._value(self.index.rows, key, -1)

    def count(self, key: str) -> int:
        """How often the key was seen, whether or not it has a row."""
        return self._value(self.index.counts, key, 0)

    def nearby(self, key: str) -> list[str]:
        """The keys around this one in byte order."""
        stride = self._stride_of(key.encode(errors="surrogatepass"))
        return [near.decode() for near in self._leaves.stride(stride)]

    def _stride_of(self, key: bytes) -> int:
        position = 0
        for stride in self._branches:
            position = position * STRIDE + bisect.bisect(stride(position), key, 1) - 1
        return position

    def _value(self, column: DiskArray, key: str, default: int) -> int:
        encoded = key.encode(errors="surrogatepass")
        stride = self._stride_of(encoded)
        keys = END + self._leaves.stride_bytes(stride)
        if (at := keys.find(END + encoded + END)) < 0:
            return default
        position = stride * STRIDE + keys.count(END, 0, at)
        return int.from_bytes(column.read_bytes(position, position + 1), "little", signed=True)

    def close(self) -> None:
        for array in self._arrays.values():
            array.close()
