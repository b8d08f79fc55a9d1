"""What keeps reading inside the budget, whatever a file holds."""

import contextlib
import csv
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, Self

from oocw2v.base.units import MIB
from oocw2v.errors import InputError

LONGEST_RECORD = 4 * MIB  # parsed, one can take twenty times as much
MOST_VALUES = 300_000  # in a record; parsed, each takes some 60 bytes
TOO_LARGE = f"the record is over {LONGEST_RECORD // MIB} MiB or {MOST_VALUES:,} values"
DEEPEST = 8  # layers of packing
SHARE = 4  # decompressors' windows and a Parquet page may take a quarter of the budget
USUAL_WINDOW = 8 * MIB  # what compressors use unless told otherwise; the runtime's share has it
LARGEST_WINDOW = 2048 * MIB

Opener = Callable[[Any, int], Any]  # given a compressed file, and the largest window to allow


class Room(NamedTuple):
    """The memory for unpacking, as it stands inside some layers of packing."""

    budget: int = SHARE * LARGEST_WINDOW
    depth: int = 0
    held: int = 0  # by the windows of the outer layers
    window: int = 0  # of the innermost layer

    @property
    def free(self) -> int:
        """The largest window that one more layer may fill."""
        left = self.budget // SHARE - self.held - self.window
        return min(max(left, USUAL_WINDOW), LARGEST_WINDOW)

    def inside(self, name: str, window: int) -> "Room":
        """The room in one more layer, whose decompressor has this window."""
        if self.depth == DEEPEST:
            raise InputError(f"{name} is packed more than {DEEPEST} layers deep; unpack it first")
        counted = window if window > USUAL_WINDOW else 0
        return Room(self.budget, self.depth + 1, self.held + self.window, counted)

    def check_window(self, name: str, unpacked: int) -> None:
        """A window takes memory only as it fills, so a small file may declare any size."""
        if self.window and SHARE * (self.held + min(self.window, unpacked)) > self.budget:
            raise InputError(
                f"{name} was compressed with a window of {self.window // MIB:,} MiB, which needs "
                f"--memory {SHARE * (self.held + self.window) // MIB}M; "
                "allow that, or unpack the file first"
            )


ANY = Room()  # for a caller that has no budget


def reserve(budget: int) -> int:
    """What the threads that count must leave for the one that reads."""
    return max(20 * LONGEST_RECORD, budget // SHARE)


def too_many_values(json: bytes) -> bool:
    """Whether this much of one JSON record is over the limits."""
    if len(json) <= MOST_VALUES:
        return False
    return len(json) > LONGEST_RECORD or sum(map(json.count, b",[{")) > MOST_VALUES


class RowLines:
    """Lines for `csv`, which are refused before a row that is over the limits has been parsed."""

    def __init__(self, lines: Iterator[bytes | None], first: int, separator: str) -> None:
        self._lines, self._separator = itertools.islice(lines, first - 1, None), separator
        self._number, self._size, self._counted = first, 0, 0
        self._again: list[bytes | None] = []
        self.taken: list[bytes | None] = []  # for the row that is being read

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        line = self._again.pop() if self._again else next(self._lines)
        self.taken.append(line)
        self._size += len(line or b"") + 40
        if line is None or self._size > LONGEST_RECORD:
            raise csv.Error
        if self._size > self._counted + MOST_VALUES:
            self._counted = self._size
            if _too_many_cells(b"".join(filter(None, self.taken)), self._separator):
                raise csv.Error
        return line.decode("latin-1")

    def next_row(self, used: int) -> int:
        """Move on by so many of the lines taken, and give the number of the first."""
        self._again, self.taken = self.taken[used:], []
        self._size = self._counted = 0
        self._number += used
        return self._number - used


def _too_many_cells(row: bytes, separator: str) -> bool:
    """Whether there are too many separators, apart from those in quoted cells."""
    cells = row.count(ord(separator))
    if cells > MOST_VALUES:
        for quoted in re.finditer(rb'(?<![^%b ])"[^"]*+(?:""[^"]*+)*+"?' % separator.encode(), row):
            cells -= row.count(ord(separator), *quoted.span())
    return cells > MOST_VALUES


def window_of(head: bytes, opener: Opener) -> int:
    """The least window with which the library accepts a compressed file; 0 if it is damaged."""
    window = USUAL_WINDOW
    while window <= LARGEST_WINDOW:
        with contextlib.suppress(Exception):
            with contextlib.suppress(EOFError):
                opener(io.BytesIO(head), window).read(1)
            return window
        window *= 2
    return 0


def window_in_zip(method: int, file: IO[bytes]) -> int:
    """`file` stands at a member's first byte, where LZMA states its window."""
    return int.from_bytes(file.read(9)[5:], "little") if method == zipfile.ZIP_LZMA else 0


def damaged(name: str, error: Exception) -> InputError:
    """A library's refusal in our words. A later part of a file may ask for a larger window."""
    if "memory" in str(error).lower():
        return InputError(f"{name} needs a larger --memory to unpack ({error}); or unpack it first")
    reason = " ".join(str(error).split())
    return InputError(f"{name} is cut short or damaged ({reason}); fetch or copy it again")
