"""Exact nearest neighbours by cosine, in one scan for any number of queries."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from oocw2v.base import system
from oocw2v.base.arrays import Array, Floats, inverse_norms, spans, unit
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.tables import SHARD_BYTES

SCORES_AT_ONCE = 1 << 20
MOST_IN_PORTIONS = 10_000  # neighbours; each portion of a threaded search keeps its own
UNTHREADED_FLOATS = 1 << 16  # BLAS leaves a product this small to the thread that calls it


def _dots(queries: Floats, rows: Floats) -> Floats:
    if len(queries) > 1:
        return queries @ rows.T
    step = max(1, UNTHREADED_FLOATS // rows.shape[1])
    even, rest = np.split(rows, [len(rows) - len(rows) % step])
    return np.append(even.reshape(-1, step, rows.shape[1]) @ queries[0], rest @ queries[0])[None]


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

    def joined(self, later: "_Best") -> "_Best":
        scores, rows = np.hstack([self.scores, later.scores]), np.hstack([self.rows, later.rows])
        order = np.argsort(-scores, axis=1, kind="stable")[:, : self.scores.shape[1]]
        self.scores = np.take_along_axis(scores, order, axis=1)
        self.rows = np.take_along_axis(rows, order, axis=1)
        return self


class Searcher:
    def __init__(self, model: Snapshot, spare_bytes: int) -> None:
        """`spare_bytes` may go to keeping norms between searches, and as much to more threads."""
        self.model, self._table = model, model.vectors
        self._remembered_rows = spare_bytes // 4
        self._inverse_norms: dict[int, Floats] = {}
        self._threads = min(system.usable_cpus(), 1 + spare_bytes // SHARD_BYTES)

    def nearest(
        self,
        queries: Floats,
        count: int,
        excluded: Sequence[Sequence[int]],
        limit: int | None = None,
    ) -> list[list[tuple[int, float]]]:
        """For each query, (row, cosine), best first, among the first `limit` rows.

        A query of zeros is near nothing.
        """
        count = min(count, len(self._table))
        if not count or not len(queries):
            return [[] for _ in queries]
        rows, step = min(len(self._table), limit or 2**63), self._table.shard_rows
        banned = np.array([(i, row) for i, rows in enumerate(excluded) for row in rows], np.int64)
        search = functools.partial(self._search, unit(queries), count, banned.reshape(-1, 2))
        # For one query the time goes to mapping and reading shards, which BLAS's threads wait for.
        if len(queries) == 1 and rows > step and count <= MOST_IN_PORTIONS:
            with ThreadPoolExecutor(self._threads, "oocw2v-search") as pool:
                portions = spans(rows, step * (1 + rows // (8 * self._threads * step)))
                best = functools.reduce(_Best.joined, pool.map(search, portions))
        else:
            best = search((0, rows))
        best.rows[~queries.any(axis=1)] = -1
        cosines = np.clip(best.scores, -1, 1).tolist()
        return [
            [(row, cosine) for row, cosine in zip(*found, strict=True) if row >= 0]
            for found in zip(best.rows.tolist(), cosines, strict=True)
        ]

    def _search(self, queries: Floats, count: int, banned: Array, span: tuple[int, int]) -> _Best:
        """`span` is of rows, from the first of a shard; `banned` lists (query, row)."""
        best, together, step = (
            _Best(len(queries), count),
            min(len(queries), 256),
            self._table.shard_rows,
        )
        banned_queries, banned_rows = banned.T
        for first in range(*span, step):
            shard = self._table.mapped(first // step)[: span[1] - first]
            scale = self._scale(first, shard)
            for start, end in spans(len(shard), SCORES_AT_ONCE // together):
                here = (first + start <= banned_rows) & (banned_rows < first + end)
                for low, high in spans(len(queries), together):
                    scores = _dots(queries[low:high], shard[start:end])
                    scores *= scale[start:end]
                    ours = here & (low <= banned_queries) & (banned_queries < high)
                    scores[banned_queries[ours] - low, banned_rows[ours] - first - start] = -np.inf
                    best.offer(low, first + start, scores)
        return best

    def _scale(self, first: int, shard: Floats) -> Floats:
        scale = self._inverse_norms.get(first)
        if scale is None or len(scale) < len(shard):
            scale = inverse_norms(shard)
            if first + len(shard) <= self._remembered_rows:
                self._inverse_norms[first] = scale
        return scale
