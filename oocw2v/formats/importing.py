"""Make a model from a vector file, in a fixed amount of memory."""

import contextlib
import copy
import os
import shutil
from collections.abc import Iterator
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, spans
from oocw2v.base.disk import Computed, DiskArray, batches
from oocw2v.base.workspace import Workspace
from oocw2v.corpus import chunks
from oocw2v.corpus.admission import ROWS_AT_ONCE
from oocw2v.corpus.merging import Merger
from oocw2v.errors import Error, SettingsError
from oocw2v.formats import reading
from oocw2v.formats.reading import VectorFile
from oocw2v.formats.rows import Row
from oocw2v.options import Resources, Settings, checked
from oocw2v.sources.documents import Piece
from oocw2v.store.commit import commit
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal, Unsaved
from oocw2v.store.keys import END, key_bounds, pick_keys
from oocw2v.store.records import Checkpoint, FileRecord, TableRecord
from oocw2v.store.segment import Index, save_vocabulary
from oocw2v.store.tables import Table, empty_table

BATCH_BYTES = 8 << 20
BYTES_PER_ROW = 1000  # of Python objects
BYTES_PER_KEY_BYTE = 4  # so at most 2 MiB of keys, as in training; many small chunks merge slowly


def import_vectors(
    store: Store,
    path: str | os.PathLike[str],
    control: Control,
    *,
    format: str | None = None,
    limit: int | None = None,
    tokenizer: str | None = None,
    overwrite: bool = False,
    memory: int | None = None,
) -> None:
    """`path` may be a URL. `memory` is the budget, which a decompressor must fit in."""
    tokenizer = tokenizer and checked("tokenizer", tokenizer)
    source = contextlib.ExitStack()
    opened = reading.opened(os.fspath(path), format, memory, control.progress.warn)
    file = source.enter_context(opened)
    with source, store.writer(create=True):
        if not overwrite and (store.generations() or store.checkpoint()):
            raise SettingsError(
                f"{store.path} holds a model; choose another directory, or --overwrite"
            )
        # Apart from any unfinished run, which goes only if the import succeeds.
        staging = copy.copy(store)
        staging.work = store.work / "import"
        try:
            journal = Unsaved(staging, Checkpoint("", "import", {}), Resources.chosen({}), control)
            with contextlib.closing(journal.work):
                run, table, vocabulary = _Import(journal, file).run(limit, tokenizer)
            source.close()  # which checks that an archive is whole, and holds no other file
            commit(
                store, None, run, tables={"input": table}, vectors="input", vocabulary=vocabulary
            )
        finally:
            shutil.rmtree(staging.work, ignore_errors=True)
            with contextlib.suppress(Error):
                if not store.checkpoint():
                    store.drop_checkpoint()
                store.abandon_unsaved()
                store.remove_if_empty()


def _batched(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += BYTES_PER_ROW + BYTES_PER_KEY_BYTE * len(row.key) + row.vector.nbytes
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class _Import:
    def __init__(self, journal: Journal, file: VectorFile) -> None:
        self._journal, self._file, self._work = journal, file, journal.work
        self._chunks = chunks.Chunks(journal.work, [])
        self._vectors = journal.work.array("vectors", ("<f4", (file.dim,)))

    def run(
        self, limit: int | None, tokenizer: str | None
    ) -> tuple[dict[str, Any], TableRecord, FileRecord]:
        """Gives the history's entry, the vectors and the vocabulary."""
        journal, work = self._journal, self._work
        self._read(limit)
        merger = Merger(journal, self._chunks.dictionaries(), None)
        words = len(merger.index.counts)
        numbers = Computed(np.dtype("<i4"), words, lambda *span: np.arange(*span, dtype=np.int32))
        places = work.array("places", "<i4")
        merger.carry_back(numbers, places)
        keys, order = work.array("keys", "u1"), work.array("order", "<i4")
        vectors = self._first_mentions(words, places, keys, order)
        table = Table(journal.store, empty_table(self._file.dim)).save_rows("input", words, vectors)
        if repeats := len(self._vectors) - words:
            journal.progress.warn(f"{repeats:,} repeated keys; each keeps its first vector")
        zeros = Computed(np.dtype("<i8"), words, lambda start, end: np.zeros(end - start, "<i8"))
        counts = work.array("counts", "<i8")
        counts.extend(zeros)
        index = Index(merger.index.keys, counts, _inverse(order, work))
        settings = Settings(
            dim=self._file.dim, tokenizer=tokenizer or self._tokenizer(keys)
        ).stored()
        entry: dict[str, Any] = {
            "kind": "import",
            "settings": settings,
            "data": self._file.name,
            "seconds": journal.seconds(),
            "tokens": 0,
            "words": words,
        }
        return entry, table, save_vocabulary(journal.store, work, keys, counts, index)

    def _read(self, limit: int | None) -> None:
        total = limit or self._file.promised
        for batch in _batched(self._file.rows(limit)):
            keys = b"".join(row.key + END for row in batch)
            self._chunks.append(chunks.count([Piece(keys, tokenized=True)], "whitespace"))
            self._vectors.append(np.array([row.vector for row in batch]))
            share = min(1, len(self._vectors) / total) if total else None
            self._journal.progress.update("reading", share)

    def _first_mentions(
        self, words: int, places: DiskArray, keys: DiskArray, order: DiskArray
    ) -> Iterator[Array]:
        """Each key's first vector. Fills `keys`, and `order` with their places in the index."""
        seen = np.zeros(words // 8 + 1, np.uint8)
        for record in self._chunks.records():
            ids = self._chunks.ids.read(*record["ids"])
            place = places.read(*record["counts"])[ids]
            first = np.sort(np.unique(ids, return_index=True)[1])
            first = first[seen[place[first] >> 3] >> (place[first] & 7) & 1 == 0]
            np.bitwise_or.at(seen, place[first] >> 3, (1 << (place[first] & 7)).astype(np.uint8))
            own = self._chunks.keys.read(*record["keys"]).tobytes()
            keys.append(pick_keys(own, key_bounds(own), ids[first]))
            order.append(place[first])
            self._journal.progress.update("saving", len(order) / words)
            yield self._vectors.read(*record["ids"])[first]

    @staticmethod
    def _tokenizer(keys: DiskArray) -> str:
        """The tokeniser that would write such keys, for look-ups and for later updates."""
        sample = keys.read_bytes(0, min(len(keys), 1 << 18)).split(END)[:-1]
        words = [key.decode() for key in sample]
        odd = sum(
            word != word.lower() or not word.replace("'", "").replace("_", "").isalnum()
            for word in words
        )
        return "whitespace" if odd > 0.1 * len(words) else "words"


def _inverse(order: DiskArray, work: Workspace) -> DiskArray:
    inverse = work.array("inverse", "<i4")
    for low, high in spans(len(order), ROWS_AT_ONCE):
        rows = np.empty(high - low, np.int32)
        for first, places in batches(order):
            inside = np.flatnonzero((low <= places) & (places < high))
            rows[places[inside] - low] = first + inside
        inverse.append(rows)
    return inverse
