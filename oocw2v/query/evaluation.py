"""Word-similarity and analogy sets, scored as gensim scores them."""

import contextlib
import csv
import itertools
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, unit
from oocw2v.errors import InputError
from oocw2v.query.search import Searcher
from oocw2v.sources import decoding
from oocw2v.sources.rules import spell
from oocw2v.store.snapshot import Snapshot

LIMIT = 300_000  # rows that count as known


def _fold(word: str) -> str:
    return word.upper() if word.isascii() else spell(word, "words").upper()


Lines = list[tuple[int, list[str]]]  # each line's number and cells


def _table(path: str) -> Lines:
    lines = [
        (n, line) for n, line in decoding.short_lines(path) if line.strip(" ,;\t")[:1] not in "#"
    ]
    many = (
        each for each in "\t;," if 2 * sum(line.count(each) >= 2 for _, line in lines) >= len(lines)
    )
    separator = next(many, None)
    try:
        split = [
            (n, next(csv.reader([line], delimiter=separator)) if separator else line.split())
            for n, line in lines
        ]
    except csv.Error as error:
        raise InputError(f"{path} is no similarity or analogy set ({error})") from None
    return [(number, [cell.strip() for cell in cells]) for number, cells in split]


def _number(cells: list[str], column: int) -> float | None:
    with contextlib.suppress(ValueError, IndexError):
        if math.isfinite(value := float(cells[column].replace(",", "."))):
            return value
    return None


def _columns(lines: Lines) -> tuple[int, int, int] | None:
    """Of the two words and the rating, if the lines have such."""
    width = Counter(len(cells) for _, cells in lines).most_common(1)[0][0] if lines else 0
    numbers = [
        c
        for c in range(width)
        if 2 * sum(_number(cells, c) is not None for _, cells in lines) >= len(lines)
    ]
    words = [column for column in range(width) if column not in numbers]
    if len(words) < 2:
        return (0, 1, 2) if width == 3 and 2 in numbers else None  # the keys are IDs
    return (
        (words[0], words[1], next((c for c in numbers if c > words[1]), numbers[-1]))
        if numbers
        else None
    )


def _rows_of(model: Snapshot, words: Iterable[str], limit: int) -> dict[str, list[int]]:
    """The rows of each word that has any, in whatever case."""
    wanted, found = set(words), dict[str, list[int]]()
    keys = itertools.chain.from_iterable(model.vocabulary.batches())
    for row, word in enumerate(map(_fold, itertools.islice(keys, limit))):
        if word in wanted:
            found.setdefault(word, []).append(row)
    return found


def evaluate(model: Snapshot, searcher: Searcher, path: str, limit: int) -> dict[str, Any]:
    lines = _table(path)
    if not any(cells[0][:1] == ":" for _, cells in lines) and (columns := _columns(lines)):
        known, total, scores = _similarities(model, path, lines, columns, limit)
    else:
        known, total, scores = _analogies(model, searcher, path, lines, limit)
    if not total:
        raise InputError(
            f"{path} holds no questions: lines of two words and a rating, or four words"
        )
    return {"file": path, **scores, "known": known, "total": total, "coverage": known / total}


def _ranks(values: Array) -> Array:
    _, which, times = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Array = (np.cumsum(times) - (times - 1) / 2)[which]
    return ranks


def _correlation(first: Array, second: Array) -> float | None:
    varied = len(first) > 1 and np.ptp(first) and np.ptp(second)
    return float(np.corrcoef(first, second)[0, 1]) if varied else None


def _similarities(
    model: Snapshot, path: str, lines: Lines, columns: tuple[int, int, int], limit: int
) -> tuple[int, int, dict[str, Any]]:
    pairs = []
    for number, cells in lines:
        if len(cells) > max(columns) and (rating := _number(cells, columns[2])) is not None:
            pairs.append((_fold(cells[columns[0]]), _fold(cells[columns[1]]), rating))
        elif pairs:  # titles and a header may come first
            raise InputError(f"{path}, line {number}: expected two words and a rating; mend it")
    rows = _rows_of(model, (word for pair in pairs for word in pair[:2]), limit)
    known = [(rows[a][0], rows[b][0], rating) for a, b, rating in pairs if a in rows and b in rows]
    left, right, ratings = np.array(known).reshape(-1, 3).T
    first, second = (unit(model.vectors.gather(side.astype(np.int64))) for side in (left, right))
    cosines = np.einsum("ij,ij->i", first, second)
    spearman, pearson = (
        _correlation(_ranks(cosines), _ranks(ratings)),
        _correlation(cosines, ratings),
    )
    return len(known), len(pairs), {"kind": "similarity", "spearman": spearman, "pearson": pearson}


def _analogies(
    model: Snapshot, searcher: Searcher, path: str, lines: Lines, limit: int
) -> tuple[int, int, dict[str, Any]]:
    questions, section = [], ""
    for number, cells in lines:
        if (words := [*filter(None, cells)])[:1] and words[0][0] == ":":
            section = " ".join(words)[1:].strip()
        elif len(words) == 4:
            questions.append((section, [*map(_fold, words)]))
        else:
            raise InputError(
                f"{path}, line {number}: expected four words, or in a similarity set, two words "
                "and a rating"
            )
    rows = _rows_of(model, (word for _, words in questions for word in words), limit)
    known = [(section, words) for section, words in questions if rows.keys() >= set(words)]
    sections: dict[str, list[bool]] = {}
    for start in range(0, len(known), step := max(1, (1 << 20) // model.vectors.width)):
        asked = [[rows[word] for word in words] for _, words in known[start : start + step]]
        a, b, c = (unit(model.vectors.gather(np.array([q[i][0] for q in asked]))) for i in range(3))
        found = searcher.nearest(b - a + c, 1, [q[0] + q[1] + q[2] for q in asked], limit)
        for (section, _), question, best in zip(known[start:], asked, found, strict=False):
            sections.setdefault(section, []).append(bool(best) and best[0][0] in question[3])
    scores = {
        "kind": "analogy",
        "accuracy": sum(map(sum, sections.values())) / len(known) if known else None,
        "sections": {name: sum(right) / len(right) for name, right in sections.items()},
    }
    return len(known), len(questions), scores
