"""Which lists a query must read.

A list's rows score about what its centre does, give or take a spread. Its *ceiling* is `depth`
spreads above the centre. A search passes over the lists whose ceilings are below the answers that
it has already, so an easy query reads little and a hard one more.
"""

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.search.centres import Centres
from oocw2v.search.spaces import Space

ROUNDING = 1e-6  # of a score, for queries of length 1
ALL = slice(None)


def prospects(
    space: Space, centres: Centres, queries: Floats, lists: slice = ALL
) -> tuple[Floats, Floats]:
    """By query and list: the centre's score, and the spread for a radius of 1."""
    scores = queries @ centres.offsets[lists].T
    if space.is_spherical:
        # A point cannot stray towards a query that lies the way of its centre, only across.
        offsets = queries - centres.middle
        spreads = np.vecdot(offsets, offsets)[:, None] + centres.squares[lists]
        spreads -= 2 * (scores - centres.offsets[lists] @ centres.middle)
        spreads = np.sqrt(np.maximum(spreads, ROUNDING, out=spreads), out=spreads)
    else:
        spreads = np.broadcast_to(np.sqrt(np.vecdot(queries, queries))[:, None], scores.shape)
    scores += np.vecdot(queries, centres.middle)[:, None]
    return scores, spreads


def depths_needed(
    space: Space, centres: Centres, radii: Floats, query: Floats, answers: Array, bar: float
) -> Floats:
    """For each of a query's true answers, the least depth at which it is sure to be found."""
    lists = centres.nearest(space.points(np.sort(answers)))
    (scores,), (spreads,) = prospects(space, centres, query[None])
    gaps = bar - scores[lists] - ROUNDING
    depths: Floats = gaps / np.maximum(spreads[lists] * radii[lists], ROUNDING)
    return depths
