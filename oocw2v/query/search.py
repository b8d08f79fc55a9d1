"""Exact nearest neighbours by cosine, in one scan for any number of queries."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from oocw2v.base import system
from oocw2v.base.arrays import Array, Floats, inverse_norms, spans, unit
from oocw2v.query.holding import Holder
from oocw2v.store.patches import PatchedTable
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.tables import SHARD_BYTES

SCORES_AT_ONCE = 1 << 20
ROWS_AT_ONCE = 1 << 18
BYTES_PER_RESULT = 128  # with the copies that merging makes
MOST_IN_PORTIONS = 10_000  # neighbours; each portion of a threaded search keeps its own
UNTHREADED_FLOATS = 1 << 16  # BLAS leaves a product this small to the thread that calls it


def _dots(queries: Floats, rows: Floats) -> Floats:
    if len(queries) > 1:
        return queries @ rows.T
    step = max(1, UNTHREADED_FLOATS // rows.shape[1])
    even, rest = np.split(rows, [len(rows) - len(rows) % step])
    return np.append(even.reshape(-1, step, rows.shape[1]) @ queries[0], rest @ queries[0])[None]


def _pairs(excluded: Sequence[Sequence[int]]) -> Array:
    pairs = [(query, row) for query, rows in enumerate(excluded) for row in rows]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _strike_earlier_pages(scores: Floats, first_row: int, last_score: float, last_row: int) -> None:
    scores[scores > last_score] = -np.inf
    up_to_last = scores[: max(0, last_row + 1 - first_row)]
    up_to_last[up_to_last == last_score] = -np.inf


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

    def found(self, query: int) -> Iterator[tuple[int, float]]:
        for start, end in spans(self.rows.shape[1], 4096):
            rows = self.rows[query, start:end]
            cosines = self.scores[query, start:end].clip(-1, 1)
            yield from zip(rows[rows >= 0].tolist(), cosines[rows >= 0].tolist(), strict=True)

    def joined(self, later: "_Best") -> "_Best":
        scores, rows = np.hstack([self.scores, later.scores]), np.hstack([self.rows, later.rows])
        order = np.argsort(-scores, axis=1, kind="stable")[:, : self.scores.shape[1]]
        self.scores = np.take_along_axis(scores, order, axis=1)
        self.rows = np.take_along_axis(rows, order, axis=1)
        return self


class _Asked(NamedTuple):
    queries: Floats  # of length 1
    wanted: int
    banned: Array  # pairs of a query and a row that is no answer to it
    after: tuple[float, int] | None = None  # the score and the row that an earlier page ended on


class Searcher:
    """Searches one generation. Threads may share it."""

    def __init__(self, model: Snapshot, spare_bytes: int) -> None:
        """`spare_bytes` may go to each of: norms kept, patched shards kept, threads, results."""
        self.model, self._table, self.spare_bytes = model, model.vectors, spare_bytes
        self.holder = Holder(model, 2 * spare_bytes)
        self._remembered_rows = spare_bytes // 4
        self._inverse_norms: dict[int, Floats] = {}
        self._patched: dict[int, Floats] = {}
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
        best = self._best(_Asked(unit(queries), count, _pairs(excluded)), limit)
        best.rows[~queries.any(axis=1)] = -1
        return [list(best.found(query)) for query in range(len(queries))]

    def ranked(
        self, query: Floats, count: int, excluded: Sequence[int]
    ) -> Iterator[tuple[int, float]]:
        """As `nearest` for one query, with a further scan for each page that fills the memory."""
        left = min(count, len(self._table))
        page = max(1, self.spare_bytes // BYTES_PER_RESULT)
        asked = _Asked(unit(query[None]), 0, _pairs([excluded]))
        while left:
            best = self._best(asked._replace(wanted=min(left, page)), None)
            yield from best.found(0)
            left -= min(left, page)
            asked = asked._replace(after=(best.scores[0, -1], best.rows[0, -1]))

    def _best(self, asked: _Asked, limit: int | None) -> _Best:
        rows, step = min(len(self._table), limit or 2**63), self._table.shard_rows
        if len(asked.queries) > 1 or rows <= step or asked.wanted > MOST_IN_PORTIONS:
            return self._search(asked, (0, rows))
        # For one query the time goes to mapping and reading shards, which BLAS's threads wait for.
        with ThreadPoolExecutor(self._threads, "oocw2v-search") as pool:
            portions = spans(rows, step * (1 + rows // (8 * self._threads * step)))
            found = pool.map(functools.partial(self._search, asked), portions)
            return functools.reduce(_Best.joined, found)

    def _search(self, asked: _Asked, span: tuple[int, int]) -> _Best:
        """`span` is of rows, from the first of a shard."""
        queries, (first_row, end_row) = asked.queries, span
        best = _Best(len(queries), asked.wanted)
        together, step = min(len(queries), 256), self._table.shard_rows
        banned_queries, banned_rows = asked.banned.T
        for first in range(first_row, end_row, step):
            shard = self._shard(first // step)[: end_row - first]
            scale = self._scale(first, shard)
            for start, end in spans(len(shard), min(SCORES_AT_ONCE // together, ROWS_AT_ONCE)):
                here = (first + start <= banned_rows) & (banned_rows < first + end)
                for low, high in spans(len(queries), together):
                    scores = _dots(queries[low:high], shard[start:end])
                    scores *= scale[start:end]
                    ours = here & (low <= banned_queries) & (banned_queries < high)
                    scores[banned_queries[ours] - low, banned_rows[ours] - first - start] = -np.inf
                    if asked.after:
                        _strike_earlier_pages(scores[0], first + start, *asked.after)
                    best.offer(low, first + start, scores)
        return best

    def _shard(self, number: int) -> Floats:
        """Laying patches over a shard takes longer than searching it, so some are kept."""
        shard = self._patched.get(number)
        if shard is None:
            shard = self._table.mapped(number)
            fits = (number + 1) * SHARD_BYTES <= self.spare_bytes
            if fits and isinstance(self._table, PatchedTable):
                self._patched[number] = shard
        return shard

    def _scale(self, first: int, shard: Floats) -> Floats:
        scale = self._inverse_norms.get(first)
        if scale is None or len(scale) < len(shard):
            scale = inverse_norms(shard)
            if first + len(shard) <= self._remembered_rows:
                self._inverse_norms[first] = scale
        return scale
