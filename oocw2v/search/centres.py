"""The centres of the lists, found by k-means on a sample that stays on disk."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from oocw2v.base.arrays import Array, Floats, equal_runs, spans
from oocw2v.base.disk import DiskArray, Readable, batches, take
from oocw2v.base.draws import key_for, permutation
from oocw2v.search.scope import Scope
from oocw2v.search.spaces import Space
from oocw2v.store.journal import Journal

MOST_BYTES = 8 << 20  # of all centres, at any budget
MOST_LISTS = 12_000  # each makes it slower to file a row
SAMPLE_PER_LIST = 40
LEAST_POINTS = 8  # of the sample, that are worth a list
ROUNDS = 8
SCORES_AT_ONCE = 1 << 18

LEAST_TO_GROUP = 512  # centres
VISITS = 2, 3, 4, 6, 8, 12, 16, 24  # groups that a point may meet
TRIED_BYTES = 1 << 20  # of the points on which a shortcut is tried
TOO_FAR = 1.15  # times the squared distance of the nearest centre
MOST_TOO_FAR = 0.005  # of the points

Placing = Callable[[Floats], Array]  # from points to their lists


class Centres:
    def __init__(self, points: Floats) -> None:
        # Rare keys point almost the same way. Measured from the origin, float32 would hardly tell
        # their distances apart.
        self.middle = points.mean(axis=0)
        self.offsets = points - self.middle
        self.halves = np.vecdot(self.offsets, self.offsets) / 2
        self.shortfalls = (1 - np.vecdot(points, points)) / 2

    def __len__(self) -> int:
        return len(self.offsets)

    def points(self, lists: Array | int) -> Floats:
        points: Floats = self.offsets[lists] + self.middle
        return points

    def closeness(self, offsets: Floats, lists: Array | slice) -> Iterator[tuple[slice, Floats]]:
        """For stretches of these offsets from the middle, what ranks the lists for each."""
        centres, halves = self.offsets[lists], self.halves[lists]
        for start, end in spans(len(offsets), SCORES_AT_ONCE // len(centres)):
            closeness = offsets[start:end] @ centres.T
            closeness -= halves
            yield slice(start, end), closeness

    def nearest(self, points: Floats) -> Array:
        """Each point's list."""
        lists = np.empty(len(points), np.int32)
        for part, closeness in self.closeness(points - self.middle, slice(None)):
            lists[part] = closeness.argmax(axis=1)
        return lists


