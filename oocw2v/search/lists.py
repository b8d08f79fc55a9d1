"""Which parts of which lists a query must read.

A list is cut into *shells* by distance from its centre. A shell's rows score about what one would
that strayed from the centre at right angles to the query. Its *ceiling* is the score of one that
strayed partly towards the query, at a cosine of `depth`. A search reads its few nearest lists whole,
and then the shells whose ceilings are above the answers that it has already. So an easy query reads
little, and a hard one more.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.search.centres import Centres
from oocw2v.search.spaces import Space

ROUNDING = 1e-6  # of a score, for queries of length 1
ALL = slice(None)
SHELLS_PER_DOUBLING = 8  # of the distance
UNIT_SHELL = 96  # the one at a distance of 1

SHELL = np.dtype([("list", "<u2"), ("shell", "<u2"), ("size", "<i4")])


class Effort(NamedTuple):
    breadth: int  # lists that are read whole
    depth: float


def shell_numbers(offsets: Floats) -> Array:
    """For points that lie so far from their centres."""
    squares = np.maximum(np.vecdot(offsets, offsets), np.finfo(np.float32).tiny)
    numbers: Array = np.rint(np.log2(squares) * (SHELLS_PER_DOUBLING / 2) + UNIT_SHELL)
    return numbers.clip(0, 255).astype(np.uint16)


def labels_of(items: Array) -> Array:
    """A number for the list and the shell of each, which rises in the order that they are stored."""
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


class Shells:
    """Those that have entries, in their order."""

    def __init__(self, space: Space, stored: Array) -> None:
        self.lists, self.sizes = stored["list"].astype(np.intp), stored["size"].copy()
        self.ends = self.sizes.cumsum()
        self.radii = np.exp2(
            (stored["shell"].astype(np.float32) - UNIT_SHELL) / SHELLS_PER_DOUBLING
        )
        # On a sphere, whatever strays at right angles is further from the query than its centre.
        self.losses = self.radii**2 / 2 if space.is_spherical else np.zeros_like(self.radii)

    def ceilings(self, bases: Floats, slopes: Floats, depth: float) -> Floats:
        """For one query's `prospects`."""
        ceilings: Floats = (depth * slopes).take(self.lists)
        ceilings *= self.radii
        ceilings += bases.take(self.lists)
        ceilings -= self.losses
        return ceilings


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


def likeliest(bases: Floats, count: int) -> Array:
    """The `count` lists with the highest bases, for one query or for each."""
    count = min(count, bases.shape[-1])
    if count == 1:
        first: Array = bases.argmax(axis=-1, keepdims=True)
        return first
    return np.argpartition(bases, -count, axis=-1)[..., -count:]
