"""Distance-weighted co-occurrence counts, by external sort and merge.

A cell's key interleaves the bits of its two rows, lowest bits first. Any stretch of sorted keys
then lies in a small square of the matrix whose sides are even samples of the vocabulary, so a
cache of any size gets many cells from each row that it holds. Growth changes no key.
"""

import operator
from collections.abc import Callable

import numpy as np

from oocw2v.base.arrays import Array, Ids
from oocw2v.base.disk import DiskArray, Readable, read_padded
from oocw2v.base.jit import INT, compiled, helper, reads, writes
from oocw2v.base.rowset import RowSet
from oocw2v.store.journal import Journal
from oocw2v.store.sorting import Order, Sorter

ROW_BITS, DISTANCE_BITS = 26, 10
CELL = np.dtype([("key", "<i8"), ("count", "<f8")])
PAIRS_AT_ONCE = 1 << 21
CELLS_AT_ONCE = 1 << 18
FAN_IN = 64
_EVEN_BITS = (4**ROW_BITS - 1) // 3


@helper
def _spaced(row: int) -> int:
    """The row's bits in reverse order, with a zero between each two."""
    bits = 0
    for place in range(ROW_BITS):
        bits = bits << 2 | row >> place & 1
    return bits


@compiled(writes("int64"), INT, INT, writes("int64"))
def _list_pairs(text: Array, first: int, window: int, out: Array) -> int:
    """Each token from `first` on with those before it, as a key and a distance."""
    size = sentence = 0
    for at in range(len(text)):
        if text[at] < 0:
            sentence = at + 1
            continue
        text[at] = own = _spaced(text[at])
        for distance in range(1, min(window, at - sentence) + 1 if at >= first else 0):
            other = text[at - distance]
            out[size] = (min(own, other) << 1 | max(own, other)) << DISTANCE_BITS | distance
            size += 1
    return size


@compiled(reads("int64"), writes("int64", 1, "A"), writes("float64", 1, "A"))
def _add_up(pairs: Array, keys: Array, counts: Array) -> int:
    size = 0
    for pair in pairs:
        key = pair >> DISTANCE_BITS
        if not size or key != keys[size - 1]:
            keys[size], counts[size] = key, 0
            size += 1
        on_diagonal = key >> 1 & _EVEN_BITS == key & _EVEN_BITS  # both directions land there
        counts[size - 1] += (1 + on_diagonal) / (pair & (1 << DISTANCE_BITS) - 1)
    return size


@compiled(reads("int64", 1, "A"), writes("int32", 2))
def _to_rows(keys: Array, out: Array) -> None:
    for i in range(len(keys)):
        first = second = 0
        for place in range(ROW_BITS):
            first = first << 1 | keys[i] >> 2 * place + 1 & 1
            second = second << 1 | keys[i] >> 2 * place & 1
        out[i, 0], out[i, 1] = first, second


def rows_of(cells: Array) -> Ids:
    rows = np.empty((len(cells), 2), np.int32)
    _to_rows(cells["key"], rows)
    return rows


def _count(text: Readable, start: int, end: int, window: int) -> Array:
    tokens = read_padded(text, start - window, end, -1).astype(np.int64)
    pairs = np.empty((end - start) * window, np.int64)
    pairs = pairs[: _list_pairs(tokens, window, window, pairs)]
    pairs.sort()
    cells = np.empty(len(pairs), CELL)
    return cells[: _add_up(pairs, cells["key"], cells["count"])]


def _combined(cells: Array) -> Array:
    order = np.argsort(cells["key"])
    keys = cells["key"][order]
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    merged = np.empty(len(firsts), CELL)
    merged["key"], merged["count"] = keys[firsts], np.add.reduceat(cells["count"][order], firsts)
    return merged


def count(
    journal: Journal, text: Readable, window: int, earlier: DiskArray | None, out: DiskArray
) -> None:
    """Fill `out` with the sorted cells of the text, added to the `earlier` ones."""

    def cells_of(start: int, end: int) -> Array:
        return _count(text, start, end, window)

    _sort(journal, len(text), max(1, PAIRS_AT_ONCE // window), cells_of, earlier, out)


def renumber(journal: Journal, cells: Readable, rows: RowSet, out: DiskArray) -> None:
    """Fill `out` with the sorted cells of two of these rows, which are numbered anew from 0."""

    def cells_of(start: int, end: int) -> Array:
        part = cells.read(start, end)
        pairs = rows_of(part)
        kept = rows.has(pairs).all(axis=1)
        part = part[kept]
        # As a sentence of two tokens, each pair gets the key that counting would give it.
        text = np.full((len(part), 3), -1, np.int64)
        text[:, :2] = rows.ranks(pairs[kept])
        keys = np.empty(len(part), np.int64)
        _list_pairs(text.reshape(-1), 0, 1, keys)
        part["key"] = keys >> DISTANCE_BITS
        return part.take(np.argsort(keys))

    _sort(journal, len(cells), CELLS_AT_ONCE, cells_of, None, out)


def _sort(
    journal: Journal,
    total: int,
    step: int,
    cells_of: Callable[[int, int], Array],
    earlier: DiskArray | None,
    out: DiskArray,
) -> None:
    """Merge the sorted cells of each `step` up to `total`, and the `earlier` ones, into `out`."""
    order = Order(CELL, operator.itemgetter("key"), _combined, CELLS_AT_ONCE, "counting pairs")
    sorter = Sorter(journal, "pairs", order, FAN_IN)
    for start in range(sorter.done, total, step):
        end = min(total, start + step)
        journal.progress.update(order.label, end / total, end)
        sorter.add(cells_of(start, end), end)
    for cells in sorter.result([earlier] if earlier else []):
        out.append(cells)
