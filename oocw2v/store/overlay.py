"""Changes to a generation's vectors, held apart from it until they are published."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.base.disk import DiskArray, writing
from oocw2v.errors import StoreError
from oocw2v.store.commit import commit, refuse_if_overtaken
from oocw2v.store.snapshot import Snapshot


def _nameless(folder: Path, dtype: np.dtype[Any]) -> DiskArray:
    with writing(folder), tempfile.NamedTemporaryFile(dir=folder, prefix="overlay-") as file:
        return DiskArray(Path(file.name), dtype, write=True)


class Overlay:
    """A row here is its vector, then `extra` floats for the optimiser, which start at zero.

    Written rows stay in a direct-mapped cache until another needs their slot; then they go to
    their own place in a sparse, nameless file.
    """

    def __init__(self, base: Snapshot, extra: int, cache_bytes: int, folder: Path) -> None:
        self.base, rows = base, len(base.vectors)
        dtype = np.dtype(("<f4", (base.vectors.width + extra,)))
        slots = min(rows, max(1, (cache_bytes - rows // 8) // (dtype.itemsize + 8)))
        self._cache, self._tags = np.zeros(slots, dtype), np.full(slots, -1, np.int64)
        self._on_disk = np.zeros(rows // 8 + 1, np.uint8)  # a bit for each row
        self._changed = np.zeros(len(base.vectors.record["shards"]), bool)
        self._folder, self._file = folder, _nameless(folder, dtype)

    def __deepcopy__(self, _: object) -> "Overlay":
        twin = object.__new__(Overlay)
        vars(twin).update(
            {n: v.copy() if isinstance(v, np.ndarray) else v for n, v in vars(self).items()}
        )
        twin._file = _nameless(self._folder, self._file.dtype)
        for byte in np.flatnonzero(self._on_disk).tolist():
            twin._file.write(8 * byte, self._file.read(8 * byte, 8 * byte + 8))
        return twin

    def __reduce__(self) -> tuple[type, tuple[()]]:
        if self._changed.any():
            raise StoreError("the table has changes that a pickle cannot hold; commit() them first")
        return type(None), ()

    def read(self, rows: Array) -> Floats:
        out, slots = np.zeros(len(rows), self._file.dtype), rows % len(self._tags)
        cached = self._tags[slots] == rows
        out[cached] = self._cache[slots[cached]]
        spilt = ~cached & (self._on_disk[rows >> 3] >> (rows & 7) & 1 == 1)
        for at, row in zip(np.flatnonzero(spilt).tolist(), rows[spilt].tolist(), strict=True):
            self._file.read_into(out[at], row)
        untouched = ~cached & ~spilt
        out[untouched, : self.base.vectors.width] = self.base.vectors.gather(rows[untouched])
        return out

    def write(self, rows: Array, values: Floats) -> None:
        """`rows` are distinct."""
        slots, winners = np.unique(rows % len(self._tags), return_index=True)
        held = self._tags[slots]
        leaving = slots[(held >= 0) & (held != rows[winners])]
        self._spill(self._tags[leaving], self._cache[leaving])
        self._spill(np.delete(rows, winners), np.delete(values, winners, axis=0))
        self._tags[slots], self._cache[slots] = rows[winners], values[winners]
        self._changed[rows // self.base.vectors.shard_rows] = True

    def _spill(self, rows: Array, values: Floats) -> None:
        for at, row in enumerate(rows.tolist()):
            self._file.write(row, values[at : at + 1])
        np.bitwise_or.at(self._on_disk, rows >> 3, (1 << (rows & 7)).astype(np.uint8))

    def publish(self, mark: str) -> None:
        """Make a generation of the changed vectors, with `mark` in its history, and carry on."""
        store, table = self.base.store, self.base.vectors
        if not self._changed.any():
            return
        with store.writer():
            refuse_if_overtaken(self.base)
            if store.checkpoint():
                raise StoreError(
                    f"{store.path} has an unfinished run, so nothing was committed; work on a "
                    "copy of the model"
                )
            generation = self.base.generation
            name, record = generation["vectors"], copy.deepcopy(table.record)
            run = {"kind": "commit", "data": "PyTorch", "tokens": 0, "words": generation["words"]}
            run["settings"] = generation["history"][-1]["settings"]
            run["mark"] = mark
            try:
                for number in np.flatnonzero(self._changed).tolist():
                    record["shards"][number] = table.save_shard(name, number, self._shard(number))
                vocabulary = generation["vocabulary"]
                commit(
                    store,
                    self.base,
                    run,
                    tables={name: record},
                    vectors=name,
                    vocabulary=vocabulary,
                )
            finally:
                store.abandon_unsaved()
            self.base = Snapshot(store)
        self._changed[:] = False

    def _shard(self, number: int) -> Floats:
        table = self.base.vectors
        first = number * table.shard_rows
        values = np.empty(min(table.shard_rows, len(table) - first), table.dtype)
        for start, end in spans(len(values), (1 << 18) // table.width):
            values[start:end] = self.read(np.arange(first + start, first + end))[:, : table.width]
        return values
