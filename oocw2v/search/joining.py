"""The best rows for every key: blocks of keys meet the near lists in matrix products."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.base.disk import DiskArray
from oocw2v.search import centres, filing, lists, trials
from oocw2v.search.best import Best
from oocw2v.search.centres import Centres
from oocw2v.search.effort import least_effort
from oocw2v.search.lists import ROUNDING, Effort, Shells, likeliest, marks_of, prospects, tiers_of
from oocw2v.search.scanning import Scanner
from oocw2v.search.scope import Scope
from oocw2v.search.spaces import Space
from oocw2v.store.journal import Journal

LEAST_ROWS = 20_000  # fewer are quicker to scan, whether they ask or answer
MOST_TRIED = 100  # answers of each key, in setting the effort
LISTS_PER_ROOT = 1
BLOCK_BYTES = 16 << 20  # of the queries that are joined together, with their answers
SCANNED_QUERIES = 1024
SCORES_AT_ONCE = 1 << 19
LIST_BYTES = 2 << 20  # of a long list, at a time
FIRST_MET = 4  # lists, whole
LEAST_MET = 128  # entries; smaller shells are met together

ANSWER = np.dtype([("row", "<i4"), ("score", "<f4")])  # the row is -1 where there are too few


class Join(NamedTuple):
    space: Space
    asking: Scope
    scope: Scope
    top: int
    target: float | None  # the recall to aim at; None for an exact join
    threads: int = 1  # each joins a block of its own, so they do not change the answers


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
    filed = _Filed(journal, join)
    tried = trials.run_trials(
        journal, join.space, join.asking, join.scope, min(join.top, MOST_TRIED)
    )
    effort = filed.effort_for(join.target, tried.even).for_more(max(1, join.top / MOST_TRIED))

    def answers_from(start: int) -> Array:
        rows = join.asking.read(start, start + block)
        queries = join.space.queries(rows)
        return _answers(join.space, filed.best(rows, queries, effort), queries)

    _fill(journal, out, range(len(out), len(join.asking), block), answers_from, join.threads)
    return out, Measured(_recall(out, join.asking, tried.unseen), exact=False)


def _fill(
    journal: Journal, out: DiskArray, starts: range, work: Callable[[int], Array], threads: int
) -> None:
    """Half of a block's time is outside BLAS, so our threads gain more than its own would."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads, "oocw2v-join") as pool:
        for low, high in spans(len(starts), threads):
            journal.progress.update("joining", starts[low] / starts.stop)
            for answers in pool.map(work, starts[low:high]):
                out.append(answers)
            journal.tick()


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


class _Filed:
    """The rows that may be answers, with their very points, so that none needs scoring again."""

    def __init__(self, journal: Journal, join: Join) -> None:
        self._journal, self._space, self._top = journal, join.space, join.top
        count = centres.lists_for(len(join.scope), join.space.width, LISTS_PER_ROOT)
        self._centres = Centres(centres.learn(journal, join.space, join.scope, count))
        self._entries = filing.filed(journal, join.space, join.scope, filing.Entries(self._centres))
        self._stored = lists.counted(filing.parts(journal, self._entries))
        self._shells = Shells(join.space, self._stored)
        self._first_shells = self._shells.lists.searchsorted(np.arange(count + 1)).tolist()
        self._first_entries = [0, *self._shells.ends.tolist()]

    def effort_for(self, recall: float, sample: list[trials.Trial]) -> Effort:
        parts = filing.parts(self._journal, self._entries)
        return least_effort(recall, [sample], self._space, self._centres, self._stored, parts)

    def best(self, rows: Array, queries: Floats, effort: Effort) -> Best:
        """Each key meets its likeliest lists first. That sets a bar, which rules out most."""
        best = Best(len(rows), self._top + 1)  # one may be the key itself
        visitors, marks = self._surveyed(queries)
        for number, some in enumerate(visitors):
            self._meet(best, queries, some, *self._first_shells[number : number + 2])
        for start, end in spans(len(self._centres), SCORES_AT_ONCE // len(rows)):
            _, bases, slopes = prospects(self._space, self._centres, queries, slice(start, end))
            by_list = zip(range(start, end), bases.T.copy(), slopes.T.copy(), strict=True)
            for number, base, slope in by_list:
                margins = base - best.bars + ROUNDING
                margins[visitors[number]] = -np.inf
                tiers = tiers_of(base, marks)
                for some, first, last in self._due(number, margins, slope, tiers, effort):
                    self._meet(best, queries, some, first, last)
        return best.without(rows)

    def _surveyed(self, queries: Floats) -> tuple[list[Array], Floats]:
        """For each list, the queries that meet all of it; and for each tier, the queries' marks."""
        count, chosen, marks = len(self._centres), [], []
        for start, end in spans(len(queries), SCORES_AT_ONCE // count):
            bases = prospects(self._space, self._centres, queries[start:end]).bases
            chosen.append(likeliest(bases, FIRST_MET).astype(np.uint16))
            marks.append(marks_of(bases))
        visits = np.vstack(chosen)
        order = np.argsort(visits, axis=None, kind="stable")
        ends = np.bincount(visits.ravel(), minlength=count).cumsum()
        return np.split(order // visits.shape[1], ends[:-1]), np.vstack(marks).T.copy()

    def _due(
        self, number: int, margins: Floats, slopes: Floats, tiers: Floats, effort: Effort
    ) -> Iterator[tuple[Array, int, int]]:
        """For stretches of a list's shells, the queries whose bars are under some ceiling."""
        first, end = self._first_shells[number : number + 2]
        if first == end:
            return
        shells = self._shells
        radii, losses = shells.radii[first:end, None], shells.losses[first:end, None]
        # No ceiling is higher than it would be with the outermost shell's cosine, at this radius.
        gains = slopes * effort.cosines(tiers, shells.doublings[end - 1])
        peaks = gains.clip(radii[0], radii[-1]) if self._space.is_spherical else radii[-1]
        least = peaks**2 / 2 if self._space.is_spherical else 0
        hopeful = np.flatnonzero(margins + gains * peaks >= least)
        if not len(hopeful):
            return
        gains = slopes[hopeful] * effort.cosines(tiers[hopeful], shells.doublings[first:end, None])
        due, low = margins[hopeful] + gains * radii >= losses, first
        for high in range(first + 1, end + 1):
            if high == end or self._first_entries[high] - self._first_entries[low] >= LEAST_MET:
                yield hopeful[due[low - first : high - first].any(axis=0)], low, high
                low = high

    def _meet(self, best: Best, queries: Floats, chosen: Array, first: int, end: int) -> None:
        """Offer some neighbouring shells to the chosen queries."""
        at = self._first_entries[first]
        size = self._first_entries[end] - at if len(chosen) else 0
        for start, stop in spans(size, LIST_BYTES // self._entries.dtype.itemsize):
            entries = self._entries.read(at + start, at + stop)
            answers, points = entries["row"], entries["point"]
            for low, high in spans(len(chosen), SCORES_AT_ONCE // max(points.shape)):
                some = chosen[low:high]
                best.offer(some, answers, queries[some] @ points.T)
            self._journal.poll()
