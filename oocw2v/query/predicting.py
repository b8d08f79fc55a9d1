"""The keys that are likeliest to occur with some others.

Negative sampling learns the log odds of a pair against the noise distribution. Adding the noise's
own log weight back gives the log of the chance itself, but for a constant:

    score(a, b) = input[a] . output[b] + ns_exponent * log(count[b])
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.errors import InputError, SettingsError
from oocw2v.query import lookup
from oocw2v.query.similar import Query
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.tables import Table

SCORES_AT_ONCE = 1 << 20


def output_table(model: Snapshot) -> Table:
    """The rows that a query is multiplied by. Raises if the model cannot predict."""
    tables, settings = model.generation["tables"], model.settings
    if "output" in tables and "keys" not in tables["output"] and settings.negative:
        return model.table("output")
    if settings.method == "glove":
        why = "GloVe has none"
    elif not settings.negative:
        why = "it was trained without negatives"
    else:
        why = "it holds only the vectors that were imported or extracted"
    raise SettingsError(
        f"{model.store.path} cannot predict, which takes the output vectors of negative sampling: "
        f"{why}. Use `oocw2v similar`, or train with --method skipgram"
    )


def _weighted(model: Snapshot, counts: Array) -> Floats:
    weights: Floats = model.settings.ns_exponent * np.log(np.maximum(counts, 1))
    return weights.astype(np.float32)


def biases(model: Snapshot, start: int, end: int) -> Floats:
    """What is added to the products of these rows. An imported key may have no count."""
    return _weighted(model, model.vocabulary.counts.read(start, end))


def biases_of(model: Snapshot, rows: Array) -> Floats:
    """Likewise for any rows."""
    distinct, places = np.unique(rows, return_inverse=True)
    return _weighted(model, model.vocabulary.counts_of(distinct)[places])


def query(model: Snapshot, keys: Any) -> Query:
    """The mean of the input vectors of one key or several, which keep their lengths."""
    is_single = isinstance(keys, str | bytes) or not isinstance(keys, Iterable)
    rows = [lookup.row_of(model, key) for key in ([keys] if is_single else keys)]
    if not rows:
        raise InputError("predict needs at least one key")
    total = np.zeros(model.vectors.width, np.float64)
    for start, end in spans(len(rows), model.vectors.batch):
        total += model.vectors.gather(np.array(rows[start:end])).sum(axis=0, dtype=np.float64)
    return Query((total / len(rows)).astype(np.float32), rows)


def scores(model: Snapshot, queries: Floats, rows: int) -> Iterator[tuple[int, Floats]]:
    """One scan of the first `rows`. Each stretch gives its first, and scores for each query."""
    table = output_table(model)
    for start, end in spans(rows, min(table.batch, SCORES_AT_ONCE // len(queries))):
        found = queries @ table.read(start, end).T
        found += biases(model, start, end)
        yield start, found


def _best(model: Snapshot, asked: Query, count: int) -> tuple[Array, Floats]:
    """Ties go to the earlier row."""
    rows, best = np.zeros(0, np.int64), np.zeros(0, np.float32)
    for first, (line,) in scores(model, asked.vector[None], len(model.vectors)):
        bar = best[-1] if len(best) == count else -np.inf
        found = np.setdiff1d(first + np.flatnonzero(line > bar), asked.rows)
        rows, best = np.append(rows, found), np.append(best, line[found - first])
        order = np.argsort(-best, kind="stable")[:count]
        rows, best = rows[order], best[order]
    return rows, best


def predicted(model: Snapshot, keys: Sequence[Any], count: int) -> Iterator[tuple[str, float]]:
    """(key, score), best first, leaving out the keys asked about."""
    output_table(model)
    asked = query(model, keys)
    if count:
        for row, score in zip(*_best(model, asked, count), strict=True):
            yield model.vocabulary.key(int(row)), float(score)
