"""What every reader of a vector file gives."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from oocw2v.base.arrays import Floats
from oocw2v.errors import InputError
from oocw2v.sources.rules import LONGEST_TOKEN

WIDEST = 16384
WARNINGS = 5  # of each kind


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


class KeyChecks:
    """Makes one file's keys fit for a model, and warns of what it changes."""

    def __init__(self, name: str, warn: Callable[[str], None], *, skips_long: bool = False) -> None:
        self._name, self._warn, self._skips_long = name, warn, skips_long
        self._warned: dict[str, int] = {}

    def kept(self, where: str, key: bytes) -> bytes:
        """The key in UTF-8. If it is empty, its row is to be skipped."""
        if not key:
            self._warn_of(where, "the key is empty, so the row is skipped")
        # word2vec.c cuts long keys inside a character. Escapes keep such keys apart.
        kept = key if key.isascii() else key.decode(errors="backslashreplace").encode()
        if len(kept) > LONGEST_TOKEN:
            problem = f"the key is over {LONGEST_TOKEN:,} bytes"
            if not self._skips_long:
                raise InputError(f"{self._name}, {where}: {problem}")
            self._warn_of(where, f"{problem}, so the row is skipped")
            return b""
        if kept != key:
            self._warn_of(where, "the key is not UTF-8", f"; kept as '{kept.decode()}'")
        return kept

    def _warn_of(self, where: str, problem: str, detail: str = "") -> None:
        count = self._warned[problem] = self._warned.get(problem, 0) + 1
        if count <= WARNINGS:
            more = " (any more are treated likewise)" if count == WARNINGS else ""
            self._warn(f"{self._name}, {where}: {problem}{detail}{more}")


def checked_dim(name: str, dim: int) -> int:
    if not 1 <= dim <= WIDEST:
        raise InputError(f"{name} has vectors of {dim:,} values; a model takes 1 to {WIDEST:,}")
    return dim
