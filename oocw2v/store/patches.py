"""A table that is its shards, and patches over them: some rows' numbers, and their values."""

import functools
from collections.abc import Sequence

import numpy as np

from oocw2v.base.arrays import Array, Floats, Ids, equal_runs
from oocw2v.base.disk import DiskArray, take
from oocw2v.store import files
from oocw2v.store.directory import Store
from oocw2v.store.records import PatchRecord, TableRecord
from oocw2v.store.tables import Table

PAGE = 1 << 16  # row numbers that are read, and cached, together


class SortedRows:
    """Rising row numbers on disk, which can be searched."""

    def __init__(self, array: DiskArray) -> None:
        self.array = array
        self._page = functools.lru_cache(8)(lambda n: array.read(n * PAGE, (n + 1) * PAGE))

    @functools.cached_property
    def _fences(self) -> Ids:
        """The first number of each page but the first."""
        return take(self.array, np.arange(PAGE, len(self.array), PAGE))

    def search(self, rows: Ids) -> tuple[Array, Array]:
        """For rising rows: how many numbers lie below each, and whether it is there itself."""
        if len(self.array) <= PAGE:
            return self._search_page(0, rows)
        places, found = np.zeros(len(rows), np.int64), np.zeros(len(rows), bool)
        for number, start, end in equal_runs(self._fences.searchsorted(rows, "right")):
            places[start:end], found[start:end] = self._search_page(number, rows[start:end])
            places[start:end] += number * PAGE
        return places, found

    def _search_page(self, number: int, rows: Ids) -> tuple[Array, Array]:
        page = self._page(number)
        places = page.searchsorted(rows)
        if not len(page):
            return places, np.zeros(len(rows), bool)
        return places, page.take(places, mode="clip") == rows

    def between(self, start: int, end: int) -> tuple[int, int]:
        """Where the numbers from `start` up to `end` lie."""
        places, _ = self.search(np.array([start, end], np.int32))
        return int(places[0]), int(places[1])


class Patch:
    def __init__(self, store: Store, record: PatchRecord) -> None:
        self._store, self._record = store, record
        self.values = Table(store, record["values"])

    @functools.cached_property
    def rows(self) -> SortedRows:
        return SortedRows(files.open_array(self._store, self._record["rows"]))


class PatchedTable(Table):
    """A row that is in no patch, and beyond the base, is zero."""

    def __init__(self, store: Store, record: TableRecord) -> None:
        super().__init__(store, record)
        self.base = Table(store, record["base"])
        self.patches = [Patch(store, patch) for patch in record["patches"]]

    def is_patched(self, start: int, end: int) -> bool:
        places = (patch.rows.between(start, end) for patch in self.patches)
        return any(low < high for low, high in places)

    def read(self, start: int, end: int) -> Floats:
        if end <= len(self.base):
            return self._patched(self.base.read(start, end), start)
        out = np.zeros(end - start, self.dtype)
        if start < len(self.base):
            out[: len(self.base) - start] = self.base.read(start, len(self.base))
        return self._patched(out, start)

    def mapped(self, number: int, *, private: bool = False) -> Floats:
        start = number * self.shard_rows
        end = min(self.rows, start + self.shard_rows)
        if end > len(self.base):
            return self.read(start, end)
        return self._patched(self.base.mapped(number, private=True), start)

    def _patched(self, values: Floats, start: int) -> Floats:
        """Lay the patches over the rows from `start` on, in place."""
        for patch in reversed(self.patches):
            low, high = patch.rows.between(start, start + len(values))
            for first in range(low, high, self.batch):
                last = min(high, first + self.batch)
                values[patch.rows.array.read(first, last) - start] = patch.values.read(first, last)
        return values

    def gather(self, rows: Array) -> Floats:
        out = np.zeros(len(rows), self.dtype)
        places = np.argsort(rows)
        rows = rows[places].astype(np.int32)
        for patch in self.patches:
            positions, found = patch.rows.search(rows)
            if found.any():
                out[places[found]] = patch.values.gather(positions[found])
                rows, places = rows[~found], places[~found]
                if not len(rows):
                    return out
        stored = rows.searchsorted(len(self.base))
        out[places[:stored]] = self.base.gather(rows[:stored])
        return out


def open_table(store: Store, record: TableRecord) -> Table:
    return PatchedTable(store, record) if "patches" in record else Table(store, record)


def layered(base: TableRecord, patches: Sequence[PatchRecord], rows: int) -> TableRecord:
    """The record of a plain table under some patches, the newest first."""
    shape = TableRecord(rows=rows, width=base["width"], shard_rows=base["shard_rows"])
    return shape | {"base": base, "patches": list(patches)}


def with_patch(table: TableRecord, patch: PatchRecord, rows: int) -> TableRecord:
    """The table, grown to `rows`, with one more patch."""
    patches = [patch, *table.get("patches", ())]
    filled = [each for each in patches if each["values"]["rows"]]
    base = table.get("base", table).copy()
    base.pop("keys", None)  # or their files would be kept after the table has newer ones
    return with_keys_of(table, layered(base, filled, rows))


def with_keys_of(source: TableRecord, table: TableRecord) -> TableRecord:
    """A table that was made from another keeps any keys of its own."""
    return table | {"keys": source["keys"]} if "keys" in source else table
