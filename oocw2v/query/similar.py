"""From the keys and vectors that a user asks about to the nearest keys."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats, unit
from oocw2v.errors import InputError
from oocw2v.query.holding import Holder
from oocw2v.query.lookup import Key
from oocw2v.query.narrowing import Narrowing
from oocw2v.query.search import Ranking, Searcher

Term = Key | Array  # a key, or a vector
ROUNDING = 1e-6  # a sum this much shorter than its terms is only float32's error


class Query(NamedTuple):
    vector: Floats  # zero if there is nothing to search for
    rows: list[int]  # of the keys asked about, which are no answer


def query(holder: Holder, positive: Any, negative: Any, *, skip: bool = False) -> Query:
    """With `skip`, an unknown key is passed over, and a sum of zero is no error."""
    terms = [(term, 1) for term in terms_in(positive)] + [(term, -1) for term in terms_in(negative)]
    if not terms and not skip:
        raise InputError("most_similar needs at least one key or vector")
    total = np.zeros(holder.model.vectors.width, np.float64)
    lengths, rows = 0.0, []
    for term, sign in terms:
        if isinstance(term, np.ndarray):
            vector = _checked_vector(term, len(total))  # as in gensim, it keeps its length
        elif skip and not holder.has_vector(term):
            continue
        else:
            row = holder.find(term)
            if row >= 0:  # with subwords, a word without a row has a vector too
                rows.append(row)
            vector = unit(holder.vector(term))
        total += sign * vector
        lengths += float(np.abs(vector).max())  # a norm that neither overflows nor vanishes
    length = np.abs(total).max()
    if length > ROUNDING * lengths:
        _, exponent = np.frexp(length)  # scaling by a power of two changes no digit
        return Query(np.ldexp(total, -exponent).astype(np.float32), rows)
    if skip:
        return Query(np.zeros(len(total), np.float32), rows)
    raise InputError(_why_zero([term for term, _ in terms], cancelled=lengths > 0))


def terms_in(given: Any) -> list[Any]:
    if given is None:
        return []
    single = not isinstance(given, Iterable) or isinstance(given, str | bytes)
    vector = isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind == "f"
    return [given] if single or vector else list(given)


def _checked_vector(vector: Array, dim: int) -> Array:
    if vector.shape != (dim,) or vector.dtype.kind not in "fiub" or not np.isfinite(vector).all():
        raise InputError(f"a query vector is {dim} finite numbers, not {vector.shape}")
    return vector.astype(np.float64)


def _why_zero(terms: list[Term], *, cancelled: bool) -> str:
    names = ["the query" if isinstance(term, np.ndarray) else repr(term) for term in terms]
    listed = ", ".join(names[:5])
    if cancelled:
        return f"the terms cancel ({listed}): their sum is zero, which is near nothing; drop one"
    return f"the vector of {listed} is zero, which is near nothing; ask about another"


def nearest(
    searcher: Searcher, asked: Query, count: int, narrowing: Narrowing
) -> Iterator[tuple[str, float]]:
    """(key, cosine), best first."""
    scope = searcher.scope(narrowing)
    found = searcher.similar.ranked(asked.vector, count, asked.rows, scope, exact=narrowing.exact)
    return _named(searcher.holder, found)


def nearest_to_each(
    searcher: Searcher, queries: list[Query], count: int, narrowing: Narrowing
) -> list[list[tuple[str, float]]]:
    """The same for many queries, which one scan can serve."""
    vectors, rows = np.array([each.vector for each in queries]), [each.rows for each in queries]
    scope = searcher.scope(narrowing)
    found = searcher.similar.each(vectors, count, rows, scope, exact=narrowing.exact)
    return [list(_named(searcher.holder, ranking)) for ranking in found]


def _named(holder: Holder, ranking: Ranking) -> Iterator[tuple[str, float]]:
    for row, cosine in ranking:
        yield holder.key(row), max(-1.0, min(1.0, cosine))
