"""Checking a model, freeing its disk, and stepping back a generation."""

import secrets

from oocw2v.base.workspace import first_damaged
from oocw2v.errors import NotFoundError, Stopped, StoreError
from oocw2v.store import files
from oocw2v.store.commit import restate
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control
from oocw2v.store.records import Checkpoint, files_in, indexes_of
from oocw2v.store.snapshot import Snapshot, advice, insist_on_whole, problems


def verify(store: Store) -> int:
    """Read every file of the kept generations and of the checkpoint against its checksum.

    Returns the number of generations.
    """
    names = store.generations()
    for back in range(len(names)):
        name, lock = store.pin(back)
        with lock:
            _verify_generation(store, name, present=not back)
    store.refuse_lost_checkpoint()
    state = store.checkpoint()
    damage = state and damage_in_run(store, state)
    if damage and store.checkpoint() == state:  # else a live run has replaced the file
        raise StoreError(
            f"the unfinished run is damaged: {damage}. `oocw2v clean --unfinished` drops it"
        )
    return len(names)


def _verify_generation(store: Store, name: str, *, present: bool) -> None:
    found = problems(store, name, thorough=True)
    if found:
        more = f" ({len(found) - 1} more files are damaged)" if len(found) > 1 else ""
        which = str(store.path) if present else "the generation before the present one"
        cure = advice(store, name) if present else "`oocw2v clean` drops it"
        raise StoreError(f"{which} is damaged: {found[0]}{more}. {cure}")
    generation = store.generation(name)
    for record in files_in(indexes_of(generation)):
        damage = files.damage(store, record, thorough=True)
        if damage:
            cure = (
                f"`oocw2v index {store.path}` makes it anew"
                if present
                else "`oocw2v clean` drops it"
            )
            which = "the index" if present else "the index of the generation before the present one"
            raise StoreError(f"{which} is damaged: {damage}. No vector is harmed; {cure}")
    for record in files_in(generation):
        side = files.damaged_side(store, record)
        if side:
            raise StoreError(
                f"{side} is damaged or missing. It only makes checking quick, and no vector is "
                "harmed; `oocw2v clean` mends it"
            )


def damage_in_run(store: Store, state: Checkpoint) -> str | None:
    """What is wrong with the files that an unfinished run has made, if anything."""
    for record in files_in(state):
        damage = files.damage(store, record, thorough=True)
        if damage:
            return damage
    path = first_damaged(store.work, state.files)
    return f"{path} is not as it was at the last checkpoint" if path else None


def add_side_files(store: Store, control: Control) -> None:
    """Give a model from the first release the checksums of blocks, once. The caller is the writer.

    Without them, reading a row means hashing its whole file.
    """
    with Snapshot(store) as model:
        generation = model.generation  # this snapshot's own copy
        large = [record for record in files_in(generation) if record["bytes"] > files.SMALL]
        lacking = [record for record in large if "sums" not in record]
        if not lacking or store.checkpoint():
            return
        try:
            for number, record in enumerate(lacking):
                control.progress.update("checking", number / len(lacking))
                if control.stop_reason:
                    raise Stopped(f"stopped by {control.stop_reason}; {store.path} is unchanged")
                found = files.record_of(store, store.data / record["file"])
                if found["xxh3"] != record["xxh3"]:
                    insist_on_whole(store, model.name)
                record["sums"] = found["sums"]
            restate(model, {}, secrets.token_hex(8))
        finally:
            store.abandon_unsaved()


def size_of(store: Store) -> int:
    return sum(path.stat().st_size for path in store.path.rglob("*") if path.is_file())


def clean(store: Store, *, unfinished: bool) -> list[str]:
    """Drop the previous generation, or else the unfinished run. Returns what went."""
    with store.writer():
        names, dropped = store.generations(), []
        if unfinished and store.work.exists():
            dropped.append("unfinished run")
        if unfinished or not store.checkpoint():
            store.drop_checkpoint()
        if names and not unfinished:
            for record in files_in(insist_on_whole(store, names[-1])):
                if files.damaged_side(store, record) and not files.damage(
                    store, record, thorough=True
                ):
                    files.mend_side(store, record)
            store.keep_only(names[-1:])
            if len(names) > 1:
                dropped.append("previous generation")
        store.remove_if_empty()
    return dropped


def rollback(store: Store) -> None:
    """The caller is the writer."""
    names = store.generations()
    if len(names) < 2:
        raise NotFoundError(f"{store.path} keeps no generation before its present one")
    if found := problems(store, names[-2], thorough=True):
        raise StoreError(f"the generation before is damaged, so nothing changed: {found[0]}")
    state = store.checkpoint()
    if state:
        raise StoreError(
            f"{store.path} has an unfinished {state.kind}; finish it with `oocw2v resume`, "
            "or drop it with `oocw2v clean --unfinished`"
        )
    store.drop_checkpoint()
    store.keep_only(names[:-1])
