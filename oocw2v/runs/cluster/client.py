"""The client's side: hand out stripes, then hand out the merging. No row passes through here."""

import contextlib
import copy
import functools
import itertools
import math
import shutil
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Executor
from importlib import metadata
from typing import Any

from oocw2v.backend import Tally
from oocw2v.base.arrays import spans
from oocw2v.base.budget import Budget
from oocw2v.base.disk import writing
from oocw2v.base.extras import require
from oocw2v.corpus.chunks import CHUNK_BYTES
from oocw2v.errors import ClusterError, Error
from oocw2v.options import Resources, Settings
from oocw2v.paging import pagers, sizing
from oocw2v.paging.position import Position
from oocw2v.paging.schedule import Schedule, epoch_end
from oocw2v.paging.shards import Shards
from oocw2v.runs import loop, machine
from oocw2v.runs.cluster import worker
from oocw2v.runs.cluster.task import Task
from oocw2v.store.journal import Journal

MERGES = 15  # in a run, for each worker: the more there are, the sooner they drift apart
MOST_TOKENS = 1 << 30  # for each thread of a task: a few minutes, all that a kill may lose
CONNECT_SECONDS = 5

distributed = require("distributed", "dask", "--cluster")
_LOST = (
    OSError,
    TimeoutError,
    CancelledError,
    distributed.KilledWorker,
    distributed.client.ClosedClientError,
)


@contextlib.contextmanager
def connected(address: Any, resources: Resources, budget: Budget) -> Iterator["Cluster"]:
    """`address` may be the caller's own `Client`, which is left open."""
    if isinstance(address, distributed.Client):
        yield Cluster(address, resources, budget)
        return
    try:
        if not address:  # Dask would start a cluster of its own
            raise ValueError("the address is empty")
        with warnings.catch_warnings(action="ignore"):  # versions are checked for each worker
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise ClusterError(
            f"cannot reach a Dask scheduler at {address!r} ({error}); give the address that it "
            "prints, such as tcp://HOST:8786"
        ) from None
    try:
        yield Cluster(client, resources, budget)
    finally:
        with contextlib.suppress(*_LOST):
            client.close(timeout=CONNECT_SECONDS)


