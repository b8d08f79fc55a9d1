"""Searching for the settings that suit a corpus. The work is done in `tuner.py`."""

from collections.abc import Mapping
from typing import Any

from oocw2v.errors import SettingsError
from oocw2v.runs import starting
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control

USUAL_TIME = "5m"


def search(
    corpus: Any, sets: list[str], options: Mapping[str, Any], command: Control | None = None
) -> dict[str, Any]:
    """`oocw2v.tune`. For a `command`, the budget bounds the whole process."""
    if options.get("cluster") is not None:
        raise SettingsError(
            "tune does not use --cluster, since its trials are too short to share out; tune on one "
            "machine, and pass --cluster to the training that it prints"
        )
    if options.get("max_time") is None:
        options = {**options, "max_time": USUAL_TIME}
    with starting.job(Store(""), options, command) as job:  # each step names its own folder
        from oocw2v.tuning.tuner import Tuner  # brings in the compiler

        return Tuner(job, corpus, sets, options).tune()
