"""Reading vectors as text: word2vec's, GloVe's, fastText's .vec, and tables such as CSV."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from oocw2v.base.arrays import Floats
from oocw2v.errors import InputError
from oocw2v.formats.rows import WIDEST, Row, checked_dim
from oocw2v.sources.rules import LONGEST_TOKEN

LONGEST_LINE = LONGEST_TOKEN + 40 * WIDEST
SAMPLE_LINES, SAMPLE_BYTES = 200, 1 << 16  # from which the layout is judged; at least three lines
MOST_TITLES = 5  # lines above the first vector
HEADER = re.compile(rb"[ \t\r\n]*(\d{1,30})[ \t]+(\d{1,30})[ \t]*(\r\n|\n|\r|$)")
_NUMBER = re.compile(rb"[-+]?((\d++([.,]\d*+)?|[.,]\d++)(e[-+]?\d++)?|nan|inf(inity)?)", re.I)

Lines = Iterator[tuple[int, bytes]]  # each with its number


def lines_in(name: str, file: IO[bytes], encoding: str | None) -> Lines:
    """Those that are not blank."""
    return ((number, line) for number, line in all_lines(name, file, encoding) if line.strip())


def all_lines(name: str, file: IO[bytes], encoding: str | None) -> Lines:
    """Each ends in a line feed, whatever it had. Bytes that are not UTF-8 stay as they are."""
    errors = "surrogateescape" if encoding in (None, "utf-8-sig") else "replace"
    text = io.TextIOWrapper(file, encoding or "utf-8", errors)
    try:
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
            if len(line) == LONGEST_LINE:
                raise InputError(f"{name}, line {number}: too long for a row of vectors")
            yield number, line.encode(errors="surrogateescape")
    finally:
        if not file.closed:
            text.detach()  # or it would close the file, whose end the caller has yet to check


def trailing_numbers(line: bytes) -> int:
    """How many values follow the key, which is empty if a line of numbers begins with a space."""
    fields = line.split()
    if not line[:1].isspace() or fields[0].isdigit():
        fields = fields[1:]
    return len(list(itertools.takewhile(_NUMBER.fullmatch, reversed(fields))))


def floats(values: Sequence[bytes]) -> Floats | None:
    """None unless each is a number, with a decimal point or a decimal comma."""
    for spelt in (values, (value.replace(b",", b".") for value in values)):
        with contextlib.suppress(ValueError), np.errstate(over="ignore"):
            return np.fromiter(map(float, spelt), np.float32, len(values))
    return None


def reader(name: str, lines: Lines, format: str | None) -> "Spaced | Tabular":
    """The reader that suits the first lines."""
    sample, size = [], 0
    for number, line in lines:
        sample.append((number, line))
        size += len(line)
        if len(sample) == SAMPLE_LINES or (size > SAMPLE_BYTES and len(sample) >= 3):
            break
    if not sample:
        raise InputError(f"{name} holds 0 vectors")
    start, everything = [line for _, line in sample], itertools.chain(sample, lines)
    separator = None if format == "glove" else _separator(start)
    if separator:
        return Tabular(name, start, everything, separator)
    return Spaced(name, start, everything, surely_keyed=format == "glove")


def _separator(lines: list[bytes]) -> str | None:
    """None for white space, which is chosen whenever it gives rows: commas may be decimal."""
    if HEADER.match(lines[0]):
        return None
    lines = [line for line in lines if re.search(rb"\d", line)] or lines  # without any titles
    spaced = (trailing_numbers(line) and not re.search(rb"[,;] ", line[-40:]) for line in lines)
    if 2 * sum(map(bool, spaced)) > len(lines):
        return None
    for separator in ";,\t|":
        rows = [_cells(line, separator) for line in lines]
        fitting = [cells for cells in rows if len(cells) > 1 and any(map(_NUMBER.fullmatch, cells))]
        if 2 * len(fitting) >= len(rows):
            return separator
    return None


def _cells(line: bytes, separator: str) -> list[bytes]:
    """Empty for a line that is no row of a table."""
    with contextlib.suppress(csv.Error):
        text = line.decode("latin-1")  # keeps the bytes as they are
        padded = 2 * text.count(f"{separator} ") > text.count(separator)
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=padded))
        return [cell.encode("latin-1") for cell in cells]
    return []


def _records(lines: Lines, separator: str) -> Lines:
    """A quoted cell may hold line ends. Of a blank line inside one, only its end is known."""
    for first, record in lines:
        last, quotes = first, record.count(b'"')
        may_go_on = record.startswith(b'"') or f'{separator}"'.encode() in record
        while may_go_on and quotes % 2 and last - first < 100 and len(record) < LONGEST_LINE:
            number, line = next(lines, (last + 100, b""))
            record += b"\n" * min(number - last - 1, 100) + line
            last, quotes = number, quotes + line.count(b'"')
        yield first, record


def _counts_up(cells: Sequence[bytes], least: int) -> bool:
    """Whether these are the column names that pandas makes up: 0, 1, 2 and so on."""
    return len(cells) >= least and list(cells) == [b"%d" % n for n in range(len(cells))]


def _refuse_keyless(name: str, keys: list[bytes], cure: str = "") -> None:
    if len(keys) > 1 and all(_NUMBER.fullmatch(key) and b"." in key for key in keys):
        raise InputError(f"{name}, line 1: each line must begin with its key, not a value{cure}")


def _not_a_row(name: str, number: int, line: bytes, dim: int, found: int) -> InputError:
    return InputError(
        f"{name}, line {number}: expected a key and {dim} numbers, and found {found} in "
        f"{line[:60].decode(errors='replace').strip()!r}. Mend or remove the line"
    )


class Spaced:
    """A key and its values on each line, with white space between them."""

    def __init__(self, name: str, start: list[bytes], lines: Lines, *, surely_keyed: bool) -> None:
        self._name, self._lines = name, lines
        header = None if surely_keyed else HEADER.match(start[0])
        self.promised = int(header[1]) if header else None
        if header:
            self.dim, self._titles = int(header[2]), 1
            if len(start) == 1:
                raise InputError(
                    f"{name} holds 0 vectors, though its header promises {self.promised:,}"
                )
        else:
            [(self.dim, _)] = Counter(map(trailing_numbers, reversed(start))).most_common(1)
            self._titles = self._titles_in(start)
        if not 1 <= self.dim <= WIDEST:
            raise InputError(
                f"{name}, line 1: expected a header `ROWS DIM`, or a key and then 1 to "
                f"{WIDEST:,} numbers with spaces between them; is it a vector file?"
            )
        if not header and not surely_keyed:
            keys = [line.split()[0] for line in start[self._titles :] if not line[:1].isspace()]
            _refuse_keyless(name, keys, "; if those are keys, pass --format glove")

    def _titles_in(self, start: list[bytes]) -> int:
        """A table may have a line of column names, with titles above it and units below."""
        least = 1 if start[0][:1].isspace() else 3
        if _counts_up(start[0].split()[-self.dim :], max(least, self.dim)):
            return int(len(start) > 1 and b"." in start[-1])
        in_words = list(itertools.takewhile(lambda line: not trailing_numbers(line), start))
        for number, line in reversed(list(enumerate(in_words[:MOST_TITLES], 1))):
            names = line.split()[-self.dim :]
            if len(names) == self.dim > 1 and not any(map(_NUMBER.fullmatch, names)):
                return number
        return 0

    def rows(self) -> Iterator[Row]:
        for number, line in itertools.islice(self._lines, self._titles, None):
            key, *values = self._fields(line)
            vector = floats(values) if len(values) == self.dim else None
            spare_cell = b"\t" in key and b" " not in line[len(key) :].strip()
            if vector is None or spare_cell or self._ends_in_values(key, values):
                raise _not_a_row(self._name, number, line, self.dim, trailing_numbers(line))
            yield Row(f"line {number}", key, vector)

    def _fields(self, line: bytes) -> list[bytes]:
        fields = line.rsplit(None, self.dim)
        if len(fields) == self.dim and line[:1].isspace():
            return [b" " if line.startswith(b"  ") else b"", *fields]  # a space, or no key at all
        return [fields[0].lstrip(b" \t") or fields[0], *fields[1:]]

    def _ends_in_values(self, key: bytes, values: list[bytes]) -> bool:
        """A key may hold spaces, but not a surplus value, nor a row that has lost its line end."""
        later_words = key.split()[1:]
        if not later_words:
            return False
        if sum(bool(re.match(rb"[-+]?\d+\.\d", word)) for word in later_words) >= max(2, self.dim):
            return True
        if later_words[-1].isdigit() and re.search(rb"[.,]", b"".join(values)):
            return False  # as in `route 66`, before values that are written otherwise
        return bool(_NUMBER.fullmatch(later_words[-1]))


class Tabular:
    """A table with a row for each key, as pandas, R or a spreadsheet saves one."""

    promised: int | None = None

    def __init__(self, name: str, start: list[bytes], lines: Lines, separator: str) -> None:
        self._name, self._lines, self._separator = name, lines, separator
        table = [cells for cells in (_cells(line, separator) for line in start) if any(cells)]
        [(self._width, _)] = Counter(map(len, reversed(table))).most_common(1)
        whole = [cells for cells in table if len(cells) == self._width]
        columns = list(zip(*(whole[1:] or whole), strict=True))  # the first may be their names
        self._empty = [number for number, cells in enumerate(columns) if not any(cells)]
        self._key, self._values = _roles(name, columns, whole[0])
        self.dim = checked_dim(name, len(self._values))
        self._has_fractions = any(re.search(rb"[.,]", columns[at][-1]) for at in self._values)
        _refuse_keyless(name, list(columns[self._key]))

    def rows(self) -> Iterator[Row]:
        titles_left, named = MOST_TITLES, False
        for number, line in _records(self._lines, self._separator):
            cells = _cells(line, self._separator)
            if cells and not any(cells):
                continue
            if titles_left and self._is_names(cells):
                titles_left, named = titles_left - 1, True
                continue
            is_title = cells and not named and not any(map(_NUMBER.fullmatch, cells))
            if titles_left and is_title:
                titles_left -= 1
                continue
            titles_left = 0
            fits = len(cells) == self._width and not any(cells[at] for at in self._empty)
            vector = floats([cells[column] for column in self._values]) if fits else None
            if vector is None:
                found = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
                raise _not_a_row(self._name, number, line, self.dim, found)
            yield Row(f"line {number}", cells[self._key], vector)

    def _is_names(self, cells: list[bytes]) -> bool:
        """Whether this row names the columns, in words or by counting them."""
        if len(cells) != self._width:
            return False
        names = [cells[column] for column in self._values]
        if all(names) and not any(map(_NUMBER.fullmatch, names)):
            return True
        if not cells[self._key]:
            return all(map(bytes.isdigit, names))
        from_one = [b"0", *names]
        return self._has_fractions and (_counts_up(names, 1) or _counts_up(from_one, 4))


def _roles(name: str, columns: list[tuple[bytes, ...]], top: list[bytes]) -> tuple[int, list[int]]:
    """Which column has the keys, and which have the values. `top` is the table's first row."""
    used = [number for number, cells in enumerate(columns) if any(cells)]
    in_words = [number for number in used if _is_mostly_words(columns[number])]
    key = max(in_words or used[:1], key=lambda number: len(set(columns[number])))
    for number in in_words:
        # Labels may be passed over, but not values that are written in some odd way.
        if number != key and re.search(rb"\d[.,]\d", b" ".join(columns[number])):
            raise InputError(
                f"{name}, column {number + 1}: expected plain numbers, as in -0.25; mend it"
            )
    values = [number for number in used if number != key and number not in in_words]
    first = used[0]
    if len(values) > 1 and values[0] == first and all(map(bytes.isdigit, columns[first])):
        is_index = key == used[1] or not top[first]  # pandas gives its row numbers no name
        return key, values[1:] if is_index else values
    return key, values


def _is_mostly_words(cells: Sequence[bytes]) -> bool:
    return 2 * sum(floats([cell]) is None for cell in cells) > len(cells)