class _Groups:
    """Centres that lie together, so that a point need only meet those of a few near groups."""

    def __init__(self, centres: Centres) -> None:
        count, offsets = round(math.sqrt(2 * len(centres))), centres.offsets
        leaders = offsets[:: len(centres) // count].copy()
        for _ in range(ROUNDS):
            sizes = _move(leaders, Centres(leaders).nearest, [offsets])
            leaders = leaders[sizes > 0]
        used, groups = np.unique(Centres(leaders).nearest(offsets), return_inverse=True)
        self._centres, self._leaders = centres, Centres(leaders[used])
        self._members = [np.flatnonzero(groups == group) for group in range(len(used))]

    def __len__(self) -> int:
        return len(self._members)

    def nearest(self, points: Floats, visits: int) -> Array:
        """Each point's best list in its nearest `visits` groups."""
        offsets = points - self._centres.middle
        lists, bests = np.zeros(len(points), np.int32), np.full(len(points), -np.inf, np.float32)
        groups = self._near_groups(offsets, visits).ravel()
        order = np.argsort(groups, kind="stable")
        for group, start, end in equal_runs(groups[order]):
            members, visitors = self._members[group], order[start:end] // visits
            for part, closeness in self._centres.closeness(offsets[visitors], members):
                some, columns = visitors[part], closeness.argmax(axis=1)
                found = closeness[np.arange(len(some)), columns]
                better = found > bests[some]
                lists[some[better]], bests[some[better]] = members[columns[better]], found[better]
        return lists

    def _near_groups(self, offsets: Floats, visits: int) -> Array:
        groups = np.empty((len(offsets), visits), np.int16)
        for part, closeness in self._leaders.closeness(offsets - self._leaders.middle, slice(None)):
            for visit in range(visits):
                groups[part, visit] = nearest = closeness.argmax(axis=1)
                closeness[np.arange(len(nearest)), nearest] = -np.inf
        return groups


def placing(centres: Centres, items: Readable, as_points: Callable[[Array], Floats]) -> Placing:
    """The quickest way to put nearly all these items in a list about as near as their nearest."""
    tried = TRIED_BYTES // centres.middle.nbytes
    if len(centres) < LEAST_TO_GROUP or len(items) < 4 * tried:
        return centres.nearest
    points = as_points(take(items, np.arange(tried) * len(items) // tried))

    def squares(way: Placing) -> Floats:
        offsets = points - centres.points(way(points))
        squares: Floats = np.vecdot(offsets, offsets)
        return squares

    groups, limits = _Groups(centres), TOO_FAR * squares(centres.nearest)
    for visits in VISITS:
        if 4 * visits > len(groups):
            break
        shortcut = functools.partial(groups.nearest, visits=visits)
        if (squares(shortcut) > limits).mean() <= MOST_TOO_FAR:
            return shortcut
    return centres.nearest


def lists_for(rows: int, width: int, per_root: float) -> int:
    """So many times the root of the rows, as far as the rows and the memory allow."""
    most = min(rows // SAMPLE_PER_LIST, MOST_BYTES // (4 * width), MOST_LISTS)
    return max(1, min(most, round(per_root * math.sqrt(rows))))


def learn(journal: Journal, space: Space, scope: Scope, count: int) -> Floats:
    """`count` centres for the points in the scope."""
    row_type = np.dtype(("<f4", (space.width,)))
    sample, rounds = (journal.work.array(name, row_type) for name in ("sample", "centres"))
    size = min(len(scope), SAMPLE_PER_LIST * count)
    for start, end in journal.spans("sample", size, space.table.batch, "sampling"):
        sample.append(space.points(scope.at(np.arange(start, end) * len(scope) // size)))

    def parts() -> Iterator[Floats]:
        for _, part in batches(sample):
            yield part
            journal.poll()

    for number in journal.steps("centres", ROUNDS, "clustering"):
        points = rounds.read(len(rounds) - count) if number else _drawn(sample, count)
        sizes = _move(points, placing(Centres(points), sample, np.asarray), parts())
        if number < ROUNDS - 2:
            _split_the_largest(points, sizes)
        rounds.append(points)
    return rounds.read(len(rounds) - count)


def _drawn(sample: DiskArray, count: int) -> Floats:
    points = np.empty(count, sample.dtype)
    for place, row in enumerate(permutation(key_for("centres"), len(sample))[:count]):
        sample.read_into(points[place], row)
    return points


def _split_the_largest(centres: Floats, sizes: Array) -> None:
    """In many dimensions a centre that began at a stray point wins no other, and is wasted."""
    order = np.argsort(sizes, kind="stable")
    idle = order[: min(len(sizes) // 2, int((sizes < LEAST_POINTS).sum()))]
    largest = order[::-1][: len(idle)]
    nudges = (centres[idle] - centres[largest]) / 100
    centres[idle] = centres[largest] + nudges
    centres[largest] -= nudges


def _move(centres: Floats, place: Placing, parts: Iterable[Floats]) -> Array:
    """Move each centre to the mean of its points, in place. Returns how many each has."""
    middle, sizes = centres.mean(axis=0), np.zeros(len(centres), np.int64)
    centres[:] = 0
    for part in parts:
        lists = place(part)
        order = np.argsort(lists, kind="stable")
        filled, starts, counts = np.unique(lists[order], return_index=True, return_counts=True)
        centres[filled] += np.add.reduceat(part[order] - middle, starts)
        sizes[filled] += counts
    centres /= np.maximum(sizes, 1)[:, None]
    centres += middle
    return sizes
