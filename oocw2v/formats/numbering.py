"""Rows for the keys of a vector file, in its order. A repeated key keeps its first."""

from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import spans
from oocw2v.base.disk import Computed, DiskArray, Readable, batches
from oocw2v.base.rowset import RowSet
from oocw2v.corpus import chunks
from oocw2v.corpus.merging import Merger
from oocw2v.options import Settings
from oocw2v.sources.documents import Piece
from oocw2v.store.journal import Journal
from oocw2v.store.keys import END, key_bounds, pick_keys
from oocw2v.store.records import FileRecord, TableRecord
from oocw2v.store.segment import Index, save_vocabulary

ROWS_AT_ONCE = 1 << 22


class Contents(NamedTuple):
    """What an import commits."""

    settings: Settings
    tables: dict[str, TableRecord]
    vocabulary: FileRecord
    words: int
    tokens: int


class Keys:
    """Use `add`, then `first_mentions`, then `saved`."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._work = journal, journal.work
        self._chunks = chunks.Chunks(journal.work, [])
        self.by_row = journal.work.array("keys", "u1")
        self._order = journal.work.array("order", "<i4")  # each row's place in the index

    def add(self, keys: list[bytes]) -> None:
        """Up to about 2 MiB of them."""
        stream = b"".join(key + END for key in keys)
        self._chunks.append(chunks.count([Piece(stream, tokenized=True)], "whitespace"))

    def first_mentions(self) -> DiskArray:
        """For each row, its key's position among all that were added."""
        merger = Merger(self._journal, self._chunks.dictionaries(), None)
        self._sorted, words = merger.index.keys, len(merger.index.counts)
        places, mentions = self._work.array("places", "<i4"), self._work.array("mentions", "<i8")
        merger.carry_back(_numbers(words), places)
        seen = RowSet(words)
        for record in self._chunks.records():
            start, end = record["ids"]
            ids = self._chunks.ids.read(start, end)
            place = places.read(*record["counts"])[ids]
            first = np.sort(np.unique(ids, return_index=True)[1])
            first = first[~seen.has(place[first])]
            seen.add(place[first])
            own = self._chunks.keys.read(*record["keys"]).tobytes()
            self.by_row.append(pick_keys(own, key_bounds(own), ids[first]))
            self._order.append(place[first])
            mentions.append(start + first)
            self._journal.progress.update("numbering", len(mentions) / words)
        repeats = len(self._chunks.ids) - words
        if repeats:
            self._journal.progress.warn(f"{repeats:,} repeated keys; each keeps its first vector")
        return mentions

    def saved(self, counts: DiskArray | None = None) -> FileRecord:
        """The vocabulary, with these `counts` by row, or with zeros."""
        words = len(self._order)
        if counts is None:
            counts = sorted_counts = self._work.array("counts", "<i8")
            for start, end in spans(words, 1 << 19):
                counts.append(np.zeros(end - start, counts.dtype))
        else:
            sorted_counts = self._in_key_order("sorted-counts", counts)
        index = Index(self._sorted, sorted_counts, self._in_key_order("rows", _numbers(words)))
        return save_vocabulary(self._journal.store, self._work, self.by_row, counts, index)

    def _in_key_order(self, name: str, by_row: Readable) -> DiskArray:
        out = self._work.array(name, by_row.dtype)
        for low, high in spans(len(by_row), ROWS_AT_ONCE):
            values = np.empty(high - low, by_row.dtype)
            for first, places in batches(self._order, 1 << 20):
                inside = np.flatnonzero((low <= places) & (places < high))
                values[places[inside] - low] = by_row.read(first, first + len(places))[inside]
            out.append(values)
        return out


def _numbers(count: int) -> Readable:
    return Computed(np.dtype("<i4"), count, lambda *span: np.arange(*span, dtype=np.int32))
