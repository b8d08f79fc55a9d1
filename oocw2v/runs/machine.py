"""This machine, as it counts and trains: its back end, its threads and its budget."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor

from oocw2v import methods
from oocw2v.backend import Backend, Task
from oocw2v.base import system
from oocw2v.base.budget import LEAST_FOR_MANY_KERNELS, Budget
from oocw2v.corpus.reading import BYTES_PER_WORKER
from oocw2v.errors import BackendError
from oocw2v.options import Resources, Settings
from oocw2v.paging import pagers, sizing
from oocw2v.paging.position import Position
from oocw2v.paging.schedule import Schedule
from oocw2v.paging.shards import Shards
from oocw2v.runs import backends, loop
from oocw2v.sources import limits
from oocw2v.store.journal import Journal


def report(journal: Journal, schedule: Schedule, position: Position, step: loop.Step) -> None:
    """Add a step to what is done, and let the user know."""
    done, stage = position.done, "settling" if position.phase else "training"
    loss = loop.add_step(done, step, schedule)
    share = step.end / schedule.stripes
    journal.state.stage, journal.state.trained = "training", 1.0 if position.phase else share
    journal.control.pages += 1
    epochs = schedule.stripes // schedule.epoch_stripes
    journal.progress.update(stage, share, done.offered, loss, epochs)


def _extras(settings: Settings) -> list[str]:
    """What brings kernels of its own to compile."""
    chosen = {
        "doc2vec": settings.has_documents,
        "--subwords": settings.subwords,
        "--hs": settings.hs,
        "--phrases": settings.phrases,
    }
    return [name for name, value in chosen.items() if value]


class Machine:
    """Made before any data is read, so that a back end or a budget is refused at once."""

    def __init__(
        self, settings: Settings, resources: Resources, budget: Budget, say: Callable[[str], None]
    ) -> None:
        self._settings, self._resources, self._budget = settings, resources, budget
        layouts = methods.of(settings).tables(settings)

        def check(backend: Backend) -> None:
            if settings.fixed_windows and not getattr(backend, "fixed_windows", False):
                raise BackendError("this back end has no fixed windows; pass --backend numba")
            sizing.check_device(backend, layouts, resources.device_memory)

        before = system.resident_bytes()
        self.backend_name, self._backend = backends.choose(resources.backend, settings, check, say)
        if self._backend.device_bytes() is not None:
            budget.exempt_growth(before)
        self._least = sizing.least_memory(self._backend, layouts)
        if len(extras := _extras(settings)) > 1:
            self._least = max(self._least, LEAST_FOR_MANY_KERNELS)
            budget.require(self._least, f"for {' with '.join(extras)}")
        budget.require(self._least, f"to train at --dim {settings.dim}")
        self._sizes: dict[str, sizing.Sizes] = {}  # by kernel

    @contextlib.contextmanager
    def counters(self) -> Iterator[tuple[Executor, int]]:
        workers = max(
            1,
            min(
                self._resources.threads,
                (self._budget.free() - limits.reserve(self._budget.total)) // BYTES_PER_WORKER,
            ),
        )
        with ThreadPoolExecutor(workers, "oocw2v-read") as pool:
            yield pool, workers

    def _task(self, schedule: Schedule, slots: Mapping[str, int], spare_bytes: int = 0) -> Task:
        shapes = {name: (slots[name], layout.width) for name, layout in schedule.layouts.items()}
        settings, threads = self._settings, self._resources.threads
        sizes = settings.dim, settings.window, settings.negative
        rest = schedule.hottest, shapes, spare_bytes
        return Task(schedule.kernel, *sizes, threads, *rest, fixed_windows=settings.fixed_windows)

    def divide(self, schedule: Schedule) -> sizing.Sizes:
        before, backend = system.resident_bytes(), self._backend
        if schedule.kernel not in backend.methods:  # an update's second phase has the plain one
            raise BackendError(
                f"the {self.backend_name} back end cannot train {schedule.kernel}, which this run "
                "also needs; carry on with another --backend"
            )
        # With subwords, only the text can tell how many rows a stripe names.
        least = sizing.least_memory(backend, schedule.layouts)
        if least > self._least:
            self._budget.require(least, "for the n-grams of this text's longest words")
        tiny = self._task(schedule, dict.fromkeys(schedule.layouts, 1))
        backend.open(tiny).close()  # compile first
        device = sizing.device_room(backend, self._resources.device_memory)
        if device is not None:
            self._budget.exempt_growth(before)
        return sizing.divide(
            schedule, backend, self._resources.threads, self._budget.free(), device
        )

    def train(
        self, journal: Journal, schedule: Schedule, tables: Mapping[str, Shards], position: Position
    ) -> None:
        if schedule.kernel not in self._sizes:
            self._sizes[schedule.kernel] = self.divide(schedule)
        sizes = self._sizes[schedule.kernel]
        pagers.settle(journal, tables, sizes, position)
        if position.finished:
            return
        stripes = range(position.done.stripes, position.end)
        each_step = functools.partial(report, journal, schedule, position)
        kind = pagers.Routed if sizes.page_rows else pagers.Resident
        task = self._task(schedule, sizes.slots, sizes.spare_bytes)
        with contextlib.closing(self._backend.open(task)) as session:
            pager = kind(journal, schedule, tables, session, sizes, position)
            with contextlib.closing(pager):
                loop.train(stripes, pager, session, journal.due, each_step)
