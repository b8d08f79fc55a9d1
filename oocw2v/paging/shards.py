"""A table as training sees it: its stored rows, then rows that so far exist only as a seed."""

from typing import Any

import numpy as np

from oocw2v.base import draws
from oocw2v.base.arrays import Array, Floats, Ids
from oocw2v.base.jit import INT, compiled, helper, reads, writes
from oocw2v.paging.schedule import Layout, Schedule, Touch
from oocw2v.store.directory import Store
from oocw2v.store.records import FileRecord, TableRecord
from oocw2v.store.tables import Table

_draw = helper(draws.draw)


@compiled(INT, reads("int32"), reads("float32"), reads("float32"), writes("float32", 2))
def _initialise(key: int, rows: Array, centre: Array, spread: Array, out: Array) -> None:
    for i in range(len(rows)):
        own = _draw(key, np.int64(rows[i]))
        for column in range(len(centre)):
            # The row enters twice, or rows whose keys lie a few steps apart would share values.
            bits = np.int32(_draw(own, column) ^ rows[i] * 0x9E3779B1)
            out[i, column] = centre[column] + spread[column] * np.float32(bits) * np.float32(2**-31)


def first_values(layout: Layout, table: str, seed: int, rows: Ids, out: Floats) -> None:
    """They depend on nothing but the seed and each row's number."""
    if layout.spread.any():
        _initialise(draws.key_for(seed, "row", table), rows, layout.centre, layout.spread, out)
    else:
        out[:] = layout.centre


class Shards:
    def __init__(
        self, store: Store, name: str, record: TableRecord, schedule: Schedule, seed: int
    ) -> None:
        """`record` is the stored table. It is updated in place, and grows as the schedule says."""
        self._store, self.name, self._record = store, name, record
        self.layout, self.rows = schedule.layouts[name], schedule.rows[name]
        self.width, self.shard_rows = self.layout.width, record["shard_rows"]
        self._seed = seed
        self.last_touch: Touch | None = None  # a pager may give it as it saves, to spare a pass

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"last_touch": None}  # a cluster's workers only merge

    def __len__(self) -> int:
        return -(-self.rows // self.shard_rows)

    @property
    def stored(self) -> Table:
        return Table(self._store, self._record)

    def span(self, number: int) -> tuple[int, int]:
        return number * self.shard_rows, min(self.rows, (number + 1) * self.shard_rows)

    def fresh(self, rows: Ids, out: Floats) -> None:
        first_values(self.layout, self.name, self._seed, rows, out)

    def read(self, number: int) -> Floats:
        (start, end), stored = self.span(number), self.stored
        kept = min(max(stored.rows, start), end)
        out = np.empty((end - start, self.width), np.float32)
        if kept > start:
            with stored.open_shard(number) as shard:
                shard.read_into(out[: kept - start], 0)
        self.fresh(np.arange(kept, end, dtype=np.int32), out[kept - start :])
        return out

    def write(self, number: int, values: Floats) -> FileRecord:
        return self.stored.save_shard(self.name, number, values)

    def switch(self, written: list[FileRecord]) -> None:
        self._record["rows"], self._record["shards"] = self.rows, written
