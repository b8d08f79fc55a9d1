"""Word-similarity and analogy sets, scored as gensim scores them."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans, unit
from oocw2v.base.budget import Budget
from oocw2v.base.progress import Progress
from oocw2v.errors import InputError, SettingsError
from oocw2v.options import flag
from oocw2v.query import held_out, lookup
from oocw2v.query.questions import Questions, TooLarge, fold
from oocw2v.query.search import Searcher
from oocw2v.sources import finding
from oocw2v.sources.events import naming
from oocw2v.sources.notes import Notes, Unsuitable
from oocw2v.store.phrases import JOINER
from oocw2v.store.snapshot import Snapshot

LIMIT = 300_000  # rows that count as known
FLOATS_AT_ONCE = 1 << 19
QUESTIONS_AT_ONCE = 8192


def sets_in(path: str, spare_bytes: int) -> Iterator[tuple[Questions, bool]]:
    """A file's questions, or those of each set in a folder; and whether it was named outright."""
    refusals, is_empty = [], True
    for found in finding.find([path], Notes()):
        try:
            questions = Questions(found.path, spare_bytes)
        except InputError as error:
            if found.named or isinstance(error, TooLarge):
                raise
            refusals.append(str(error))  # such as a README
            continue
        is_empty = False
        yield questions, found.named
    if is_empty:
        example = f" ({refusals[0]})" if refusals else ""
        raise InputError(f"{path} holds no similarity or analogy set{example}")
    for refusal in refusals:
        Progress().warn(f"skipped: {refusal}")


def evaluate(searcher: Searcher, path: str, limit: int) -> dict[str, Any]:
    """A file's scores. For a folder or a pattern, `results` lists those of each set in it."""
    results = []
    for questions, is_named in sets_in(path, 2 * searcher.spare_bytes):
        results.append(_scores(searcher, questions, limit))
        if is_named:
            return results[0]
    return {"results": results}


def evaluate_any(
    searcher: Searcher, path: str, limit: int | None, options: Mapping[str, Any], budget: Budget
) -> dict[str, Any]:
    """As `evaluate`; or if the model or the options name a session's field, of held-out events."""
    model = searcher.model
    settings = model.settings.for_new_data().changed(options)
    if not naming.is_log(settings, has_files=True):
        given = [name for name, value in options.items() if value is not None]
        if given:
            raise SettingsError(
                f"{flag(given[0])} is for a log of events in CSV, JSON or Parquet; pass "
                "--session-field too, or leave it out for a similarity or analogy set"
            )
        return evaluate(searcher, path, limit or LIMIT)
    try:
        questions = held_out.questions_in(model, [path], settings, budget)
    except Unsuitable:
        if settings.log_is_inherited:  # a model of events may be given a set too
            with contextlib.suppress(InputError):
                found = evaluate(searcher, path, limit or LIMIT)
                # A log with other column names can pass for a set, but for one of unknown words.
                if any(result["known"] for result in found.get("results", [found])):
                    return found
        raise
    return {"file": path, **held_out.scores(model, questions, limit)}


class _Words:
    """The words of a set, by their numbers."""

    def __init__(self, model: Snapshot, questions: Questions, limit: int) -> None:
        self._model, self._folded = model, list(questions.words)
        self._unfolded = questions.unfolded
        self.ngrams = lookup.ngrams_of(model)
        self.rows = _rows_of(model, questions.words, limit)
        self.has_row = np.array([bool(each) for each in self.rows])
        self.has_vector = self.has_row | (self.ngrams is not None)

    def vectors(self, words: Array) -> Floats:
        """The unit vector of each one's commonest spelling, or else of its lower case."""
        rows = [self.rows[word][0] if self.rows[word] else 0 for word in words.tolist()]
        vectors = self._model.vectors.gather(np.array(rows))
        for place in np.flatnonzero(~self.has_row[words]).tolist():
            vectors[place] = self._by_subwords(self._folded[words[place]])
        return unit(vectors)

    def _by_subwords(self, folded: str) -> Floats:
        assert self.ngrams is not None
        word = self._unfolded.get(folded, folded.lower())
        row = lookup.find(self._model, word)  # it may lie beyond the limit
        if row >= 0:
            return self._model.vectors.row(row)
        return self.ngrams.vector(lookup.spelt_for_ngrams(self._model, word))


