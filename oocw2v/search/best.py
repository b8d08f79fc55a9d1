"""The best rows so far for each of many queries."""

from collections.abc import Iterator

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans


class Best:
    """Best first, and then -1 where there are too few. Ties go to the row offered first."""

    def __init__(self, queries: int, count: int) -> None:
        self.count = count
        self.scores = np.full((queries, count), -np.inf, np.float32)
        self.rows = np.full((queries, count), -1, np.int32)

    @property
    def bars(self) -> Floats:
        """What a row must beat, for each query."""
        return self.scores[:, -1]

    def offer(self, queries: Array, rows: Array, scores: Floats) -> None:
        """`scores` has a line for each of these queries, and a column for each of these rows."""
        improved = scores.max(axis=1) > self.bars[queries]
        if not improved.any():
            return
        if not improved.all():
            queries, scores = queries[improved], scores[improved]
        lines, columns = np.divmod(np.flatnonzero(self._better(queries, scores)), len(rows))
        places = np.arange(len(lines)) - lines.searchsorted(np.arange(len(queries)))[lines]
        new = Best(len(queries), int(places.max()) + 1)
        new.scores[lines, places], new.rows[lines, places] = scores[lines, columns], rows[columns]
        self._merge(queries, new)

    def _better(self, queries: Array, scores: Floats) -> Array:
        better: Array = scores > self.bars[queries, None]
        crowded = better.view(np.uint8).sum(axis=1, dtype=np.uint32) > 2 * self.count
        if crowded.any():
            least = np.partition(scores[crowded], -self.count, axis=1)[:, -self.count, None]
            better[crowded] = scores[crowded] >= least
        return better

    def _merge(self, queries: Array, new: "Best") -> None:
        scores = np.hstack([self.scores[queries], new.scores])
        rows = np.hstack([self.rows[queries], new.rows])
        order = np.argsort(-scores, axis=1, kind="stable")[:, : self.count]
        lines = np.arange(len(queries))[:, None]
        self.scores[queries], self.rows[queries] = scores[lines, order], rows[lines, order]

    def joined(self, later: "Best") -> "Best":
        self._merge(np.arange(len(self.rows)), later)
        return self

    def without(self, rows: Array) -> "Best":
        """One fewer for each query: its own of these rows, or else the last."""
        dropped = self.rows == rows[:, None]
        dropped[:, -1] = ~dropped[:, :-1].any(axis=1)
        rest = Best(len(rows), self.count - 1)
        rest.scores = self.scores[~dropped].reshape(rest.scores.shape)
        rest.rows = self.rows[~dropped].reshape(rest.rows.shape)
        return rest

    def found(self, query: int) -> Iterator[tuple[int, float]]:
        for start, end in spans(self.count, 4096):
            rows, scores = self.rows[query, start:end], self.scores[query, start:end]
            yield from zip(rows[rows >= 0].tolist(), scores[rows >= 0].tolist(), strict=True)
