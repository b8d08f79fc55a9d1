"""What a search ranks. In each space, a row's score is the product of its point and the query."""

from collections.abc import Mapping

import numpy as np

from oocw2v.base.arrays import Array, Floats, inverse_norms, spans, unit
from oocw2v.options import Settings
from oocw2v.store.directory import Store
from oocw2v.store.patches import open_table
from oocw2v.store.records import TableRecord
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.tables import Table
from oocw2v.store.vocabulary import Vocabulary

OUTPUT = "output"  # the table that `predict` ranks


class Space:
    """Ranks by cosine: points and queries have length 1."""

    is_spherical = True

    def __init__(self, table: Table) -> None:
        self.table, self.width = table, table.width

    def __len__(self) -> int:
        return len(self.table)

    def points(self, rows: Array) -> Floats:
        """For rising rows, as in the other methods."""
        return unit(self.table.gather(rows))

    def queries(self, rows: Array) -> Floats:
        """What a search for each of these keys asks."""
        return self.points(rows)

    def as_queries(self, vectors: Floats) -> Floats:
        return unit(vectors)

    def terms(self, rows: Array, vectors: Floats) -> Floats:
        """What `finish` needs to know of each row. Making their points would take longer."""
        return inverse_norms(vectors)

    def finish(self, products: Floats, terms: Floats) -> Floats:
        """Turn products with the table's vectors into scores, in place."""
        products *= terms
        return products

    def scores(self, query: Floats, rows: Array) -> Floats:
        """To the last bit, those that a scan for this one query gives."""
        scores = np.empty(len(rows), np.float32)
        for start, end in spans(len(rows), self.table.batch):
            vectors = self.table.gather(rows[start:end])
            terms = self.terms(rows[start:end], vectors)
            scores[start:end] = self.finish(products(query[None], vectors)[0], terms)
        return scores


class Odds(Space):
    """Ranks as `predict` does. A point is an output vector and a bias; a query ends with 1."""

    is_spherical = False

    def __init__(self, output: Table, inputs: Table, keys: Vocabulary, exponent: float) -> None:
        self.table, self.width = output, output.width + 1
        self._inputs, self._keys, self._exponent = inputs, keys, exponent

    def points(self, rows: Array) -> Floats:
        vectors = self.table.gather(rows)
        return np.column_stack([vectors, self.terms(rows, vectors)])

    def queries(self, rows: Array) -> Floats:
        return self.as_queries(self._inputs.gather(rows))

    def as_queries(self, vectors: Floats) -> Floats:
        return np.column_stack([vectors, np.ones(len(vectors), np.float32)])

    def terms(self, rows: Array, vectors: Floats) -> Floats:
        return noise_weights(self._keys.counts_of(rows), self._exponent)

    def finish(self, products: Floats, terms: Floats) -> Floats:
        products += terms
        return products


def products(queries: Floats, vectors: Floats) -> Floats:
    """A line for each query.

    A matrix product rounds a row by where it lies in the matrix. One query does without, so that
    it gets the same bits from memory, from a scan and from the index.
    """
    queries = queries[:, : vectors.shape[1]]
    found: Floats = queries @ vectors.T if len(queries) > 1 else np.vecdot(vectors, queries)[None]
    return found


def noise_weights(counts: Array, exponent: float) -> Floats:
    """Their logs. An imported key may have no count."""
    weights: Floats = (exponent * np.log(np.maximum(counts, 1))).astype(np.float32)
    return weights


def can_predict(tables: Mapping[str, TableRecord], settings: Settings) -> bool:
    return OUTPUT in tables and "keys" not in tables[OUTPUT] and bool(settings.negative)


def space_of(
    store: Store, tables: Mapping[str, TableRecord], name: str, keys: Vocabulary, settings: Settings
) -> Space:
    """The way that the table of this name is searched. `keys` are the words'."""
    table = open_table(store, tables[name])
    if name == OUTPUT:
        return Odds(table, open_table(store, tables["input"]), keys, settings.ns_exponent)
    return Space(table)


def space_in(model: Snapshot, name: str) -> Space:
    if name == model.served:
        return Space(model.vectors)  # which knows the blocks that have been checked
    return space_of(model.store, model.generation["tables"], name, model.vocabulary, model.settings)
