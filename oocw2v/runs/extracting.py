"""`extract`: a new model of some of another's keys, which shares no file with it."""

import contextlib
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oocw2v import methods
from oocw2v.base import system
from oocw2v.base.disk import Readable, chained, free_bytes
from oocw2v.base.progress import Progress
from oocw2v.base.units import show_size
from oocw2v.corpus import ledger
from oocw2v.corpus.subset import Choice, Subset, subset_of
from oocw2v.errors import Error, InputError, SettingsError, Stopped, StoreError
from oocw2v.options import Resources
from oocw2v.runs import serving
from oocw2v.runs.orders import order_of
from oocw2v.store import copying, layers, phrases, sorting
from oocw2v.store.commit import commit
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal
from oocw2v.store.records import TREE, WORK_VERSION, Checkpoint, FileRecord, Segments, TableRecord
from oocw2v.store.scoped import Scoped
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.upkeep import damage_in_run
from oocw2v.store.vocabulary import Vocabulary

EXTRACT = "extract"  # the kind of its run

Chooser = Callable[[Progress], Choice]


@dataclass
class _Request:
    """Two extractions of the same request write the same files."""

    generation: str
    choice: str  # its digest
    missing: int
    dtype: str | None = None  # of a model that only serves


@dataclass
class Extractor:
    store: Store  # of the new model
    resources: Resources
    control: Control

    def extract(
        self, source: Snapshot, choose: Chooser, *, overwrite: bool, dtype: Any = None
    ) -> None:
        """Begin, or carry on if the unfinished run is of the same vectors and keys."""
        store = self.store
        dtype = serving.chosen_dtype(source, dtype)
        _refuse_place(source.store, store)
        self._replaceable(overwrite=overwrite)  # before reading a long list of keys
        choice = choose(self.control.progress)
        request = _Request(source.name, choice.digest(), choice.missing, dtype)
        with store.writer(create=True):
            state = self._replaceable(overwrite=overwrite)
            if state and self._is_for(state, request):
                self.control.progress.say(f"carrying on from the checkpoint in {store.path}")
            else:
                store.drop_checkpoint()
                state = Checkpoint(
                    run=secrets.token_hex(8),
                    kind=EXTRACT,
                    settings=source.settings.stored(),
                    names=[str(source.store.path)],
                    paths=[str(source.store.root)],
                    version=WORK_VERSION,
                    stage="extracting",
                    words=len(choice.rows),
                    results={"request": vars(request)},
                )
            self._run(state, source, choice)

    def resume(self, state: Checkpoint) -> None:
        """The caller is the store's writer, and has checked the run's files."""
        assert state.paths
        origin, name = Store(state.paths[0]), state.results["request"]["generation"]
        again = f"run `oocw2v extract` again, with {self.store.path} as the new model"
        if not origin.exists() or name not in origin.generations():
            raise InputError(f"{origin.path} has moved or changed since the extract began; {again}")
        if "choice" not in state.results:
            raise InputError(f"the extract stopped before it had saved its keys; {again}")
        with Snapshot(origin, name) as source:
            self._run(state, source, None)

    def _replaceable(self, *, overwrite: bool) -> Checkpoint | None:
        """Refuse a directory that holds something to lose. Returns its unfinished extract."""
        store, state = self.store, None
        if not store.exists():
            return None
        with contextlib.suppress(StoreError) if overwrite else contextlib.nullcontext():
            state = store.checkpoint()
        if state and state.kind == EXTRACT:
            return state  # if there is a model as well, it was given up when this began
        if not overwrite and (state or store.generations()):
            raise SettingsError(
                f"{store.path} holds a model; choose another directory, or pass --overwrite"
            )
        return None

    def _is_for(self, state: Checkpoint, request: _Request) -> bool:
        same = state.version == WORK_VERSION and state.results["request"] == vars(request)
        return same and not damage_in_run(self.store, state)

    def _run(self, state: Checkpoint, source: Snapshot, choice: Choice | None) -> None:
        store = self.store
        try:
            journal = Journal(store, state, self.resources, self.control)
            with contextlib.closing(journal.work):
                if not journal.has_result("choice"):
                    assert choice
                    _check_room(store, source, len(choice.rows), state.results["request"]["dtype"])
                    store.write_checkpoint(state)
                    choice.save(journal.work)
                    state.results["choice"] = None
                    journal.checkpoint()
                choice = choice or Choice.saved(journal.work, source.vocabulary)
                _Extraction(journal, source, choice).go()
        except Stopped:
            raise
        except Exception:
            with contextlib.suppress(Error):
                store.drop_checkpoint()
                store.remove_if_empty()
            raise


def _refuse_place(source: Store, new: Store) -> None:
    target = Path(os.path.realpath(new.root))
    for place in (target, *target.parents):
        if system.is_same(place, source.root):
            where = "is" if place == target else "is inside"
            raise SettingsError(
                f"{new.path} {where} the model that is being read; name another directory"
            )
    begun = new.exists() or (target / "lock").exists()
    if target.exists() and not begun and (not target.is_dir() or any(target.glob("[!.]*"))):
        raise SettingsError(
            f"{new.path} exists and is not an oocw2v model; give a new name or an empty folder"
        )


