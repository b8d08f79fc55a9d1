"""A run's passes: each counts the pairs in the chunks, scores them, and writes the chunks anew."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.budget import Budget
from oocw2v.base.disk import Computed, Readable
from oocw2v.base.workspace import refuse_strays
from oocw2v.corpus.chunks import Chunks, Counted
from oocw2v.corpus.outcomes import Phrased
from oocw2v.corpus.phrases import counting, stored
from oocw2v.corpus.phrases.joining import Joiner
from oocw2v.corpus.phrases.scoring import Scorer, Totals
from oocw2v.corpus.phrases.words import key_at
from oocw2v.options import Settings
from oocw2v.sources.dictionary import SENTENCE_END
from oocw2v.store import layers, sorting
from oocw2v.store.journal import Journal
from oocw2v.store.phrases import PhraseSet, array_name, counts_name
from oocw2v.store.records import Segments
from oocw2v.store.scoped import Scoped, ScopedWork
from oocw2v.store.snapshot import Snapshot

Result = TypeVar("Result")

BYTES_PER_POSITION, BYTES_PER_KEY = 48, 80  # that a thread needs for a chunk
BYTES_PER_PHRASE = 96  # while they are put in order in RAM, and indexed
RESERVE = 32 << 20  # for merging, and for the phrases that any budget holds


def find_and_join(
    journal: Journal, chunks: Chunks, earlier: Snapshot | None, budget: Budget, *, whole: bool
) -> Chunks:
    """The same chunks with the phrases joined. The result of the stage "phrases" has the rest."""
    settings = Settings(**journal.state.settings)
    arrays = earlier.generation["arrays"] if earlier else {}
    outcome, new, total = Phrased(), len(chunks.new()), len(chunks.records())
    tokens = int(chunks.new()["tokens"].sum())
    for number in range(1, settings.phrases + 1):
        scoped = Scoped(journal, f"phrase-{number}-")
        joined = Chunks(ScopedWork(journal.work, f"chunk-{number}-"), [[new, total]], again=True)
        joined.documents = chunks.documents  # each sentence still ends in the same chunk
        each = _Pass(scoped, number, chunks, arrays, _Room.of(journal, chunks, budget), whole)
        result = scoped.stage("pass", Phrased, functools.partial(each.run, settings, joined))
        for spent in (chunks.keys, chunks.counts, chunks.ids):
            journal.work.discard(spent.path.name)
        outcome.arrays |= result.arrays
        outcome.learnt += result.learnt
        chunks = joined
    outcome.joined = tokens - int(chunks.new()["tokens"].sum())
    journal.stage("phrases", Phrased, lambda: outcome)
    return chunks


class _Room(NamedTuple):
    """What the budget allows. It changes only the speed."""

    threads: int
    phrases: int  # in RAM; otherwise each chunk scans them on disk

    @classmethod
    def of(cls, journal: Journal, chunks: Chunks, budget: Budget) -> "_Room":
        records, free = chunks.records(), budget.free() - RESERVE
        positions, keys = np.diff(records["ids"]), np.diff(records["counts"])
        chunk = int((BYTES_PER_POSITION * positions + BYTES_PER_KEY * keys).max(initial=1))
        threads = max(1, min(journal.resources.threads, free // chunk - 1))  # one is being stored
        spare = max(0, free - (threads + 1) * chunk)
        # A small update does better to look up its own pairs than to read all the phrases.
        return cls(threads, min(spare // BYTES_PER_PHRASE, int(positions.sum())))


@dataclass
class _Joining:
    held: str = ""  # in hexadecimal


class _Task(NamedTuple):
    chunk: Counted
    before: bytes  # the token before it, if that is in the same sentence


@dataclass
class _Pass:
    journal: Journal
    number: int
    chunks: Chunks
    earlier: dict[str, Segments]  # the model's arrays
    room: _Room
    whole: bool

    def run(self, settings: Settings, out: Chunks) -> Phrased:
        journal, name = self.journal, array_name(self.number)
        scorer = Scorer(journal, settings, self._opened(counts_name(self.number)))
        totals = journal.stage("counted", Totals, lambda: self._count(scorer))
        known = self._opened(name)
        new = scorer.new_phrases(totals, PhraseSet(known))
        self._join(PhraseSet([*known, new], self.room.phrases), out)
        outcome = Phrased(len(new), self._save(new, scorer.counts, totals))
        journal.work.discard("")
        return outcome

    def _opened(self, name: str) -> list[Readable]:
        return layers.opened(self.journal.store, self.earlier.get(name))

    def _count(self, scorer: Scorer) -> Totals:
        """Text that the model had already is joined, but not counted again."""
        journal, records = self.journal, self.chunks.new()
        order = counting.entry_order()
        sorter = sorting.Sorter(journal, "entries", order, counting.FAN_IN)
        for _, entries in self._in_turn(counting.entries_of, records, sorter.done):
            journal.progress.update(order.label, sorter.done / len(records))
            sorter.add(entries, sorter.done + 1)
        totals = journal.cursor("totals", Totals)
        for entries in sorter.result():
            scorer.add(entries, totals)
        for earlier in self._opened(stored.totals_name(self.number)):
            distinct, tokens = earlier.read(0, 2).tolist()
            return Totals(totals.distinct + distinct, totals.tokens + tokens)
        return totals

    def _join(self, phrases: PhraseSet, out: Chunks) -> None:
        journal, records = self.journal, self.chunks.records()
        joiner, cursor = Joiner(phrases), journal.cursor("joining", _Joining)
        for task, joined in self._in_turn(joiner.join, records, len(out)):
            held = bytes.fromhex(cursor.held)
            if held != task.before:  # that token has become the end of a phrase
                joined = joiner.join(task.chunk, held)
            out.append(joined.chunk)
            cursor.held = joined.held.hex()
            journal.progress.update("joining phrases", len(out) / len(records))
            journal.tick()

    def _save(self, phrases: Readable, counts: Readable, totals: Totals) -> dict[str, Segments]:
        journal, number = self.journal, self.number

        def extended(name: str, new: Readable, order: sorting.Order) -> dict[str, Segments]:
            def save() -> dict[str, Segments]:
                entry = self.earlier.get(name)
                return {
                    name: sorting.extended(journal, name, entry, [new], order, whole=self.whole)
                }

            return journal.stage(name, dict, save)

        arrays = extended(array_name(number), phrases, stored.phrase_order())
        arrays = arrays | extended(counts_name(number), counts, counting.count_order())
        name, values = stored.totals_name(number), np.array([totals.distinct, totals.tokens], "<i8")
        both = Computed(values.dtype, 2, lambda start, end: values[start:end])
        return arrays | {name: layers.save(journal.store, name, both)}

    def _in_turn(
        self, work: Callable[[Counted, bytes], Result], records: Array, first: int
    ) -> Iterator[tuple[_Task, Result]]:
        """The work on each chunk from `first` on, which threads do a little ahead."""
        pending: deque[tuple[_Task, Future[Result]]] = deque()
        tasks = self._tasks(records, first)
        with ThreadPoolExecutor(self.room.threads, "oocw2v-phrases") as pool:
            while True:
                for task in itertools.islice(tasks, self.room.threads + 1 - len(pending)):
                    pending.append((task, pool.submit(work, *task)))
                if not pending:
                    return
                task, future = pending.popleft()
                yield task, future.result()

    def _tasks(self, records: Array, first: int) -> Iterator[_Task]:
        filled = np.flatnonzero(np.diff(records["ids"][:first]))
        before = (
            _last_key(read_chunk(self.chunks, records[filled[-1]]), b"") if len(filled) else b""
        )
        for record in records[first:]:
            chunk = read_chunk(self.chunks, record)
            yield _Task(chunk, before)
            before = _last_key(chunk, before)


def read_chunk(chunks: Chunks, record: Array) -> Counted:
    keys = chunks.keys.read_bytes(*record["keys"].tolist())
    counts = chunks.counts.read(*record["counts"].tolist())
    ids = chunks.ids.read(*record["ids"].tolist())
    refuse_strays(ids, SENTENCE_END, len(counts), chunks.ids.path)
    return Counted(keys, counts, ids, 0)


def _last_key(chunk: Counted, before: bytes) -> bytes:
    return key_at(chunk.keys, chunk.ids[-1]) if len(chunk.ids) else before
