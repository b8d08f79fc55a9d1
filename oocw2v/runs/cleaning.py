"""`clean`: free a model's disk, and merge all its layers."""

import contextlib
import secrets
from typing import Any

from oocw2v.base.budget import LEAST_TO_TRAIN, Budget
from oocw2v.errors import SettingsError
from oocw2v.options import Resources
from oocw2v.runs.orders import order_of
from oocw2v.store import layers, merging, sorting, upkeep
from oocw2v.store.commit import restate
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal
from oocw2v.store.records import WORK_VERSION, Checkpoint, Segments, files_in
from oocw2v.store.scoped import Scoped
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.vocabulary import Vocabulary

MERGE = "merge"  # the kind of its run
MERGED = "layers of updates, by merging them"


def clean(
    store: Store, resources: Resources, budget: Budget, control: Control, *, unfinished: bool
) -> list[str]:
    """Returns what was dropped."""
    dropped = upkeep.clean(store, unfinished=unfinished)
    if store.exists() and store.generations() and not unfinished:
        with store.writer():
            upkeep.add_side_files(store, control)
            if merge(store, resources, budget, control):
                dropped.append(MERGED)
    return dropped


def merge(store: Store, resources: Resources, budget: Budget, control: Control) -> bool:
    """Begin a merge or carry one on, unless another run is unfinished. True if one was done."""
    state = store.checkpoint()
    with Snapshot(store) as model:
        if not layers.can_be_merged(model.generation) or (state and state.kind != MERGE):
            return False
        try:
            budget.require(LEAST_TO_TRAIN, "to merge the model's updates")
        except SettingsError as error:  # a smaller budget has always done for `clean`
            control.progress.warn(f"{error}. They are left as they are")
            return False
        if not state or state.version != WORK_VERSION or upkeep.damage_in_run(store, state):
            store.drop_checkpoint()
            size = sum(record["bytes"] for record in files_in(model.generation))
            if not merging.has_room(store, size, control.progress):
                return False
            settings = model.settings.stored()
            state = Checkpoint(secrets.token_hex(8), MERGE, settings, version=WORK_VERSION)
            state.stage = "merging"
        journal = Journal(store, state, resources, control)
        try:
            with contextlib.closing(journal.work):
                store.write_checkpoint(state)
                entries = _merged_entries(journal, model)
            restate(model, entries, state.run)
        finally:
            store.abandon_unsaved()
    store.sweep()  # now that nothing holds the layers
    return True


def _merged_entries(journal: Journal, model: Snapshot) -> dict[str, Any]:
    generation, tables = model.generation, {}
    vocabulary = _merged_keys(journal, generation["vocabulary"])
    for name, table in generation["tables"].items():
        tables[name] = merging.flattened(journal, name, table).copy()
        own_keys = table.get("keys")
        if own_keys:
            tables[name]["keys"] = _merged_keys(Scoped(journal, f"keys-{name}-"), own_keys)
    arrays = {name: _merged(journal, name, entry) for name, entry in generation["arrays"].items()}
    return {"vocabulary": vocabulary, "tables": tables, "arrays": arrays}


def _merged_keys(journal: Journal, entry: Segments) -> Segments:
    from oocw2v.corpus.numbering import merged_vocabulary  # brings in the compiler

    if not isinstance(entry, list):
        return entry
    with contextlib.closing(Vocabulary(journal.store, entry)) as vocabulary:
        return merged_vocabulary(journal, vocabulary)


def _merged(journal: Journal, name: str, entry: Segments) -> Segments:
    if not isinstance(entry, list):
        return entry

    def save() -> list[Segments]:
        order = order_of(name)
        if order:
            return [sorting.extended(journal, name, entry, [], order, whole=True)]
        return [layers.joined(journal.store, name, entry)]

    return journal.stage(f"array-{name}", list[Segments], save)[0]
