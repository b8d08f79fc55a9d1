"""What every reader of a vector file gives."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from oocw2v.base.arrays import Floats
from oocw2v.errors import InputError

WIDEST = 16384


class Row(NamedTuple):
    where: str  # such as "line 7"
    key: bytes
    vector: Floats


class Reader(Protocol):
    """Nothing is allocated from what a file claims of its size."""

    dim: int
    promised: int | None  # the rows that it says it has

    def rows(self) -> Iterator[Row]:
        """Once through the file."""


def checked_dim(name: str, dim: int) -> int:
    if not 1 <= dim <= WIDEST:
        raise InputError(f"{name} has vectors of {dim:,} values; a model takes 1 to {WIDEST:,}")
    return dim
