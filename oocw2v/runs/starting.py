"""From a caller's options to a job. The compiler is imported here, and only when it is needed."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from oocw2v.base import progress
from oocw2v.base.budget import Budget
from oocw2v.options import Resources, RunOptions, refuse_unknown
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control

if TYPE_CHECKING:
    from oocw2v.runs.job import Job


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
        cluster = None
        if (address := options.get("cluster")) is not None:
            from oocw2v.runs.cluster.client import connected

            cluster = stack.enter_context(connected(address, resources, budget))
        yield Job(store, resources, budget, control, cluster)
