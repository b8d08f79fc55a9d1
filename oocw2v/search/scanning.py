"""The exact search: one scan for any number of queries."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from oocw2v.base import system
from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.search.best import Best
from oocw2v.search.scope import Scope
from oocw2v.search.spaces import Space, products
from oocw2v.store.patches import PatchedTable
from oocw2v.store.tables import SHARD_BYTES

SCORES_AT_ONCE = 1 << 20
ROWS_AT_ONCE = 1 << 18
QUERIES_AT_ONCE = 256
BYTES_PER_RESULT = 128  # with the copies that merging makes
MOST_IN_PORTIONS = 10_000  # neighbours; each portion of a threaded search keeps its own

_Stretch = tuple[Array, Floats, Floats]  # rows, their vectors, and the space's terms for them


class _Asked(NamedTuple):
    queries: Floats
    wanted: int
    banned: Array  # pairs of a query and a row that is no answer to it
    scope: Scope
    after: tuple[float, int] | None = None  # the score and the row that an earlier page ended on


class Scanner:
    """Ties go to the earlier row. Threads may share it."""

    def __init__(self, space: Space, spare_bytes: int) -> None:
        """`spare_bytes` may go to each of: norms kept, patched shards kept, threads, results."""
        self.space, self._table, self._spare_bytes = space, space.table, spare_bytes
        self._terms: dict[int, Floats] = {}
        self._patched: dict[int, Floats] = {}

    @functools.cached_property
    def _threads(self) -> int:
        return min(system.usable_cpus(), 1 + self._spare_bytes // SHARD_BYTES)

    def best(
        self,
        queries: Floats,
        count: int,
        excluded: Sequence[Sequence[int]],
        scope: Scope,
        span: tuple[int, int] | None = None,
    ) -> Best:
        """`excluded` has, for each query, the rows that are no answer to it.

        `span` is a part of the scope, from a multiple of the rows in a shard.
        """
        asked = _Asked(queries, count, _pairs(excluded), scope)
        return self._search(asked, span) if span else self._best(asked)

    def ranked(
        self, query: Floats, count: int, excluded: Sequence[int], scope: Scope
    ) -> Iterator[tuple[int, float]]:
        """(row, score) for one query, with a further scan for each page that fills the memory."""
        page = max(1, self._spare_bytes // BYTES_PER_RESULT)
        asked = _Asked(query[None], 0, _pairs([excluded]), scope)
        for start, end in spans(count, page):
            best = self._best(asked._replace(wanted=end - start))
            yield from best.found(0)
            asked = asked._replace(after=(best.scores[0, -1], best.rows[0, -1]))

    def _best(self, asked: _Asked) -> Best:
        rows, step = len(asked.scope), self._table.shard_rows
        if len(asked.queries) > 1 or rows <= step or asked.wanted > MOST_IN_PORTIONS:
            return self._search(asked, (0, rows))
        # For one query the time goes to mapping and reading shards, which BLAS's threads wait for.
        with ThreadPoolExecutor(self._threads, "oocw2v-search") as pool:
            portions = spans(rows, step * (1 + rows // (8 * self._threads * step)))
            found = pool.map(functools.partial(self._search, asked), portions)
            return functools.reduce(Best.joined, found)

    def _search(self, asked: _Asked, span: tuple[int, int]) -> Best:
        queries, (banned_queries, banned_rows) = asked.queries, asked.banned.T
        best, together = Best(len(queries), asked.wanted), min(len(queries), QUERIES_AT_ONCE)
        most = SCORES_AT_ONCE // together
        for rows, vectors, terms in _cut(self._stretches(asked.scope, *span), most):
            columns = rows.searchsorted(banned_rows)
            here = rows.take(columns, mode="clip") == banned_rows
            for low, high in spans(len(queries), together):
                scores = self.space.finish(products(queries[low:high], vectors), terms)
                ours = here & (low <= banned_queries) & (banned_queries < high)
                scores[banned_queries[ours] - low, columns[ours]] = -np.inf
                if asked.after:
                    _strike_earlier_pages(scores[0], rows, *asked.after)
                best.offer(np.arange(low, high), rows, scores)
            del vectors  # as do the generators, so that a shard goes before the next is laid
        return best

    def _stretches(self, scope: Scope, start: int, end: int) -> Iterator[_Stretch]:
        if not scope.is_first_rows:
            for low, high in spans(end - start, min(ROWS_AT_ONCE, self._table.batch)):
                rows = scope.read(start + low, start + high)
                vectors = self._table.gather(rows)
                yield rows, vectors, self.space.terms(rows, vectors)
            return
        step = self._table.shard_rows
        for first in range(start, end, step):
            shard = self._shard(first // step)[: end - first]
            for low, high in spans(len(shard), ROWS_AT_ONCE):
                rows, vectors = scope.read(first + low, first + high), shard[low:high]
                yield rows, vectors, self._terms_of(rows, vectors)
            del shard, vectors

    def _shard(self, number: int) -> Floats:
        """Laying patches over a shard takes longer than searching it, so some are kept."""
        shard = self._patched.get(number)
        if shard is None:
            shard = self._table.mapped(number)
            # A shard is held twice while it is copied.
            fits = (number + 2) * SHARD_BYTES <= self._spare_bytes
            if fits and isinstance(self._table, PatchedTable):
                self._patched[number] = shard = shard.copy()  # a mapping would keep a file open
        return shard

    def _terms_of(self, rows: Array, vectors: Floats) -> Floats:
        if 4 * int(rows[-1]) >= self._spare_bytes:
            return self.space.terms(rows, vectors)
        terms = self._terms.get(int(rows[0]))
        if terms is None or len(terms) < len(rows):
            terms = self._terms[int(rows[0])] = self.space.terms(rows, vectors)
        return terms[: len(rows)]


def _cut(stretches: Iterator[_Stretch], most: int) -> Iterator[_Stretch]:
    for rows, vectors, terms in stretches:
        for start, end in spans(len(rows), most):
            yield rows[start:end], vectors[start:end], terms[start:end]
        del vectors


def _pairs(excluded: Sequence[Sequence[int]]) -> Array:
    pairs = [(query, row) for query, rows in enumerate(excluded) for row in rows]
    return np.array(pairs, np.int32).reshape(-1, 2)


def _strike_earlier_pages(scores: Floats, rows: Array, last_score: float, last_row: int) -> None:
    scores[scores > last_score] = -np.inf
    scores[(scores == last_score) & (rows <= last_row)] = -np.inf
