"""The centres of the lists, found by k-means on a sample that stays on disk."""

import math

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.base.disk import DiskArray, batches
from oocw2v.base.draws import key_for, permutation
from oocw2v.search.scope import Scope
from oocw2v.search.spaces import Space
from oocw2v.store.journal import Journal

MOST_BYTES = 8 << 20  # of all centres, at any budget
SAMPLE_PER_LIST = 40
ROUNDS = 8
SCORES_AT_ONCE = 1 << 19


class Centres:
    def __init__(self, points: Floats) -> None:
        # Rare keys point almost the same way. Measured from the origin, float32 would hardly tell
        # their distances apart.
        self.middle = points.mean(axis=0)
        self.offsets = points - self.middle
        self.squares = np.vecdot(self.offsets, self.offsets)

    def __len__(self) -> int:
        return len(self.offsets)

    def points(self, lists: Array | int) -> Floats:
        points: Floats = self.offsets[lists] + self.middle
        return points

    def nearest(self, points: Floats) -> Array:
        """Each point's list."""
        lists, halves = np.empty(len(points), np.int32), self.squares / 2
        for start, end in spans(len(points), SCORES_AT_ONCE // len(self)):
            closeness = (points[start:end] - self.middle) @ self.offsets.T
            closeness -= halves
            lists[start:end] = closeness.argmax(axis=1)
        return lists


def lists_for(rows: int, width: int, per_root: float) -> int:
    """So many times the root of the rows, as far as the rows and the memory allow."""
    most = min(rows // SAMPLE_PER_LIST, MOST_BYTES // (4 * width))
    return max(1, min(most, round(per_root * math.sqrt(rows))))


def learn(journal: Journal, space: Space, scope: Scope, count: int) -> Floats:
    """`count` centres for the points in the scope."""
    row_type = np.dtype(("<f4", (space.width,)))
    sample, rounds = (journal.work.array(name, row_type) for name in ("sample", "centres"))
    size = min(len(scope), SAMPLE_PER_LIST * count)
    for start, end in journal.spans("sample", size, space.table.batch, "sampling"):
        sample.append(space.points(scope.at(np.arange(start, end) * len(scope) // size)))
    for number in journal.steps("centres", ROUNDS, "clustering"):
        before = rounds.read(len(rounds) - count) if number else _drawn(sample, count, number)
        rounds.append(_improved(journal, before, sample, number + 1))
    return rounds.read(len(rounds) - count)


def _drawn(sample: DiskArray, count: int, number: int) -> Floats:
    points = np.empty(count, sample.dtype)
    for place, row in enumerate(permutation(key_for("centres", number), len(sample))[:count]):
        sample.read_into(points[place], row)
    return points


def _improved(journal: Journal, points: Floats, sample: DiskArray, number: int) -> Floats:
    """Move each centre to the mean of its points, in place. One with none starts elsewhere."""
    centres, sizes = Centres(points), np.zeros(len(points), np.int64)
    points[:] = 0
    for _, part in batches(sample):
        lists = centres.nearest(part)
        order = np.argsort(lists, kind="stable")
        filled, starts, counts = np.unique(lists[order], return_index=True, return_counts=True)
        points[filled] += np.add.reduceat(part[order] - centres.middle, starts)
        sizes[filled] += counts
        journal.poll()
    points /= np.maximum(sizes, 1)[:, None]
    points += centres.middle
    points[sizes == 0] = _drawn(sample, int((sizes == 0).sum()), number)
    return points
