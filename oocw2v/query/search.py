"""Exact nearest neighbours by cosine, in one scan for any number of queries."""

from collections.abc import Sequence

import numpy as np

from oocw2v.arrays import Array, Floats, spans
from oocw2v.store.tables import Table

SCORES_AT_ONCE = 1 << 20


def inverse_norms(vectors: Array) -> Floats:
    """Zero for a zero vector, which is then like nothing."""
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    inverse: Floats = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    return inverse


def unit(vectors: Array) -> Floats:
    scaled: Floats = vectors * inverse_norms(vectors)[..., None]
    return scaled


class _Best:
    """The best rows so far for each query. Ties go to the earlier row."""

    def __init__(self, queries: int, count: int) -> None:
        self.scores = np.full((queries, count), -np.inf, np.float32)
        self.rows = np.full((queries, count), -1, np.int64)

    def offer(self, first_query: int, first_row: int, scores: Floats) -> None:
        count = self.scores.shape[1]
        bars = self.scores[first_query : first_query + len(scores), -1]
        for query in np.flatnonzero(scores.max(axis=1) > bars):
            own, at = scores[query], first_query + query
            found = np.flatnonzero(own > bars[query])
            if len(found) > 2 * count:
                found = found[own[found] >= np.partition(own[found], -count)[-count]]
            merged = np.concatenate([self.scores[at], own[found]])
            order = np.argsort(-merged, kind="stable")[:count]
            self.rows[at] = np.concatenate([self.rows[at], first_row + found])[order]
            self.scores[at] = merged[order]


class Searcher:
    def __init__(self, table: Table, spare_bytes: int) -> None:
        """Norms are kept between searches for as many rows as `spare_bytes` allows."""
        self._table, self._remembered_rows = table, spare_bytes // 4
        self._inverse_norms: dict[int, Floats] = {}

    def nearest(
        self,
        queries: Floats,
        count: int,
        excluded: Sequence[Sequence[int]],
        limit: int | None = None,
    ) -> list[list[tuple[int, float]]]:
        """For each query, (row, cosine), best first, among the first `limit` rows."""
        count = min(count, len(self._table))
        if not count or not len(queries):
            return [[] for _ in queries]
        queries, best = unit(queries), _Best(len(queries), count)
        banned = np.array([(i, row) for i, rows in enumerate(excluded) for row in rows], np.int64)
        banned_queries, banned_rows = banned.reshape(-1, 2).T
        together = min(len(queries), 256)
        for first, shard in self._table.scan(limit):
            scale = self._scale(first, shard)
            for start, stop in spans(len(shard), SCORES_AT_ONCE // together):
                here = (first + start <= banned_rows) & (banned_rows < first + stop)
                for low, high in spans(len(queries), together):
                    scores = queries[low:high] @ shard[start:stop].T
                    scores *= scale[start:stop]
                    ours = here & (low <= banned_queries) & (banned_queries < high)
                    scores[banned_queries[ours] - low, banned_rows[ours] - first - start] = -np.inf
                    best.offer(low, first + start, scores)
        cosines = np.clip(best.scores, -1, 1).tolist()
        return [
            [(row, cosine) for row, cosine in zip(*found, strict=True) if row >= 0]
            for found in zip(best.rows.tolist(), cosines, strict=True)
        ]

    def _scale(self, first: int, shard: Floats) -> Floats:
        scale = self._inverse_norms.get(first)
        if scale is None or len(scale) < len(shard):
            scale = inverse_norms(shard)
            if first + len(shard) <= self._remembered_rows:
                self._inverse_norms[first] = scale
        return scale