class Cluster:
    backend_name = "cluster"

    def __init__(self, client: Any, resources: Resources, budget: Budget) -> None:
        self._client, self._resources, self._budget = client, resources, budget
        self._checked: set[str] = set()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except _LOST as error:
            raise ClusterError(
                f"the cluster failed ({str(error) or type(error).__name__}). The last checkpoint "
                "is safe: run the same command again, with or without --cluster"
            ) from error

    def _workers(self, journal: Journal) -> dict[str, worker.Order]:
        """Those there now, each with its orders. Workers may come and go during a run."""
        for waited in itertools.count():
            if threads := self._client.nthreads():
                break
            if not waited:
                journal.progress.say("waiting for the cluster's first worker")
            journal.tick()
            time.sleep(0.2)
        state, orders = journal.state, {}
        for address, count in sorted(threads.items()):
            resources = self._resources.replace(threads=count, cluster=None)
            facts = journal.store.root, state.run, Settings(**state.settings), resources
            orders[address] = worker.Order(*facts, worker.fingerprint())
        if new := [
            (address, order) for address, order in orders.items() if address not in self._checked
        ]:
            self._check_versions([address for address, _ in new])
            journal.control.backend = "+".join(
                sorted(set(self._results(worker.check, new, journal.tick)))
            )
            self._checked.update(orders)
        return orders

    def _check_versions(self, addresses: list[str]) -> None:
        """With the standard library alone: a task that a worker cannot import fails obscurely."""
        for package in ("oocw2v", "distributed", "numpy"):
            ours = metadata.version(package)
            found = self._client.run(
                metadata.version, package, workers=addresses, on_error="return"
            )
            for address, theirs in found.items():
                if theirs != ours and not isinstance(theirs, _LOST):
                    has = "none" if isinstance(theirs, Exception) else theirs
                    raise ClusterError(
                        f"this machine has {package} version {ours} and the worker at {address} "
                        f"has {has}; install the same one everywhere"
                    )

    def _results(
        self, task: Callable[..., Any], jobs: list[tuple[Any, ...]], meanwhile: Callable[[], None]
    ) -> list[Any]:
        """Each job is the worker that is preferred for it, then the task's arguments."""
        tasks = [
            Task(self._client, functools.partial(task, *arguments), address)
            for address, *arguments in jobs
        ]
        try:
            for each in tasks:
                each.wait(meanwhile)
            return [each.result(meanwhile) for each in tasks]
        finally:
            for each in tasks:
                each.release()

    @contextlib.contextmanager
    def counters(self, journal: Journal) -> Iterator[tuple[Executor, int]]:
        with self._explained():
            workers = len(self._workers(journal))
        at_once = max(1, min(2 * workers, self._budget.free() // (6 * CHUNK_BYTES)))
        pool = self._client.get_executor(pure=False)
        try:
            yield pool, at_once
        except (CancelledError, distributed.KilledWorker, distributed.client.ClosedClientError):
            with self._explained():
                raise
        finally:
            with contextlib.suppress(*_LOST):
                pool.shutdown(wait=False)

    def train(
        self, journal: Journal, schedule: Schedule, tables: Mapping[str, Shards], position: Position
    ) -> None:
        pagers.settle(journal, tables, sizing.Sizes({}, 0, None), position)
        journal.checkpoint()  # so that the workers find the prepared text
        folder, done = journal.store.work / worker.CHANGES, position.done
        while done.stripes < schedule.stripes:
            shutil.rmtree(folder, ignore_errors=True)
            with writing(folder):
                folder.mkdir(exist_ok=True)
            with self._explained():
                step = self._round(journal, schedule, tables, position)
            machine.report(journal, schedule, position, step)
            journal.tick()
        position.finished = True

    def _round(
        self, journal: Journal, schedule: Schedule, tables: Mapping[str, Shards], position: Position
    ) -> loop.Step:
        start = position.done.stripes
        began, workers = time.monotonic(), self._workers(journal)
        most = MOST_TOKENS * min(order.resources.threads for order in workers.values())
        each = max(
            1, min(most // schedule.stripe_tokens, schedule.stripes // (MERGES * len(workers) ** 2))
        )
        left = min(epoch_end(schedule, start), schedule.stripes) - start
        rounds = math.ceil(left / (each * len(workers)))  # even ones, to the epoch's end
        end = start + math.ceil(left / rounds)
        shares = spans(end - start, -(-(end - start) // len(workers)))
        state = copy.deepcopy(journal.state)
        jobs = [
            (*who, state, position.phase, range(start + a, start + b))
            for who, (a, b) in zip(workers.items(), shares, strict=False)
        ]
        trained: list[worker.Trained] = self._results(worker.train, jobs, journal.tick)
        self._merge(journal, tables, trained)
        tokens, tally = sum(t.tokens for t in trained), sum((t.tally for t in trained), Tally())
        return loop.Step(end, tokens, tally, time.monotonic() - began)

    def _merge(
        self, journal: Journal, tables: Mapping[str, Shards], trained: list[worker.Trained]
    ) -> None:
        workers, jobs = list(self._workers(journal).items()), list[tuple[Any, ...]]()
        turns = itertools.cycle(workers)
        for name, shards in tables.items():
            parts = {
                n: [where for each in trained for where in each.changes[name].get(n, ())]
                for n in range(len(shards))
            }
            stale = [n for n in parts if parts[n] or shards.span(n)[1] > shards.stored.rows]
            for first in range(min(len(stale), len(workers))):
                jobs.append(
                    (*next(turns), shards, {n: parts[n] for n in stale[first :: len(workers)]})
                )
        # No checkpoint meanwhile: it would sweep away the shards that are being written.
        merged = self._results(worker.merge, jobs, lambda: None)
        for shards in tables.values():
            old = shards.stored.record["shards"]
            records = dict(enumerate(old))
            for job, written in zip(jobs, merged, strict=True):
                records |= written if job[2] is shards else {}
            shards.switch(new := [records[number] for number in range(len(shards))])
            journal.store.replace_files(old, new)
