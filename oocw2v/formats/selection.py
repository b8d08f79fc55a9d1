"""The rows that an export writes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oocw2v.base.arrays import Array, spans
from oocw2v.base.disk import Computed, Readable
from oocw2v.errors import InputError
from oocw2v.store.snapshot import Snapshot

FLOATS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Selection:
    model: Snapshot
    count: int
    chosen: Array | None  # rows in the user's order; None for the first `count`
    dtype: str

    @property
    def dim(self) -> int:
        return self.model.vectors.width

    @property
    def vectors(self) -> Readable:
        return Computed(np.dtype((self.dtype, (self.dim,))), self.count, self._read)

    def _read(self, start: int, end: int) -> Array:
        table = self.model.vectors
        values = (
            table.read(start, end) if self.chosen is None else table.gather(self.chosen[start:end])
        )
        if values.size and self.dtype == "float16" and np.abs(values).max() > 65504:
            raise InputError("some values are too large for float16; export as float32")
        return values.astype(self.dtype, copy=False)

    def key_batches(self) -> Iterator[list[str]]:
        vocabulary, left = self.model.vocabulary, self.count
        if self.chosen is not None:
            for start, end in spans(self.count, 256):
                yield [vocabulary.key(row) for row in self.chosen[start:end].tolist()]
            return
        for keys in vocabulary.batches():
            if left <= 0:
                return
            yield keys[:left]
            left -= len(keys)

    def batches(self) -> Iterator[tuple[list[str], Array]]:
        first = 0
        for keys in self.key_batches():
            for start, end in spans(len(keys), FLOATS_AT_ONCE // self.dim):
                yield keys[start:end], self._read(first + start, first + end)
            first += len(keys)
