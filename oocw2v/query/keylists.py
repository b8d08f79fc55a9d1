"""Files that list keys: one to a line, or in a column of a table."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterator

from oocw2v.base.progress import Progress
from oocw2v.errors import InputError
from oocw2v.query import lookup
from oocw2v.sources import decoding
from oocw2v.sources.rules import LONGEST_TOKEN
from oocw2v.store.snapshot import Snapshot

BYTES_PER_KEY = 100  # what a caller's list of the missing keys takes for each, beside its text
JUDGED = 20  # the lines in which a header is looked for
_ESCAPES = {"\\t": "\t", "\\n": "\n", "\\r": "\r"}  # as `vocab` and `similar` print them
_SEPARATORS = "\t;,|"
_BETWEEN_CELLS = re.compile(r"[\t|]|[,;](?! )")
_NUMBER = re.compile(r"[-+$€£(]*[\d.,]*\d[\d.,:/ '\xa0-]*(e[-+]?\d+)?[ %$€£)]*", re.I)  # or a date
_NO_VALUE = re.compile(r"|-|#?n/?a|nan|null|none|inf(inity)?", re.I)
_TITLE = re.compile(
    r"(key|word|token|term|item|product|sku|name|label|doc|document)s?([ _-]?id)?|ids?", re.I
)
_TOTAL = re.compile(r'"?(Total|TOTAL)"?[\t;,|]')  # the last row of a spreadsheet
_TABLE_NAME = re.compile(r"\.[ct]sv(\.\w+)?$", re.I)

Line = tuple[int, str]


def keys_in(
    path: str, model: Snapshot, spare_bytes: int, *, required: bool = True
) -> Iterator[str]:
    """A key for each line: the model's, if the line names one, or else the line itself.

    Lines that name none may take up `spare_bytes`, since callers report them. A file
    that names none at all is refused, if a key is `required`.
    """
    found = False
    for number, line in _below_any_header(path, model):
        key = _key_on(line, model)
        if key is not None:
            found = True
            yield key
        elif line.strip(' "' + _SEPARATORS):  # a spreadsheet's empty row is no key
            spare_bytes -= BYTES_PER_KEY + 4 * len(line)
            if spare_bytes < 0:
                raise InputError(
                    f"{path}, line {number}: too many lines are not keys of the model to list "
                    "them all. Check that it is a list of keys, or raise --memory"
                )
            yield line.strip()
    if required and not found:
        raise InputError(
            f"no line of {path} is a key of the model; give one key to a line, or a table with "
            "the keys in its first column"
        )


def _below_any_header(path: str, model: Snapshot) -> Iterator[Line]:
    """The lines, less a header and the titles above it, each beginning at the keys' column."""
    lines = decoding.short_lines(path)
    first = list(itertools.islice(lines, JUDGED))
    unknown = [line for _, line in first if model.vocabulary.row(line) < 0]
    separator = max(_SEPARATORS, key=lambda each: sum(each in line for line in unknown))
    rows = [_cells(line, separator) if line in unknown else [line] for _, line in first]
    if len(rows) == 1:
        _refuse_keys_side_by_side(path, model, rows[0])
    at = _plain_header(rows)
    if at is None:
        at = _likely_header(path, model, first, rows)
    if at is None:
        yield from itertools.chain(first, lines)
        return
    column = _column_of_keys(model, rows[at], rows[at + 1 :])
    for number, line in itertools.chain(first[at + 1 :], lines):
        yield number, _cell(_cells(line, separator), column) if column else line


def _refuse_keys_side_by_side(path: str, model: Snapshot, row: list[str]) -> None:
    """As a table's only row, it would give just the first. A number beside a key is its count."""
    others = itertools.filterfalse(_NUMBER.fullmatch, row[1:])
    if any(_is_key(model, cell) for cell in others if cell):
        raise InputError(f"{path} has several keys on its one line; give one key to a line")


def _plain_header(rows: list[list[str]]) -> int | None:
    """A row with a title such as `word`, which stands over a column of numbers."""
    for at, row in enumerate(rows):
        if any(map(_TITLE.fullmatch, row)) and _stands_over_numbers(row, rows[at + 1 :]):
            return at
        if any(map(_NUMBER.fullmatch, row)):
            break
    return None


def _likely_header(
    path: str, model: Snapshot, first: list[Line], rows: list[list[str]]
) -> int | None:
    """One that is not below any key. If it could be a key itself, the user is told."""
    for at, ((number, line), row) in enumerate(zip(first, rows, strict=True)):
        below = [each for each in rows[at + 1 :] if any(each)]
        is_table = len(row) > 1 or _TABLE_NAME.search(path)
        is_titled = is_table and _TITLE.fullmatch(row[0]) and not any(map(_NUMBER.fullmatch, row))
        is_index = not row[0] and any(row) and below and below[0][0]  # as pandas and R write
        is_key = _key_on(line, model) is not None
        if is_titled or is_index or _stands_over_numbers(row, below):
            if is_key:
                Progress().warn(
                    f"{path}, line {number}: {row[0]!r} is taken for a header. If it is a key, "
                    "put a header above it"
                )
            return at
        if is_key:
            break
    return None


def _stands_over_numbers(row: list[str], below: list[list[str]]) -> bool:
    """Whether some cell begins with a letter, in a column that otherwise has only numbers."""
    for column, cell in enumerate(row):
        cells = (_cell(each, column) for each in below)
        values = list(itertools.filterfalse(_NO_VALUE.fullmatch, cells))
        is_text = cell[:1].isalpha() and not _NO_VALUE.fullmatch(cell)
        if len(row) > 1 and is_text and values and all(map(_NUMBER.fullmatch, values)):
            return True
    return False


def _column_of_keys(model: Snapshot, header: list[str], below: list[list[str]]) -> int:
    """The first after any row numbers, unless one with a title like `word` has as many keys."""
    rows = list(filter(any, below))
    is_numbered = not header[0] and all(row[0].isdigit() for row in rows)
    titled = [column for column, title in enumerate(header) if _TITLE.fullmatch(title)]
    return max(
        [*titled, 1 if is_numbered else 0],
        key=lambda column: sum(_is_key(model, _cell(row, column)) for row in rows),
    )


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _cells(line: str, separator: str) -> list[str]:
    """At least one. A line is cut where it is too long to be a key, but its first cell may be."""
    with contextlib.suppress(csv.Error):
        start = line[: 4 * LONGEST_TOKEN].strip(" ")
        cells = next(csv.reader([start], delimiter=separator))
        return [cell.strip() for cell in cells] or [""]
    return [line]


def _key_on(line: str, model: Snapshot) -> str | None:
    total = _TOTAL.match(line)
    if total and model.vocabulary.row(total[1]) < 0:  # or it would pass for the word "total"
        return None
    return next((key for key in _readings(line) if _is_key(model, key)), None)


def _is_key(model: Snapshot, text: str) -> bool:
    """Two cells of a table are no phrase: `chapter,5` is a key and its count."""
    if model.settings.phrases and _BETWEEN_CELLS.search(text):
        return model.vocabulary.row(text) >= 0
    return lookup.find(model, text) >= 0


def _readings(line: str) -> Iterator[str]:
    """The line as it is; then its first cell, as in a table or the output of `vocab`."""
    line = line[: 4 * LONGEST_TOKEN]
    yield line
    printed = line.partition("\t")[0]
    yield printed
    yield re.sub(r"\\[tnr]", lambda found: _ESCAPES[found[0]], printed)
    yield line.strip()
    for separator in _SEPARATORS:
        yield _cells(line.strip(), separator)[0]
