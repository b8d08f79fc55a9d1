"""A model directory described in plain values."""

from typing import Any

from oocw2v.store.directory import Store
from oocw2v.store.records import files_in
from oocw2v.store.snapshot import Snapshot


def describe(store: Store) -> dict[str, Any]:
    """The present generation, or failing one, what the unfinished run has found so far."""
    kept, state = store.generations(), store.checkpoint()
    results = state.get("results", {}) if state else {}
    facts: dict[str, Any] = {"finished": state is None}
    if state and not kept:
        facts |= {
            "words": results.get("numbering", {}).get("words", 0),
            "tokens": results.get("reading", {}).get("tokens", 0),
            "settings": state["settings"],
            "bytes": 0,
            "history": [],
        }
    else:
        with Snapshot(store) as model:
            generation: Any = model.generation
        facts |= {name: generation[name] for name in ("words", "tokens", "settings")}
        facts["bytes"] = sum(record["bytes"] for record in files_in(generation))
        facts["history"] = [
            {name: value for name, value in entry.items() if name != "curve"}
            for entry in generation["history"]
        ]
    facts["dim"], facts["generations"] = facts["settings"]["dim"], len(kept)
    if state:
        curve = state.get("cursors", {}).get("training", {}).get("done", {}).get("curve")
        stage = "training" if curve else "preparing" if "reading" in results else "reading"
        share = curve[-1][0] if curve else 0.0
        facts["unfinished"] = {"kind": state["kind"], "stage": stage, "trained": share}
    return facts
