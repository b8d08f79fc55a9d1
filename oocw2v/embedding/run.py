"""A corpus embedded into a model whose keys are its documents'. It stops and resumes."""

import bisect
import contextlib
import dataclasses
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.base.budget import Budget
from oocw2v.base.disk import DiskArray, free_bytes, take
from oocw2v.base.units import show_size
from oocw2v.base.workspace import refuse_strays
from oocw2v.corpus import ledger
from oocw2v.corpus.chunks import Chunks, Counted
from oocw2v.corpus.documents import number_documents
from oocw2v.corpus.reading import BYTES_PER_WORKER, Read, Reader
from oocw2v.embedding import origin
from oocw2v.embedding.embedder import Embedder
from oocw2v.embedding.parts import Parts, add_later, are_first
from oocw2v.errors import Error, InputError, OtherDataError, SettingsError, Stopped, StoreError
from oocw2v.options import Resources, Settings
from oocw2v.sources import limits
from oocw2v.sources.corpus import Corpus
from oocw2v.sources.dictionary import SENTENCE_END
from oocw2v.store import multimap
from oocw2v.store.commit import commit
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal
from oocw2v.store.merging import write_table
from oocw2v.store.records import EMBED, WORK_VERSION, Checkpoint, TableRecord
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.upkeep import damage_in_run


