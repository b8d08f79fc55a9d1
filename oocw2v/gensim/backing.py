"""The library's model behind one of gensim's, and the runs that change it."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from oocw2v.base.arrays import Ids
from oocw2v.gensim import archive
from oocw2v.model import Model
from oocw2v.options import Resources
from oocw2v.query.search import Searcher
from oocw2v.runs import starting
from oocw2v.store.commit import commit
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Unsaved
from oocw2v.store.merging import write_table
from oocw2v.store.patches import with_keys_of
from oocw2v.store.records import Checkpoint
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.temporary import ModelFolder
from oocw2v.vectors import Vectors

Admits = Callable[[str, int], bool]


class _Facing(Vectors):
    """Another of a model's tables."""

    def __init__(self, model: Model, table: str) -> None:
        self._memory = model._memory
        self._shown = Searcher(model._open.facing(table), model._searcher.spare_bytes)

    @property
    def _searcher(self) -> Searcher:
        return self._shown


class Backing:
    """A model in a temporary folder; or in the user's directory, until it is first changed."""

    def __init__(self, path: Path, folder: ModelFolder | None, memory: str | int | None) -> None:
        self.folder, self.model = folder, Model(path, memory=memory)

    @classmethod
    def made(
        cls, corpus: Any, options: Mapping[str, Any], only: str, admits: Admits | None
    ) -> "Backing":
        """By a first run, or by `only` one half of it."""
        folder = ModelFolder()
        with starting.job(Store(folder.path), options) as job:
            job.only, job.control.admits = only, admits
            job.train(corpus, options, overwrite=False)
        return cls(folder.path, folder, options["memory"])

    @property
    def snapshot(self) -> Snapshot:
        return self.model._open

    @property
    def last_run(self) -> dict[str, Any]:
        return self.snapshot.generation["history"][-1]

    def table(self, name: str) -> Vectors | None:
        if name == self.snapshot.served:
            return self.model
        return _Facing(self.model, name) if name in self.snapshot.generation["tables"] else None

    def _own_store(self) -> Store:
        """What the user has saved stays as it was saved, and so does a parent process's model."""
        if self.folder is None or self.folder.maker != os.getpid():
            folder = ModelFolder()
            archive.copy(self.snapshot, folder.path)
            self.folder, self.model = folder, Model(folder.path, memory=self.model._memory)
        return self.snapshot.store

    def run(
        self,
        corpus: Any,
        options: Mapping[str, Any],
        only: str,
        admits: Admits | None = None,
        locked: Mapping[str, Ids] = {},
    ) -> bool:
        """Count or train. False if the corpus gave it nothing to do."""
        store = self._own_store()
        try:
            with starting.job(store, options) as job:
                job.only, job.control.admits, job.control.locked = only, admits, locked
                return job.update(corpus, options)
        finally:
            with store.writer():
                store.drop_checkpoint()  # gensim has no resuming, and the next call may differ
            self.model.reload()

    def assign(self, arrays: Mapping[str, Any]) -> None:
        """Replace these tables' values by the user's."""
        store, earlier = self._own_store(), self.snapshot
        before = earlier.generation
        journal = Unsaved(store, Checkpoint("", "commit", {}), Resources.chosen({}), Control())

        def written(name: str) -> Any:
            def values(start: int, end: int) -> Any:
                return np.ascontiguousarray(arrays[name][start:end], np.float32)

            stored = before["tables"][name]
            table = write_table(journal, "saving", name, stored["width"], stored["rows"], values)
            return with_keys_of(stored, table)

        settings = self.last_run["settings"]
        run = {"kind": "commit", "settings": settings, "data": "Python", "tokens": 0}
        with store.writer(), contextlib.closing(journal.work):
            commit(
                store,
                earlier,
                run | {"words": before["words"]},
                tables={name: written(name) for name in arrays},
                vectors=before["vectors"],
                vocabulary=before["vocabulary"],
            )
        self.model.reload()

    def with_settings(self, options: Mapping[str, Any]) -> Snapshot:
        """The present generation, as if it had been trained with these."""
        snapshot = self.snapshot.facing(self.snapshot.served)
        snapshot.settings = snapshot.settings.changed(options)
        return snapshot
