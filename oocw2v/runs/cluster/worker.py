"""What every task needs on a worker: its orders, its budget, and the right to go on."""

import contextlib
import copy
import functools
import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from oocw2v.backend import Session
from oocw2v.base import system
from oocw2v.base.budget import Budget
from oocw2v.base.disk import writing
from oocw2v.base.extras import require
from oocw2v.base.progress import Progress
from oocw2v.base.units import MIB, show_size
from oocw2v.errors import ClusterError
from oocw2v.options import Resources, Settings
from oocw2v.paging.schedule import Schedule
from oocw2v.paging.sizing import Sizes
from oocw2v.runs.machine import Machine
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal, Unsaved
from oocw2v.store.records import Checkpoint

DASK_BYTES = 64 * MIB  # that a worker has resident before it does anything
LIMIT_SHARE = 0.7  # of Dask's memory limit. At 0.8 it pauses a worker, and at 0.95 it kills it

distributed = require("distributed", "dask", "--cluster")
one_at_a_time = threading.RLock()  # the budget is for the whole process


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


class Said(Progress):
    """Keeps a task's messages, for the client to pass on."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[str, bool]] = []  # each, and whether it is a warning
        self.stage: tuple[str, float | None] | None = None

    def update(self, stage: str, share: float | None, *_: float, **__: float) -> None:
        self.stage = stage, share

    def say(self, message: str) -> None:
        self.lines.append((message, False))

    def warn(self, message: str) -> None:
        self.lines.append((message, True))


class TaskJournal(Unsaved):
    """It has its own copy of the state, since Dask may run the task again."""

    def __init__(
        self, store: Store, state: Checkpoint, resources: Resources, control: Control
    ) -> None:
        super().__init__(store, copy.deepcopy(state), resources, control)

    def due(self, unsaved_bytes: int = 0) -> bool:
        insist_on_being_wanted()
        return False

    def poll(self, save: Callable[[], None] = lambda: None) -> None:
        insist_on_being_wanted()


class _WorkerBudget(Budget):
    """It leaves room for Dask in all that is required of it, and keeps under Dask's limit."""

    def __init__(self, memory: str | int | None, limit: int | None) -> None:
        super().__init__(memory, whole_process=True)
        self._limit = limit
        if limit:
            self.total = min(self.total, int(LIMIT_SHARE * limit))

    def require(self, least: int, purpose: str) -> None:
        least += DASK_BYTES
        if self._limit and LIMIT_SHARE * self._limit < least:
            raise ClusterError(
                f"a worker's memory limit of {show_size(self._limit)} is too small {purpose}; "
                f"start the workers with at least {show_size(least / LIMIT_SHARE)}"
            )
        super().require(least, f"{purpose} on a cluster's worker")


class Worker(Machine):
    """This process, as one run uses it."""

    def __init__(self, order: Order) -> None:
        _check(order)
        system.share_one_heap()
        dask = distributed.get_worker()
        self.store, self.settings = Store(order.root), order.settings
        self.resources = order.resources.replace(threads=dask.state.nthreads)
        self.scratch = order.resources.scratch or Path(dask.local_directory).absolute()
        self.budget = _WorkerBudget(order.resources.memory, dask.memory_manager.memory_limit)
        super().__init__(order.settings, self.resources, self.budget, lambda _: None)

    def journal(self, state: Checkpoint, said: Said | None = None) -> Journal:
        return TaskJournal(self.store, state, self.resources, Control(said or Said()))

    def divide_leaving(self, schedule: Schedule, hot: Mapping[str, int]) -> Sizes:
        """If it must page, then each table has so many more slots, which the pager leaves alone."""
        held = sum(
            self._backend.row_bytes(schedule.layouts[name].width) * hot[name] for name in hot
        )
        self.budget.outside -= held  # so that they count as used already
        try:
            sizes = self.divide(schedule)
        finally:
            self.budget.outside += held
        if not sizes.page_rows:
            return sizes
        return sizes._replace(slots={n: sizes.slots[n] + hot[n] for n in hot}, reserved=hot)

    def session(self, schedule: Schedule, sizes: Sizes) -> Session:
        return self._backend.open(self._task(schedule, sizes.slots, sizes.spare_bytes))


def _check(order: Order) -> None:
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
            return
    raise ClusterError(
        f"a worker cannot see {order.root}; put the model on storage that all of them share"
    )


_for_run = functools.lru_cache(1)(Worker)


@contextlib.contextmanager
def working(order: Order) -> Iterator[Worker]:
    """Every task runs inside this."""
    with one_at_a_time:
        insist_on_being_wanted()
        yield _for_run(order)


def backend_name(order: Order) -> str:
    with working(order) as here:
        return here.backend_name


def insist_on_being_wanted() -> None:
    """Dask cannot stop a task whose client has gone, and by now another may own the run."""
    dask = distributed.get_worker()
    task = dask.state.tasks.get(dask.get_current_task())
    if not task or task.state == "cancelled" or dask.status.name in ("closing", "closed"):
        raise distributed.Reschedule  # an error could reach a client that still wants the result
