"""`index`: a run that adds search indexes to the present generation."""

import contextlib
import secrets
from typing import Any

from oocw2v.errors import NotFoundError, SettingsError, StoreError
from oocw2v.options import Resources
from oocw2v.search import building, spaces
from oocw2v.search.trials import USUAL_RECALL
from oocw2v.store import upkeep
from oocw2v.store.commit import restate
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal
from oocw2v.store.records import WORK_VERSION, Checkpoint, Indexes, IndexRecord, indexes_of
from oocw2v.store.scoped import Scoped
from oocw2v.store.snapshot import Snapshot

INDEX = "index"  # the kind of its run


def build(
    store: Store, resources: Resources, control: Control, target: float | None, only: str | None
) -> None:
    """Index each table that can be searched, or `only` one. What is as wanted already stays."""
    with store.writer():
        upkeep.add_side_files(store, control)
        with Snapshot(store) as model:
            names = [only] if only else _searchable(model)
            if target is None:
                present = indexes_of(model.generation).values()
                target = next((record["target"] for record in present), USUAL_RECALL)
            _build(model, resources, control, {"target": target, "tables": names})
        store.sweep()  # now that nothing holds an index that was replaced


def resume(store: Store, resources: Resources, control: Control, state: Checkpoint) -> None:
    """The caller is the store's writer."""
    with Snapshot(store) as model:
        _build(model, resources, control, state.results["request"])
    store.sweep()


def _searchable(model: Snapshot) -> list[str]:
    tables = model.generation["tables"]
    names = [model.generation["vectors"], *(name for name in tables if tables[name].get("keys"))]
    return [*names, spaces.OUTPUT] if spaces.can_predict(tables, model.settings) else names


def _build(
    model: Snapshot, resources: Resources, control: Control, request: dict[str, Any]
) -> None:
    store, target, indexes = model.store, request["target"], indexes_of(model.generation)
    state = _unfinished(store)
    control.progress.update("checking", None)
    whole = {name: each for name, each in indexes.items() if building.is_whole(store, each)}
    done = [name for name, each in whole.items() if _is_as_wanted(each, target)]
    names = [name for name in request["tables"] if name not in done]
    if not names:
        store.drop_checkpoint()
        control.progress.say(f"{store.path} is already indexed; all done")
        return
    if state and _carries_on(store, state, request):
        control.progress.say(f"carrying on from the checkpoint in {store.path}")
    else:
        store.drop_checkpoint()
        settings = model.settings.stored()
        state = Checkpoint(secrets.token_hex(8), INDEX, settings, version=WORK_VERSION)
        state.stage, state.results = "indexing", {"request": request}
    journal = Journal(store, state, resources, control)
    try:
        with contextlib.closing(journal.work):
            store.write_checkpoint(state)
            for name in names:
                space, scoped = spaces.space_in(model, name), Scoped(journal, f"{name}-")
                whole[name] = building.built(scoped, space, target, whole.get(name))
        restate(model, {"indexes": _stamped(model, whole)}, state.run)
    finally:
        store.abandon_unsaved()


def _is_as_wanted(record: IndexRecord, target: float) -> bool:
    return len(record["layers"]) == 1 and record["target"] == target


def _unfinished(store: Store) -> Checkpoint | None:
    state = store.checkpoint()
    if state and state.kind != INDEX:
        raise SettingsError(
            f"{store.path} has an unfinished {state.kind}. Finish it with `oocw2v resume "
            f"{store.path}`, or drop it with `oocw2v clean {store.path} --unfinished`"
        )
    return state


def _carries_on(store: Store, state: Checkpoint, request: dict[str, Any]) -> bool:
    is_same = state.version == WORK_VERSION and state.results["request"] == request
    return is_same and not upkeep.damage_in_run(store, state)


def _stamped(model: Snapshot, indexes: dict[str, IndexRecord]) -> Indexes:
    return Indexes(runs=len(model.generation["history"]), tables=indexes)


def drop(store: Store, only: str | None = None) -> None:
    """Remove every table's index, or `only` one's."""
    with store.writer():
        _unfinished(store)
        with Snapshot(store) as model:
            indexes = indexes_of(model.generation)
            kept = {name: each for name, each in indexes.items() if only and name != only}
            if kept != indexes:
                restate(model, {"indexes": _stamped(model, kept)}, secrets.token_hex(8))
        store.drop_checkpoint()


def rollback(store: Store) -> None:
    """An index that was built after the last update goes back with the model."""
    with store.writer(), contextlib.ExitStack() as stack:
        later = None
        with contextlib.suppress(StoreError, NotFoundError):  # damage is a reason to go back
            later = stack.enter_context(Snapshot(store))
        upkeep.rollback(store)
        if later:
            with contextlib.suppress(StoreError):  # then searches are exact
                _carry_back(later)
        stack.close()
        store.drop_checkpoint()


def _carry_back(later: Snapshot) -> None:
    with Snapshot(later.store) as model:
        generation = model.generation
        is_sequel = later.generation["history"][0] == generation["history"][0]
        if indexes_of(generation) or not indexes_of(later.generation) or not is_sequel:
            return
        with building.aside(model.store) as journal:
            indexes = building.carried_back(journal, later, model)
        restate(model, {"indexes": _stamped(model, indexes)}, secrets.token_hex(8))
