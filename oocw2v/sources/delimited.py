"""The rows of CSV and its kin. Cells hold UTF-8 as Latin-1: a byte each, whatever the script."""

import contextlib
import csv
import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from oocw2v.sources import decoding, limits
from oocw2v.sources.notes import BadRecords

Row = list[str]


class Dialect(NamedTuple):
    """How a file's cells are written."""

    separator: str
    escaped: str = ""  # the characters that a backslash escapes; before any other it is text

    def rows(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        """A `csv.reader` of these lines."""
        if self.escaped:
            lines = map(functools.partial(re.sub, r"(?s)\\(.?)", self._keeping_backslash), lines)
        escape = "\\" if self.escaped else None
        return csv.reader(
            lines, delimiter=self.separator, escapechar=escape, skipinitialspace=True, strict=strict
        )

    def _keeping_backslash(self, pair: re.Match[str]) -> str:
        is_escape = pair[1] and pair[1] in self.escaped
        return pair[0] if is_escape else pair[0].replace("\\", "\\\\")


def rows(
    blocks: Iterator[bytes], dialect: Dialect, width: int, first_line: int, bad: BadRecords
) -> Iterator[tuple[int, Row]]:
    """Each row after its line's number. `width` is the header's, or 0 if rows may have any."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LONGEST_RECORD))
    lines = limits.RowLines(decoding.lines_of(blocks), first_line, dialect.separator)
    reader = dialect.rows(lines)
    while True:
        try:
            row = next(reader)
            if _is_meant(row, lines.taken, dialect.separator, width):
                yield lines.next_row(len(lines.taken)), row
                continue
        except StopIteration:
            return
        except csv.Error:
            pass
        # Many programs write quotes as they come, without escaping them. Each line is then a
        # row, except that the last may begin a row of several.
        single = lines.taken[:-1] or lines.taken
        for number, line in enumerate(single, lines.next_row(len(single))):
            if line is None or line.count(ord(dialect.separator)) > limits.MOST_VALUES:
                bad.add(number, limits.TOO_LARGE)
            else:
                yield number, _alone(line.decode("latin-1"), dialect, width)


def _is_meant(row: Row, lines: list[bytes | None], separator: str, width: int) -> bool:
    """False if stray quotes have joined lines that are each a whole row, or split a cell."""
    if len(lines) == 1:
        return len(row) == width or b'\\"' not in (lines[0] or b"")
    if not width:
        return len(lines) <= 3
    widths = {line.count(separator.encode()) + 1 for line in lines if line and line.strip()}
    were_rows = width > 1 and widths == {width} and (separator != "," or len(lines) > 3)
    return len(row) == width and not were_rows


def _alone(line: str, dialect: Dialect, width: int) -> Row:
    readings: list[Row] = []
    for escaped in (dialect.escaped, "", '"') if '\\"' in line else (dialect.escaped,):
        with contextlib.suppress(csv.Error):
            readings.append(next(dialect._replace(escaped=escaped).rows([line])))
    readings.append(line.rstrip("\r\n").split(dialect.separator))
    return next((row for row in readings[:-1] if len(row) == width), readings[0])
