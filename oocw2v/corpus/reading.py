"""The one pass over the sources: cut them into chunks, and count each chunk on a thread."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oocw2v.corpus import chunks, ledger
from oocw2v.corpus.chunks import CHUNK_BYTES, Chunks, Counted
from oocw2v.errors import OtherDataError
from oocw2v.sources import advice
from oocw2v.sources.corpus import Corpus, Source
from oocw2v.sources.documents import Piece
from oocw2v.sources.notes import Notes
from oocw2v.sources.rules import LONGEST_TOKEN
from oocw2v.store.journal import Journal

BYTES_PER_WORKER = 14 * CHUNK_BYTES
_MOST_SOURCES = 4096  # in a chunk


@dataclass
class _Batch:
    """The text of one chunk, and where the reading stands after it."""

    pieces: list[Piece] = field(default_factory=list)
    size: int = 0
    finished: list[tuple[int, int, int]] = field(default_factory=list)  # ledger records
    repeats: int = 0  # how many of those the model had already
    partial: tuple[int, int] = (0, 0)  # pieces taken from an unfinished source, and their hash
    drops_partial: bool = False  # that source has ended, and the model had it already
    consumed: int = 0

    def add(self, pieces: list[Piece]) -> None:
        self.pieces += pieces
        self.size += sum(len(piece.data) for piece in pieces)


@dataclass
class _Cursor:
    partial: tuple[int, int] = (0, 0)  # as in a batch
    partial_from: int = 0  # that source's first chunk
    dropped: list[list[int]] = field(default_factory=list)
    repeats: int = 0
    tokens: int = 0
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass
class Read:
    """What the reading came to. It goes into the model's history."""

    tokens: int
    notes: list[str]
    sources: int
    repeats: int  # sources that the model had already
    read_as: list[str] = field(default_factory=list)  # what was chosen for each kind of file


class Reader:
    def __init__(self, journal: Journal, known: ledger.Known, run: int) -> None:
        self._journal, self._known, self._run = journal, known, run
        self._cursor = journal.cursor("reading", _Cursor)
        self._notes, self._advised = Notes(self._cursor.notes), False
        self.ledger = journal.work.array("ledger", ledger.RECORD)

    def chunks(self) -> Chunks:
        return Chunks(self._journal.work, self._cursor.dropped)

    def read(self, corpus: Corpus, tokenizer: str, pool: Executor, workers: int) -> Read:
        stored = self.chunks()
        pending: deque[tuple[_Batch, Future[Counted]]] = deque()

        def store_oldest() -> None:
            batch, counted = pending.popleft()
            self._store(stored, batch, counted.result())
            share = batch.consumed / corpus.size if corpus.size else None
            self._journal.progress.update("reading", share, self._cursor.tokens)
            self._journal.tick()

        def next_batch() -> _Batch | None:
            try:
                return next(batches, None)
            except KeyboardInterrupt:  # it came from the corpus, so no step is half done
                self._journal.checkpoint(may_stop=False)
                raise

        batches = self._batches(corpus)
        for batch in iter(next_batch, None):
            self._advise(batch, tokenizer)
            pending.append((batch, pool.submit(chunks.count, batch.pieces, tokenizer)))
            if len(pending) > workers:
                store_oldest()
        while pending:
            store_oldest()
        records, notes = stored.records(), Notes(corpus.notes.tally | self._notes.tally)
        too_long = int(records["too_long"].sum())
        said = notes.lines()
        if too_long:
            said.append(f"tokens over {LONGEST_TOKEN:,} bytes skipped: {too_long:,}")
        digests = self.ledger.read()["digest"]
        digests = digests[digests != ledger.NO_TEXT]
        copies = len(digests) - len(np.unique(digests))
        if copies:
            said.append(f"files with the same text as another, and counted again: {copies:,}")
        for line in notes.choices():
            self._journal.progress.say(line)
        for line in said:
            self._journal.progress.warn(line)
        tokens = self._journal.state.tokens = int(records["tokens"].sum())
        self._journal.state.stage = "preparing"
        return Read(tokens, said, len(self.ledger), self._cursor.repeats, notes.choices())

    def _advise(self, batch: _Batch, tokenizer: str) -> None:
        text = next((piece.data for piece in batch.pieces if not piece.tokenized), b"")
        if not self._advised and (warning := advice.about(text, tokenizer)):
            self._journal.progress.warn(warning)
            self._advised = True

    def _store(self, stored: Chunks, batch: _Batch, counted: Counted) -> None:
        cursor = self._cursor
        if not cursor.partial[0]:
            cursor.partial_from = len(stored)
        stored.append(counted)
        self.ledger.append(np.array(batch.finished, ledger.RECORD))
        if batch.drops_partial:
            cursor.dropped.append([cursor.partial_from, len(stored)])
        for piece in batch.pieces:
            for note in piece.notes or ():
                self._notes.add(*note)
        cursor.partial = batch.partial
        cursor.repeats += batch.repeats
        cursor.tokens += int(counted.counts.sum())

    def _batches(self, corpus: Corpus) -> Iterator[_Batch]:
        """Small sources share a chunk. A large one has its own, so that they can be dropped."""
        sources, batch = iter(corpus), _Batch()
        ledger.confirm(sources, self.ledger.read(), and_no_more=False)
        taken, digest = self._cursor.partial
        for source in sources:
            pieces = ledger.Hashed(source)
            if taken and pieces.skip(taken) != digest:
                if pieces.digest == ledger.NO_TEXT:
                    continue
                raise ledger.changed(source)
            if (recalled := self._known.recall(source)) is not None and not taken:
                self._finish(batch, source, recalled)
                continue
            own, large, taken = _Batch(), taken > 0, 0
            for piece in pieces:
                own.add([piece])
                if own.size >= CHUNK_BYTES:
                    if batch.finished:
                        yield batch
                    own.partial = pieces.taken, pieces.digest
                    own.consumed = corpus.passed + piece.consumed
                    yield own
                    own, batch, large = _Batch(), _Batch(), True
            if batch.finished and batch.size + own.size > CHUNK_BYTES:
                yield batch
                batch = _Batch()
            if self._finish(batch, source, pieces.digest):
                batch.add(own.pieces)
            else:
                batch.drops_partial = large
            batch.consumed = corpus.passed + source.size
            if large or len(batch.finished) >= _MOST_SOURCES:
                yield batch
                batch = _Batch()
        if taken:
            raise OtherDataError("a source that it was reading is missing")
        if batch.finished:
            yield batch

    def _finish(self, batch: _Batch, source: Source, digest: int) -> bool:
        """Note a source as read; True if it is new to the model."""
        batch.finished.append((digest, source.stamp, self._run))
        batch.repeats += (repeat := digest in self._known)
        return not repeat
