"""Where a run's counting and training are done: on this machine, or wherever a `Site` says."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Protocol

from oocw2v import engines, system
from oocw2v.backend import Backend, Task
from oocw2v.budget import Budget
from oocw2v.corpus.reading import BYTES_PER_WORKER
from oocw2v.journal import Journal, State
from oocw2v.paging import pagers, sizing
from oocw2v.paging.feed import Feed
from oocw2v.paging.shards import Shards
from oocw2v.settings import Resources, Settings
from oocw2v.text.decoding import LONGEST_RECORD
from oocw2v.training import loop
from oocw2v.training.methods import METHODS


class Site(Protocol):
    backend_name: str

    def counters(self, journal: Journal) -> contextlib.AbstractContextManager[tuple[Executor, int]]:
        """What counts chunks of text, and how many it takes at once."""

    def train(
        self, journal: Journal, feed: Feed, tables: Mapping[str, Shards], cursor: State
    ) -> None:
        """Bring the tables and the cursor to the feed's end."""


class Machine:
    """Made before any data is read, so that a back end or a budget is refused at once."""

    def __init__(
        self, settings: Settings, resources: Resources, budget: Budget, say: Callable[[str], None]
    ) -> None:
        self._settings, self._resources, self._budget = settings, resources, budget
        layouts = METHODS[settings.method].tables(settings)

        def check(backend: Backend) -> None:
            sizing.check_device(backend, layouts, resources.device_memory)

        before = system.resident_bytes()
        self.backend_name, self._backend = engines.choose(resources.backend, settings, check, say)
        if self._backend.device_bytes() is not None:
            budget.exempt_growth(before)
        budget.require(
            sizing.least_memory(self._backend, layouts), f"to train at --dim {settings.dim}"
        )
        self._sizes: sizing.Sizes | None = None

    @contextlib.contextmanager
    def counters(self, journal: Journal | None = None) -> Iterator[tuple[Executor, int]]:
        workers = max(
            1,
            min(
                self._resources.threads,
                (self._budget.free() - 20 * LONGEST_RECORD) // BYTES_PER_WORKER,
            ),
        )
        with ThreadPoolExecutor(workers, "oocw2v-read") as pool:
            yield pool, workers

    def _task(self, feed: Feed, slots: Mapping[str, int]) -> Task:
        shapes = {name: (slots[name], layout.width) for name, layout in feed.layouts.items()}
        settings, threads = self._settings, self._resources.threads
        sizes = settings.dim, settings.window, settings.negative
        return Task(settings.method, *sizes, threads, feed.hottest, shapes)

    def divide(self, feed: Feed) -> sizing.Sizes:
        before, backend = system.resident_bytes(), self._backend
        backend.open(self._task(feed, dict.fromkeys(feed.layouts, 1))).close()  # compile first
        if (device := sizing.device_room(backend, self._resources.device_memory)) is not None:
            self._budget.exempt_growth(before)
        return sizing.divide(feed, backend, self._resources.threads, self._budget.free(), device)

    def train(
        self, journal: Journal, feed: Feed, tables: Mapping[str, Shards], cursor: State
    ) -> None:
        sizes = self._sizes = self._sizes or self.divide(feed)
        pagers.settle(journal, feed, tables, sizes, cursor)
        with contextlib.closing(self._backend.open(self._task(feed, sizes.slots))) as session:
            pager: pagers.Pager = (
                pagers.Routed(journal, feed, tables, session, sizes, cursor)
                if sizes.page_rows
                else pagers.Resident(journal, feed, tables, session, sizes)
            )
            with contextlib.closing(pager):
                loop.train(journal, feed, pager, session, cursor)
