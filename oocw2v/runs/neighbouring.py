"""`neighbours`: a run beside its output. The model is only read."""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash

from oocw2v.base.disk import DiskArray, batches
from oocw2v.errors import Stopped, StoreError
from oocw2v.options import Resources
from oocw2v.search import joining
from oocw2v.search.scope import Scope
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal
from oocw2v.store.records import WORK_VERSION, Checkpoint
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.upkeep import damage_in_run

NEIGHBOURS = "neighbours"  # the kind of its run


@contextlib.contextmanager
def answers(
    model: Snapshot, join: joining.Join, out: Path, resources: Resources, control: Control
) -> Iterator[tuple[DiskArray, joining.Measured]]:
    """The work is kept until the block ends well, for the same call to carry on from."""
    request = [model.identity, model.served, join.space.is_spherical, join.top, join.target]
    request += map(_digest, (join.asking, join.scope))
    with _folder_for(out) as store, store.writer(create=True):
        state = _saved(store, request)
        if state:
            control.progress.say(f"carrying on from the checkpoint in {store.path}")
        else:
            store.drop_checkpoint()
            state = Checkpoint(secrets.token_hex(8), NEIGHBOURS, {}, version=WORK_VERSION)
            state.results["request"] = request
        journal = Journal(store, state, resources, control)
        with contextlib.closing(journal.work):
            store.write_checkpoint(state)
            found, measured = joining.joined(journal, join)
            journal.once("joined", lambda: None)  # writing them may fail, or be killed
            yield found, measured


def _digest(scope: Scope) -> str | int:
    if scope.is_first_rows:
        return len(scope)
    digest = xxhash.xxh3_64()
    for _, rows in batches(scope):
        digest.update(rows.tobytes())
    return digest.hexdigest()


def _saved(store: Store, request: list[Any]) -> Checkpoint | None:
    """Other work, or damaged work, is begun again."""
    with contextlib.suppress(StoreError):
        state = store.checkpoint()
        is_same = state and state.version == WORK_VERSION and state.results["request"] == request
        if state and is_same and not damage_in_run(store, state):
            return state
    return None


@contextlib.contextmanager
def _folder_for(out: Path) -> Iterator[Store]:
    if str(out) == "-" or (out.exists() and not out.is_file()):
        with tempfile.TemporaryDirectory(prefix="oocw2v-") as folder:
            try:
                yield Store(folder)
            except Stopped:
                raise Stopped("stopped; only work for a file can be carried on") from None
        return
    name = xxhash.xxh32_hexdigest(os.fsencode(out.name))
    store = Store(out.with_name(f".oocw2v-neighbours-{name}"))
    try:
        yield store
    except Stopped as stop:  # `resume` knows only the work inside a model
        raise Stopped(stop.args[0].partition(", or `")[0]) from None
    shutil.rmtree(store.root, ignore_errors=True)
