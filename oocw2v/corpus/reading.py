"""The one pass over the sources: cut them into chunks, and count each chunk on a thread."""

import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oocw2v.base.disk import DiskArray, batches
from oocw2v.corpus import chunks, documents, ledger
from oocw2v.corpus.chunks import CHUNK_BYTES, Chunks, Counted
from oocw2v.corpus.growth import Parts
from oocw2v.corpus.ledger import Record
from oocw2v.errors import OtherDataError
from oocw2v.options import Settings
from oocw2v.sources import advice, keyed
from oocw2v.sources.corpus import Corpus, Source
from oocw2v.sources.documents import Piece
from oocw2v.sources.notes import Notes
from oocw2v.sources.rules import BREAK, LONGEST_TOKEN
from oocw2v.store import multimap
from oocw2v.store.journal import Journal
from oocw2v.store.records import TRAINING, Segments
from oocw2v.store.snapshot import Snapshot

BYTES_PER_WORKER = 14 * CHUNK_BYTES
_MOST_SOURCES = 4096  # in a chunk


@dataclass
class _Batch:
    """The text of one chunk, and where the reading stands after it."""

    pieces: list[Piece] = field(default_factory=list)
    old: list[Piece] = field(default_factory=list)  # text to be trained on again, and not counted
    size: int = 0
    finished: list[Record] = field(default_factory=list)
    added: list[Record] = field(default_factory=list)  # those that the model's ledger is to get
    pairs: list[ledger.Pair] = field(default_factory=list)  # for its index
    repeats: int = 0  # how many of the finished ones the model had already
    grown: list[str] = field(default_factory=list)  # those whose beginning it had
    partial: tuple[int, int] = (0, 0)  # pieces taken from an unfinished source, and their hash
    drops_partial: bool = False  # the model had the text of that source's earlier chunks
    consumed: int = 0

    def add(self, piece: Piece) -> None:
        if piece.data or piece.notes:
            self.pieces.append(piece)
            self.size += len(piece.data)

    def take_text(self, other: "_Batch") -> None:
        self.pieces += other.pieces
        self.old += other.old
        self.size += other.size
        self.drops_partial |= other.drops_partial

    def prove_old(self, *, again: bool, large: bool, keys: bool) -> None:
        """The model has all that has come of this source so far."""
        if again and keys:  # such pieces are whole sentences
            self.old += self.pieces
        elif again:
            self.old += [*self.pieces, Piece(BREAK, tokenized=True)]
        else:
            self.size = 0
        self.pieces, self.drops_partial = [], large


@dataclass
class Cursor:
    partial: tuple[int, int] = (0, 0)  # as in a batch
    partial_from: int = 0  # that source's first chunk
    dropped: list[list[int]] = field(default_factory=list)
    repeats: int = 0
    grown: int = 0
    first_grown: str = ""
    texts: int = 0  # new sources that are not empty
    tokens: int = 0
    notes: dict[str, Any] = field(default_factory=dict)

    def add(self, later: "Cursor", first_chunk: int) -> None:
        """Take in whole sources that were read apart. Their chunks now begin at `first_chunk`."""
        self.dropped += [[first_chunk + start, first_chunk + end] for start, end in later.dropped]
        for name in ("repeats", "grown", "texts", "tokens"):
            setattr(self, name, getattr(self, name) + getattr(later, name))
        self.first_grown = self.first_grown or later.first_grown
        for note in Notes(later.notes).listed():
            Notes(self.notes).add(*note)


@dataclass
class Read:
    """What the reading came to. It goes into the model's history."""

    tokens: int
    notes: list[str]
    sources: int
    repeats: int  # sources that the model had already
    grown: int = 0  # those whose beginning it had
    again: int = 0  # tokens that it had, which are trained on and not counted
    read_as: list[str] = field(default_factory=list)  # what was chosen for each kind of file


