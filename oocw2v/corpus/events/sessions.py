"""A log as a token stream on disk, in which each session is a sentence."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oocw2v.base import system
from oocw2v.base.disk import DiskArray
from oocw2v.corpus import ledger
from oocw2v.corpus.events import sorting
from oocw2v.corpus.events.scanning import RUNS, Scanned, Scanner
from oocw2v.corpus.events.sorting import Merger, Run, Runs
from oocw2v.options import Resources
from oocw2v.sources.corpus import Corpus
from oocw2v.sources.documents import Piece
from oocw2v.sources.events import times
from oocw2v.sources.events.log import Events
from oocw2v.sources.events.times import NANOS
from oocw2v.sources.notes import Notes
from oocw2v.sources.rules import BREAK, GAP, LONGEST_TOKEN
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal, Unsaved
from oocw2v.store.records import Checkpoint
from oocw2v.store.snapshot import Snapshot

PIECE = 1 << 20


@dataclass
class _Written:
    events: int = 0
    sessions: int = 0
    last: tuple[int, int, int] | None = None  # the key of the latest event


class _Writer:
    def __init__(self, journal: Journal, name: str, gap: float | None) -> None:
        self.text = journal.work.array(name, np.uint8)
        self.written, self._gap = journal.cursor(name, _Written), gap

    def write(self, events: Events) -> None:
        keys, written = events.keys, self.written
        before = np.roll(keys, 1)
        before[0] = written.last or keys[0]
        begins = keys["session"] != before["session"]
        if self._gap is not None:
            seconds = (keys["seconds"] - before["seconds"]).astype(np.float64)
            nanos = keys["nanos"].astype(np.int64) - before["nanos"]
            begins |= seconds + nanos / NANOS > self._gap + 0.5 / NANOS
        sizes = events.items.lengths + 1
        places = (np.cumsum(sizes) - sizes)[begins]
        self.text.append(np.insert(events.items.tokens(), places, BREAK[0]))
        written.sessions += len(places) + (written.last is None)
        written.events, written.last = written.events + len(keys), keys[-1].item()


@dataclass
class Sessions:
    """What sorting a log came to."""

    scanned: Scanned
    text: DiskArray
    old_text: DiskArray  # events that the model has, if they are to be trained on again
    events: int  # in `text`
    count: int

    def pieces(self, start: int = 0, size: int = PIECE) -> Iterator[Piece]:
        """Both texts, from byte `start` of the two. Each piece has `consumed` up to its end."""
        for first, text in ((0, self.text), (len(self.text), self.old_text)):
            while start < first + len(text):
                data = text.read(start - first, start - first + size + LONGEST_TOKEN + 2).tobytes()
                data = data[: data.find(GAP, size) + 1 or len(data)]
                start += len(data)
                yield Piece(data, True, start)


def _earlier_order(model: Snapshot | None) -> str:
    history = model.generation["history"] if model else []
    return times.order_in([line for run in history for line in run.get("read_as", ())])


def sort(
    journal: Journal, corpus: Corpus, known: ledger.Known, run: int, model: Snapshot | None = None
) -> Sessions:
    """It carries on after a stop. The names of its work arrays begin with "events-".

    Dates that can be read two ways are read as those of the `model` were.
    """
    if journal.has_result("events-scanned"):
        finished = ledger.each_of(journal.work.array("ledger", ledger.RECORD))
        ledger.confirm(corpus, finished, and_no_more=True)
    scanner = Scanner(journal, corpus, known, run)
    scanned = journal.stage("events-scanned", Scanned, lambda: scanner.scan(_earlier_order(model)))
    at_once = sorting.events_at_once(corpus.reading.room.budget)

    def merged(name: str, runs: list[Run]) -> _Writer:
        writer = _Writer(journal, f"events-{name}-text", corpus.reading.settings.session_gap)
        merger = Merger(journal, f"events-{name}-merging-", at_once)

        def merge() -> None:
            merger.merge(Runs(journal, RUNS), runs, writer.write)
            writer.text.append(BREAK if runs else b"")
            journal.work.discard(merger.name)

        journal.once(merger.name, merge)
        return writer

    new, old = merged("new", scanned.new), merged("old", scanned.old)
    journal.work.discard(RUNS)
    system.release_freed_memory()
    return Sessions(scanned, new.text, old.text, new.written.events, new.written.sessions)


@contextlib.contextmanager
def sorted_aside(corpus: Corpus, model: Snapshot | None = None) -> Iterator[Sessions]:
    """For a pass that needs no checkpoints. What was skipped goes to the corpus's notes."""
    with tempfile.TemporaryDirectory(prefix="oocw2v-") as scratch:
        state = Checkpoint("", "sort", {})
        journal = Unsaved(Store(scratch), state, Resources.chosen({}), Control())
        with contextlib.closing(journal.work):
            sessions = sort(journal, corpus, ledger.Known(journal, None), 0, model)
            for note in Notes(sessions.scanned.notes).listed():
                corpus.notes.add(*note)
            yield sessions


def pieces_of(corpus: Corpus, model: Snapshot | None = None) -> Iterator[Piece]:
    """Likewise, for a reader that wants only the text."""
    with sorted_aside(corpus, model) as sessions:
        yield from sessions.pieces()
