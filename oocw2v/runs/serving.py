"""What `extract` keeps in a model that only serves, and in which form."""

from collections.abc import Collection
from typing import Any

import numpy as np

from oocw2v.base.arrays import unit
from oocw2v.base.values import choice
from oocw2v.errors import SettingsError
from oocw2v.store import compact, phrases
from oocw2v.store.ngrams import NGRAMS
from oocw2v.store.records import TREE, TableRecord
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.tables import Table, empty_table

SAMPLE_ROWS, SAMPLE_FLOATS = 1024, 1 << 18


def chosen_dtype(source: Snapshot, given: Any) -> str | None:
    """The type of a model that only serves, or None. By default a copy is like its source."""
    inherited = compact.compact_dtype(source.generation)
    if given is None:
        return inherited
    dtype: str = choice(*compact.DTYPES).parse(getattr(given, "__name__", str(given)), "--dtype")
    if dtype == "float32" and inherited:
        raise SettingsError(
            f"{source.store.path} is in {inherited} for serving, and lacks what a float32 model "
            "has; extract the model that it came from, or export this one"
        )
    return None if dtype == "float32" else dtype


def tables_kept(source: Snapshot, dtype: str | None, words: int) -> list[str]:
    """Of a copy with so many words."""
    generation, settings = source.generation, source.settings
    wanted = {generation["vectors"], NGRAMS}
    # Documents are embedded against the output vectors, and events are predicted by them.
    is_of_events = "session_field" in settings.stored() or settings.format == "baskets"
    if is_of_events or settings.has_documents:
        wanted.add("output")
    if settings.has_documents:
        wanted.add(TREE)
    tables = dict(generation["tables"])
    if words < generation["words"]:  # a key's path follows from its row, which is about to change
        tables.pop(TREE, None)
    return [name for name in tables if not dtype or name in wanted or tables[name].get("keys")]


def arrays_kept(source: Snapshot, dtype: str | None, tables: Collection[str]) -> list[str]:
    passes = range(1, 1 + len(phrases.passes_of(source)))
    names = map(phrases.array_name, passes) if dtype else source.generation["arrays"]
    return [name for name in names if name != TREE] + ([TREE] if TREE in tables else [])


def empty_like(table: Table, dtype: str | None) -> TableRecord:
    """An empty table in the form that a copy of this one is to have."""
    record = empty_table(table.width)
    if dtype == "float16":
        record["dtype"] = "float16"
    if dtype == "int8":
        size = min(len(table), SAMPLE_ROWS, SAMPLE_FLOATS // table.width)
        sample = table.gather(np.arange(size) * len(table) // max(1, size))
        record["dtype"], record["axis"] = "int8", unit(unit(sample).sum(axis=0)).tolist()
    return record
