"""The one pass over a log's files: sorted runs of its events, and an entry in the ledger for each.

A file is known by the sum of its rows' hashes, and the beginning of one by its first row and the
number of rows that it had. Events that prove to be in the model already are set apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.corpus import ledger
from oocw2v.corpus.events import sorting
from oocw2v.corpus.events.sorting import Packed, Run, Runs
from oocw2v.errors import OtherDataError
from oocw2v.sources.corpus import Corpus, File
from oocw2v.sources.events import log
from oocw2v.sources.events.log import Batch, Events
from oocw2v.sources.events.times import Habits
from oocw2v.sources.notes import Notes
from oocw2v.store import multimap
from oocw2v.store.journal import Journal

RUNS = "events-runs-"


@dataclass
class _OpenFile:
    stamp: int = 0
    batches: int = 0
    rows: int = 0
    digest: int = ledger.NO_TEXT
    first_hash: int = 0
    last_hash: int = 0
    has_old_part: bool = False
    runs: list[Run] = field(default_factory=list)  # of events that may yet prove old

    @property
    def head(self) -> bytes:
        return b"events %d" % self.first_hash


@dataclass
class Scanned:
    """How far the pass has got."""

    new: list[Run] = field(default_factory=list)
    old: list[Run] = field(default_factory=list)  # to be trained on again
    repeats: int = 0  # files that the model had already
    grown: int = 0  # those whose beginning it had
    first_grown: str = ""
    texts: int = 0  # new files that are not empty
    notes: dict[str, Any] = field(default_factory=dict)
    habits: Habits = field(default_factory=Habits)
    file: _OpenFile = field(default_factory=_OpenFile)


class Scanner:
    """Made again after a stop, it carries on from the checkpoint."""

    def __init__(self, journal: Journal, corpus: Corpus, known: ledger.Known, run: int) -> None:
        self._journal, self._corpus, self._known, self._run = journal, corpus, known, run
        self._cursor = cursor = journal.cursor("events-scanning", Scanned)
        self._notes = Notes(cursor.notes)
        self._clock = log.clock_for(corpus, cursor.habits, journal.poll)
        self._runs = Runs(journal, RUNS)
        self._room = sorting.events_at_once(corpus.reading.room.budget)
        self._finished = journal.work.array("ledger", ledger.RECORD)
        # Events that wait for a run to fill: of finished files, and of the open one.
        self._old: list[Packed] = []
        self._new: list[Packed] = []
        self._own: list[Packed] = []
        self._waiting = 0

    def scan(self, earlier_order: str) -> Scanned:
        """`earlier_order` is that of day and month, for a log that does not show its own."""
        cursor, files = self._cursor, self._files()
        cursor.habits.earlier_order = earlier_order
        ledger.confirm(files, ledger.each_of(self._finished), and_no_more=False)
        if not cursor.file.rows:  # to the ledger, that was an empty file
            cursor.file = _OpenFile()
        for file in files:
            recalled = self._known.recall(file)
            if recalled is not None and not (self._journal.state.again or cursor.file.batches):
                self._finished.append(self._record(file, recalled))
                cursor.repeats += 1
            else:
                self._read(file, is_recalled=recalled is not None)
        if cursor.file.batches:
            raise OtherDataError("a source that it was reading is missing")
        cursor.habits.check_years()
        self._flush()
        cursor.habits.report(self._notes)
        return cursor

    def _files(self) -> Iterator[File]:
        return (source for source in self._corpus if isinstance(source, File))

    def _read(self, file: File, *, is_recalled: bool) -> None:
        journal, corpus, notes = self._journal, self._corpus, Notes()
        if self._cursor.file.batches and not self._is_where_it_stopped(file):
            return
        for batch in self._unread(file, notes):
            self._take(batch)
            share = (corpus.passed + batch.consumed) / corpus.size if corpus.size else None
            journal.progress.update("reading events", share)
            is_due = journal.due()
            if is_due or self._waiting >= self._room:
                self._flush()
            if is_due:
                journal.checkpoint()
        self._finish(file, notes, is_recalled=is_recalled)

    def _is_where_it_stopped(self, file: File) -> bool:
        """Empty files may lie between the last finished one and that one."""
        if file.stamp == self._cursor.file.stamp or not file.repeatable:
            return True
        return any(len(batch.hashes()) for batch in log.batches(file, Notes(), Notes()))

    def _unread(self, file: File, notes: Notes) -> Iterator[Batch]:
        """After a stop, the batches before it are parsed only if the file may have changed."""
        state, of_rows = self._cursor.file, Notes()
        batches, digest = log.batches(file, notes, of_rows), ledger.NO_TEXT
        is_untouched = file.stamp and file.stamp == state.stamp
        for _ in range(state.batches):
            batch = next(batches, None)
            if batch is None:
                raise ledger.changed(file)
            if not is_untouched:
                digest = log.total(batch.hashes(), digest)
            self._journal.poll()
        if not is_untouched and digest != state.digest:
            raise ledger.changed(file)
        state.stamp = file.stamp
        of_rows.tally = self._notes.tally  # what those batches skipped has been counted already
        return batches

    def _take(self, batch: Batch) -> None:
        state, hashes = self._cursor.file, batch.hashes()
        events, places = batch.events(self._clock)
        state.batches += 1
        if not len(hashes):
            return
        if not state.rows:
            state.first_hash = int(hashes[0])
        old_rows = self._old_rows(hashes)
        if old_rows:
            self._wait(events.taken(places < old_rows))
            self._prove_old()
            state.has_old_part, events = True, events.taken(places >= old_rows)
        self._wait(events)
        state.rows, state.last_hash = state.rows + len(hashes), int(hashes[-1])
        state.digest = log.total(hashes, state.digest)

    def _old_rows(self, hashes: Array) -> int:
        """If a file that the model has read ended among these rows: after how many of them."""
        state = self._cursor.file
        ends = (length - state.rows for length in self._known.lengths(state.head))
        for end in sorted((end for end in ends if 0 < end <= len(hashes)), reverse=True):
            if self._known.has_read(log.total(hashes[:end], state.digest), ledger.WHOLE):
                return end
        return 0

    def _wait(self, events: Events) -> None:
        if len(events.keys):
            packed = Packed.of(events)
            self._own.append(packed)
            self._waiting += max(len(packed.keys), len(packed.items) // sorting.ITEM_BYTES)

    def _prove_old(self) -> None:
        """The model has all that has come of the open file so far."""
        state = self._cursor.file
        if self._journal.state.again:
            self._cursor.old += state.runs
            self._old += self._own
        state.runs, self._own = [], []

    def _flush(self) -> None:
        cursor = self._cursor
        groups = (self._old, cursor.old), (self._new, cursor.new), (self._own, cursor.file.runs)
        for parts, runs in groups:
            if parts:
                runs.append(self._runs.add(parts))
                parts.clear()
        self._waiting = 0

    def _record(self, file: File, digest: int) -> Array:
        return np.array([ledger.Record(digest, file.stamp, self._run)], ledger.RECORD)

    def _finish(self, file: File, notes: Notes, *, is_recalled: bool) -> None:
        cursor, state, work = self._cursor, self._cursor.file, self._journal.work
        is_repeat = is_recalled or state.digest in self._known
        if is_repeat:
            self._prove_old()
        cursor.new += state.runs
        self._new += self._own
        cursor.file, self._own = _OpenFile(), []
        for note in notes.listed():
            self._notes.add(*note)
        self._finished.append(self._record(file, state.digest))
        cursor.repeats += is_repeat
        if not state.rows or is_recalled:
            return
        pairs = [(file.stamp, state.digest)] if file.stamp else []
        pairs.append((ledger.head_key(state.head), state.rows))
        if notes.ends_in_a_line and state.rows > 1:  # its last row may have been half written
            pairs.append((ledger.head_key(state.head), state.rows - 1))
            pairs.append(((state.digest - state.last_hash) % 2**64, ledger.CUT))
        if not is_repeat:
            pairs.append((state.digest, ledger.WHOLE))
            cursor.texts += 1
        if state.has_old_part and not is_repeat:
            cursor.grown, cursor.first_grown = cursor.grown + 1, cursor.first_grown or file.name
        work.array("ledger-added", ledger.RECORD).append(self._record(file, state.digest))
        work.array("ledger-pairs", multimap.PAIR).append(np.array(pairs, multimap.PAIR))
