"""Words that are not UTF-8. Their keys have escapes, but their n-grams are of the file's bytes."""

import numpy as np

from oocw2v.base.arrays import spans
from oocw2v.base.disk import batches
from oocw2v.base.rowset import RowSet
from oocw2v.formats.fasttext.reading import Word
from oocw2v.formats.fasttext.sums import Sums
from oocw2v.options import Settings
from oocw2v.store.journal import Journal
from oocw2v.store.ngrams import buckets_of
from oocw2v.store.tables import Table

_ENTRY = np.dtype([("place", "<i4"), ("start", "<i8"), ("end", "<i8")])


class EscapedWords:
    def __init__(self, journal: Journal, settings: Settings) -> None:
        self._settings = settings
        self._entries = journal.work.array("escaped", _ENTRY)
        self._bytes = journal.work.array("escaped-bytes", "u1")

    def add(self, word: Word) -> None:
        start = len(self._bytes)
        self._bytes.append(word.spelt)
        self._entries.append(np.array([(word.place, start, len(self._bytes))], _ENTRY))

    def mend(self, sums: Sums, kept: RowSet, ngrams: Table) -> None:
        """In place. The words that have a row are at the `kept` places."""
        for _, entries in batches(self._entries):
            rows = kept.ranks(entries["place"])
            wanted = kept.has(entries["place"]) & (sums.start <= rows) & (rows < sums.end)
            for at, entry in zip(rows[wanted] - sums.start, entries[wanted], strict=True):
                spelt = self._bytes.read_bytes(entry["start"], entry["end"])
                buckets = np.fromiter(buckets_of(spelt, self._settings), np.int64)
                sums.ngrams[at], sums.terms[at] = 0, len(buckets) + 1
                for start, end in spans(len(buckets), ngrams.batch):
                    sums.ngrams[at] += ngrams.gather(buckets[start:end]).sum(axis=0)