class Reader:
    def __init__(
        self,
        journal: Journal,
        known: ledger.Known,
        run: int,
        earlier: Snapshot | None = None,
        *,
        keys: bool = False,
    ) -> None:
        """Documents keep their `keys` if that is asked for, or if the method gives them rows."""
        self._journal, self._known, self._run, self._earlier = journal, known, run, earlier
        self._keys = keys or Settings(**journal.state.settings).has_documents
        self._cursor = journal.cursor("reading", Cursor)
        self._notes, self._advised = Notes(self._cursor.notes), False
        self._again = journal.state.again
        self._shared = _Batch()  # the small sources that are waiting for a chunk to fill
        self._finished = journal.work.array("ledger", ledger.RECORD)

    @classmethod
    def for_run(cls, journal: Journal, earlier: Snapshot | None) -> "Reader":
        """For a training or an update. Half a run skips no text."""
        known = ledger.Known(journal, None if journal.state.only else earlier)
        return cls(journal, known, len(earlier.generation["history"]) if earlier else 0, earlier)

    @property
    def _added(self) -> DiskArray:
        return self._journal.work.array("ledger-added", ledger.RECORD)

    @property
    def _pairs(self) -> DiskArray:
        return self._journal.work.array("ledger-pairs", multimap.PAIR)

    def chunks(self) -> Chunks:
        if self._journal.state.only == TRAINING:  # none of them counts
            return Chunks(self._journal.work, [[0, sys.maxsize]], again=True, keys=self._keys)
        return Chunks(self._journal.work, self._cursor.dropped, again=self._again, keys=self._keys)

    def finished(self) -> Iterator[Record]:
        """The sources that have been read to their end."""
        return ledger.each_of(self._finished)

    def recalls(self, source: Source) -> bool:
        """Whether the model has read this file, which has not been touched since."""
        return self._known.recall(source) is not None

    def copies(self) -> int:
        """Once all is read: how many new sources have the same text as another."""
        parts = (part["value"] for _, part in batches(self._sorted_pairs()))
        return self._cursor.texts - sum(int(np.sum(values == ledger.WHOLE)) for values in parts)

    def save(self, *, whole: bool) -> dict[str, Segments]:
        """The model's ledger and its index, with what has been read."""
        arrays = self._known.extended(self._added, self._sorted_pairs(), whole=whole)
        self._journal.work.discard("ledger-")
        return arrays

    def _sorted_pairs(self) -> DiskArray:
        return multimap.sort(self._journal, "ledger-sorted", self._pairs)

    def read(self, corpus: Corpus, tokenizer: str, pool: Executor, workers: int) -> Read:
        self.take_in(corpus, tokenizer, pool, workers)
        return self.conclude(corpus)

    def take_in(self, corpus: Corpus, tokenizer: str, pool: Executor, workers: int) -> None:
        """Count the sources that are not finished, and enter them in the ledger."""
        stored = self.chunks()
        pending: deque[tuple[_Batch, Future[list[Counted]]]] = deque()

        def store_oldest() -> None:
            batch, counted = pending.popleft()
            self._store(stored, batch, counted.result())
            self._journal.progress.update("reading", _share(batch, corpus), self._cursor.tokens)
            self._journal.tick()

        def next_batch() -> _Batch | None:
            try:
                return next(coming, None)
            except KeyboardInterrupt:  # it came from the corpus, so no step is half done
                self._journal.checkpoint(may_stop=False)
                raise

        coming = self._of_log(corpus) if corpus.is_log else self._batches(corpus, tokenizer)
        for batch in iter(next_batch, None):
            self._advise(batch, tokenizer)
            texts = [batch.old, batch.pieces] if batch.old else [batch.pieces]
            pending.append((batch, pool.submit(chunks.count_each, texts, tokenizer)))
            if len(pending) > workers:
                store_oldest()
        while pending:
            store_oldest()
        self._journal.work.discard("events-")

    def conclude(self, corpus: Corpus) -> Read:
        stored = self.chunks()
        records, notes = stored.records(), Notes(corpus.notes.tally | self._notes.tally)
        too_long = int(records["too_long"].sum())
        said = notes.lines()
        if too_long:
            said.append(f"tokens over {LONGEST_TOKEN:,} bytes skipped: {too_long:,}")
        for line in notes.choices():
            self._journal.progress.say(line)
        for line in said:
            self._journal.progress.warn(line)
        cursor, again = self._cursor, int(stored.repeated()["tokens"].sum())
        tokens = self._journal.state.tokens = int(records["tokens"].sum()) - again
        for line in self._known_lines() if corpus.paths else ():
            self._journal.progress.say(line)
        self._journal.state.stage = "preparing"
        sources = len(self._finished)
        return Read(tokens, said, sources, cursor.repeats, cursor.grown, again, notes.choices())

    def _known_lines(self) -> Iterator[str]:
        cursor = self._cursor
        fate = "trained on again and not counted" if self._again else "skipped"
        if cursor.repeats:
            share = f"{cursor.repeats:,} of {len(self._finished):,}"
            yield f"files that the model has already, {fate}: {share}"
        if cursor.grown:
            which = cursor.first_grown + (", ..." if cursor.grown > 1 else "")
            yield f"files that have grown, with their old part {fate}: {cursor.grown:,} ({which})"

    def _advise(self, batch: _Batch, tokenizer: str) -> None:
        texts = (piece.sample if piece.tokenized else piece.data for piece in batch.pieces)
        text = next(filter(None, texts), b"")
        if not self._advised and (warning := advice.about(text, tokenizer)):
            self._journal.progress.warn(warning)
            self._advised = True

    def _store(self, stored: Chunks, batch: _Batch, counted: list[Counted]) -> None:
        cursor, first = self._cursor, len(stored)
        if not cursor.partial[0]:
            cursor.partial_from = first
        for chunk in counted:
            stored.append(chunk)
            cursor.tokens += int(chunk.counts.sum())
        if batch.drops_partial or batch.old:
            start = cursor.partial_from if batch.drops_partial else first
            cursor.dropped.append([start, len(stored) - 1])
        self._finished.append(np.array(batch.finished, ledger.RECORD))
        self._added.append(np.array(batch.added, ledger.RECORD))
        self._pairs.append(np.array(batch.pairs, multimap.PAIR))
        for piece in batch.pieces:
            for note in piece.notes or ():
                self._notes.add(*note)
        cursor.partial = batch.partial
        cursor.repeats += batch.repeats
        cursor.texts += sum(value == ledger.WHOLE for _, value in batch.pairs)
        cursor.grown += len(batch.grown)
        cursor.first_grown = cursor.first_grown or "".join(batch.grown[:1])

    def _of_log(self, corpus: Corpus) -> Iterator[_Batch]:
        """Sort the events now, which also fills the ledger. `partial` counts the bytes since."""
        from oocw2v.corpus.events import sessions  # compiles what text has no use for

        cursor = self._cursor
        log = sessions.sort(self._journal, corpus, self._known, self._run, self._earlier)
        for name in ("repeats", "grown", "first_grown", "texts"):
            setattr(cursor, name, getattr(log.scanned, name))
        cursor.notes.update(log.scanned.notes)
        size = len(log.text) + len(log.old_text)

        def batch_of(piece: Piece) -> _Batch:
            batch = _Batch([piece]) if piece.consumed <= len(log.text) else _Batch(old=[piece])
            batch.partial = piece.consumed, 0
            batch.consumed = corpus.size * piece.consumed // size
            return batch

        return map(batch_of, log.pieces(cursor.partial[0], CHUNK_BYTES))

    def _batches(self, corpus: Corpus, tokenizer: str) -> Iterator[_Batch]:
        """Small sources share a chunk. A large one has its own, so that they can be dropped."""
        sources = iter(corpus)
        ledger.confirm(sources, self.finished(), and_no_more=False)
        taken, digest = self._cursor.partial
        for source in sources:
            recalled = self._known.recall(source)
            if recalled is not None and not (taken or self._again):
                self._shared.finished.append(Record(recalled, source.stamp, self._run))
                self._shared.repeats += 1
                self._shared.consumed = corpus.passed + source.size
            else:
                parts = Parts(source, self._known, tokenizer, wants_old=self._again)
                if taken and parts.skip(taken) != digest:
                    if parts.text.digest == ledger.NO_TEXT:
                        continue
                    raise ledger.changed(source)
                yield from self._batches_of(source, parts, corpus, is_recalled=recalled is not None)
                taken = 0
            if len(self._shared.finished) >= _MOST_SOURCES:
                yield from self._flush()
        if taken:
            raise OtherDataError("a source that it was reading is missing")
        yield from self._flush()

    def _batches_of(
        self, source: Source, parts: Parts, corpus: Corpus, *, is_recalled: bool
    ) -> Iterator[_Batch]:
        own, large = _Batch(), parts.taken > 0
        first = documents.next_position(self._earlier) if corpus.is_numbered else 0
        for old, new in parts:
            if first and not self._again:  # after hashing, so that the ledger knows it next time
                new = keyed.shifted(new, first)
            if old is not None and self._keys:
                old, new = keyed.mended(old, new)
            if old is not None:
                own.add(old)
                own.prove_old(again=self._again, large=large, keys=self._keys)
            own.add(new)
            own.consumed = corpus.passed + new.consumed
            if own.size >= CHUNK_BYTES:
                yield from self._flush()
                own.partial = parts.taken, parts.text.digest
                yield own
                own, large = _Batch(), True
            elif not new.data and parts.taken > 2:  # a long old part gives no chunk to stop after
                self._journal.progress.update("reading", _share(own, corpus), self._cursor.tokens)
                self._journal.poll(lambda: self._journal.checkpoint(may_stop=False))
        if first and self._again:
            documents.require_first_run(self._earlier, parts.text.digest)
        if self._shared.size + own.size > CHUNK_BYTES:
            yield from self._flush()
        if self._finish(source, parts, is_recalled=is_recalled):
            own.prove_old(again=self._again, large=large, keys=self._keys)
        self._shared.take_text(own)
        self._shared.consumed = corpus.passed + source.size
        if large:
            yield from self._flush()

    def _flush(self) -> Iterator[_Batch]:
        if self._shared.finished:
            batch, self._shared = self._shared, _Batch()
            yield batch

    def _finish(self, source: Source, parts: Parts, *, is_recalled: bool) -> bool:
        """Note a source as read; True if the model had all of it."""
        batch, record = self._shared, Record(parts.text.digest, source.stamp, self._run)
        batch.finished.append(record)
        if record.digest == ledger.NO_TEXT:
            return False
        is_repeat = is_recalled or record.digest in self._known
        batch.repeats += is_repeat
        if is_repeat and (self._again or not source.stamp):
            return True
        batch.added.append(record)  # a repeat too, so that next time its stamp will do
        if source.stamp:
            batch.pairs.append((source.stamp, record.digest))
        if parts.may_grow:
            batch.pairs += parts.text.beginnings()
        if not is_repeat:
            batch.pairs.append((record.digest, ledger.WHOLE))
            if parts.old_bytes:
                batch.grown.append(source.name)
        return is_repeat


def _share(batch: _Batch, corpus: Corpus) -> float | None:
    return batch.consumed / corpus.size if corpus.size else None
