"""A model's keys and counts by row, and an index of every key ever seen, over all segments."""

import bisect
import functools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from oocw2v.base.arrays import Array, Ids
from oocw2v.base.disk import Computed, batches, take
from oocw2v.store.directory import Store
from oocw2v.store.keys import END, key_batches
from oocw2v.store.layers import segments_of
from oocw2v.store.records import Segments
from oocw2v.store.segment import Segment

CACHE_BYTES = 8 << 20  # for the first segment, and half as much for each later one in turn


def look_up(segments: Sequence[Segment], keys: bytes) -> tuple[Array, Ids]:
    """The counts and rows of sorted keys; 0 and -1 where there are none."""
    listed = keys.split(END)[:-1]
    counts, rows = np.zeros(len(listed), np.int64), np.full(len(listed), -1, np.int32)
    for segment in segments:
        positions = segment.positions(listed)
        found = positions >= 0
        counts[found] += take(segment.index.counts, positions[found])
        rows[found] = take(segment.index.rows, positions[found])
    return counts, rows


class Vocabulary:
    def __init__(self, store: Store, entry: Segments) -> None:
        self.segments = [
            Segment(store, record, CACHE_BYTES >> number)
            for number, record in enumerate(segments_of(entry))
        ]
        self._firsts = [0, *(segment.words for segment in self.segments)]  # of each one's rows
        segments = self.segments  # so that `counts` does not keep this object, and its files

        def read(start: int, end: int) -> Array:
            return functools.reduce(np.add, (each.counts_between(start, end) for each in segments))

        self.counts = Computed(np.dtype("<i8"), len(self), read)

    def __len__(self) -> int:
        return self._firsts[-1]

    def counts_of(self, rows: Ids) -> Array:
        """For rising rows."""
        return functools.reduce(np.add, (segment.counts_of(rows) for segment in self.segments))

    def key(self, row: int) -> str:
        number = bisect.bisect(self._firsts, row) - 1
        return self.segments[number].keys[row - self._firsts[number]].decode()

    def batches(self) -> Iterator[list[str]]:
        """All keys in row order, a list at a time."""
        for keys in self.keys_from(0):
            yield [key.decode() for key in keys]

    def keys_from(self, row: int) -> Iterator[list[bytes]]:
        for first, segment in zip(self._firsts, self.segments, strict=False):
            if max(row, first) < segment.words:
                start = segment.keys.start_of(max(0, row - first))
                for keys in key_batches(segment.keys.blob, 1 << 17, start):
                    yield keys.split(END)[:-1]

    def row(self, key: str) -> int:
        """The key's row, or -1."""
        encoded = key.encode(errors="surrogatepass")
        for segment in self.segments:
            row = segment.value(segment.index.rows, encoded, -1)
            if row >= 0:
                return row
        return -1

    def count(self, key: str) -> int:
        """How often the key was seen, whether or not it has a row."""
        encoded = key.encode(errors="surrogatepass")
        return sum(segment.value(segment.index.counts, encoded, 0) for segment in self.segments)

    def nearby(self, key: str) -> list[str]:
        """The keys around this one in byte order."""
        encoded = key.encode(errors="surrogatepass")
        return [near.decode() for segment in self.segments for near in segment.nearby(encoded)]

    def keys_by_count(self) -> Counter[int]:
        """For each count above zero, how many keys have it, with a row or not."""
        tally = Counter[int]()
        for _, counts in batches(self.segments[0].index.counts):
            tally.update(_tally(counts))
        for number, segment in enumerate(self.segments[1:], 1):
            done = 0
            for keys in key_batches(segment.index.keys):
                before, _ = look_up(self.segments[:number], keys)
                tally.subtract(_tally(before))
                tally.update(_tally(before + segment.index.counts.read(done, done + len(before))))
                done += len(before)
        return +tally

    def close(self) -> None:
        for segment in self.segments:
            segment.close()


def _tally(counts: Array) -> dict[int, int]:
    values, times = np.unique(counts[counts > 0], return_counts=True)
    return dict(zip(values.tolist(), times.tolist(), strict=True))
