"""Documents from one column of CSV or TSV."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from oocw2v.sources import decoding, fields
from oocw2v.sources.containers import HEAD
from oocw2v.sources.notes import BadRecords, Notes
from oocw2v.sources.records import Record

SUFFIXES = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".psv": "|"}
SEPARATORS = ",\t;|"
SAMPLE_ROWS = 60


Rows = list[list[str]]


class Shape(NamedTuple):
    dialect: dict[str, Any]
    first_row: int  # of data; titles and the header come before it
    column: int
    width: int
    field: str


def _sample(head: bytes, dialect: dict[str, Any]) -> Rows:
    rows: Rows = []
    text = io.StringIO(head[:HEAD].decode(errors="ignore"), newline="")
    with contextlib.suppress(csv.Error):
        rows.extend(itertools.islice(csv.reader(text, **dialect), SAMPLE_ROWS))
    return rows


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _like_header(row: list[str]) -> bool:
    return not any(
        len(cell.split()) > 3 or len(cell) > 40 or cell.strip().isdecimal() for cell in row
    )


def _named_header(rows: Rows, wanted: str | None) -> int | None:
    """Titles above a header are sparser, or set off; data above a stray "text" is neither."""
    for number, row in enumerate(rows[:10]):
        sparser = all(_filled(each) < _filled(row) for each in rows[:number])
        if fields.matching(wanted, row) and (wanted or sparser or not any(rows[number - 1])):
            return number
    return None


def _unnamed_header(rows: Rows) -> tuple[float, int]:
    """How evenly the rows split, and the number of the header, or else of the first row."""
    # The last row may have been cut by the end of the sample.
    widths = Counter(len(row) for row in rows[: max(1, len(rows) - 1)] if any(row))
    times, width = max(((times, width) for width, times in widths.items()), default=(0, 1))
    full = [n for n, row in enumerate(rows) if len(row) == width and _filled(row) >= min(2, width)]
    first, second, *_ = [*full, 0, 0]
    evenness = times / widths.total() if width > 1 else 0.6
    one_word_first = first and len(rows[0]) == 1 == len(rows[0][0].split())
    if one_word_first and not (evenness > 0.7 and _like_header(rows[first])):
        return 0.6, 0  # one column, whose text holds separators
    set_off = second and (second > first + 1 or not all(rows[first][1:]))
    return evenness, second if set_off and _like_header(rows[second]) else first


def has_usual_header(head: bytes) -> bool:
    """For a table that comes without an extension."""
    line = head[:300].splitlines()[0].decode(errors="ignore") if head else ""
    if not any(name in line.lower() for name in fields.USUAL_NAMES):
        return False
    rows = (line.replace('"', "").split(separator) for separator in SEPARATORS)
    return any(
        len(row) > 1 and fields.matching(None, row) and not any(" " in cell for cell in row)
        for row in rows
    )


def shape_of(name: str, head: bytes, suffix: str, wanted: str | None) -> Shape:
    escape = "\\" if head.count(b'\\"') > head.count(b'""') else None
    found = []
    for separator in dict.fromkeys(SUFFIXES.get(suffix, ",") + SEPARATORS):
        dialect = {"delimiter": separator, "skipinitialspace": True, "escapechar": escape}
        rows = _sample(head, dialect)
        named = _named_header(rows, wanted)
        merit, first = _unnamed_header(rows) if named is None else (1 + len(rows[named]), named)
        found.append((merit, dialect, rows[first:] or [[]], first))
    _, dialect, (header, *rows), first = max(found, key=lambda each: each[0])
    if {*map(len, rows[:-1])} == {len(header) + 1} and re.search(rb'[\r\n]"1"', head):
        header = ["", *header]  # R leaves out the title of its row names
    if wanted and wanted.isdecimal() and wanted not in header and 1 <= int(wanted) <= len(header):
        return Shape(dialect, first, int(wanted) - 1, len(header), wanted)
    columns = {
        title: [row[number] for row in (header, *rows) if number < len(row)]
        for number, title in enumerate(header)
    }
    column = header.index(field := fields.choose(name, wanted, columns))
    if not wanted and (len(field.split()) > 2 or len(field) > 40):  # text already: no header
        return Shape(dialect, first, column, len(header), str(column + 1))
    return Shape(dialect, first + 1, column, len(header), field)


class _Lines:
    """Remembers a record's lines, so that after an unclosed quote they can be read again."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._lines, self._again = decoding.lines_of(blocks), deque[bytes | None]()
        self.taken: list[bytes | None] = []
        self._size, self.number = 0, 1

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self.taken.append(line := self._again.popleft() if self._again else next(self._lines))
        self._size += len(line or b"") + 40
        if line is None or self._size > decoding.LONGEST_RECORD:
            raise csv.Error
        return line.decode("latin-1")  # a byte to a character, whatever the script

    def begin_record(self) -> None:
        self.number += len(self.taken)
        self.taken, self._size = [], 0

    def were_rows(self, separator: str, width: int) -> bool:
        """Whether each line of the record is a whole row, so that its quotes were stray ones."""
        counts = {
            line.count(separator.encode()) + 1 for line in self.taken if line and line.strip()
        }
        return width > 1 and counts == {width} and (separator != "," or len(self.taken) > 3)

    def keep_only_first(self) -> bytes | None:
        self._again.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
        return self.taken[0]


def documents(name: str, blocks: Iterator[bytes], shape: Shape, notes: Notes) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), decoding.LONGEST_RECORD))
    lines, bad = _Lines(blocks), BadRecords(name, notes)
    reader, separator = csv.reader(lines, **shape.dialect, strict=True), shape.dialect["delimiter"]
    header = None
    for count in itertools.count(1):
        lines.begin_record()
        try:
            row = next(reader, None)
            runs_on = len(lines.taken) > 1 and count > shape.first_row
            if (
                row
                and runs_on
                and (len(row) != shape.width or lines.were_rows(separator, shape.width))
            ):
                raise csv.Error
        except csv.Error:  # many programs write quotes as they come, without escaping them
            if (line := lines.keep_only_first()) is None:
                bad.add(lines.number, f"the record is over {decoding.LONGEST_RECORD >> 20} MiB")
                continue
            row = line.decode("latin-1").rstrip("\r\n").split(separator)
        if row is None:
            break
        if count <= shape.first_row:
            header = row
        elif any(row) and row != header:
            if len(row) > shape.width == shape.column + 1:  # the last may hold bare separators
                text = separator.join(row[shape.column :])
                row[shape.column :] = [text.rstrip(separator)]
            if len(row) <= shape.column or any(row[shape.width :]):
                bad.add(lines.number, f"{len(row)} fields where the header has {shape.width}")
            else:
                bad.good += 1
                yield Record(row[shape.column].encode("latin-1"), f"{name}:{lines.number}")
    bad.check()
