"""The tasks. Each reads immutable files and writes new ones, so Dask may run it again."""

import contextlib
import copy
import functools
import hashlib
import json
import math
import secrets
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from oocw2v import methods
from oocw2v.backend import Tally
from oocw2v.base.arrays import Array, spans
from oocw2v.base.budget import LEAST_TO_TRAIN, Budget
from oocw2v.base.disk import BUFFER, DiskArray, writing
from oocw2v.errors import ClusterError
from oocw2v.methods.common.method import prepared_data
from oocw2v.options import Resources, Settings
from oocw2v.paging.schedule import Schedule
from oocw2v.paging.shards import Shards
from oocw2v.runs import loop
from oocw2v.runs.cluster import changes
from oocw2v.runs.machine import Machine
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal, State
from oocw2v.store.records import FileRecord
from oocw2v.store.snapshot import Snapshot

CHANGES = "changes"  # a folder in the model's work folder
Spans = dict[int, list[tuple[int, int]]]  # where in a file each shard's changes lie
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
    files: dict[str, tuple[str, Spans]]  # by table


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
    (budget := Budget(order.resources.memory, whole_process=True)).require(
        LEAST_TO_TRAIN, "to train"
    )
    return Machine(order.settings, order.resources, budget, lambda _: None)


class _Borrowed(Store):
    """Only the client records checkpoints."""

    def write_checkpoint(self, state: dict[str, Any]) -> None:
        pass


class _Until:
    """The feed, ending early."""

    def __init__(self, schedule: Schedule, end: int) -> None:
        self._schedule, self.stripes = schedule, end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._schedule, name)


def train(order: Order, state: State, start: int, end: int) -> Trained:
    with _one_at_a_time, contextlib.ExitStack() as stack:
        check(order)
        store, state, enter = _Borrowed(order.root), copy.deepcopy(state), stack.enter_context
        scratch = Path(
            enter(tempfile.TemporaryDirectory(prefix="oocw2v-", dir=order.resources.scratch))
        )
        never: Any = {"max_time": math.inf, "checkpoint_every": math.inf}
        journal = Journal(
            store, state, order.resources.replace(scratch=scratch, **never), Control()
        )
        enter(contextlib.closing(journal.work))
        earlier = enter(Snapshot(store)) if state["kind"] == "update" else None
        method = methods.load(order.settings.method)(
            journal, enter(prepared_data(journal, earlier))
        )
        cursor, tables = journal.cursor("training"), {}
        for name, layout in method.layouts.items():
            path = store.work / CHANGES / f"{name}-{secrets.token_hex(8)}"
            file = enter(DiskArray(path, changes.change_type(layout.width), write=True))
            table = changes.Recording(
                store, name, cursor["tables"][name], layout, method.rows, order.settings.seed
            )
            tables[name] = table.record_into(file)
        epochs = [[0.0, 0] for _ in range(start // method.epoch_stripes + 1)]
        done = cursor["done"] = loop.new_progress() | {"stripes": start, "epochs": epochs}
        part: Any = _Until(method, end)
        _machine(order).train(journal, part, tables, cursor)
    loss, examples = done["epochs"][-1]
    files = {name: (table.file.path.name, table.spans) for name, table in tables.items()}
    return Trained(done["offered"], Tally(done["dropped"], examples, loss), files)


def merge(
    order: Order, shards: Shards, wanted: Mapping[int, list[tuple[str, int, int]]]
) -> dict[int, FileRecord]:
    """Write these shards anew, each with the changes in its (file, start, end)."""
    dtype, folder = changes.change_type(shards.width), order.root / "work" / CHANGES

    def read(parts: list[tuple[str, int, int]]) -> Iterator[Array]:
        for name, first, last in parts:
            with DiskArray(folder / name, dtype, last) as file:
                for start, end in spans(last - first, BUFFER // dtype.itemsize):
                    yield file.read(first + start, first + end)

    written = {}
    with _one_at_a_time:
        check(order)
        for number, parts in wanted.items():
            changes.merge(values := shards.read(number), read(parts), shards.layout.sums)
            written[number] = shards.write(number, values)
    return written
