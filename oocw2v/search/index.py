"""Searching a stored index: read the likeliest lists, then score the best rows exactly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.search.centres import Centres
from oocw2v.search.lists import prospects
from oocw2v.search.scope import Scope
from oocw2v.search.shortlist import Shortlist
from oocw2v.search.spaces import Space
from oocw2v.search.trials import TOP
from oocw2v.store import files
from oocw2v.store.directory import Store
from oocw2v.store.records import FileRecord, IndexRecord

MOST_ANSWERS = 10_000
STEP_BYTES = 1 << 20  # of entries that are read before the answers so far are looked at
TILE_BYTES = 1 << 16  # of entries that, as floats, stay in the cache and on one of BLAS's threads
# In the time that a scan takes for one row and one query:
START_ROWS = 1 << 14  # the fixed cost of a search by the index
QUERIES_PER_ROW = 16  # the further queries that a scan serves


class Found(NamedTuple):
    rows: Array  # best first
    scores: Floats
    read: int  # entries


def pays(record: IndexRecord, rows: int, scope: Scope, queries: int, count: int) -> bool:
    """Whether the index is quicker than a scan. The narrower the scope, the more it must read."""
    read = record["share_read"] * rows * rows / max(1, len(scope))
    scanned = len(scope) * (1 + (queries - 1) / QUERIES_PER_ROW)
    return count <= MOST_ANSWERS and queries * (START_ROWS + read) < scanned


def read_whole(store: Store, record: FileRecord) -> Array:
    with files.open_array(store, record) as array:
        return array.read()


class Index:
    """Threads may share it."""

    def __init__(self, store: Store, record: IndexRecord, space: Space) -> None:
        self._space, self._has_layers = space, len(record["layers"]) > 1
        self._centres = Centres(read_whole(store, record["centres"]))
        self._entries = [files.open_array(store, layer["entries"]) for layer in record["layers"]]
        self._dtype = self._entries[0].dtype
        # These have a line for each layer and a column for each centre.
        lists = np.stack([read_whole(store, layer["lists"]) for layer in record["layers"]])
        usual = max(STEP_BYTES // self._dtype.itemsize, record["share_read"] * len(space))
        for line in lists[1:]:
            # New keys often lie far from every centre. So a small layer is one list, always read.
            if line["size"].sum() <= usual:
                line[0], line[1:] = (line["size"].sum(), np.inf), (0, 0)
        self._sizes, self._ends = lists["size"].copy(), lists["size"].cumsum(axis=1)
        self._reaches = record["depth"] * lists["radius"]

    def search(self, query: Floats, count: int, excluded: Sequence[int], scope: Scope) -> Found:
        (scores,), (spreads,) = prospects(self._space, self._centres, query[None])
        ceilings = (scores + spreads * self._reaches).ravel()
        order = np.argsort(-ceilings)
        order = order[self._sizes.ravel()[order] > 0]
        floors, totals = -ceilings[order], self._sizes.ravel()[order].cumsum()  # both rising
        # The depth was set for the top 10. With fewer, a search would stop too soon.
        shortlist = Shortlist(self._space, query, max(count, TOP), excluded, scope)
        step, done, read = STEP_BYTES // self._dtype.itemsize, 0, 0
        while done < (due := int(floors.searchsorted(np.float32(-shortlist.bar), "right"))):
            end = max(done + 1, min(due, int(totals.searchsorted(read + step))))
            for entries in self._read(order[done:end], step):
                estimates, errors = self._estimates(entries, query, scores)
                shortlist.add(entries["row"], estimates, errors, may_be_stale=self._has_layers)
            done, read = end, int(totals[end - 1])
        shortlist.settle()
        return Found(shortlist.rows[:count], shortlist.scores[:count], read)

    def _read(self, lists: Array, step: int) -> Iterator[Array]:
        """The entries of some small lists together, or of one large list in parts."""
        layers = lists // len(self._centres)
        sizes, ends = self._sizes.ravel()[lists], self._ends.ravel()[lists]
        if len(lists) == 1:
            for low, high in spans(int(sizes[0]), step):
                first = int(ends[0] - sizes[0])
                yield self._entries[layers[0]].read(first + low, first + high)
            return
        entries, at = np.empty(sizes.sum(), self._dtype), 0
        for layer, size, end in zip(layers.tolist(), sizes.tolist(), ends.tolist(), strict=True):
            self._entries[layer].read_into(entries[at : at + size], end - size)
            at += size
        yield entries

    def _estimates(self, entries: Array, query: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Each entry's score by its codes, and how far out that may be."""
        size = self._dtype.itemsize
        # Whole entries turn into floats much faster than their codes alone. Zeros blank the rest.
        raw, weights = entries.view(np.int8).reshape(-1, size), np.zeros(size, np.float32)
        weights[-len(query) :] = query
        estimates = np.empty(len(raw), np.float32)
        for start, end in spans(len(raw), TILE_BYTES // size):
            np.dot(raw[start:end].astype(np.float32), weights, out=estimates[start:end])
        steps = entries["step"]
        estimates *= steps
        estimates += scores.take(entries["list"])
        # Rounding to codes adds an error whose deviation is 0.29 of this.
        return estimates, steps * np.sqrt(query.dot(query))
