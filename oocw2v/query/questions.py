"""Reading word-similarity and analogy sets."""

import contextlib
import csv
import itertools
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.errors import InputError
from oocw2v.sources import decoding
from oocw2v.sources.rules import spell

SAMPLE_LINES = 200  # from which the layout is judged
MOST_TITLES = 5
LONGEST_LINE = 20_000  # characters
BYTES_PER_QUESTION = 120  # at the peak of scoring
BYTES_PER_WORD = 300  # beside its text, with its rows
_NO_RATING = re.compile(r"|nan?|n/a|null|none|-?inf(inity)?|#.*|.*\d\.\d+", re.I)


class Line(NamedTuple):
    number: int
    cells: list[str]


class Columns(NamedTuple):
    first: int
    second: int
    rating: int


class Table(NamedTuple):
    words: list[int]  # the columns of an analogy's four
    width: int


class TooLarge(InputError):
    """A set does not fit in the budget."""


def fold(word: str) -> str:
    """The same string for a word in any case."""
    return word.upper() if word.isascii() else spell(word, "words").upper()


class Questions:
    """One file's questions. A word is held as its number, so that a large set takes little room."""

    def __init__(self, path: str, spare_bytes: int) -> None:
        self.path, self._spare_bytes = path, spare_bytes
        self.words: dict[str, int] = {}  # folded
        self.unfolded: dict[str, str] = {}  # the lower case that folding loses, as of ß
        self.sections: dict[str, int] = {}
        self.ratings = array("d")  # for each question of a similarity set
        self.in_section = array("i")  # for each analogy
        self._asked = array("i")
        sample, lines = _table(path)
        if any(_section(line.cells) is not None for line in sample):
            self._read_analogies(lines, titled=True)
        elif table := _analogy_table(sample):
            self._read_analogies(_four_words(lines, table), titled=True)
        elif columns := _pair_columns(sample):
            self._read_pairs(lines, columns)
        else:
            self._read_analogies(lines, titled=False)
        if not self._asked:
            raise InputError(
                f"{path} holds no questions: lines of two words and a rating, or four words"
            )

    @property
    def asked(self) -> Array:
        """A row of word numbers for each question: two for a similarity, four for an analogy."""
        return np.frombuffer(self._asked, np.intc).reshape(-1, 2 if self.ratings else 4)

    def _read_pairs(self, lines: Iterable[Line], columns: Columns) -> None:
        for number, cells in lines:
            rating = _number(cells, columns.rating)
            if rating is not None and len(cells) > max(columns):
                self._add([cells[columns.first], cells[columns.second]])
                self.ratings.append(rating)
            elif self.ratings or _lacks_its_rating(cells, columns):  # titles may come first
                raise InputError(
                    f"{self.path}, line {number}: expected two words and a rating; mend it"
                )

    def _read_analogies(self, lines: Iterable[Line], *, titled: bool) -> None:
        """If `titled`, other lines may come before the first section or question."""
        section = ""
        for number, cells in lines:
            words, title = [cell for cell in cells if cell], _section(cells)
            if title is not None:
                section, titled = title, False
            elif len(words) == 4:
                self._add(words)
                self.in_section.append(self._numbered(section, self.sections))
                titled = False
            elif not titled or number > MOST_TITLES:
                raise InputError(
                    f"{self.path}, line {number}: expected four words, or in a similarity set, "
                    "two words and a rating"
                )

    def _add(self, words: list[str]) -> None:
        for word in words:
            folded = fold(word)
            if folded not in self.words and folded.lower() != word.lower():
                self.unfolded[folded] = word.lower()
                self._spare_bytes -= BYTES_PER_WORD + 4 * len(word)
            self._asked.append(self._numbered(folded, self.words))
        self._spare_bytes -= BYTES_PER_QUESTION
        if self._spare_bytes < 0:
            raise TooLarge(
                f"{self.path} is too large for the budget, which holds its first "
                f"{len(self.ratings) + len(self.in_section):,} questions; raise --memory"
            )

    def _numbered(self, text: str, numbers: dict[str, int]) -> int:
        if text not in numbers:
            numbers[text] = len(numbers)
            self._spare_bytes -= BYTES_PER_WORD + 4 * len(text)
        return numbers[text]


