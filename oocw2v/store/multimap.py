"""Pairs of numbers, sorted on disk, so that a key's values are found in a few reads."""

import bisect
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import DiskArray, Readable, window
from oocw2v.store import sorting
from oocw2v.store.journal import Journal
from oocw2v.store.records import Segments

PAIR = np.dtype([("key", ">u8"), ("value", ">u8")])  # big-endian, so that pairs sort as bytes do
PAIRS_AT_ONCE = 1 << 18
PAGE = 256  # pairs that a look-up reads at once
GUESSES = 5
_LABEL = "indexing"


class Multimap:
    def __init__(self, segments: Sequence[Readable]) -> None:
        """Each of the segments is sorted."""
        self._segments = [_Segment(each) for each in segments if len(each)]

    def values(self, key: int) -> list[int]:
        return [value for segment in self._segments for value in segment.values(key)]


class _Segment:
    def __init__(self, pairs: Readable) -> None:
        @functools.lru_cache(256)
        def page(number: int) -> tuple[list[int], Array]:
            found = pairs.read(number * PAGE, (number + 1) * PAGE)
            return found["key"].tolist(), found["value"]

        self._page, self._pages = page, -(-len(pairs) // PAGE)

    def values(self, key: int) -> list[int]:
        found: list[int] = []
        for number in range(self._first_page(key), self._pages):
            keys, values = self._page(number)
            start, end = bisect.bisect_left(keys, key), bisect.bisect_right(keys, key)
            found += values[start:end].tolist()
            if end < len(keys):
                break
        return found

    def _first_page(self, key: int) -> int:
        """Hashes are spread evenly, so a key tells where to look. Failing that, halve the rest."""
        low, high, guess = 0, self._pages - 1, key * self._pages >> 64
        tries = 0
        while low < high:
            guess = min(max(guess, low), high - 1) if tries < GUESSES else (low + high) // 2
            keys, _ = self._page(guess)
            if keys[-1] < key:
                low = guess + 1
            elif keys[0] < key:
                return guess
            else:
                high = guess
            guess += (key - keys[0]) * self._pages >> 64
            tries += 1
        return low


def _as_bytes(pairs: Array) -> Array:
    return pairs.view(f"S{PAIR.itemsize}")


def _distinct(pairs: Array) -> Array:
    values = np.sort(_as_bytes(pairs), kind="stable")
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first].view(PAIR)


def order() -> sorting.Order:
    return sorting.Order(PAIR, _as_bytes, _distinct, PAIRS_AT_ONCE, _LABEL)


@dataclass
class _Runs:
    ends: list[int] = field(default_factory=lambda: [0])


def sort(journal: Journal, name: str, pairs: Readable) -> DiskArray:
    """The distinct pairs in order, as the work array `name`. It carries on after a stop."""

    def run() -> None:
        runs, cursor = journal.work.array(f"{name}-runs", PAIR), journal.cursor(name, _Runs)
        for start, end in journal.spans(name, len(pairs), PAIRS_AT_ONCE, _LABEL):
            runs.append(_distinct(pairs.read(start, end).astype(PAIR, copy=False)))
            cursor.ends.append(len(runs))
        windows = [window(runs, start, end) for start, end in itertools.pairwise(cursor.ends)]
        sorting.merge(journal, name, sorting.as_runs(windows), order())
        journal.work.discard(f"{name}-runs")

    journal.once(name, run)
    return journal.work.array(name, PAIR)


def extended(
    journal: Journal, kind: str, entry: Segments | None, new: Sequence[Readable], *, whole: bool
) -> Segments:
    """A stored multimap with the sorted pairs in `new`. Its segments merge in tiers."""
    return sorting.extended(journal, kind, entry, new, order(), whole=whole)