def _scores(searcher: Searcher, questions: Questions, limit: int) -> dict[str, Any]:
    words, asked = _Words(searcher.model, questions, limit), questions.asked
    is_known = words.has_vector[asked].all(axis=1)
    if questions.ratings:
        known = np.flatnonzero(is_known)
        scores = _similarities(searcher.model, questions, known, words)
    else:
        known = np.flatnonzero(is_known & words.has_row[asked[:, 3]])  # only a row can be found
        scores = _analogies(searcher, questions, known, words, limit)
    coverage = {"known": len(known), "total": len(asked), "coverage": len(known) / len(asked)}
    if words.ngrams is not None:
        coverage["unseen"] = int(np.count_nonzero(~words.has_row[asked[known]].all(axis=1)))
    return {"file": questions.path, **scores, **coverage}


def _rows_of(model: Snapshot, words: dict[str, int], limit: int) -> list[list[int]]:
    """For each word, the rows that spell it in any case. Several words stand for their phrase."""
    rows: list[list[int]] = [[] for _ in words]
    phrases = {}
    if model.settings.phrases:
        phrases = {JOINER.join(word.split()): words[word] for word in words if " " in word}
    keys = itertools.chain.from_iterable(model.vocabulary.batches())
    for row, word in enumerate(map(fold, itertools.islice(keys, limit))):
        if word in words:
            rows[words[word]].append(row)
        if word in phrases:
            rows[phrases[word]].append(row)
    return rows


def _step(model: Snapshot) -> int:
    return min(QUESTIONS_AT_ONCE, FLOATS_AT_ONCE // model.vectors.width)


def _ranks(values: Array) -> Array:
    _, which, times = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Array = (np.cumsum(times) - (times - 1) / 2)[which]
    return ranks


def _correlation(first: Array, second: Array) -> float | None:
    if len(first) < 2 or first.min() == first.max() or second.min() == second.max():
        return None
    scaled = [values / np.abs(values).max() for values in (first, second)]  # or squares overflow
    return float(np.corrcoef(*scaled)[0, 1])


def _similarities(
    model: Snapshot, questions: Questions, known: Array, words: _Words
) -> dict[str, Any]:
    cosines = np.empty(len(known))
    for start, end in spans(len(known), _step(model)):
        pairs = questions.asked[known[start:end]]
        first, second = map(words.vectors, pairs.T)
        cosines[start:end] = np.einsum("ij,ij->i", first, second)
    ratings = np.array(questions.ratings)[known]
    return {
        "kind": "similarity",
        "spearman": _correlation(_ranks(cosines), _ranks(ratings)),
        "pearson": _correlation(cosines, ratings),
    }


def _analogies(
    searcher: Searcher, questions: Questions, known: Array, words: _Words, limit: int
) -> dict[str, Any]:
    """A is to B as C is to D: the key nearest to B - A + C, those three apart, should be D."""
    model, rows, right = searcher.model, words.rows, []
    for start, end in spans(len(known), _step(model)):
        asked = questions.asked[known[start:end]]
        a, b, c = map(words.vectors, asked.T[:3])
        given = [[row for word in three for row in rows[word]] for three in asked[:, :3].tolist()]
        found = searcher.nearest(b - a + c, 1, given, limit)
        for answer, best in zip(asked[:, 3].tolist(), found, strict=True):
            right.append(any(row in rows[answer] for row, _ in best))
    section, count = np.array(questions.in_section)[known], len(questions.sections)
    tried = np.bincount(section, minlength=count).tolist()
    solved = np.bincount(section[np.array(right, bool)], minlength=count).tolist()
    return {
        "kind": "analogy",
        "accuracy": sum(right) / len(right) if right else None,
        "sections": {
            name: solved[number] / tried[number]
            for name, number in questions.sections.items()
            if tried[number]
        },
    }
