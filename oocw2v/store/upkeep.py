"""Checking a model, freeing its disk, and stepping back a generation."""

from oocw2v.errors import NotFoundError, StoreError
from oocw2v.store import files
from oocw2v.store.directory import Store
from oocw2v.store.records import files_in
from oocw2v.store.snapshot import advice, problems
from oocw2v.units import show_size


def verify(store: Store) -> str:
    """Read every file of the kept generations and of the checkpoint against its checksum."""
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
        if (
            found_one := files.damage(store, record, thorough=True)
        ) and store.checkpoint() == state:
            raise StoreError(
                f"the unfinished run is damaged: {found_one}. `oocw2v clean --unfinished` drops it"
            )
    return f"{store.path} is whole: {len(names)} kept generation{'s' * (len(names) != 1)} checked"


def _size(store: Store) -> int:
    return sum(path.stat().st_size for path in store.path.rglob("*") if path.is_file())


def clean(store: Store, *, unfinished: bool) -> list[str]:
    """Drop the previous generation, or else the unfinished run. Says what it did, in lines."""
    with store.writer():
        before, names, said = _size(store), store.generations(), []
        if names and not unfinished and (found := problems(store, names[-1])):
            raise StoreError(f"{store.path} is damaged: {found[0]}. {advice(store, names[-1])}")
        if unfinished or not store.checkpoint():
            said += ["dropped the unfinished run"] * (unfinished and store.work.exists())
            store.drop_checkpoint()
        else:
            said.append("kept the unfinished run; --unfinished drops it")
        if len(names) > 1 and not unfinished:
            store.keep_only(names[-1:])
            said.append("dropped the previous generation, which diff and rollback need")
        said.append(f"freed {show_size(max(0, before - _size(store)))}")
        store.remove_if_empty()
    return said


def rollback(store: Store) -> None:
    with store.writer():
        names = store.generations()
        if len(names) < 2:
            raise NotFoundError(f"{store.path} keeps no generation before its present one")
        if found := problems(store, names[-2]):
            raise StoreError(f"the generation before is damaged, so nothing changed: {found[0]}")
        if state := store.checkpoint():
            raise StoreError(
                f"{store.path} has an unfinished {state['kind']}; finish it with `oocw2v resume`, "
                "or drop it with `oocw2v clean --unfinished`"
            )
        store.drop_checkpoint()
        store.keep_only(names[:-1])
