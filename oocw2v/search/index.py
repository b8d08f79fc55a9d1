"""Searching a stored index: read the likeliest lists, then score the best rows exactly."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.search.centres import Centres
from oocw2v.search.lists import Effort, Outlook, Peaks, Shells, outlook
from oocw2v.search.scope import Scope
from oocw2v.search.shortlist import Shortlist
from oocw2v.search.spaces import Space
from oocw2v.search.trials import TOP
from oocw2v.store import files
from oocw2v.store.directory import Store
from oocw2v.store.records import FileRecord, IndexRecord

MOST_ANSWERS = 10_000
STEP_BYTES = 1 << 19  # of entries that are read before the answers so far are looked at
TILE_BYTES = 1 << 16  # of entries that, as floats, stay in the cache and on one of BLAS's threads
GROWTH = 6  # of the entries read, from one lot to the next
SMALL_BYTES = 32 << 20  # of vectors, which stay in memory and are as quick to scan
# In the time that a scan takes for one row and one query:
START_ROWS = 1 << 14  # the fixed cost of a search by the index
ROWS_PER_ENTRY = 2
QUERIES_PER_ROW = 16  # the further queries that a scan serves


class Found(NamedTuple):
    rows: Array  # best first
    scores: Floats
    read: int  # entries


def pays(record: IndexRecord, space: Space, scope: Scope, queries: int, count: int) -> bool:
    """Whether the index is quicker than a scan. The narrower the scope, the more it must read."""
    if 4 * len(space) * space.width <= SMALL_BYTES:
        return False
    read = ROWS_PER_ENTRY * record["share_read"] * len(space) ** 2 / max(1, len(scope))
    scanned = len(scope) * (1 + (queries - 1) / QUERIES_PER_ROW)
    return count <= MOST_ANSWERS and queries * (START_ROWS + read) < scanned


def read_whole(store: Store, record: FileRecord) -> Array:
    with files.open_array(store, record) as array:
        return array.read()


class Index:
    """Threads may share it."""

    def __init__(self, store: Store, record: IndexRecord, space: Space) -> None:
        self._space, self._effort = space, Effort(**record["effort"])
        self._centres = Centres(read_whole(store, record["centres"]))
        self._entries = [files.open_array(store, layer["entries"]) for layer in record["layers"]]
        self._dtype = self._entries[0].dtype
        self._step = max(1, STEP_BYTES // self._dtype.itemsize)
        # The layers' shells are numbered as one, and so are their entries.
        stored = [read_whole(store, layer["shells"]) for layer in record["layers"]]
        self._shells = Shells(space, np.concatenate(stored))
        self._firsts = [0, *itertools.accumulate(map(len, self._entries))]
        usual = max(self._step, record["share_read"] * len(space))
        for first, end in itertools.pairwise(self._firsts[1:]):
            # New keys often lie far from every centre. So a small layer is always read.
            if end - first <= usual:
                ends = self._shells.ends
                self._shells.losses[(first < ends) & (ends <= end)] = -np.inf
        self._always = np.flatnonzero(self._shells.losses == -np.inf)
        self._peaks = Peaks(space, self._shells)

    def search(self, query: Floats, count: int, excluded: Sequence[int], scope: Scope) -> Found:
        # The effort was set for the top 10 of all rows. With fewer, a search would stop too soon.
        wanted, seen = max(count, TOP), outlook(self._space, self._centres, query)
        effort = self._effort.for_more(wanted / TOP * len(self._space) / len(scope))
        shortlist, read = Shortlist(self._space, query, wanted, excluded, scope), 0
        for shells in self._due(seen, effort, shortlist):
            for entries in self._read(shells):
                estimates, errors = self._estimates(entries, query, seen.scores)
                shortlist.add(
                    entries["row"], estimates, errors, may_be_stale=len(self._entries) > 1
                )
                read += len(entries)
        shortlist.settle()
        return Found(shortlist.rows[:count], shortlist.scores[:count], read)

    def _due(self, seen: Outlook, effort: Effort, shortlist: Shortlist) -> Iterator[Array]:
        """Rising shells, the likeliest lot first, for as long as any can beat the shortlist."""
        heights = self._peaks.heights(seen, effort)
        yield np.union1d(self._peaks.shells_in(heights == np.inf), self._always)
        hopeful = self._peaks.shells_in(heights >= shortlist.bar)
        ceilings = self._shells.ceilings(seen, effort, hopeful)
        places = np.flatnonzero((ceilings >= shortlist.bar) & (ceilings < np.inf))
        places = places[np.argsort(-ceilings[places])]
        order = hopeful[places]
        floors, totals = -ceilings[places], self._shells.sizes[order].cumsum()  # both rising
        done, read = 0, 0
        while done < (due := int(floors.searchsorted(np.float32(-shortlist.bar), "right"))):
            # Lots grow, since the bar soon settles and neighbouring shells take only one read.
            end = max(done + 1, min(due, int(totals.searchsorted(GROWTH * read + self._step))))
            yield np.sort(order[done:end])
            done, read = end, int(totals[end - 1])

    def _read(self, shells: Array) -> Iterator[Array]:
        """Their entries, a step at a time. Each lot is overwritten by the next."""
        ends = self._shells.ends[shells]
        starts = ends - self._shells.sizes[shells]
        gaps = np.flatnonzero(starts[1:] != ends[:-1])
        starts, ends = np.append(starts[:1], starts[gaps + 1]), np.append(ends[gaps], ends[-1:])
        entries, filled = np.empty(self._step, self._dtype), 0
        raw, width = entries.view(np.uint8).data, self._dtype.itemsize
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            while start < end:
                layer = bisect.bisect(self._firsts, start) - 1
                size = min(end - start, self._firsts[layer + 1] - start, self._step - filled)
                part = raw[filled * width : (filled + size) * width]
                self._entries[layer].fill(part, start - self._firsts[layer])
                start, filled = start + size, (filled + size) % self._step
                if not filled:
                    yield entries
        if filled:
            yield entries[:filled]

    def _estimates(self, entries: Array, query: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Each entry's score by its codes, and how far out that may be."""
        size = self._dtype.itemsize
        # Whole entries turn into floats much faster than their codes alone. Zeros blank the rest.
        raw, weights = entries.view(np.int8).reshape(-1, size), np.zeros(size, np.float32)
        weights[-len(query) :] = query
        estimates = np.empty(len(raw), np.float32)
        for start, end in spans(len(raw), TILE_BYTES // size):
            np.dot(raw[start:end].astype(np.float32), weights, out=estimates[start:end])
        steps = entries["step"].copy()
        estimates *= steps
        estimates += scores.take(entries["list"])
        # Rounding to codes adds an error whose deviation is 0.29 of this.
        return estimates, steps * np.sqrt(query.dot(query))