def _check_room(store: Store, source: Snapshot, words: int, dtype: str | None) -> None:
    """Refuse at once what certainly cannot be saved."""
    names = serving.tables_kept(source, dtype, words)
    tables = (source.generation["tables"][name] for name in names)
    floats = sum(
        copying.least_floats(table) if "keys" in table else words * table["width"]
        for table in tables
    )
    needed = floats * np.dtype(dtype or "float32").itemsize
    free = free_bytes(store.data)
    if needed > free:
        raise StoreError(
            f"{store.path} needs at least {show_size(needed)} of disk and {show_size(free)} is "
            "free. Make room, or extract fewer keys"
        )


class _Extraction:
    def __init__(self, journal: Journal, source: Snapshot, choice: Choice) -> None:
        self._journal, self._source, self._choice = journal, source, choice
        self._request = journal.result("request", _Request)

    def go(self) -> None:
        journal, source = self._journal, self._source
        generation = source.generation
        settings = generation["history"][-1]["settings"]  # what the next update compares with
        dtype = self._request.dtype
        min_count = None if dtype else settings["min_count"]
        subset = journal.stage(
            "subset", Subset, lambda: subset_of(journal, source.vocabulary, self._choice, min_count)
        )
        names = serving.tables_kept(source, dtype, len(self._choice.rows))
        tables = {name: self._table(name) for name in names}
        arrays = {name: self._array(name) for name in serving.arrays_kept(source, dtype, names)}
        run: dict[str, Any] = {
            "kind": EXTRACT,
            "settings": settings,
            "data": journal.state.names[0],
            "seconds": journal.seconds(),
            "tokens": 0,
            "words": len(self._choice.rows),
            "distinct": subset.distinct,
            "missing": self._request.missing,
            "share_kept": subset.share_kept,
        }
        if dtype:
            run["dtype"] = dtype
        if source.imported:
            run["imported_rows"] = int(self._choice.rows.ranks(np.array([source.imported_rows]))[0])
        journal.work.close()
        commit(
            journal.store,
            None,
            run,
            tables=tables,
            vectors=generation["vectors"],
            vocabulary=subset.vocabulary,
            arrays={name: record for name, record in arrays.items() if record},
            origin=generation,
            name=journal.state.run,
        )
        journal.progress.say(
            f"{journal.store.path}: {run['words']:,} of the {generation['words']:,} words of "
            f"{source.store.path}, dim {source.settings.dim}"
            + (f", in {dtype} for serving" if dtype else "")
        )

    def _table(self, name: str) -> TableRecord:
        """N-grams and documents are no words, so all of them are kept."""
        journal, table = self._journal, self._source.table(name)
        empty = serving.empty_like(table, self._request.dtype)
        if "keys" not in table.record:
            return copying.copy_rows(journal, name, table, self._choice.rows, empty)
        keys = table.record["keys"] and self._own_keys(name, table.record["keys"])
        return copying.copy_whole(journal, name, table, empty) | {"keys": keys}

    def _own_keys(self, name: str, entry: Segments) -> FileRecord:
        journal = Scoped(self._journal, f"keys-{name}-")
        with contextlib.closing(Vocabulary(self._source.store, entry)) as keys:
            every = Choice(keys)
            every.rows.add_below(len(keys))
            copied = journal.stage("subset", Subset, lambda: subset_of(journal, keys, every, 0))
        return copied.vocabulary

    def _array(self, name: str) -> FileRecord | None:
        def save() -> list[FileRecord]:
            array = self._new_array(name)
            return [] if array is None else [layers.save(self._journal.store, name, array)]

        return next(iter(self._journal.stage(f"array-{name}", list[FileRecord], save)), None)

    def _new_array(self, name: str) -> Readable | None:
        journal, source, choice = self._journal, self._source, self._choice
        segments = layers.opened(source.store, source.generation["arrays"][name])
        keeps_all = len(choice.rows) == len(source.vectors) and not any(choice.forgotten)
        if keeps_all or name in ("ledger", ledger.INDEX, TREE):
            order = order_of(name)
            if order:
                return sorting.merge(journal, name, sorting.as_runs(segments), order)
            return chained(segments)
        if name.startswith("phrase"):
            return self._phrases(name)
        method = methods.load(source.settings.method)
        return method.renumbered(journal, source.settings, name, chained(segments), choice.rows)

    def _phrases(self, name: str) -> Readable | None:
        """The counts of words and pairs go, since a removed key's hash is among them."""
        from oocw2v.corpus.phrases.stored import leading_to

        journal, passes = self._journal, phrases.passes_of(self._source)
        for first in range(len(passes)):
            if name == phrases.array_name(first + 1):
                kept = Vocabulary(journal.store, journal.result("subset", Subset).vocabulary)
                with contextlib.closing(kept):
                    return leading_to(journal, name, kept.segments[0].index.keys, passes[first:])
        return None
