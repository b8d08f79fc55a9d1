"""One generation of a model, held open for reading."""

import functools
import weakref
from pathlib import Path

from oocw2v.errors import NotFoundError, StoreError
from oocw2v.options import Settings
from oocw2v.store import files
from oocw2v.store.directory import Store
from oocw2v.store.metadata import DamagedError
from oocw2v.store.patches import open_table
from oocw2v.store.records import EMBED, Generation, identity_of, vital_files
from oocw2v.store.tables import Table
from oocw2v.store.vocabulary import Vocabulary

_snapshots = weakref.WeakValueDictionary[int, "Snapshot"]()


def close_all_in(folder: Path) -> None:
    for reference in _snapshots.valuerefs():  # a copy, since other threads may open more
        if (each := reference()) and each.store.root.is_relative_to(folder):
            each.close()


def problems(store: Store, name: str, *, thorough: bool = False) -> list[str]:
    try:
        return _damage_in(store, store.generation(name), thorough)
    except (DamagedError, NotFoundError) as error:
        return [str(error)]


def _damage_in(store: Store, generation: Generation, thorough: bool) -> list[str]:
    found = (files.damage(store, record, thorough=thorough) for record in vital_files(generation))
    return list(filter(None, found))


def advice(store: Store, name: str) -> str:
    """What to do about a damaged generation."""
    names = store.generations()
    wait = "If the folder is still being copied or synced, wait"
    if names[-1:] == [name] and len(names) > 1 and not problems(store, names[-2], thorough=True):
        return f"{wait}. The generation before it is whole: `oocw2v rollback {store.path}`"
    return f"{wait}; otherwise restore it from a copy"


def insist_on_whole(store: Store, name: str, *, thorough: bool = True) -> Generation:
    try:
        generation = store.generation(name)
        found = _damage_in(store, generation, thorough)
    except (DamagedError, NotFoundError) as error:
        found = [str(error)]
    if found:
        raise StoreError(f"{store.path} is damaged: {found[0]}. {advice(store, name)}")
    return generation


class Snapshot:
    """Writers may publish and clean meanwhile; its files stay until it is closed."""

    def __init__(
        self,
        store: Store,
        which: int | str = 0,
        identity: str | None = None,
        served: str | None = None,
    ) -> None:
        self.store = store
        self.name, lock = store.pin(which, identity)
        self._unlock = weakref.finalize(self, lock.close)
        try:
            self.generation = insist_on_whole(store, self.name, thorough=False)
        except StoreError:
            self._unlock()
            raise
        self.identity = identity_of(self.generation, self.name)
        self.settings = Settings(**self.generation["settings"])
        self.served = served or self.generation["vectors"]  # the table that look-ups use
        self.vectors = self.table(self.served)
        _snapshots[id(self)] = self

    def facing(self, table: str) -> "Snapshot":
        """The same generation, held open again, with this table's `vectors` and `vocabulary`."""
        return Snapshot(self.store, self.name, self.identity, table)

    def table(self, name: str) -> Table:
        return open_table(self.store, self.generation["tables"][name])

    def __reduce__(self) -> tuple[type, tuple[Store, str, str, str]]:
        return Snapshot, (Store(self.store.root), self.name, self.identity, self.served)

    @property
    def imported(self) -> bool:
        return bool(self.generation["history"][0]["kind"] == "import")

    @property
    def embedded(self) -> bool:
        """Whether `embed` made it, so that its keys are documents'."""
        return bool(self.generation["history"][0]["kind"] == EMBED)

    @property
    def shows_documents(self) -> bool:
        return self.served == "documents" or self.embedded

    @property
    def imported_rows(self) -> int:
        """How many rows, from the first on, came from a vector file."""
        history = self.generation["history"]
        rows: int = history[0]["words"] if self.imported else 0
        for run in history:
            rows = run.get("imported_rows", rows)  # an extract may have removed some
        return rows

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        """The keys of the rows of `vectors`."""
        own_keys = self.generation["tables"][self.served].get("keys")
        return Vocabulary(self.store, own_keys or self.generation["vocabulary"])

    def close(self) -> None:
        if "vocabulary" in vars(self):
            self.vocabulary.close()
        self._unlock()

    def __enter__(self) -> "Snapshot":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
