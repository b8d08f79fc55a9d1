"""A table as training sees it: its stored rows, then rows that so far exist only as a seed."""

import numpy as np

from oocw2v.base import draws
from oocw2v.base.arrays import Array, Floats, Ids
from oocw2v.base.jit import INT, compiled, helper, reads, writes
from oocw2v.errors import DivergedError
from oocw2v.paging.schedule import Layout
from oocw2v.store.directory import Store
from oocw2v.store.records import FileRecord, TableRecord
from oocw2v.store.tables import LARGEST_VALUE, Table

_draw = helper(draws.draw)


@compiled(INT, reads("int32"), reads("float32"), reads("float32"), writes("float32", 2))
def _initialise(key: int, rows: Array, centre: Array, spread: Array, out: Array) -> None:
    for i in range(len(rows)):
        own = _draw(key, np.int64(rows[i]))
        for column in range(len(centre)):
            # The row enters twice, or rows whose keys lie a few steps apart would share values.
            bits = np.int32(_draw(own, column) ^ rows[i] * 0x9E3779B1)
            out[i, column] = centre[column] + spread[column] * np.float32(bits) * np.float32(2**-31)


def diverged(sign: str) -> DivergedError:
    return DivergedError(
        f"training diverged ({sign}). Nothing saved earlier is harmed; run it with a lower --lr"
    )


class Shards:
    def __init__(
        self, store: Store, name: str, record: TableRecord, layout: Layout, rows: int, seed: int
    ) -> None:
        """`record` is the stored table, and is updated in place; it grows to `rows`."""
        self._store, self.name, self._record, self.layout = store, name, record, layout
        self.rows, self.width, self.shard_rows = rows, layout.width, record["shard_rows"]
        self._key = draws.key_for(seed, "row", name)

    def __len__(self) -> int:
        return -(-self.rows // self.shard_rows)

    @property
    def stored(self) -> Table:
        return Table(self._store, self._record)

    def span(self, number: int) -> tuple[int, int]:
        return number * self.shard_rows, min(self.rows, (number + 1) * self.shard_rows)

    def fresh(self, rows: Ids, out: Floats) -> None:
        if self.layout.spread.any():
            _initialise(self._key, rows, self.layout.centre, self.layout.spread, out)
        else:
            out[:] = self.layout.centre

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
        if not -LARGEST_VALUE < values.min() <= values.max() < LARGEST_VALUE:
            raise diverged("vectors grew without bound")
        return self.stored.save_shard(self.name, number, values)

    def switch(self, written: list[FileRecord]) -> None:
        self._record["rows"], self._record["shards"] = self.rows, written
