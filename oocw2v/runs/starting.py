"""From a caller's options to a job. The compiler is imported here, and only when it is needed."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from oocw2v.base import progress
from oocw2v.base.budget import LEAST_TO_INDEX, Budget
from oocw2v.errors import Stopped
from oocw2v.keywords import refuse_unknown
from oocw2v.options import Resources, RunOptions, checked
from oocw2v.runs import cleaning, indexing
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control

if TYPE_CHECKING:
    from oocw2v.runs.job import Job

INTERRUPT = "an interrupt"


@contextlib.contextmanager
def job(
    store: Store, options: Mapping[str, Any], command: Control | None = None
) -> Iterator["Job"]:
    """For a `command`, the budget bounds the whole process; for the library, what it adds."""
    refuse_unknown(options, RunOptions)
    resources = Resources.chosen(options)
    budget = Budget(resources.memory, whole_process=command is not None)
    control = command or Control(progress.for_user(resources.progress))
    from oocw2v.runs.job import Job

    with contextlib.closing(control.progress), contextlib.ExitStack() as stack:
        cluster, address = None, options.get("cluster")
        if address is not None:
            from oocw2v.runs.cluster.client import connected

            cluster = stack.enter_context(connected(address))
        stack.enter_context(_interrupt_deferred(control))
        yield Job(store, resources, budget, control, cluster)


@contextlib.contextmanager
def controlled(resources: Resources, command: Control | None = None) -> Iterator[Control]:
    """The progress and the stops of work that is no `Job`."""
    control = command or Control(progress.for_user(resources.progress))
    with contextlib.closing(control.progress), _interrupt_deferred(control):
        yield control


def index(
    store: Store,
    options: Mapping[str, Any],
    recall: float | None,
    only: str | None = None,
    command: Control | None = None,
) -> None:
    resources = Resources.chosen(options)
    target = None if recall is None else checked("recall", recall)
    Budget(resources.memory).require(LEAST_TO_INDEX, "to build an index")
    with controlled(resources, command) as control:
        indexing.build(store, resources, control, target, only)


def clean(store: Store, options: Mapping[str, Any], *, unfinished: bool) -> list[str]:
    resources = Resources.chosen(options)
    with controlled(resources) as control:
        budget = Budget(resources.memory)
        return cleaning.clean(store, resources, budget, control, unfinished=unfinished)


@contextlib.contextmanager
def _interrupt_deferred(control: Control) -> Iterator[None]:
    """Hold back a KeyboardInterrupt until the next checkpoint. A second one does not wait."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # the signal is someone else's to handle
        return

    def stop(*_: object) -> None:
        control.stop_reason = INTERRUPT
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    except Stopped as stopped:
        if control.stop_reason == INTERRUPT:
            raise KeyboardInterrupt(str(stopped)) from None
        raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if control.stop_reason == INTERRUPT:
        raise KeyboardInterrupt
