"""The one way that a model gets a new generation, whoever made its files."""

import datetime
import secrets
from collections.abc import Iterator, Mapping
from typing import Any, cast

from oocw2v.errors import NotFoundError, StoreError
from oocw2v.options import Settings
from oocw2v.store import files, metadata
from oocw2v.store.directory import Store
from oocw2v.store.records import (
    Generation,
    Indexes,
    IndexRecord,
    Segments,
    TableRecord,
    files_in,
    vital_files,
    without_curve,
)
from oocw2v.store.snapshot import Snapshot, insist_on_whole


def commit(
    store: Store,
    earlier: Snapshot | None,
    run: Mapping[str, Any],
    *,
    tables: Mapping[str, TableRecord],
    vectors: str,
    vocabulary: Segments,
    arrays: Mapping[str, Segments] = {},
    merged: Mapping[str, TableRecord] = {},
    indexes: Mapping[str, IndexRecord] = {},
    origin: Generation | None = None,
    name: str | None = None,
) -> None:
    """Make these files the model's present generation. The caller is the store's writer.

    It follows `earlier`, whose other tables and arrays it keeps; without one it starts a history.
    `run` is for the history, and has at least the kind, settings, data, tokens and words.
    `merged` has tables of `earlier` in fewer layers, for both generations to share.
    `indexes` are right for the new tables. None is kept unless it is among these.
    `origin` is another model's generation, whose history this goes on from. No generation is then
    kept before it, as one might hold the keys that it leaves out.
    `name` is that of the checkpoint which this completes.
    """
    before: Mapping[str, Any] = earlier.generation if earlier else {}
    kept = store.generations()
    if origin:
        before, kept = {**origin, "tables": {}, "arrays": {}}, []
    date = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    entry = {**run, "date": date, "added": run["words"] - before.get("words", 0)}
    generation = Generation(
        settings=before.get("settings", run["settings"]),
        words=run["words"],
        tokens=before.get("tokens", 0) + run["tokens"],
        vocabulary=vocabulary,
        tables={**before.get("tables", {}), **tables},
        vectors=vectors,
        arrays={**before.get("arrays", {}), **arrays},
        history=_trimmed([*before.get("history", []), entry]),
    )
    if indexes:
        generation["indexes"] = Indexes(runs=len(generation["history"]), tables=dict(indexes))
    if earlier and len(kept) > 1:
        _spare_the_last_good(earlier, kept[-2])
    new = {}
    if earlier and any(table != before["tables"][key] for key, table in merged.items()):
        new[secrets.token_hex(8)] = _restated(earlier, {"tables": {**before["tables"], **merged}})
    _publish(store, earlier, new | {name or secrets.token_hex(8): generation}, kept)


def _trimmed(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Only the first curve and the last are ever shown."""
    curved = [number for number, run in enumerate(history) if "curve" in run]
    between = set(curved[1:-1])
    return [without_curve(run) if number in between else run for number, run in enumerate(history)]


def _spare_the_last_good(present: Snapshot, older: str) -> None:
    """The older generation is about to go, so what only the present one has must be whole."""
    store = present.store
    try:
        shared = {record["file"] for record in files_in(store.generation(older))}
    except (StoreError, NotFoundError):
        return  # there is nothing to spare
    for record in vital_files(present.generation):
        if record["file"] not in shared and files.damage(store, record, thorough=True):
            insist_on_whole(store, present.name)


def restate(present: Snapshot, entries: Mapping[str, Any], name: str) -> None:
    """Replace the present generation by one in which these entries say the same another way."""
    store = present.store
    _publish(store, present, {name: _restated(present, entries)}, store.generations()[:-1])


def _restated(model: Snapshot, entries: Mapping[str, Any]) -> Generation:
    first_name = model.identity, len(model.generation["history"])
    return cast(Generation, {**model.generation, **entries, "first_name": first_name})


def _publish(
    store: Store, earlier: Snapshot | None, new: Mapping[str, Generation], kept: list[str]
) -> None:
    for generation in new.values():
        generation.pop("features", None)
        features = _features(generation)
        if features:
            generation["features"] = features
        for fault in filter(None, _faults(store, earlier, generation)):
            raise StoreError(f"{store.path} is unchanged, since its new state is damaged: {fault}")
    store.publish(kept, {f"{name}.json": generation for name, generation in new.items()})


def _features(generation: Generation) -> list[str]:
    tables = generation["tables"].values()
    lists = [generation["vocabulary"], *generation["arrays"].values()]
    lists += filter(None, (table.get("keys") for table in tables))
    used = {
        "compact": any("dtype" in table for table in tables),
        "own-keys": any("keys" in table for table in tables),
        "patches": any("patches" in table for table in tables),
        "segments": any(isinstance(entry, list) for entry in lists),
    }
    return Settings(**generation["settings"]).features() + [name for name in used if used[name]]


def _faults(store: Store, earlier: Snapshot | None, generation: Generation) -> Iterator[str | None]:
    """Values were checked as they were saved, and every kept file keeps its old checksum."""
    yield metadata.fault_in(generation)
    for record in vital_files(generation):
        yield files.damage(store, record)
    if not earlier:
        return
    if store.generations()[-1] != earlier.name:
        yield "another writer has changed it meanwhile"
    for name, table in earlier.generation["tables"].items():
        if generation["tables"][name]["rows"] < table["rows"]:
            yield f"the table {name!r} would lose rows"
