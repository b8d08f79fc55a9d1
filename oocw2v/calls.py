"""From a caller's options to a job. The compiler is imported here, and only when it is needed."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from oocw2v import progress
from oocw2v.budget import Budget
from oocw2v.journal import Control
from oocw2v.settings import Resources, refuse_unknown
from oocw2v.store.directory import Store

if TYPE_CHECKING:
    from oocw2v.training.runs import Job


@contextlib.contextmanager
def job(
    store: Store, options: Mapping[str, Any], command: Control | None = None
) -> Iterator["Job"]:
    """For a `command`, the budget bounds the whole process; for the library, what it adds."""
    refuse_unknown(options.keys() - {"cluster"})
    resources = Resources.chosen(options)
    budget = Budget(resources.memory, whole_process=command is not None)
    control = command or Control(progress.for_user(resources.progress))
    from oocw2v.training.runs import Job

    with contextlib.closing(control.progress), contextlib.ExitStack() as stack:
        cluster = None
        if (address := options.get("cluster")) is not None:
            from oocw2v.cluster.client import connected

            cluster = stack.enter_context(connected(address, resources, budget))
        yield Job(store, resources, budget, control, cluster)
