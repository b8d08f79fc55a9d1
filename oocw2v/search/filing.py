"""Sorting rows on disk into the lists of their nearest centres."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.base.disk import DiskArray, Readable, batches
from oocw2v.search import lists
from oocw2v.search.centres import Centres, placing
from oocw2v.search.spaces import Space
from oocw2v.store.journal import Journal
from oocw2v.store.sorting import LEAST_READ, Order, Sorter

RUN_BYTES = 4 << 20  # of points, as float32
FAN_IN = 256


class Entries:
    """How a list holds a row: here, with its very point."""

    def __init__(self, centres: Centres) -> None:
        self.centres = centres
        place = [("row", "<i4"), ("list", "<u2"), ("shell", "<u2")]
        self.dtype = np.dtype([*place, *self._fields(len(centres.middle))])

    def _fields(self, width: int) -> list[Any]:
        return [("point", "<f4", (width,))]

    def fill(self, entries: Array, points: Floats, offsets: Floats) -> None:
        """`offsets` are from their centres, and may be overwritten."""
        entries["point"] = points


class CodedEntries(Entries):
    """A point is about its centre, plus `step` times its codes."""

    def _fields(self, width: int) -> list[Any]:
        return [("step", "<f4"), ("codes", "i1", (width,))]

    def fill(self, entries: Array, points: Floats, offsets: Floats) -> None:
        entries["step"] = steps = np.abs(offsets).max(axis=1) / 127
        offsets /= np.maximum(steps, np.finfo(np.float32).tiny)[:, None]
        entries["codes"] = np.rint(offsets, out=offsets)


def filed(journal: Journal, space: Space, rows: Readable, form: Entries) -> DiskArray:
    """The entries of these rising rows, in order of list, of shell and of row."""
    out = journal.work.array("filed", form.dtype)
    journal.once("filed", lambda: _sort(journal, space, rows, form, out))
    return out


def _sort(journal: Journal, space: Space, rows: Readable, form: Entries, out: DiskArray) -> None:
    plain = np.dtype((np.void, form.dtype.itemsize))  # numpy copies a record field by field

    def keys(items: Array) -> Array:
        entries = items.view(form.dtype)
        packed: Array = lists.labels_of(entries) << 32 | entries["row"]
        return packed

    def ordered(items: Array) -> Array:
        return items.take(np.argsort(keys(items), kind="stable"))

    step, at_once = RUN_BYTES // (4 * space.width + 32) + 1, RUN_BYTES // plain.itemsize + 1
    fan_in = max(2, min(FAN_IN, at_once // LEAST_READ))
    sorter = Sorter(journal, "runs", Order(plain, keys, ordered, at_once, "sorting"), fan_in)
    place = placing(form.centres, rows, space.points)
    for start in range(sorter.done, len(rows), step):
        journal.progress.update("filing", start / len(rows))
        numbers = rows.read(start, start + step)
        points, entries = space.points(numbers), np.empty(len(numbers), form.dtype)
        entries["row"], entries["list"] = numbers, place(points)
        offsets = points - form.centres.points(entries["list"])
        entries["shell"] = lists.shell_numbers(offsets)
        form.fill(entries, points, offsets)
        sorter.add(ordered(entries.view(plain)), start + len(numbers))
    for items in sorter.result():
        out.append(items.view(form.dtype))


def parts(journal: Journal, entries: Readable) -> Iterator[Array]:
    for _, part in batches(entries):
        yield part
        journal.poll()
