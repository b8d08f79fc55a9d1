"""From the file's parts to a model's tables and vocabulary."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from oocw2v.base.arrays import Floats
from oocw2v.base.disk import DiskArray, batches, take
from oocw2v.base.rowset import RowSet
from oocw2v.errors import InputError
from oocw2v.formats.fasttext import layout
from oocw2v.formats.fasttext.escaped import EscapedWords
from oocw2v.formats.fasttext.reading import FastTextFile
from oocw2v.formats.fasttext.sums import ngram_sums
from oocw2v.formats.numbering import Contents, Keys
from oocw2v.store.journal import Journal
from oocw2v.store.keys import END, key_batches
from oocw2v.store.ngrams import NGRAMS
from oocw2v.store.records import TableRecord
from oocw2v.store.tables import Table, empty_table

KEY_BYTES_AT_ONCE = 1 << 21
BYTES_PER_KEY = 24  # so that a batch of short keys is not too many Python objects
_ENTRY = np.dtype([("place", "<i4"), ("count", "<i8")])


class FastTextImport:
    def __init__(self, journal: Journal, file: FastTextFile, memory: int) -> None:
        self._journal, self._file, self._memory = journal, file, memory
        self._header, self._keys = file.header, Keys(journal)
        self._kept = RowSet(0)  # the places in the file of the words that get a row
        self._escaped = EscapedWords(journal, layout.settings_of(file.header, None))
        self._rows_read = 0

    def run(self, limit: int | None, tokenizer: str | None) -> Contents:
        file, header = self._file, self._header
        settings = layout.settings_of(header, tokenizer)
        counts = self._read_words(limit)
        file.begin_matrix("input", header.words + header.buckets)
        if header.has_ngrams:
            own = self._journal.work.array("own-rows", ("<f4", (file.dim,)))
            for values in self._of_kept_words():
                own.append(values)
            buckets = (values for _, values in self._rows(header.buckets))
            ngrams = self._saved(NGRAMS, header.buckets, buckets) | {"keys": None}
            table = Table(self._journal.store, ngrams)
            vectors = self._saved("input", len(own), self._means(own, table))
            tables = {"input": vectors, NGRAMS: ngrams}
            self._journal.work.discard("own-rows")
        else:
            tables = {"input": self._saved("input", len(counts), self._of_kept_words())}
            _pass_over(self._rows(header.buckets))
        tables |= self._output()
        tokens = max(header.tokens, sum(sum(part.tolist()) for _, part in batches(counts, 1 << 19)))
        return Contents(settings, tables, self._keys.saved(counts), len(counts), tokens)

    def _read_words(self, limit: int | None) -> DiskArray:
        """Gives the counts by row."""
        work, words = self._journal.work, self._file.words()
        entries, counts = work.array("entries", _ENTRY), work.array("counts", "<i8")
        keys: list[bytes] = []
        facts: list[tuple[int, int]] = []
        size = 0

        def flush() -> None:
            self._keys.add(keys)
            entries.append(np.array(facts, _ENTRY))
            self._journal.progress.update("reading words", len(entries) / self._header.words)

        for word in itertools.islice(words, limit):
            if size >= KEY_BYTES_AT_ONCE:
                flush()
                keys, facts, size = [], [], 0
            if word.spelt != word.key:
                self._escaped.add(word)
            keys.append(word.key)
            facts.append((word.place, word.seen))
            size += BYTES_PER_KEY + len(word.key)
        if not keys:
            raise InputError(f"{self._file.name} holds 0 vectors that have a key")
        flush()
        _pass_over(words)

        self._kept = RowSet(self._header.words)
        for _, mentions in batches(self._keys.first_mentions()):
            kept = take(entries, mentions)
            self._kept.add(kept["place"])
            counts.append(kept["count"])
        return counts

    def _rows(self, count: int) -> Iterator[tuple[int, Floats]]:
        total = 2 * self._header.words + self._header.buckets
        for start, values in self._file.rows(count):
            self._rows_read += len(values)
            self._journal.progress.update("reading", self._rows_read / total)
            yield start, values

    def _of_kept_words(self) -> Iterator[Floats]:
        for start, values in self._rows(self._header.words):
            yield values[self._kept.has(np.arange(start, start + len(values)))]

    def _saved(self, name: str, rows: int, parts: Iterator[Floats]) -> TableRecord:
        table = Table(self._journal.store, empty_table(self._file.dim))
        record = table.save_rows(name, rows, parts)
        _pass_over(parts)  # those of the words beyond a limit
        return record

    def _means(self, own: DiskArray, ngrams: Table) -> Iterator[Floats]:
        keys = (key for part in key_batches(self._keys.by_row) for key in part.split(END)[:-1])
        settings = layout.settings_of(self._header, None)
        for sums in ngram_sums(keys, settings, ngrams.gather, self._memory):
            self._journal.progress.update("adding n-grams", sums.end / len(own))
            self._escaped.mend(sums, self._kept, ngrams)
            yield (own.read(sums.start, sums.end) + sums.ngrams) / sums.terms

    def _output(self) -> dict[str, TableRecord]:
        """None if its rows are a tree's nodes, or are all zero. An update then guesses them."""
        self._file.begin_matrix("output", self._header.words)
        if self._header.loss == layout.HIERARCHICAL_SOFTMAX:
            _pass_over(self._rows(self._header.words))
            return {}
        record = self._saved("output", len(self._kept), self._of_kept_words())
        is_trained = any(values.any() for _, values in batches(Table(self._journal.store, record)))
        return {"output": record} if is_trained else {}


def _pass_over(parts: Iterable[object]) -> None:
    for _ in parts:
        pass
