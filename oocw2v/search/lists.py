"""Which parts of which lists a query must read.

A list is cut into *shells* by distance from its centre. A shell's rows score about what one would
that strayed from the centre at right angles to the query. Its *ceiling* is the score of one that
strayed partly towards the query, at a cosine that `Effort` gives. A search reads its nearest lists
whole, and then the shells whose ceilings are above the answers that it has already. So an easy
query reads little, and a hard one more.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.search.centres import Centres
from oocw2v.search.spaces import Space

ROUNDING = 1e-6  # of a score, for queries of length 1
ALL = slice(None)
# A key's twin, which a user would miss most, is nearly always in the two lists of these.
TIERS_READ_WHOLE = 2
SHELLS_PER_DOUBLING = 8  # of the distance
UNIT_SHELL = 96  # the one at a distance of 1

SHELL = np.dtype([("list", "<u2"), ("shell", "<u2"), ("size", "<i4")])


class Effort(NamedTuple):
    """How far towards the query a shell's rows are taken to stray, as a cosine."""

    depth: float  # in the nearest lists, at a distance of 1 from their centres
    fade: float  # taken off for each tier of lists further out
    lean: float  # added for each doubling of the distance
    least: float

    def for_more(self, times: float) -> "Effort":
        """For so many times the answers, which lie in as many times the lists."""
        return self._replace(depth=self.depth + self.fade * math.log2(times))

    def cosines(self, tiers: Floats, doublings: Floats) -> Floats:
        cosines: Floats = (self.depth - self.fade * tiers) + self.lean * doublings
        return np.maximum(cosines, self.least, out=cosines)


def shell_numbers(offsets: Floats) -> Array:
    """For points that lie so far from their centres."""
    squares = np.maximum(np.vecdot(offsets, offsets), np.finfo(np.float32).tiny)
    numbers: Array = np.rint(np.log2(squares) * (SHELLS_PER_DOUBLING / 2) + UNIT_SHELL)
    return numbers.clip(0, 255).astype(np.uint16)


def labels_of(items: Array) -> Array:
    """A number for the list and the shell of each, which rises in their stored order."""
    labels: Array = items["list"].astype(np.int64) << 8 | items["shell"]
    return labels


def counted(parts: Iterable[Array]) -> Array:
    """The shells that some sorted entries fill."""
    tallies = [np.unique(labels_of(part), return_counts=True) for part in parts]
    seen, counts = np.hstack([np.zeros((2, 0), np.int64), *tallies])
    labels, places = np.unique(seen, return_inverse=True)
    shells = np.empty(len(labels), SHELL)
    shells["list"], shells["shell"] = np.divmod(labels, 256)
    shells["size"] = np.bincount(places, counts)
    return shells


class Prospects(NamedTuple):
    """Each has a line for each query and a column for each list."""

    scores: Floats  # of the centre itself
    bases: Floats  # what a row would score that lay no way from the centre
    slopes: Floats  # what a row gains for each step from there straight towards the query


def prospects(space: Space, centres: Centres, queries: Floats, lists: slice = ALL) -> Prospects:
    scores = queries @ centres.offsets[lists].T
    scores += np.vecdot(queries, centres.middle)[:, None]
    if not space.is_spherical:
        lengths = np.sqrt(np.vecdot(queries, queries))
        return Prospects(scores, scores.copy(), np.broadcast_to(lengths[:, None], scores.shape))
    bases = scores + centres.shortfalls[lists]  # which is 1 less half the squared distance
    return Prospects(scores, bases, np.sqrt(np.maximum(2 - 2 * bases, ROUNDING)))


def marks_of(bases: Floats) -> Floats:
    """The bases that end a query's tiers: of its best list, its best 2, its best 4, and so on."""
    places = 1 << np.arange(bases.shape[-1].bit_length())
    marks: Floats = np.sort(bases, axis=-1)[..., -places]
    return marks


def tiers_of(bases: Floats, marks: Floats) -> Floats:
    """From 0 for the best list. `marks` has a line for each tier, to compare with the bases."""
    tiers: Floats = (bases < marks).view(np.uint8).sum(axis=0, dtype=np.uint8).astype(np.float32)
    return tiers


def likeliest(bases: Floats, count: int) -> Array:
    """The `count` lists with the highest bases, for one query or for each."""
    count = min(count, bases.shape[-1])
    return np.argpartition(bases, -count, axis=-1)[..., -count:]


class Outlook(NamedTuple):
    """One query's `prospects`, in which the lists that are read whole have infinite bases."""

    scores: Floats
    bases: Floats
    slopes: Floats
    tiers: Floats


def outlook(space: Space, centres: Centres, query: Floats) -> Outlook:
    (scores,), (bases,), (slopes,) = prospects(space, centres, query[None])
    tiers = tiers_of(bases, marks_of(bases)[:, None])
    bases[tiers < TIERS_READ_WHOLE] = np.inf
    return Outlook(scores, bases, slopes, tiers)


class Shells:
    """Those that have entries, in their order."""

    def __init__(self, space: Space, stored: Array) -> None:
        self.lists, self.sizes = stored["list"].astype(np.intp), stored["size"].copy()
        self.ends = self.sizes.cumsum()
        numbers: Array = stored["shell"].astype(np.float32)
        self.doublings: Floats = (numbers - UNIT_SHELL) / SHELLS_PER_DOUBLING
        self.radii = np.exp2(self.doublings)
        # On a sphere, whatever strays at right angles is further from the query than its centre.
        self.losses = self.radii**2 / 2 if space.is_spherical else np.zeros_like(self.radii)

    def ceilings(self, seen: Outlook, effort: Effort, shells: Array | slice = ALL) -> Floats:
        lists = self.lists[shells]
        ceilings = effort.cosines(seen.tiers.take(lists), self.doublings[shells])
        ceilings *= seen.slopes.take(lists)
        ceilings *= self.radii[shells]
        ceilings += seen.bases.take(lists)
        ceilings -= self.losses[shells]
        return ceilings


class Peaks:
    """Rules out whole lists, which takes less time than finding their shells' ceilings."""

    def __init__(self, space: Space, shells: Shells) -> None:
        # A list has a stretch of ever wider shells in each layer.
        goes_on = (np.diff(shells.lists) == 0) & (np.diff(shells.radii) > 0)
        self._firsts = np.flatnonzero(np.append(True, ~goes_on))
        self._counts = np.diff(self._firsts, append=len(shells.lists))
        lasts = self._firsts + self._counts - 1
        self._lists, self._doublings = shells.lists[lasts], shells.doublings[lasts]
        self._inner, self._outer = shells.radii[self._firsts], shells.radii[lasts]
        self._is_spherical = space.is_spherical

    def heights(self, seen: Outlook, effort: Effort) -> Floats:
        """For each stretch, a score that none of its ceilings is above."""
        gains = effort.cosines(seen.tiers.take(self._lists), self._doublings)
        gains *= seen.slopes.take(self._lists)
        heights = seen.bases.take(self._lists) + ROUNDING
        if self._is_spherical:
            radii = gains.clip(self._inner, self._outer)
            heights += (gains - radii / 2) * radii
        else:
            heights += gains * self._outer
        return heights

    def shells_in(self, chosen: Array) -> Array:
        """The rising shells of the stretches that a mask chooses."""
        firsts, counts = self._firsts[chosen], self._counts[chosen]
        before = counts.cumsum() - counts
        shells: Array = np.repeat(firsts - before, counts) + np.arange(counts.sum())
        return shells
