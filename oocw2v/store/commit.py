"""The one way that a model gets a new generation, whoever made its files."""

import datetime
import secrets
from collections.abc import Mapping
from typing import Any

from oocw2v.errors import StoreError
from oocw2v.options import Settings
from oocw2v.store import files, metadata
from oocw2v.store.directory import Store
from oocw2v.store.records import FileRecord, Generation, TableRecord, files_in
from oocw2v.store.snapshot import Snapshot


def commit(
    store: Store,
    earlier: Snapshot | None,
    run: Mapping[str, Any],
    *,
    tables: Mapping[str, TableRecord],
    vectors: str,
    vocabulary: FileRecord,
    arrays: Mapping[str, FileRecord] = {},
    name: str | None = None,
) -> None:
    """Make these files the model's present generation. The caller is the store's writer.

    It follows `earlier`, whose other tables and arrays it keeps; without one it starts a history.
    `run` is for the history, and has at least the kind, settings, data, tokens and words.
    `name` is that of the checkpoint which this completes.
    """
    before: Mapping[str, Any] = earlier.generation if earlier else {}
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
        history=[*before.get("history", []), entry],
    )
    features = _features(generation)
    if features:
        generation["features"] = features
    _check(store, earlier, generation)
    store.publish(name or secrets.token_hex(8), generation)


def _features(generation: Generation) -> list[str]:
    features = Settings(**generation["settings"]).features()
    if any("keys" in table for table in generation["tables"].values()):
        features.append("own-keys")
    return features


def refuse_if_overtaken(earlier: Snapshot) -> None:
    if earlier.store.generations()[-1:] != [earlier.name]:
        raise StoreError(
            f"{earlier.store.path} has been changed since it was opened, so nothing was "
            "committed; work on a copy of the model"
        )


def _check(store: Store, earlier: Snapshot | None, generation: Generation) -> None:
    """Values were checked as they were saved, and every kept file keeps its old checksum."""
    faults = [metadata.fault_in(generation)]
    faults += [files.damage(store, record) for record in files_in(generation)]
    if earlier:
        refuse_if_overtaken(earlier)
        for name, table in earlier.generation["tables"].items():
            if generation["tables"][name]["rows"] < table["rows"]:
                faults.append(f"the table {name!r} would lose rows")
    for fault in filter(None, faults):
        raise StoreError(f"{store.path} is unchanged, since its new state is damaged: {fault}")
