"""A run's tasks, seen through to their ends whichever workers come and go."""

import contextlib
import functools
import itertools
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Executor, Future
from importlib import metadata
from typing import Any, TypeVar

from oocw2v.errors import ClusterError, Error
from oocw2v.options import Settings
from oocw2v.runs.cluster import worker
from oocw2v.runs.cluster.worker import distributed
from oocw2v.store.journal import Journal

POLL_SECONDS = 0.5
FETCH_SECONDS = 5
TASKS_EACH = 2  # under way for each worker, so that none waits for the client

LOST = (OSError, TimeoutError, CancelledError, distributed.client.ClosedClientError)
Result = TypeVar("Result")
Call = Callable[[], Result]  # a `functools.partial`, which Dask leaves as it is


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (*LOST, distributed.KilledWorker) as error:
        raise ClusterError(
            f"the cluster failed ({str(error) or type(error).__name__}). The last checkpoint "
            "is safe: run the same command again, with or without --cluster"
        ) from error


class Crew:
    """While it waits, the run may stop at a checkpoint, so the journal must then be in order."""

    def __init__(self, client: Any, journal: Journal) -> None:
        self._client, self.journal, state = client, journal, journal.state
        settings, resources = Settings(**state.settings), journal.resources.replace(cluster=None)
        self.order = worker.Order(
            journal.store.root, state.run, settings, resources, worker.fingerprint()
        )
        self.finishing = False  # if set, a run that is told to stop still waits for its tasks
        self._present: dict[str, int] = {}
        self._said: set[str] = set()
        self._futures = weakref.WeakSet[Any]()

    def backend_names(self) -> str:
        """Each worker checks its budget and its back end, so that a refusal comes at once."""
        asking = self.call(worker.backend_name)
        names = self.results({address: self.submit(asking, address) for address in self.workers()})
        return "+".join(sorted(set(names.values()))) or "cluster"

    def close(self) -> None:
        """An exception's traceback would keep the tasks running, and their workers' memory."""
        for future in list(self._futures):
            future.release()

    def call(self, task: Callable[..., Result], *arguments: Any) -> Call[Result]:
        return functools.partial(task, self.order, *arguments)

    def pass_on(self, lines: list[tuple[str, bool]]) -> None:
        """What a task has said, unless another has."""
        progress = self.journal.progress
        for line, is_warning in lines:
            if line not in self._said:
                self._said.add(line)
                (progress.warn if is_warning else progress.say)(line)

    def workers(self) -> dict[str, int]:
        """The threads of those that are there, by address. With none, it waits."""
        demand = None  # an adaptive cluster starts a worker only once it has a task
        while True:
            with explained():
                present: dict[str, int] = self._client.nthreads()
            if present:
                break
            if demand is None:
                self.journal.progress.say("the cluster has no worker; waiting for one")
                demand = self.submit(int)
            self._present = {}
            if self.journal.due() and self.journal.stopping:
                self.journal.checkpoint()
            time.sleep(POLL_SECONDS)
        if new := present.keys() - self._present.keys():
            self._check_versions(list(new))
        self._present = dict(sorted(present.items()))
        return self._present

    @explained()
    def _check_versions(self, addresses: list[str]) -> None:
        """With the standard library alone: a task that a worker cannot import fails obscurely."""
        for package in ("oocw2v", "distributed", "numpy"):
            ours = metadata.version(package)
            found = self._client.run(
                metadata.version, package, workers=addresses, on_error="return"
            )
            for address, theirs in found.items():
                if theirs != ours and not isinstance(theirs, LOST):
                    has = "none" if isinstance(theirs, Exception) else theirs
                    raise ClusterError(
                        f"this machine has {package} version {ours} and the worker at {address} "
                        f"has {has}; install the same one everywhere"
                    )

    @explained()
    def submit(self, call: Call[Any], address: str | None = None) -> Any:
        """A task with no address is Dask's to place, and to repeat if its worker goes."""
        future = self._client.submit(call, workers=address and [address], pure=False)
        self._futures.add(future)
        return future

    def _wait(self, futures: list[Any]) -> bool:
        """For a moment, or until any of them ends; returns whether one has."""
        with contextlib.suppress(TimeoutError), self._client.as_current():
            distributed.wait(futures, POLL_SECONDS, return_when="FIRST_COMPLETED")
            return True
        self.workers()
        if not self.finishing:
            self.poll()
        return False

    def poll(self) -> None:
        """Stop at a checkpoint if the run cannot wait, and drop the tasks that are under way."""
        self.journal.poll(lambda: self.journal.checkpoint(may_stop=False))

    def result(self, future: Any) -> Any:
        """The task is then let go of, or Dask would run it again if its worker went."""
        try:
            return self._outcome(future)
        finally:
            future.release()

    @explained()
    def _outcome(self, future: Any, address: str | None = None) -> Any:
        """None if the task was for the worker at `address`, and that has gone."""
        while not address or address in self._present:
            if not (future.done() or self._wait([future])):
                continue
            try:
                return future.result(timeout=FETCH_SECONDS)
            except TimeoutError:  # the result was lost with its worker, unless that is the result
                if future.status == "error":
                    raise
            except distributed.KilledWorker:
                if not address:
                    raise
                break
        return None

    def results(self, futures: Mapping[str, Any]) -> dict[str, Any]:
        """By address. Workers that go meanwhile are left out."""
        found = {address: self._outcome(future, address) for address, future in futures.items()}
        return {address: result for address, result in found.items() if result is not None}

    def map(self, calls: Iterable[Call[Result]]) -> Iterator[Result]:
        """The results in order. A slow task does not keep later ones from beginning."""
        calls, pending, running = iter(calls), deque[Any](), list[Any]()
        while True:
            running = [future for future in running if not future.done()]
            room = max(0, TASKS_EACH * max(1, len(self._present)) - len(running))
            begun = [self.submit(call) for call in itertools.islice(calls, room)]
            pending += begun
            running += begun
            if not pending:
                return
            if pending[0].done():
                yield self.result(pending.popleft())
            else:
                with explained():
                    self._wait(running or [pending[0]])


class _Promised(Future[Any]):
    def __init__(self, crew: Crew, future: Any) -> None:
        self._crew, self._future = crew, future

    def result(self, timeout: float | None = None) -> Any:
        return self._crew.result(self._future)


class Pool(Executor):
    """The crew as an executor, whose futures give their results and nothing else."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        future = self._crew.submit(functools.partial(task, *arguments, **named))
        return _Promised(self._crew, future)
