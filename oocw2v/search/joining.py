"""The best rows for every key: blocks of keys meet the near lists in matrix products."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats, equal_runs, spans
from oocw2v.base.disk import DiskArray
from oocw2v.search import centres, filing, trials
from oocw2v.search.best import Best
from oocw2v.search.centres import Centres
from oocw2v.search.lists import ROUNDING, prospects
from oocw2v.search.scanning import Scanner
from oocw2v.search.scope import Scope
from oocw2v.search.spaces import Space
from oocw2v.store.journal import Journal

LEAST_ROWS = 20_000  # fewer are quicker to scan, whether they ask or answer
MOST_TRIED = 100  # answers of each key, in setting the depth
LISTS_PER_ROOT = 1
BLOCK_BYTES = 16 << 20  # of the queries that are joined together, with their answers
SCANNED_QUERIES = 1024
SCORES_AT_ONCE = 1 << 19
LIST_BYTES = 2 << 20  # of a long list, at a time

ANSWER = np.dtype([("row", "<i4"), ("score", "<f4")])  # the row is -1 where there are too few


class Join(NamedTuple):
    space: Space
    asking: Scope
    scope: Scope
    top: int
    target: float | None  # the recall to aim at; None for an exact join


@dataclass
class Measured:
    recall: float = 1.0
    exact: bool = True


def joined(journal: Journal, join: Join) -> tuple[DiskArray, Measured]:
    """`top` answers for each key that asks, best first."""
    out = journal.work.array("answers", (ANSWER, (join.top,)))
    block = max(1, BLOCK_BYTES // (4 * join.space.width + 24 * join.top + 64))
    is_small = min(len(join.asking), len(join.scope) // max(1, join.top // 50)) < LEAST_ROWS
    if join.target is None or is_small:
        scanner, block = Scanner(join.space, 0), min(block, SCANNED_QUERIES)
        for start, end in journal.spans("join", len(join.asking), block, "searching"):
            rows = join.asking.read(start, end)
            queries = join.space.queries(rows)
            best = scanner.best(queries, join.top, rows[:, None].tolist(), join.scope)
            out.append(_answers(join.space, best, queries))
        return out, Measured()
    lists = _Lists(journal, join)
    tried = trials.run_trials(
        journal, join.space, join.asking, join.scope, min(join.top, MOST_TRIED)
    )
    depth = trials.depth_for(join.target, [tried.even], join.space, lists.centres, lists.radii)
    for start, end in journal.spans("join", len(join.asking), block, "joining"):
        rows = join.asking.read(start, end)
        queries = join.space.queries(rows)
        out.append(_answers(join.space, lists.best(rows, queries, depth), queries))
    return out, Measured(_recall(out, join.asking, tried.unseen), exact=False)


def _answers(space: Space, best: Best, queries: Floats) -> Array:
    answers = np.empty(best.rows.shape, ANSWER)
    answers["row"] = best.rows
    answers["score"] = best.scores.clip(-1, 1) if space.is_spherical else best.scores
    answers["row"][~queries.any(axis=1)] = -1  # a vector of zeros is near nothing
    return answers


def _recall(out: DiskArray, asking: Scope, sample: list[trials.Trial]) -> float:
    hits = 0
    for trial in sample:
        place = asking.place_of(trial.row)
        found = out.read(place, place + 1)[0, : len(trial.answers)]
        hits += trial.hits(found["row"], found["score"])
    return round(hits / sum(len(trial.answers) for trial in sample), 4) if sample else 1.0


class _Lists:
    """The rows that may be answers, with their very points, so that none needs scoring again."""

    def __init__(self, journal: Journal, join: Join) -> None:
        self._journal, self._space, self._top = journal, join.space, join.top
        count = centres.lists_for(len(join.scope), join.space.width, LISTS_PER_ROOT)
        self.centres = Centres(centres.learn(journal, join.space, join.scope, count))
        form = filing.Entries(self.centres)
        self._entries = filing.filed(journal, join.space, join.scope, form)
        surveyed = journal.work.array("lists", filing.LIST)
        journal.once(
            "lists", lambda: surveyed.append(filing.surveyed(journal, self._entries, form))
        )
        lists = surveyed.read()
        self.radii, self._sizes, self._ends = lists["radius"], lists["size"], lists["size"].cumsum()

    def best(self, rows: Array, queries: Floats, depth: float) -> Best:
        """Each key meets its likeliest list first. That sets a bar, which rules out most others."""
        best, firsts = Best(len(rows), self._top), self._likeliest(queries)
        order = np.argsort(firsts, kind="stable")
        for number, start, end in equal_runs(firsts[order]):
            self._meet(best, rows, queries, order[start:end], number)
        for start, end in spans(len(self.centres), SCORES_AT_ONCE // len(rows)):
            scores, spreads = prospects(self._space, self.centres, queries, slice(start, end))
            ceilings = scores + spreads * (depth * self.radii[start:end])
            due = ceilings >= best.bars[:, None] - ROUNDING
            for number, line in enumerate(np.ascontiguousarray(due.T), start):
                self._meet(best, rows, queries, np.flatnonzero(line & (firsts != number)), number)
        return best

    def _likeliest(self, queries: Floats) -> Array:
        if self._space.is_spherical:
            return self.centres.nearest(queries)
        firsts = np.empty(len(queries), np.int32)
        for start, end in spans(len(queries), SCORES_AT_ONCE // len(self.centres)):
            firsts[start:end] = (queries[start:end] @ self.centres.offsets.T).argmax(axis=1)
        return firsts

    def _meet(self, best: Best, rows: Array, queries: Floats, chosen: Array, number: int) -> None:
        """Offer a list to the chosen queries."""
        size = int(self._sizes[number]) if len(chosen) else 0
        first = int(self._ends[number]) - size
        for start, end in spans(size, LIST_BYTES // self._entries.dtype.itemsize):
            entries = self._entries.read(first + start, first + end)
            answers, points = entries["row"].copy(), entries["point"]
            for low, high in spans(
                len(chosen), SCORES_AT_ONCE // max(len(answers), points.shape[1])
            ):
                some = chosen[low:high]
                scores = queries[some] @ points.T
                columns = answers.searchsorted(rows[some])
                own = np.flatnonzero(answers.take(columns, mode="clip") == rows[some])
                scores[own, columns[own]] = -np.inf
                best.offer(some, answers, scores)
            self._journal.poll()