def _texts(path: str) -> Iterator[tuple[int, str]]:
    """Without comments and empty rows."""
    for number, text in decoding.short_lines(path):
        if len(text) > LONGEST_LINE:
            raise InputError(f"{path}, line {number}: too long; give one question to a line")
        content = text.strip().strip(" ,;\t")
        if content and not content.startswith("#"):
            yield number, text


def _table(path: str) -> tuple[list[Line], Iterator[Line]]:
    """The first lines, and all of them."""
    texts = _texts(path)
    start = list(itertools.islice(texts, SAMPLE_LINES))
    separator = _separator([text for _, text in start])

    def split(number: int, text: str) -> Line:
        if not separator:
            return Line(number, text.split()[:100])
        try:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}; mend it") from None
        return Line(number, [cell.strip() for cell in cells[:100]])

    sample = [split(number, text) for number, text in start]
    return sample, itertools.starmap(split, itertools.chain(start, texts))


def _separator(texts: list[str]) -> str | None:
    """None stands for white space."""
    for separator in "\t;,|":
        if _most(text.count(separator) >= 2 for text in texts):
            return separator
    return None


def _most(facts: Iterable[bool]) -> bool:
    listed = list(facts)
    return 2 * sum(listed) >= len(listed)


def _section(cells: list[str]) -> str | None:
    """The title, if this is a line such as `: capitals`."""
    text = " ".join(cell for cell in cells if cell)
    return text[1:].strip() if text.startswith(":") else None


def _number(cells: list[str], column: int) -> float | None:
    with contextlib.suppress(ValueError, IndexError):
        value = float(cells[column].replace(",", ".").replace("\u2212", "-"))
        if math.isfinite(value):
            return value
    return None


def _lacks_its_rating(cells: list[str], columns: Columns) -> bool:
    """Whether this is a question with a faulty rating, as opposed to the names of the columns."""
    if len(cells) <= max(columns) or not (cells[columns.first] and cells[columns.second]):
        return False
    return bool(_NO_RATING.fullmatch(cells[columns.rating]))


def _kinds(sample: list[Line]) -> tuple[list[int], list[int]]:
    """The columns that hold mostly words, and those that hold mostly numbers."""
    if not sample:
        return [], []
    [(width, _)] = Counter(len(line.cells) for line in reversed(sample)).most_common(1)
    rows = [line.cells for line in sample if len(line.cells) >= width]
    used = [column for column in range(width) if _most(bool(cells[column]) for cells in rows)]
    numbers = [c for c in used if _most(_number(cells, c) is not None for cells in rows)]
    return [column for column in used if column not in numbers], numbers


def _pair_columns(sample: list[Line]) -> Columns | None:
    """None if the lines are not two words and a rating, among whatever other columns."""
    words, numbers = _kinds(sample)
    if not numbers:
        return None
    if len(words) < 2:  # the keys are IDs
        used = sorted(words + numbers)
        return Columns(*used) if len(used) == 3 and used[-1] in numbers else None
    after = [column for column in numbers if column > words[1]]
    return Columns(words[0], words[1], after[0] if after else numbers[-1])


def _analogy_table(sample: list[Line]) -> Table | None:
    """A table of analogies may also have row numbers, and a column of categories at either end."""
    words, numbers = _kinds(sample)
    if len(words) not in (4, 5) or any(column > words[0] for column in numbers):
        return None
    rows = [line.cells for line in sample if len(line.cells) > words[-1]]
    if not all(cells[column].isdigit() for cells in rows[1:] for column in numbers):
        return None
    if len(words) == 4:
        return Table(words, words[-1] + 1)
    first, last = (len({cells[column] for cells in rows}) for column in (words[0], words[-1]))
    if first == last or 2 * min(first, last) > len(rows):
        return None  # neither repeats as a category would
    return Table(words[1:] if first < last else words[:-1], words[-1] + 1)


def _four_words(lines: Iterable[Line], table: Table) -> Iterator[Line]:
    """A line that does not fit the table is left as it is."""
    for number, cells in lines:
        fits = len(cells) >= table.width and not any(cells[table.width :])
        yield Line(number, [cells[column] for column in table.words] if fits else cells)
