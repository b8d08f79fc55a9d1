"""A model directory described in plain values."""

from typing import Any

from oocw2v.store.directory import Store
from oocw2v.store.records import IndexRecord, files_in, indexes_of, without_curve
from oocw2v.store.snapshot import Snapshot


def describe(store: Store) -> dict[str, Any]:
    """The present generation, or failing one, what the unfinished run has found so far."""
    kept, state = store.generations(), store.checkpoint()
    facts: dict[str, Any] = {"finished": state is None}
    if state and not kept:
        facts |= {"words": state.words, "tokens": state.tokens, "settings": state.settings}
        facts |= {"bytes": 0, "history": []}
    else:
        with Snapshot(store) as model:
            generation: Any = model.generation
        facts |= {name: generation[name] for name in ("words", "tokens", "settings")}
        if "documents" in generation["tables"]:
            facts["documents"] = generation["tables"]["documents"]["rows"]
        elif model.embedded:
            facts["documents"] = generation["words"]
        facts["bytes"] = sum(record["bytes"] for record in files_in(generation))
        facts["history"] = list(map(without_curve, generation["history"]))
        indexes = {name: _index(each) for name, each in indexes_of(generation).items()}
        if indexes:
            facts["indexes"] = indexes
    facts["dim"], facts["generations"] = facts["settings"]["dim"], len(kept)
    if state:
        facts["unfinished"] = {"kind": state.kind, "stage": state.stage, "trained": state.trained}
    return facts


def indexes(store: Store, table: str | None = None) -> dict[str, Any]:
    """Each table's figures, and the `recall` of this one, or else of the one that look-ups use."""
    with Snapshot(store) as model:
        figures = {name: _index(each) for name, each in indexes_of(model.generation).items()}
    return {"recall": figures.get(table or model.served, {}).get("recall"), "indexes": figures}


def _index(record: IndexRecord) -> dict[str, Any]:
    return {
        "recall": record["recall"],
        "share_read": record["share_read"],
        "layers": len(record["layers"]),
        "bytes": sum(each["bytes"] for each in files_in(record)),
    }
