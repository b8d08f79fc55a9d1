"""The rows that may yet be one query's answers. Few of them ever need their vectors read."""

from collections.abc import Sequence

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.search.lists import ROUNDING
from oocw2v.search.scope import Scope
from oocw2v.search.spaces import Space

MOST_WAITING = 1 << 16


class Shortlist:
    def __init__(
        self, space: Space, query: Floats, count: int, excluded: Sequence[int], scope: Scope
    ) -> None:
        self._space, self._query, self._count = space, query, count
        self._excluded, self._scope = np.array(excluded, np.int32), scope
        self._rounding = ROUNDING * float(np.sqrt(query.dot(query)))
        self.bar = -np.inf  # a row that scores less is no answer
        # The best of those that have been scored exactly. Ties go to the earlier row.
        self.rows, self.scores = np.zeros(0, np.int32), np.zeros(0, np.float32)
        # The others, with the least and the most that each can score.
        self._waiting, self._lows, self._highs = self.rows, self.scores, self.scores

    def add(self, rows: Array, estimates: Floats, errors: Floats, *, may_be_stale: bool) -> None:
        """A stale estimate is of a vector that has moved since. It must not raise the bar."""
        errors = errors + self._rounding
        kept = np.flatnonzero(estimates + errors >= self.bar)
        rows = rows[kept]
        allowed = self._scope.has(rows) & ~_among(rows, self._excluded)
        if not allowed.any():
            return
        estimates, errors = estimates[kept[allowed]], errors[kept[allowed]]
        self._waiting = np.concatenate([self._waiting, rows[allowed]])
        self._lows = np.concatenate([self._lows, estimates - errors])
        self._highs = np.concatenate([self._highs, estimates + errors])
        if not may_be_stale:
            self._raise_bar(self._lows)
        if may_be_stale or len(self._waiting) > MOST_WAITING:
            self.settle()

    def settle(self) -> None:
        """Score the likeliest rows exactly, until none of the rest can beat them."""
        size = self._count + 4
        while len(self._waiting):
            order = np.argsort(-self._highs)
            rows = np.unique(self._waiting[order[:size]])
            self._keep(order[size:])
            rows = rows[~_among(rows, self.rows)]
            if len(rows):
                scores = np.concatenate([self.scores, self._space.scores(self._query, rows)])
                rows = np.concatenate([self.rows, rows])
                best = np.lexsort([rows, -scores])[: self._count]
                self.rows, self.scores = rows[best], scores[best]
                self._raise_bar(self.scores)
            size *= 2

    def _raise_bar(self, lows: Floats) -> None:
        if len(lows) >= self._count:
            self.bar = max(self.bar, float(np.partition(lows, -self._count)[-self._count]))
            self._keep(np.flatnonzero(self._highs >= self.bar))

    def _keep(self, places: Array) -> None:
        self._waiting = self._waiting[places]
        self._lows, self._highs = self._lows[places], self._highs[places]


def _among(rows: Array, others: Array) -> Array:
    """For a few others, `np.isin` takes several times as long."""
    if len(others) > 32:
        return np.isin(rows, others)
    found: Array = (others[:, None] == rows).any(axis=0)
    return found