@dataclass
class Job:
    """One command's work."""

    model: Snapshot
    embedder: Embedder
    corpus: Corpus
    resources: Resources
    budget: Budget
    control: Control

    def into(self, store: Store, *, overwrite: bool) -> None:
        """Make the model, or finish it; or find that it is there already."""
        with store.writer(create=True):
            try:
                state = self._unfinished(store, overwrite=overwrite)
                if state:
                    self.control.progress.say(f"carrying on from the checkpoint in {store.path}")
                    with contextlib.suppress(OtherDataError):
                        return self._run(store, state)
                    self.control.progress.say("the corpus has changed, so it starts again")
                elif self._is_done(store):
                    return self.control.progress.say(f"{store.path} has these vectors already")
                elif store.generations() and not overwrite:
                    raise _holds_a_model(store)
                store.drop_checkpoint()
                state = Checkpoint(
                    run=secrets.token_hex(8),
                    kind=EMBED,
                    settings=self.corpus.reading.settings.unfinished(),
                    names=self.corpus.names,
                    version=WORK_VERSION,
                    results={"request": self._request},
                )
                return self._run(store, state)
            finally:
                with contextlib.suppress(Error):
                    store.remove_if_empty()

    @property
    def _request(self) -> list[str]:
        """Two runs with the same request and the same text make the same vectors."""
        reading = self.corpus.reading
        names = xxhash.xxh3_64_hexdigest(ascii(self.corpus.names).encode())  # keys are made of them
        return [self.model.identity, reading.settings.tokenizer, reading.mark, names]

    @property
    def _can_compare(self) -> bool:
        """Whether the corpus can be held against an earlier run's, and then still be read."""
        return self.corpus.repeatable and not self.corpus.reading.function

    def _unfinished(self, store: Store, *, overwrite: bool) -> Checkpoint | None:
        state = None
        with contextlib.suppress(StoreError) if overwrite else contextlib.nullcontext():
            state = store.checkpoint()
        if not state:
            return None
        if state.kind != EMBED and not overwrite:
            raise _holds_a_model(store)
        is_ours = state.version == WORK_VERSION and state.results.get("request") == self._request
        return state if is_ours and self._can_compare and not damage_in_run(store, state) else None

    def _is_done(self, store: Store) -> bool:
        if not store.generations() or not self._can_compare:
            return False
        with contextlib.suppress(StoreError, OtherDataError), Snapshot(store) as made:
            last = made.generation["history"][-1]
            if last.get("request") == self._request:
                records = ledger.each_of(ledger.stored_records(made))
                ledger.confirm(self.corpus, records, and_no_more=True)
                return True
        return False

    def _run(self, store: Store, state: Checkpoint) -> None:
        journal = Journal(store, state, self.resources, self.control)
        try:
            with contextlib.closing(journal.work):
                store.write_checkpoint(state)
                self._stages(journal)
        except (Stopped, StoreError):  # after a full disk too, the same command carries on
            raise
        except Exception:
            with contextlib.suppress(Error):
                store.drop_checkpoint()
            raise

    def _stages(self, journal: Journal) -> None:
        reader = Reader(journal, ledger.Known(journal, None), 0, keys=True)
        if journal.has_result("reading"):
            ledger.confirm(self.corpus, reader.finished(), and_no_more=True)
        read = journal.stage("reading", Read, lambda: self._read(reader))
        chunks, dim = reader.chunks(), self.model.vectors.width
        assert chunks.documents is not None
        if not journal.has_result("embedding") and not len(chunks.documents.ids):
            why = "".join(f"; {note}" for note in read.notes)
            raise InputError(f"the corpus is empty: {self.corpus.names[0]} holds no documents{why}")
        arrays = journal.stage("ledger", dict, lambda: reader.save(whole=True))
        numbered = number_documents(journal, chunks, None, whole=True)
        assert numbered.document_keys
        journal.once("room", lambda: _check_room(journal.store, numbered.documents, dim))
        vectors = _Vectors(journal, dim)
        journal.once("embedding", lambda: self._embed(journal, chunks, vectors))
        table, empty = vectors.saved()
        run: dict[str, Any] = {
            "kind": EMBED,
            "settings": Settings(dim=dim, tokenizer="whitespace").stored(),
            "data": ", ".join(self.corpus.names[:3]),
            "seconds": journal.seconds(),
            **dataclasses.asdict(read),
            "words": numbered.documents,
            "empty": empty,
            "request": self._request,
            "origin": origin.record(self.model, journal.store),
        }
        journal.work.close()
        commit(
            journal.store,
            None,
            run,
            tables={"input": table},
            vectors="input",
            vocabulary=numbered.document_keys,
            arrays=arrays,
            name=journal.state.run,
        )

    def _read(self, reader: Reader) -> Read:
        room = self.budget.free() - limits.reserve(self.budget.total)
        workers = max(1, min(self.resources.threads, room // BYTES_PER_WORKER))
        with ThreadPoolExecutor(workers, "oocw2v-read") as pool:
            return reader.read(self.corpus, self.corpus.reading.settings.tokenizer, pool, workers)

    def _embed(self, journal: Journal, chunks: Chunks, vectors: "_Vectors") -> None:
        records, journal.state.stage = chunks.records(), "embedding"
        for number in journal.steps("embedding", len(records), "embedding"):
            record = records[number]
            keys = chunks.keys.read_bytes(*record["keys"].tolist())
            counts = chunks.counts.read(*record["counts"].tolist())
            ids = chunks.ids.read(*record["ids"].tolist())
            refuse_strays(ids, SENTENCE_END, len(counts), chunks.ids.path)
            owners = chunks.owners(number)
            for parts in self.embedder.parts(Counted(keys, counts, ids, 0), self.resources.threads):
                own, owners = np.split(owners, [len(parts.weights)])
                vectors.add(own, parts)
            journal.state.trained = (number + 1) / len(records)


def _holds_a_model(store: Store) -> SettingsError:
    return SettingsError(
        f"{store.path} holds another model; choose another directory, or pass --overwrite"
    )


def _check_room(store: Store, documents: int, dim: int) -> None:
    needed, free = 2 * 4 * documents * dim, free_bytes(store.work)
    if needed > free:
        raise StoreError(
            f"the vectors of {documents:,} documents need {show_size(needed)} of disk in "
            f"{store.path} for a while, and {show_size(free)} is free. Make room and run the same "
            "command again"
        )


@dataclass
class _Empty:
    count: int = 0


class _Vectors:
    """Each document's first part by row; and the later parts, which wait to be folded in."""

    def __init__(self, journal: Journal, dim: int) -> None:
        self._journal, self._dim, work = journal, dim, journal.work
        self._first = (
            work.array("first-vectors", ("<f4", (dim,))),
            work.array("first-weights", "<f8"),
        )
        self._later = (
            work.array("later-vectors", ("<f4", (dim,))),
            work.array("later-weights", "<f8"),
        )
        self._places = work.array("later-places", multimap.PAIR)  # a row, and one of its parts

    def add(self, owners: Array, parts: Parts) -> None:
        is_first = are_first(owners, len(self._first[0]))
        places = np.empty(np.count_nonzero(~is_first), multimap.PAIR)
        places["key"], places["value"] = (
            owners[~is_first],
            len(self._places) + np.arange(len(places)),
        )
        self._places.append(places)
        for arrays, chosen in ((self._first, is_first), (self._later, ~is_first)):
            for array, values in zip(arrays, parts.taken(chosen), strict=True):
                array.append(values)

    def saved(self) -> tuple[TableRecord, int]:
        """The table, and how many of its documents have no known word."""
        journal = self._journal
        by_row = multimap.sort(journal, "later-sorted", self._places)
        empty = journal.cursor("empty", _Empty)

        def shard(start: int, end: int) -> Floats:
            documents = Parts(*(array.read(start, end) for array in self._first))
            low, high = (_place_of(by_row, row) for row in (start, end))
            for first, last in spans(high - low, end - start):
                pairs = by_row.read(low + first, low + last)
                pairs = pairs[np.argsort(pairs["value"])]
                numbers = pairs["value"].astype(np.int64)
                later = Parts(*(take(array, numbers) for array in self._later))
                add_later(documents, pairs["key"].astype(np.int64) - start, later)
            empty.count += int(np.count_nonzero(documents.weights == 0))
            return documents.vectors

        table = write_table(journal, "saving", "input", self._dim, len(self._first[0]), shard)
        return table, empty.count


def _place_of(by_row: DiskArray, row: int) -> int:
    """Where the pairs of that row begin."""
    return bisect.bisect_left(
        range(len(by_row)), row, key=lambda at: by_row.read(at, at + 1)["key"][0]
    )
