"""Sorted runs on disk, merged a buffer at a time. Everything here carries on after a stop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import DiskArray, Readable
from oocw2v.store import layers
from oocw2v.store.journal import Journal
from oocw2v.store.records import Segments

LEAST_READ = 16  # items of each run


class Order(NamedTuple):
    """How one kind of item is sorted."""

    dtype: np.dtype[Any]
    keys: Callable[[Array], Array]  # what the items are sorted by
    combined: Callable[[Array], Array]  # the items in order, with those that are alike made one
    at_once: int
    label: str  # for the progress bar


class Run(NamedTuple):
    array: Readable
    start: int
    end: int


def as_runs(arrays: Sequence[Readable]) -> list[Run]:
    return [Run(array, 0, len(array)) for array in arrays]


def merged(
    journal: Journal, runs: Sequence[Run], positions: list[int], order: Order
) -> Iterator[tuple[Array, float]]:
    """Each batch of the result, and the share that is then done. No key is in two batches.

    `positions` begins empty, and belongs to a cursor.
    """
    positions[:] = positions or [run.start for run in runs]
    total, least = sum(run.end - run.start for run in runs), LEAST_READ
    left = sum(run.end - at for run, at in zip(runs, positions, strict=True))
    while left:
        parts, lasts = [], []
        for run, at in zip(runs, positions, strict=True):
            end = min(run.end, at + least + order.at_once * (run.end - at) // left)
            parts.append(run.array.read(at, end))
            if end < run.end:
                lasts.append(order.keys(parts[-1])[-1])
        if lasts:  # take only the keys that every run has been read past
            limit = min(lasts)
            parts = [part[: order.keys(part).searchsorted(limit)] for part in parts]
        sizes = [len(part) for part in parts]
        if not any(sizes):  # one key filled all that was read of a run
            least *= 2
            continue
        left, least = left - sum(sizes), LEAST_READ
        yield order.combined(np.concatenate(parts, dtype=order.dtype.base)), 1 - left / total
        positions[:] = [at + size for at, size in zip(positions, sizes, strict=True)]
        journal.tick()


@dataclass
class _Merging:
    positions: list[int] = field(default_factory=list)


def merge(journal: Journal, name: str, runs: Sequence[Run], order: Order) -> DiskArray:
    """The runs as one, in the work array `name`."""
    out, cursor = journal.work.array(name, order.dtype), journal.cursor(f"{name}-merging", _Merging)
    for items, share in merged(journal, runs, cursor.positions, order):
        out.append(items)
        journal.progress.update(order.label, share)
    return out


def extended(
    journal: Journal,
    kind: str,
    entry: Segments | None,
    new: Sequence[Readable],
    order: Order,
    *,
    whole: bool,
) -> Segments:
    """A stored list whose segments are each sorted, with the sorted arrays in `new`."""

    def as_one(arrays: list[Readable]) -> Readable:
        return arrays[0] if len(arrays) == 1 else merge(journal, kind, as_runs(arrays), order)

    return layers.extended(journal.store, kind, entry, *new, whole=whole, as_one=as_one)


@dataclass
class _Level:
    """Sorted runs in one working array. Those of the next level are `fan_in` times longer."""

    name: str = ""
    ends: list[int] = field(default_factory=lambda: [0])


@dataclass
class _Sorting:
    done: int = 0
    levels: list[_Level] = field(default_factory=list)
    positions: list[int] | None = None  # in the runs that are being merged


class Sorter:
    """Takes sorted runs one by one, in work arrays whose names begin with `name` and a dash."""

    def __init__(self, journal: Journal, name: str, order: Order, fan_in: int) -> None:
        self._journal, self._name, self._order, self._fan_in = journal, name, order, fan_in
        self._cursor = journal.cursor(name, _Sorting)

    @property
    def done(self) -> int:
        """As it was given with the last run."""
        return self._cursor.done

    def add(self, run: Array, done: int) -> None:
        """`done` is how far the caller has now got in its input."""
        levels = self._cursor.levels
        # Merging as soon as a level is full keeps the disk used near the size of the result.
        for number, level in enumerate(levels):
            if len(level.ends) > self._fan_in:
                above = self._array(number + 1)
                for items, _ in self._merged(self._runs(number)):
                    above.append(items)
                levels[number + 1].ends.append(len(above))
                self._journal.work.discard(level.name)
                levels[number], self._cursor.positions = _Level(), None
        lowest = self._array(0)
        lowest.append(run)
        levels[0].ends.append(len(lowest))
        self._cursor.done = done
        self._journal.tick()

    def result(self, also: Sequence[Readable] = ()) -> Iterator[Array]:
        """All that was added, and the sorted arrays in `also`, in order and in batches."""
        runs = [run for number in range(len(self._cursor.levels)) for run in self._runs(number)]
        for items, share in self._merged(runs + as_runs(also)):
            self._journal.progress.update(self._order.label, share)
            yield items
        self._journal.work.discard(f"{self._name}-")

    def _merged(self, runs: list[Run]) -> Iterator[tuple[Array, float]]:
        positions = self._cursor.positions = self._cursor.positions or []
        return merged(self._journal, runs, positions, self._order)

    def _array(self, number: int) -> DiskArray:
        levels = self._cursor.levels
        if number == len(levels):
            levels.append(_Level())
        level = levels[number]
        level.name = level.name or f"{self._name}-{number}-{self.done}-"
        return self._journal.work.array(level.name, self._order.dtype)

    def _runs(self, number: int) -> list[Run]:
        ends = self._cursor.levels[number].ends
        return [Run(self._array(number), *ends[i : i + 2]) for i in range(len(ends) - 1)]
