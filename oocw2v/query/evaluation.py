"""Word-similarity and analogy sets, scored as gensim scores them."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from oocw2v.arrays import Array
from oocw2v.errors import InputError
from oocw2v.query.search import Searcher, unit
from oocw2v.store.snapshot import Snapshot
from oocw2v.text import containers, decoding
from oocw2v.text.notes import Notes
from oocw2v.text.rules import spell

LIMIT = 300_000  # rows that count as known


def _fold(word: str) -> str:
    return word.upper() if word.isascii() else spell(word, "words").upper()


def _lines(path: str) -> list[tuple[int, str]]:
    with containers.open_binary(path) as raw:
        text = b"".join(
            block
            for member in containers.members(path, raw)
            for block in decoding.decoded(member, decoding.encoding_of(member, None), Notes())
        )
    numbered = enumerate((line.decode().strip() for line in text.splitlines()), 1)
    return [(number, line) for number, line in numbered if line.strip(",;") and line[0] != "#"]


def _cells(line: str) -> list[str]:
    separator = next((each for each in "\t;," if line.count(each) >= 2), None)
    return [cell.strip().strip('"') for cell in line.split(separator) if cell.strip()]


def _rating(cells: list[str]) -> float | None:
    for cell in cells[2:]:
        with contextlib.suppress(ValueError):
            if re.search(r"\d", cell) and math.isfinite(rating := float(cell.replace(",", "."))):
                return rating
    return None


def _rows_of(model: Snapshot, words: Iterable[str], limit: int) -> dict[str, list[int]]:
    """The rows of each word that has any, in whatever case."""
    wanted, found = set(words), dict[str, list[int]]()
    keys = itertools.chain.from_iterable(model.vocabulary.batches())
    for row, word in enumerate(map(_fold, itertools.islice(keys, limit))):
        if word in wanted:
            found.setdefault(word, []).append(row)
    return found


def evaluate(model: Snapshot, searcher: Searcher, path: str, limit: int) -> dict[str, Any]:
    lines = _lines(path)
    cells = [_cells(line) for _, line in lines]
    unrated = sum(len(each) == 4 and _rating(each) is None for each in cells)
    if any(line[0] == ":" for _, line in lines) or unrated > len(lines) / 2:
        known, total, scores = _analogies(model, searcher, path, lines, limit)
    else:
        known, total, scores = _similarities(model, path, lines, limit)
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
    model: Snapshot, path: str, lines: list[tuple[int, str]], limit: int
) -> tuple[int, int, dict[str, Any]]:
    pairs = []
    for place, (number, line) in enumerate(lines):
        if (rating := _rating(cells := _cells(line))) is not None:
            pairs.append((_fold(cells[0]), _fold(cells[1]), rating))
        elif place:  # the first may be a header
            raise InputError(
                f"{path}, line {number}: expected two words and a rating, not {line[:60]!r}"
            )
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
    model: Snapshot, searcher: Searcher, path: str, lines: list[tuple[int, str]], limit: int
) -> tuple[int, int, dict[str, Any]]:
    questions, section = [], ""
    for number, line in lines:
        if line[0] == ":":
            section = line[1:].strip()
        elif len(words := _cells(line)) == 4:
            questions.append((section, [*map(_fold, words)]))
        else:
            raise InputError(f"{path}, line {number}: expected four words, not {line[:60]!r}")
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
