"""`neighbours`, from a caller's options to the file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from oocw2v.base import system
from oocw2v.base.budget import LEAST_TO_INDEX, Budget
from oocw2v.base.units import MIB
from oocw2v.errors import SettingsError
from oocw2v.formats import neighbours as files
from oocw2v.options import Resources, checked
from oocw2v.query import predicting
from oocw2v.query.narrowing import Narrowing
from oocw2v.query.search import Searcher
from oocw2v.runs import neighbouring, starting
from oocw2v.search.joining import Join
from oocw2v.search.trials import USUAL_RECALL
from oocw2v.store.journal import Control

BYTES_PER_ANSWER = 400  # of one key, which are all in memory together
BYTES_PER_THREAD = 96 * MIB


class Request(NamedTuple):
    out: Path
    top: int
    predict: bool
    recall: float | None
    format: str | None


def write(
    searcher: Searcher,
    request: Request,
    narrowing: Narrowing,
    options: Mapping[str, Any],
    command: Control | None = None,
) -> dict[str, Any]:
    model, out, resources = searcher.model, request.out, Resources.chosen(options)
    budget = Budget(resources.memory)
    format = files.checked_format(model, out, request.format, budget)
    if isinstance(narrowing.among, os.PathLike) and system.is_same(out, Path(narrowing.among)):
        raise SettingsError(f"{out} is the list of keys; name another file to write")
    join = _join(searcher, request, narrowing)
    long_lists = join.top // 4096 * 4096 * BYTES_PER_ANSWER
    least = max(LEAST_TO_INDEX, files.LEAST_FOR_PARQUET if format == "parquet" else 0)
    budget.require(LEAST_TO_INDEX + long_lists, "to list neighbours")
    threads = max(0, budget.total - least - long_lists) // (BYTES_PER_THREAD + long_lists) + 1
    join = join._replace(threads=min(threads, system.usable_cpus()))
    with (
        starting.controlled(resources, command) as control,
        neighbouring.answers(model, join, out, resources, control) as (answers, measured),
    ):
        batches = files.lines_of(model.vocabulary, join.asking, answers, control)
        if format == "parquet":
            lines = files.write_parquet(out, batches, "score" if request.predict else "cosine")
        else:
            lines = files.write_text(out, batches)
    facts = {"path": os.fspath(out), "keys": len(join.asking), "lines": lines}
    return facts | {"exact": measured.exact, "recall": measured.recall}


def _join(searcher: Searcher, request: Request, narrowing: Narrowing) -> Join:
    top = checked("top", request.top)
    target = USUAL_RECALL if request.recall is None else checked("recall", request.recall)
    if request.predict and searcher.model.shows_documents:
        raise SettingsError("documents predict nothing; leave out --predict")
    if request.predict:
        predicting.output_table(searcher.model)
    space = (searcher.predicting if request.predict else searcher.similar).space
    asking, scope = searcher.scope(narrowing._replace(among=None)), searcher.scope(narrowing)
    if not len(scope):
        raise SettingsError(f"that choice leaves none of the keys of {searcher.model.store.path}")
    return Join(space, asking, scope, min(top, len(scope)), None if narrowing.exact else target)
