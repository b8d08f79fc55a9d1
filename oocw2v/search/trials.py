"""Some keys' exact neighbours, by which a search's effort is set and its recall is measured."""

from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.base.draws import draw, key_for
from oocw2v.search.best import Best
from oocw2v.search.scanning import Scanner
from oocw2v.search.scope import Scope
from oocw2v.search.spaces import Space
from oocw2v.store.journal import Journal

TOP = 10
KEYS = 400  # in each sample
MOST_BYTES = 2 << 20  # of one sample's queries
USUAL_RECALL = 0.97


class Trial(NamedTuple):
    row: int
    query: Floats
    answers: Array
    bar: float  # the score of the last

    def hits(self, rows: Array, scores: Floats) -> int:
        """A row that ties with the last answer is as good."""
        return int((np.isin(rows, self.answers) | (scores >= self.bar)).sum())


class Trials(NamedTuple):
    even: list[Trial]  # drawn evenly from the keys
    frequent: list[Trial]  # drawn as a text would, since people ask mostly about the first rows
    unseen: list[Trial]  # drawn evenly again, and never used to set the effort


def run_trials(journal: Journal, space: Space, asking: Scope, scope: Scope, top: int) -> Trials:
    """For keys of `asking`, the `top` best in `scope`."""
    count = min(KEYS, MOST_BYTES // (4 * space.width))
    even, frequent, unseen = draw(key_for("trials"), np.arange(3 * count)).reshape(3, -1) / 2**32
    places = len(asking) * even, (len(asking) + 1) ** frequent - 1, len(asking) * unseen
    samples = [asking.at(np.unique(each.astype(np.int64))) for each in places]
    rows, queries = np.concatenate(samples), np.vstack([space.queries(each) for each in samples])
    best = _scanned(journal, space, rows, queries, scope, top)
    trials = Trials([], [], [])
    for number, sample in enumerate(np.repeat(range(3), list(map(len, samples)))):
        answers = best.rows[number][best.rows[number] >= 0]
        if len(answers) and queries[number].any():
            bar = float(best.scores[number, len(answers) - 1])
            trials[sample].append(Trial(int(rows[number]), queries[number], answers, bar))
    return trials


def _scanned(
    journal: Journal, space: Space, rows: Array, queries: Floats, scope: Scope, top: int
) -> Best:
    """Each step saves the best so far."""
    best, scanner = Best(len(rows), top), Scanner(space, 0)
    saved_scores = journal.work.array("trial-scores", ("<f4", best.scores.shape))
    saved_rows = journal.work.array("trial-rows", ("<i4", best.rows.shape))
    if len(saved_rows):
        best.scores, best.rows = (
            each.read(len(each) - 1)[0] for each in (saved_scores, saved_rows)
        )
    for span in journal.spans("trials", len(scope), 4 * space.table.shard_rows, "measuring"):
        best.joined(scanner.best(queries, top, rows[:, None].tolist(), scope, span))
        saved_scores.append(best.scores[None])
        saved_rows.append(best.rows[None])
    return best
