"""Checking a model, freeing its disk, and stepping back a generation."""

from oocw2v.errors import NotFoundError, StoreError
from oocw2v.store import files
from oocw2v.store.directory import Store
from oocw2v.store.records import files_in
from oocw2v.store.snapshot import advice, insist_on_whole, problems


def verify(store: Store) -> int:
    """Read every file of the kept generations and of the checkpoint against its checksum.

    Returns the number of generations.
    """
    names, state = store.generations(), store.checkpoint()
    for back in range(len(names)):
        name, lock = store.pin(back)
        with lock:
            if found := problems(store, name, thorough=True):
                more = f" ({len(found) - 1} more files are damaged)" * (len(found) > 1)
                cure = "`oocw2v clean` drops it" if back else advice(store, name)
                which = "the generation before the present one" if back else str(store.path)
                raise StoreError(f"{which} is damaged: {found[0]}{more}. {cure}")
    for record in files_in(state):
        damage = files.damage(store, record, thorough=True)
        if damage and store.checkpoint() == state:  # else a live run has replaced the file
            raise StoreError(
                f"the unfinished run is damaged: {damage}. `oocw2v clean --unfinished` drops it"
            )
    return len(names)


def _size(store: Store) -> int:
    return sum(path.stat().st_size for path in store.path.rglob("*") if path.is_file())


def clean(store: Store, *, unfinished: bool) -> tuple[list[str], int]:
    """Drop the previous generation, or else the unfinished run. Returns what went, and its size."""
    with store.writer():
        before, names, dropped = _size(store), store.generations(), []
        if len(names) > 1 and not unfinished:
            insist_on_whole(store, names[-1])
            store.keep_only(names[-1:])
            dropped.append("previous generation")
        if unfinished or not store.checkpoint():
            dropped += ["unfinished run"] * (unfinished and store.work.exists())
            store.drop_checkpoint()
        freed = max(0, before - _size(store))
        store.remove_if_empty()
    return dropped, freed


def rollback(store: Store) -> None:
    with store.writer():
        names = store.generations()
        if len(names) < 2:
            raise NotFoundError(f"{store.path} keeps no generation before its present one")
        if found := problems(store, names[-2], thorough=True):
            raise StoreError(f"the generation before is damaged, so nothing changed: {found[0]}")
        if state := store.checkpoint():
            raise StoreError(
                f"{store.path} has an unfinished {state['kind']}; finish it with `oocw2v resume`, "
                "or drop it with `oocw2v clean --unfinished`"
            )
        store.drop_checkpoint()
        store.keep_only(names[:-1])
