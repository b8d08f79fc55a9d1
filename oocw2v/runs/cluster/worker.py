"""The tasks. Each reads immutable files and writes new ones, so Dask may run it again."""

import contextlib
import copy
import functools
import hashlib
import json
import secrets
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

from oocw2v import methods
from oocw2v.backend import Tally
from oocw2v.base.budget import LEAST_TO_TRAIN, Budget
from oocw2v.base.disk import BUFFER, DiskArray, writing
from oocw2v.errors import ClusterError
from oocw2v.methods.common.method import prepared_data
from oocw2v.options import Resources, Settings
from oocw2v.paging.position import Done, Position
from oocw2v.paging.shards import Shards
from oocw2v.runs.cluster import changes
from oocw2v.runs.machine import Machine
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Unsaved
from oocw2v.store.records import Checkpoint, FileRecord
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.tables import SHARD_BYTES

CHANGES = "changes"  # a folder in the model's work folder
ByShard = dict[int, list[changes.Changes]]
_one_at_a_time = threading.Lock()  # the budget is for the whole process


@functools.cache
def fingerprint() -> str:
    """Of the installed source, since two checkouts can have one version number."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


class Order(NamedTuple):
    """What every task of a run is told."""

    root: Path
    run: str
    settings: Settings
    resources: Resources
    fingerprint: str


class Trained(NamedTuple):
    tokens: int
    tally: Tally
    changes: dict[str, ByShard]  # by table


def check(order: Order) -> str:
    """Returns the name of the back end that this worker trains on."""
    if order.fingerprint != fingerprint():
        raise ClusterError(
            f"a worker has another version of oocw2v ({fingerprint()}, not {order.fingerprint}); "
            "install the same one everywhere, and restart the workers"
        )
    if scratch := order.resources.scratch:
        with writing(scratch):
            scratch.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError, ValueError):
        if json.loads((order.root / "work/checkpoint.json").read_bytes())["run"] == order.run:
            return _machine(order).backend_name
    raise ClusterError(
        f"a worker cannot see {order.root}; put the model on storage that all of them share"
    )


@functools.lru_cache(1)
def _machine(order: Order) -> Machine:
    budget = Budget(order.resources.memory, whole_process=True)
    budget.require(LEAST_TO_TRAIN, "to train")
    machine = Machine(order.settings, order.resources, budget, lambda _: None)
    # To find its changes, each of two tables holds a second shard and two buffers.
    budget.total -= 2 * (SHARD_BYTES + 2 * BUFFER)
    return machine


def train(order: Order, state: Checkpoint, phase: int, stripes: range) -> Trained:
    with _one_at_a_time, contextlib.ExitStack() as stack:
        check(order)
        store, enter = Store(order.root), stack.enter_context
        scratch = enter(tempfile.TemporaryDirectory(prefix="oocw2v-", dir=order.resources.scratch))
        resources = order.resources.replace(scratch=Path(scratch))
        journal = Unsaved(store, copy.deepcopy(state), resources, Control())
        enter(contextlib.closing(journal.work))
        earlier = enter(Snapshot(store)) if state.kind == "update" else None
        data = enter(prepared_data(journal, earlier))
        schedule = methods.of(order.settings)(journal, data).phases[phase]
        records, tables = journal.cursor(f"training-{phase}", Position).tables, {}
        for name, layout in schedule.layouts.items():
            path = store.work / CHANGES / f"{name}-{secrets.token_hex(8)}"
            file = enter(DiskArray(path, changes.change_type(layout.width), write=True))
            table = changes.Recording(store, name, records[name], schedule, order.settings.seed)
            tables[name] = table.record_into(file)
        done = Done(stripes.start)
        _machine(order).train(journal, schedule, tables, Position(stripes.stop, done, records))
    tally = Tally(done.dropped, done.epochs[-1].examples, done.epochs[-1].loss)
    return Trained(done.offered, tally, {name: table.changes for name, table in tables.items()})


def merge(order: Order, shards: Shards, wanted: ByShard) -> dict[int, FileRecord]:
    """Write these shards anew, each with its changes."""
    folder, written = order.root / "work" / CHANGES, {}
    with _one_at_a_time:
        check(order)
        for number, places in wanted.items():
            values = shards.read(number)
            parts = (changes.read(folder, where, shards.width) for where in places)
            changes.merge(values, parts, shards.layout.sums)
            written[number] = shards.write(number, values)
    return written
