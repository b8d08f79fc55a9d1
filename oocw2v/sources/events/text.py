"""The rows of a log in CSV or JSON."""

import functools
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from oocw2v.errors import InputError
from oocw2v.options import Settings
from oocw2v.sources import choosing, decoding, fields, layout, limits
from oocw2v.sources.delimited import Dialect
from oocw2v.sources.events import naming, splitting, values
from oocw2v.sources.events.cells import Cells, Column, Rows, Table
from oocw2v.sources.fields import Entry
from oocw2v.sources.notes import BadRecords, Notes, Unsuitable


def _whole_lines(name: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The same text, cut only after line ends."""
    rest = b""
    for block in blocks:
        text = rest + block
        cut = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1  # an LF may follow a last CR
        rest = text[cut:]
        if len(rest) > limits.LONGEST_RECORD:
            raise InputError(
                f"{name} has a line of over {limits.LONGEST_RECORD >> 20} MiB, which begins "
                f"{rest[:40].decode(errors='ignore')!r}; a log has one event to a line"
            )
        if cut:
            yield text[:cut]
    if rest:
        yield rest + b"\n"


class _Header(NamedTuple):
    dialect: Dialect
    titles: list[str]  # the columns' numbers, in a file that has none
    first_line: int  # of data
    is_written: bool


def _header(head: bytes, suffix: str, settings: Settings) -> _Header:
    """The row, under any separator, that has the most of the names; else the widest."""
    names = [name for name in naming.wanted(settings).values() if name]
    best, merit = _Header(Dialect(","), [], 1, False), (-1, 0)
    by_number = all(re.fullmatch("[0-9]{1,4}", name) for name in names)
    for dialect, rows, lines in layout.samples(head, suffix):
        for number, row in enumerate(rows[: 1 if by_number else layout.SAMPLE_ROWS]):
            found = sum(bool(choosing.matching(name, row)) for name in names)
            if by_number and [*filter(None, row)] != [*map(str, range(len([*filter(None, row)])))]:
                numbers = [str(column + 1) for column in range(len(row))]
                header, found = _Header(dialect, numbers, 1, False), 0
            else:  # pandas gives numbers from 0 as titles
                header = _Header(dialect, row, lines[number + 1], True)
            widths = {len(each) for each in rows[number + 1 : -1][: layout.SAMPLE_ROWS]}
            if widths == {len(row) + 1} and re.search(rb'[\r\n]"1"', head):
                header = header._replace(titles=["", *row])  # R has no title for its row names
            if (found, len(row)) > merit:
                best, merit = header, (found, len(row))
    return best


def of_csv(
    head: bytes, suffix: str, blocks: Iterator[bytes], settings: Settings, bad: BadRecords
) -> tuple[Table, Iterator[Rows]]:
    """Raises `Unsuitable` now for a file that lacks a field."""
    header = _header(head, suffix, settings)
    names = naming.chosen(bad.name, header.titles, settings)
    wanted, width = [header.titles.index(name) for name in names], len(header.titles)
    titles = Column.of([name.strip().encode() for name in names]).hashes()

    def parse(split: splitting.Split, first_line: int) -> Cells:
        cells = Cells(first_line + split.lines, split.columns)
        is_data = cells.numbers >= header.first_line
        is_wide = is_data & (split.widths > width)
        for row in np.flatnonzero(is_wide):
            bad.add(cells.numbers[row], f"{split.widths[row]:,} fields where the first has {width}")
        if header.is_written:  # files that were joined repeat it
            alike = np.flatnonzero(cells.columns[0].lengths == len(names[0].strip().encode()))
            found = [column.hashes() for column in cells.taken(alike).columns]
            is_data[alike[(np.transpose(found) == titles).all(axis=1)]] = False
        return cells.taken(is_data & ~is_wide)

    def rows() -> Iterator[Rows]:
        rest, line = b"", 1
        for lines in itertools.chain(_whole_lines(bad.name, blocks), [b""]):
            text = rest + lines
            if text:
                may_wait = bool(lines) and len(text) < limits.LONGEST_RECORD
                split = splitting.split(text, header.dialect, width, wanted, may_wait=may_wait)
                yield Rows(len(split.lines), functools.partial(parse, split, line))
                rest, line = text[split.used_bytes :], line + split.used_lines

    return Table(f"CSV with {layout.SEPARATORS[header.dialect.separator]}", names, bad), rows()


def _decoded(lines: list[bytes], first: int, bad: BadRecords) -> tuple[list[int], list[Any]]:
    """The lines' numbers and their values. msgspec is quick; what it refuses may yet be read."""
    if max(map(len, lines)) <= limits.MOST_VALUES:
        try:
            return [*range(first, first + len(lines))], [*map(msgspec.json.decode, lines)]
        except (ValueError, RecursionError):
            pass
    numbers, records = [], []
    for number, line in enumerate(lines, first):
        if limits.too_many_values(line):
            bad.add(number, limits.TOO_LARGE)
        elif line.strip():
            try:
                records.append(json.loads(line.strip().rstrip(b",").decode(), strict=False))
                numbers.append(number)
            except (ValueError, RecursionError) as error:
                bad.add(number, f"not valid JSON ({getattr(error, 'msg', error)})")
    return numbers, records


def _names_in(records: list[Any], settings: Settings, bad: BadRecords) -> list[str]:
    found = fields.samples_of(records[:1000], settings.field)
    if not any(found):
        raise Unsuitable(
            f"{bad.name} does not begin with JSON objects; a log has one for each event, "
            "on a line of its own or in one array, and nothing else"
        )
    return naming.chosen(bad.name, list(found), settings)


def _inside(record: Any, name: str) -> Any:
    """A nested field, or one in another letter case."""
    found = (value for path, value in fields.leaves(record) if choosing.matching(name, [path]))
    return next(found, None)


def _cells(numbers: list[int], records: list[Any], names: list[str], bad: BadRecords) -> Cells:
    columns = []
    for name in names:
        try:
            columns.append([record[name] for record in records])
        except (KeyError, TypeError):
            columns.append([_inside(record, name) for record in records])
    return values.cells_of(np.array(numbers, np.int64), columns, bad)


def of_json_lines(
    blocks: Iterator[bytes], settings: Settings, bad: BadRecords
) -> tuple[Table, Iterator[Rows]]:
    """Raises `Unsuitable` now for a file that lacks a field."""
    stretches = (text.splitlines() for text in _whole_lines(bad.name, blocks))
    sample: list[bytes] = []
    for lines in stretches:
        sample += lines
        if len(sample) >= fields.SAMPLE_RECORDS or sum(map(len, sample)) > fields.SAMPLE_BYTES:
            break
    trial = BadRecords(bad.name, Notes())  # they are reported when they are read
    _, records = _decoded(sample[:900], 1, trial)
    if not records:
        trial.check()
    names = _names_in(records, settings, bad)

    def parse(lines: list[bytes], first: int) -> Cells:
        return _cells(*_decoded(lines, first, bad), names, bad)

    def rows() -> Iterator[Rows]:
        first = 1
        for lines in itertools.chain([sample], stretches):
            yield Rows(len(lines), functools.partial(parse, lines, first))
            first += len(lines)

    return Table("JSON Lines", names, bad), rows()


def of_json(
    entries: Iterator[Entry], settings: Settings, bad: BadRecords
) -> tuple[Table, Iterator[Rows]]:
    """Likewise for one large array."""

    def some() -> tuple[list[int], list[Any]]:
        numbers, records, size = [], [], 0
        for entry in entries:
            numbers.append(entry.number)
            records.append(entry.value)
            size += entry.size
            if size > decoding.PIECE:
                break
        return numbers, records

    sample = some()
    names = _names_in(sample[1], settings, bad)
    parts = itertools.chain([sample], iter(some, ([], [])))
    rows = (Rows(len(part[0]), functools.partial(_cells, *part, names, bad)) for part in parts)
    return Table("JSON", names, bad), rows
