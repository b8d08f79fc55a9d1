"""A model directory described in plain values."""

from typing import Any

from oocw2v.store.directory import Store
from oocw2v.store.records import files_in, without_curve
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
    facts["dim"], facts["generations"] = facts["settings"]["dim"], len(kept)
    if state:
        facts["unfinished"] = {"kind": state.kind, "stage": state.stage, "trained": state.trained}
    return facts
