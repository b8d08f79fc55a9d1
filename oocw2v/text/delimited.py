"""Documents from one column of CSV or TSV."""

import contextlib
import csv
import io
import itertools
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from oocw2v.text import decoding, fields
from oocw2v.text.notes import BadRecords, Notes

SUFFIXES = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".psv": "|"}
SEPARATORS = ",\t;|"
SAMPLE_ROWS = 60


class Shape(NamedTuple):
    separator: str
    first_row: int  # of data; titles and the header come before it
    column: int
    width: int
    field: str


def _sample(head: bytes, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    text = io.StringIO(head[: 1 << 16].decode(errors="ignore"), newline="")
    with contextlib.suppress(csv.Error):
        rows.extend(itertools.islice(csv.reader(text, delimiter=separator), SAMPLE_ROWS))
    return rows


def _usual_width(rows: list[list[str]]) -> tuple[float, int]:
    """The share of the rows that have the commonest width, and that width."""
    widths = Counter(len(row) for row in rows if any(row))
    times, width = max(((times, width) for width, times in widths.items()), default=(0, 1))
    return times / max(1, widths.total()), width


def shape_of(name: str, head: bytes, suffix: str, wanted: str | None) -> Shape:
    separators = dict.fromkeys(SUFFIXES.get(suffix, ",") + SEPARATORS)
    samples = {separator: _sample(head, separator) for separator in separators}
    named = [
        Shape(separator, number + 1, row.index(field), len(row), field)
        for separator, rows in samples.items()
        for number, row in enumerate(rows[:10])
        if (field := fields.matching(wanted, row)) is not None and _is_header(row, rows[:number])
    ]
    if named:
        return max(named, key=lambda shape: shape.width)

    def evenness(separator: str) -> float:
        share, width = _usual_width(samples[separator])
        return share if width > 1 else 0.6

    rows = samples[separator := max(samples, key=evenness)]
    width = _usual_width(rows)[1]
    full = (n for n, row in enumerate(rows) if len(row) == width and _filled(row) >= min(2, width))
    header = rows[first := next(full, 0)] if rows else []
    if wanted and wanted.isdecimal() and 1 <= int(wanted) <= width:
        return Shape(separator, first, int(wanted) - 1, width, wanted)
    columns = {
        title: [row[number] for row in rows[first:] if number < len(row)]
        for number, title in enumerate(header)
    }
    column = header.index(field := fields.choose(name, wanted, columns))
    if len(field.split()) > 2 or len(field) > 40:  # that is text already: there is no header
        return Shape(separator, first, column, width, str(column + 1))
    return Shape(separator, first + 1, column, width, field)


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_header(row: list[str], above: list[list[str]]) -> bool:
    """Titles above a header are sparser than it is; data above a stray "text" is not."""
    return all(_filled(each) < _filled(row) for each in above)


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
        return line.decode()

    def begin_record(self) -> None:
        self.number += len(self.taken)
        self.taken, self._size = [], 0

    def keep_only_first(self) -> bytes | None:
        self._again.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
        return self.taken[0]


def documents(name: str, blocks: Iterator[bytes], shape: Shape, notes: Notes) -> Iterator[bytes]:
    csv.field_size_limit(max(csv.field_size_limit(), decoding.LONGEST_RECORD))
    lines, bad = _Lines(blocks), BadRecords(name, notes)
    reader = csv.reader(lines, delimiter=shape.separator, strict=True)
    header = None
    for count in itertools.count(1):
        lines.begin_record()
        try:
            row = next(reader, None)
            if row and len(lines.taken) > 1 and len(row) != shape.width and count > shape.first_row:
                raise csv.Error
        except csv.Error:  # many programs write quotes as they come, without escaping them
            if (line := lines.keep_only_first()) is None:
                bad.add(lines.number, f"the record is over {decoding.LONGEST_RECORD >> 20} MiB")
                continue
            row = line.decode().rstrip("\r\n").split(shape.separator)
        if row is None:
            break
        if count <= shape.first_row:
            header = row
        elif any(row) and row != header:
            if len(row) > shape.width == shape.column + 1:  # the last may hold bare separators
                text = shape.separator.join(row[shape.column :])
                row[shape.column :] = [text.rstrip(shape.separator)]
            if len(row) <= shape.column or any(row[shape.width :]):
                bad.add(lines.number, f"{len(row)} fields where the header has {shape.width}")
            else:
                bad.good += 1
                yield row[shape.column].encode()
    bad.check()
