"""Chooses how each search is done: in memory, by the index, or by a scan."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.errors import StoreError
from oocw2v.query.holding import Holder, Whole
from oocw2v.query.narrowing import Narrower, Narrowing
from oocw2v.search import index, spaces
from oocw2v.search.lists import ROUNDING
from oocw2v.search.scanning import Scanner
from oocw2v.search.scope import Scope
from oocw2v.store.records import files_in, indexes_of
from oocw2v.store.snapshot import Snapshot

MOST_IN_MEMORY = 4096  # contenders, whose vectors are copied
FOLD = 32

Ranking = Iterable[tuple[int, float]]  # (row, score), best first


class Finder:
    """Searches one table. Threads may share it."""

    def __init__(self, model: Snapshot, name: str, spare_bytes: int, holder: Holder | None) -> None:
        self._store, self._holder, self._spare_bytes = model.store, holder, spare_bytes
        self._record = indexes_of(model.generation).get(name)
        self.space = spaces.space_in(model, name)
        self._scanner = Scanner(self.space, spare_bytes)

    @functools.cached_property
    def _index(self) -> index.Index:
        assert self._record
        return index.Index(self._store, self._record, self.space)

    @functools.cached_property
    def _columns(self) -> Floats:
        """The vectors in memory, a column each. BLAS goes through a copy like that much faster."""
        assert self._holder and self._holder.whole
        columns = self._holder.whole.vectors.T
        return columns.copy() if columns.nbytes <= self._spare_bytes else columns

    def _index_pays(self, scope: Scope, queries: int, count: int) -> bool:
        record = self._record
        return record is not None and index.pays(record, self.space, scope, queries, count)

    def ranked(
        self, vector: Floats, count: int, excluded: Sequence[int], scope: Scope, *, exact: bool
    ) -> Ranking:
        query, count = self.space.as_queries(vector[None])[0], min(count, len(scope))
        if not count:
            return ()
        if not exact and self._index_pays(scope, 1, count):
            return self._by_index(query, count, excluded, scope)
        whole = self._holder and self._holder.whole
        if whole and scope.is_first_rows and count + len(excluded) <= MOST_IN_MEMORY:
            cosines = query @ self._columns[:, : len(scope)]
            cosines *= whole.inverse_norms[: len(scope)]
            rows = _contenders(cosines, count + len(excluded))
            if len(rows) <= MOST_IN_MEMORY:
                return _best_of(whole, rows, query, count, excluded)
        return self._scanner.ranked(query, count, excluded, scope)

    def each(
        self,
        vectors: Floats,
        count: int,
        excluded: Sequence[Sequence[int]],
        scope: Scope,
        *,
        exact: bool,
    ) -> list[Ranking]:
        """For many queries. One of zeros is near nothing."""
        count = min(count, len(scope))
        if not count or not len(vectors):
            return [() for _ in vectors]
        queries = self.space.as_queries(vectors)
        if not exact and self._index_pays(scope, len(queries), count):
            return [
                self._by_index(query, count, rows, scope) if query.any() else ()
                for query, rows in zip(queries, excluded, strict=True)
            ]
        best = self._scanner.best(queries, count, excluded, scope)
        return [best.found(number) if query.any() else () for number, query in enumerate(queries)]

    def _by_index(
        self, query: Floats, count: int, excluded: Sequence[int], scope: Scope
    ) -> Ranking:
        try:
            found = self._index.search(query, count, excluded, scope)
        except StoreError as error:
            assert self._record
            if not any(each["file"] in str(error) for each in files_in(self._record)):
                raise
            raise StoreError(
                f"{error.args[0].partition('. `')[0]}. No vector is harmed: "
                f"`oocw2v index {self._store.path}` makes the index anew, and --exact does without"
            ) from None
        return zip(found.rows.tolist(), found.scores.tolist(), strict=True)


def _contenders(cosines: Floats, count: int) -> Array:
    """Rising rows, among which are the `count` best."""
    end = len(cosines)
    # The best of each group is quick to find, and the `count` best of those set a bar.
    fold = FOLD if end >= 4 * FOLD * count else 1
    bests = cosines[: end - end % fold].reshape(fold, -1).max(axis=0)
    place = max(0, len(bests) - count)
    bests.partition(place)
    return np.flatnonzero(cosines >= bests[place] - ROUNDING)


def _best_of(
    whole: Whole, rows: Array, query: Floats, count: int, excluded: Sequence[int]
) -> Ranking:
    cosines = spaces.products(query[None], whole.vectors[rows])[0] * whole.inverse_norms[rows]
    order = np.argsort(-cosines, kind="stable")
    ranking = zip(rows[order].tolist(), cosines[order].tolist(), strict=True)
    return [found for found in ranking if found[0] not in excluded][:count]


class Searcher:
    """All the searches of one generation. Threads may share it."""

    def __init__(self, model: Snapshot, spare_bytes: int) -> None:
        """`spare_bytes` is the share of the budget that each kind of cache may take."""
        self.model, self.spare_bytes = model, spare_bytes
        self.holder = Holder(model, 2 * spare_bytes)
        self.similar = Finder(model, model.served, spare_bytes, self.holder)
        self._narrower = Narrower(self.holder)

    @functools.cached_property
    def predicting(self) -> Finder:
        """The model must be one that can predict."""
        return Finder(self.model, spaces.OUTPUT, self.spare_bytes // 2, None)

    def scope(self, narrowing: Narrowing) -> Scope:
        return self._narrower.scope(narrowing)

    def nearest(
        self,
        queries: Floats,
        count: int,
        excluded: Sequence[Sequence[int]],
        limit: int | None = None,
    ) -> list[list[tuple[int, float]]]:
        """For each query, the exact (row, cosine), best first, among the first `limit` rows."""
        scope = self.scope(Narrowing(limit=limit or None))
        return list(map(list, self.similar.each(queries, count, excluded, scope, exact=True)))
