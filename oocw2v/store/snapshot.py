"""One generation of a model, held open for reading."""

import functools
import weakref

from oocw2v.errors import NotFoundError, StoreError
from oocw2v.options import Settings
from oocw2v.store import files
from oocw2v.store.directory import Store
from oocw2v.store.records import files_in
from oocw2v.store.tables import Table
from oocw2v.store.vocabulary import Vocabulary


def problems(store: Store, name: str, *, thorough: bool = False) -> list[str]:
    try:
        records = files_in(store.generation(name))
    except (StoreError, NotFoundError) as error:
        return [str(error)]
    return list(filter(None, (files.damage(store, each, thorough=thorough) for each in records)))


def advice(store: Store, name: str) -> str:
    """What to do about a damaged generation."""
    names = store.generations()
    wait = "If the folder is still being copied or synced, wait"
    if names[-1:] == [name] and len(names) > 1 and not problems(store, names[-2]):
        return f"{wait}. The generation before it is whole: `oocw2v rollback {store.path}`"
    return f"{wait}; otherwise restore it from a copy"


def insist_on_whole(store: Store, name: str, *, thorough: bool = True) -> None:
    if found := problems(store, name, thorough=thorough):
        raise StoreError(f"{store.path} is damaged: {found[0]}. {advice(store, name)}")


class Snapshot:
    """Writers may publish and clean meanwhile; its files stay until it is closed."""

    def __init__(self, store: Store, which: int | str = 0) -> None:
        self.store = store
        self.name, lock = store.pin(which)
        self._unlock = weakref.finalize(self, lock.close)
        try:
            insist_on_whole(store, self.name, thorough=False)
        except StoreError:
            self._unlock()
            raise
        self.generation = store.generation(self.name)
        self.settings = Settings(**self.generation["settings"])
        self.vectors = Table(store, self.generation["tables"][self.generation["vectors"]])

    def __reduce__(self) -> tuple[type, tuple[Store, str]]:
        return Snapshot, (Store(self.store.root), self.name)

    @property
    def imported(self) -> bool:
        return bool(self.generation["history"][0]["kind"] == "import")

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.store, self.generation["vocabulary"])

    def close(self) -> None:
        if "vocabulary" in vars(self):
            self.vocabulary.close()
        self._unlock()

    def __enter__(self) -> "Snapshot":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
