"""Make a model with many times a trained one's keys, far more cheaply than training would.

Each copy of a vector keeps its strongest principal components, and draws the signs of the others
anew. So the copies are as far apart as any two vectors of their kind, and form no easy cluster.
The keys are the row numbers, padded with zeros. The model has no output vectors.

Example: python tools/enlarge.py ids.model large.model --keys 3e7
"""

import argparse
from collections.abc import Iterator

import numpy as np

import oocw2v
from oocw2v.base.arrays import spans, unit
from oocw2v.base.workspace import Workspace
from oocw2v.options import Settings
from oocw2v.store.commit import commit
from oocw2v.store.directory import Store
from oocw2v.store.keys import END
from oocw2v.store.segment import Index, save_vocabulary
from oocw2v.store.tables import Table, empty_table

KEPT = 12  # components
ROWS_AT_ONCE = 1 << 12


def vectors(source: oocw2v.Model, count: int) -> Iterator[np.ndarray]:
    """In the basis of the principal components, which changes no cosine."""
    random, table = np.random.default_rng(0), source._open.vectors
    sample = unit(source.rows(random.integers(len(source), size=20_000)))
    basis = np.linalg.svd(sample, full_matrices=False).Vh.T
    signs = random.choice(np.float32([-1, 1]), (16 * ROWS_AT_ONCE, source.dim))
    signs[:, :KEPT] = 1
    for start, end in spans(count, ROWS_AT_ONCE):
        # Copies lie side by side, so that the frequent keys are still the first.
        rows = np.arange(start, end) * len(source) // count
        turned = table.read(rows[0], rows[-1] + 1) @ basis
        yield turned[rows - rows[0]] * signs[random.integers(len(signs), size=len(rows))]


def vocabulary(store: Store, count: int):
    work, powers = Workspace(store.work, {}), 10 ** np.arange(len(str(count)))[::-1]
    keys = work.array("keys", "u1")
    counts, rows = work.array("counts", "<i8"), work.array("rows", "<i4")
    for start, end in spans(count, 1 << 16):
        numbers = np.arange(start, end)
        digits = numbers[:, None] // powers % 10 + ord("0")
        keys.append(np.column_stack([digits, np.full(len(numbers), END[0])]).ravel())
        counts.append(np.zeros_like(numbers))
        rows.append(numbers)
    return save_vocabulary(store, work, keys, counts, Index(keys, counts, rows))


def enlarge(source: oocw2v.Model, store: Store, count: int) -> None:
    settings = Settings(dim=source.dim, tokenizer="whitespace").stored()
    run = {"kind": "import", "settings": settings, "data": "copies", "seconds": 0}
    with store.writer(create=True):
        table = Table(store, empty_table(source.dim))
        tables = {"input": table.save_rows("input", count, vectors(source, count))}
        keys = vocabulary(store, count)
        run |= {"tokens": 0, "words": count}
        commit(store, None, run, tables=tables, vectors="input", vocabulary=keys)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("new")
    parser.add_argument("--keys", type=float, required=True)
    args = parser.parse_args()
    enlarge(oocw2v.open(args.model), Store(args.new), int(args.keys))
