"""How well a model predicts each event of a log from the one before it."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, spans
from oocw2v.base.budget import LEAST_FOR_PARQUET, LEAST_TO_TRAIN, Budget
from oocw2v.base.disk import batches
from oocw2v.base.progress import Progress
from oocw2v.options import Settings
from oocw2v.query import predicting
from oocw2v.sources.notes import Unsuitable
from oocw2v.sources.rules import BREAK, GAP
from oocw2v.store.snapshot import Snapshot

TOP = 10
MOST_QUESTIONS, FEWEST_QUESTIONS = 100_000, 2000
MOST_SCORES = 2 * 10**10  # questions times rows; about a minute's work
FLOATS_AT_ONCE = 1 << 19


class Questions(NamedTuple):
    """Rows, or -1 for an item that the model lacks."""

    given: Array
    answers: Array

    @classmethod
    def of(cls, model: Snapshot, pairs: Iterator[tuple[bytes, bytes]]) -> "Questions":
        rows = (model.vocabulary.row(item.decode()) for pair in pairs for item in pair)
        return cls(*np.fromiter(rows, np.int64).reshape(-1, 2).T)


def _ranks(model: Snapshot, given: Array, answers: Array, rows: int) -> Array:
    """How many of the first `rows` `predict` puts before each answer. Ties count against it."""
    queries, lines = model.vectors.gather(given), np.arange(len(given))
    bars = np.einsum("ij,ij->i", queries, predicting.output_table(model).gather(answers))
    bars += predicting.biases_of(model, answers)
    ranks = np.zeros(len(given), np.int64)
    for first, scores in predicting.scores(model, queries, rows):
        for struck in (given - first, answers - first):
            here = (struck >= 0) & (struck < scores.shape[1])
            scores[lines[here], struck[here]] = -np.inf
        ranks += np.count_nonzero(scores >= bars[:, None], axis=1)
    return ranks


def _popular_ranks(model: Snapshot, questions: Questions) -> Array:
    """The same for the commonest items, whatever is given. Updates leave rows out of that order."""
    rows, counts = np.zeros((2, 0), np.int64)
    for first, part in batches(model.vocabulary.counts):
        rows, counts = np.append(rows, first + np.arange(len(part))), np.append(counts, part)
        best = np.argsort(-counts, kind="stable")[: TOP + 1]
        rows, counts = rows[best], counts[best]
    ranks, passed = np.full(len(questions.given), TOP), np.zeros(len(questions.given), np.int64)
    for row in rows:
        is_offered = questions.given != row
        is_right = is_offered & (questions.answers == row)
        ranks[is_right] = passed[is_right]
        passed += is_offered
    return ranks


def _measures(ranks: Array, prefix: str = "") -> dict[str, float]:
    hits = ranks < TOP
    return {
        f"{prefix}hit_rate": float(hits.mean()),
        f"{prefix}mrr": float((hits / (ranks + 1)).mean()),
    }


def scores(model: Snapshot, questions: Questions, limit: int | None = None) -> dict[str, Any]:
    """An unknown item is a miss, and so is the same item twice, which `predict` never offers."""
    predicting.output_table(model)  # raises if the model cannot predict
    rows = min(len(model.vectors), limit or 2**63)
    given, answers = questions
    is_known = (np.minimum(given, answers) >= 0) & (np.maximum(given, answers) < rows)
    asked, ranks = np.flatnonzero(is_known & (given != answers)), np.full(len(given), TOP)
    for start, end in spans(len(asked), min(2048, FLOATS_AT_ONCE // model.vectors.width)):
        some = asked[start:end]
        ranks[some] = _ranks(model, given[some], answers[some], rows)
    return {
        "kind": "events",
        "top": TOP,
        **_measures(ranks),
        **_measures(_popular_ranks(model, questions), "popular_"),
        "known": int(is_known.sum()),
        "total": len(given),
        "coverage": float(is_known.mean()),
    }


def steps(pieces: Iterable[bytes], share: float) -> Iterator[tuple[bytes, bytes]]:
    """That share, evenly spread, of the pairs of an event and the next in its session."""
    before, owed = b"", 0.0
    for piece in pieces:
        for token in piece.split(GAP):
            item = token.lstrip(BREAK)
            if item and before and item == token:
                owed += share
                if owed >= 1:
                    owed -= 1
                    yield before, item
            before = item or before


def questions_in(
    model: Snapshot, paths: list[str], settings: Settings, budget: Budget
) -> Questions:
    """From a log that is read with these settings. Of a large one, an even sample."""
    budget.require(LEAST_TO_TRAIN, "to read a log")
    from oocw2v.corpus.events import sessions  # brings in the compiler
    from oocw2v.sources.corpus import Corpus

    corpus = Corpus(paths, settings, budget=budget)
    if corpus.has_parquet:
        budget.require(LEAST_FOR_PARQUET, "to read Parquet")
    most = min(MOST_QUESTIONS, max(FEWEST_QUESTIONS, MOST_SCORES // len(model.vectors)))
    with sessions.sorted_aside(corpus, model) as log:
        if log.events == log.count:
            why = "".join(f"; {line}" for line in corpus.notes.lines())
            raise Unsuitable(
                f"{corpus.names[0]} has no session of two events, so there is nothing to predict. "
                f"Beside each held-out event, give the one that came before it{why}"
            )
        share = min(1, most / (log.events - log.count))
        questions = Questions.of(model, steps((piece.data for piece in log.pieces()), share))
    for line in corpus.notes.lines():
        Progress().warn(line)
    return questions
