"""The rows that may be answers."""

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import take
from oocw2v.base.rowset import RowSet


class Scope:
    """The rows below `end` that are `members`, or all of those. It reads as its rising rows."""

    dtype = np.dtype("<i4")

    def __init__(self, end: int, members: RowSet | None = None) -> None:
        self._end, self._length = end, end
        if members is not None:
            self._length = int(members.ranks(np.array([end]))[0])
        # Counts fall with the rows of a first training, so the frequent keys are often the first.
        is_gapless = members is None or members.ranks(np.array([self._length]))[0] == self._length
        self._members = None if is_gapless else members

    def __len__(self) -> int:
        return self._length

    @property
    def is_first_rows(self) -> bool:
        return self._members is None

    def read(self, start: int, end: int) -> Array:
        end = min(end, self._length)
        if self._members is None:
            return np.arange(start, end, dtype=np.int32)
        return self._members.read(start, end)

    def at(self, places: Array) -> Array:
        """The rows at some rising places."""
        return places.astype(np.int32) if self._members is None else take(self, places)

    def place_of(self, row: int) -> int:
        return row if self._members is None else int(self._members.ranks(np.array([row]))[0])

    def has(self, rows: Array) -> Array:
        if self._members is None:
            return rows < self._length
        return self._members.has(np.where(rows < self._end, rows, -1))
