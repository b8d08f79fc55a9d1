"""The commands that look after a model directory."""

import json
from typing import Annotated

import typer

from oocw2v import backend
from oocw2v.base import system
from oocw2v.base.budget import LEAST_TO_READ, LEAST_TO_TRAIN, Budget
from oocw2v.cli import wording
from oocw2v.cli.options import Json, Memory, ModelPath
from oocw2v.query import drift
from oocw2v.runs import backends
from oocw2v.store import upkeep
from oocw2v.store.directory import Store
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.status import describe

app = typer.Typer()


def _store(model: ModelPath, memory: str | None) -> Store:
    Budget(memory).require(LEAST_TO_READ, "to read a model")
    return Store(model)


@app.command()
def info(model: ModelPath, memory: Memory = None, as_json: Json = False) -> None:
    """Show a model's settings, size, state and history.

    Example: oocw2v info news.model
    """
    facts = describe(_store(model, memory))
    print(json.dumps(facts) if as_json else wording.information(model, facts))


@app.command()
def verify(model: ModelPath, memory: Memory = None, as_json: Json = False) -> None:
    """Check every file against its checksum.

    Example: oocw2v verify news.model
    """
    checked = upkeep.verify(_store(model, memory))
    whole = f"{model} is whole: {wording.counted(checked, 'kept generation')} checked"
    print(json.dumps({"whole": True, "generations": checked}) if as_json else whole)


@app.command()
def clean(
    model: ModelPath,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Drop the unfinished run instead.")
    ] = False,
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Free disk by dropping the previous generation and any leftovers.

    Example: oocw2v clean news.model
    """
    dropped, freed = upkeep.clean(_store(model, memory), unfinished=unfinished)
    facts = {"dropped": dropped, "freed_bytes": freed}
    print(json.dumps(facts) if as_json else wording.cleaning(dropped, freed))


@app.command()
def doctor(memory: Memory = None, as_json: Json = False) -> None:
    """Check each back end against the reference, and print its speed or the cure.

    Example: oocw2v doctor
    """
    Budget(memory).require(LEAST_TO_TRAIN, "to try the back ends")
    found = [backends.examine(name, system.usable_cpus()) for name in backend.installed()]
    print(json.dumps({"backends": found}) if as_json else "\n".join(map(wording.health, found)))
    if not any(each["works"] for each in found if each["backend"] != "numpy"):
        raise typer.Exit(1)


@app.command()
def diff(
    model: ModelPath,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="Keys in each list.")] = 10,
    memory: Memory = None,
    as_json: Json = False,
) -> None:
    """Show the keys that the last update added, and those that it moved most.

    Example: oocw2v diff news.model --top 20
    """
    store = _store(model, memory)
    with Snapshot(store) as now, Snapshot(store, 1) as before:
        facts = drift.difference(now, before, top)
    print(json.dumps(facts) if as_json else wording.difference(facts))


@app.command()
def rollback(model: ModelPath, memory: Memory = None, as_json: Json = False) -> None:
    """Return to the generation before the last update.

    Example: oocw2v rollback news.model
    """
    upkeep.rollback(store := _store(model, memory))
    facts = describe(store)
    back = f"{model} is back at its generation of {facts['history'][-1]['date']}"
    print(json.dumps(facts) if as_json else f"{back}, with {facts['words']:,} words")
