"""Sorted runs of events on disk, and their merging. Equal keys keep the order that they came in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, spans
from oocw2v.base.units import MIB
from oocw2v.sources.events.cells import Column
from oocw2v.sources.events.log import KEY, Events
from oocw2v.sources.rules import LONGEST_TOKEN
from oocw2v.store.journal import Journal

FAN_IN = 512
FEWEST_AT_ONCE, MOST_AT_ONCE = 1 << 17, 1 << 20
ITEM_BYTES = 16  # for each of those events; of longer items, fewer are taken
_AS_BYTES = np.dtype(f"S{KEY.itemsize}")


def events_at_once(budget: int) -> int:
    """The sort is stable, so this changes only how long it takes."""
    return min(max(FEWEST_AT_ONCE, (budget - 300 * MIB) // 400), MOST_AT_ONCE)


class Packed(NamedTuple):
    """Events in two flat arrays."""

    keys: Array  # as bytes
    items: Array  # with GAP after each

    @classmethod
    def of(cls, events: Events) -> "Packed":
        return cls(events.keys.view(_AS_BYTES), events.items.tokens())


class Run(NamedTuple):
    """Where some sorted events lie."""

    start: int
    end: int
    first_byte: int
    end_byte: int


def _in_order(parts: Sequence[Packed]) -> Events:
    keys = np.concatenate([part.keys for part in parts])
    items = Column.of_tokens(np.concatenate([part.items for part in parts]))
    order = np.argsort(keys, kind="stable")
    return Events(np.take(keys, order).view(KEY), items.taken(order))


class Runs:
    """The work arrays that hold the runs of one level of merging."""

    def __init__(self, journal: Journal, name: str) -> None:
        self.name = name
        self.keys = journal.work.array(f"{name}keys", _AS_BYTES)
        self.items = journal.work.array(f"{name}items", np.uint8)

    def append(self, events: Events) -> None:
        packed = Packed.of(events)
        self.keys.append(packed.keys)
        self.items.append(packed.items)

    def add(self, parts: Sequence[Packed]) -> Run:
        """Sort these into a new run."""
        start, first_byte = len(self.keys), len(self.items)
        self.append(_in_order(parts))
        return Run(start, len(self.keys), first_byte, len(self.items))


class _Head:
    """The next events of one run. They stay in memory, since other runs may go first for long."""

    def __init__(self, stored: Runs, rest: Run, size: int) -> None:
        self._stored, self.rest, self._size = stored, rest, size
        self.keys = np.zeros(0, _AS_BYTES)
        self._items, self._ends, self._filled = np.zeros(0, np.uint8), np.zeros(0, np.int64), 0

    @property
    def has_all(self) -> bool:
        return self.rest.start + len(self.keys) == self.rest.end

    def fill(self) -> None:
        if self.has_all or 2 * len(self.keys) > self._filled:
            return
        rest, size = self.rest, self._size
        room = min(ITEM_BYTES, 2 + (rest.end_byte - rest.first_byte) // (rest.end - rest.start))
        end_byte = min(rest.end_byte, rest.first_byte + room * size + LONGEST_TOKEN + 1)
        self._items = self._stored.items.read(rest.first_byte, end_byte)
        self._ends = Column.of_tokens(self._items).ends[:size] + 1
        self.keys = self._stored.keys.read(rest.start, rest.start + len(self._ends))
        self._filled = len(self.keys)

    def take(self, count: int) -> Packed:
        rest, size = self.rest, int(self._ends[count - 1])
        taken = Packed(self.keys[:count], self._items[:size])
        self.keys, self._items = self.keys[count:], self._items[size:]
        self._ends = self._ends[count:] - size
        self.rest = rest._replace(start=rest.start + count, first_byte=rest.first_byte + size)
        return taken


def _next_parts(heads: list[_Head]) -> list[Packed]:
    """From each run, the events that none still on disk can come before."""
    for head in heads:
        head.fill()
    lasts = [(head.keys[-1], number) for number, head in enumerate(heads) if not head.has_all]
    limit, limiting = min(lasts, default=(b"\xff" * KEY.itemsize, len(heads)))
    parts = []
    for number, head in enumerate(heads):
        # Later runs keep their ties, until the limiting one has given all of its own.
        count = int(head.keys.searchsorted(limit, "right" if number <= limiting else "left"))
        if count:
            parts.append(head.take(count))
    return parts


@dataclass
class _Merging:
    rests: list[Run] | None = None
    merged: list[Run] = field(default_factory=list)  # by the groups that are done


@dataclass
class Merger:
    """Made again after a stop, it carries on from the checkpoint."""

    journal: Journal
    name: str  # begins those of its cursors and arrays
    at_once: int

    def merge(self, stored: Runs, runs: list[Run], out: Callable[[Events], None]) -> None:
        """Give `out` all the events in order, some at a time. A checkpoint may follow each call."""
        level = 0
        while len(runs) > FAN_IN:
            below, level = stored, level + 1
            stored = Runs(self.journal, f"{self.name}{level}-")
            runs = self._level(below, runs, stored)
            if level > 1:
                self.journal.work.discard(below.name)
        self._group(stored, runs, self.journal.cursor(self.name, _Merging), out)

    def _level(self, below: Runs, runs: list[Run], above: Runs) -> list[Run]:
        cursor = self.journal.cursor(above.name, _Merging)
        for start, end in list(spans(len(runs), FAN_IN))[len(cursor.merged) :]:
            self._group(below, runs[start:end], cursor, above.append)
            last = cursor.merged[-1] if cursor.merged else Run(0, 0, 0, 0)
            cursor.merged.append(Run(last.end, len(above.keys), last.end_byte, len(above.items)))
            cursor.rests = None
        return cursor.merged

    def _group(
        self, stored: Runs, runs: list[Run], cursor: _Merging, out: Callable[[Events], None]
    ) -> None:
        heads = [_Head(stored, run, 1 + self.at_once // len(runs)) for run in cursor.rests or runs]
        total = sum(run.end - run.start for run in runs)
        while parts := _next_parts(heads):
            out(_in_order(parts))
            cursor.rests = [head.rest for head in heads]
            left = sum(rest.end - rest.start for rest in cursor.rests)
            self.journal.progress.update("sorting events", 1 - left / total)
            self.journal.tick()
