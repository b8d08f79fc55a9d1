"""Copying a table into another model, with its layers merged."""

from collections.abc import Callable

import numpy as np

from oocw2v.base.arrays import Floats, spans
from oocw2v.base.rowset import RowSet
from oocw2v.store import layers
from oocw2v.store.journal import Journal
from oocw2v.store.merging import write_table
from oocw2v.store.patches import PatchedTable, layered
from oocw2v.store.records import FileRecord, PatchRecord, TableRecord
from oocw2v.store.tables import Table, empty_table

ROWS_AT_ONCE = 1 << 16  # with short vectors, the rows' numbers take more room than their values


def copy_rows(
    journal: Journal, name: str, table: Table, chosen: RowSet, empty: TableRecord
) -> TableRecord:
    """A plain table of the chosen rows, in the form of the `empty` one."""

    def values(start: int, end: int) -> Floats:
        out = np.empty(end - start, table.dtype)
        for low, high in spans(end - start, min(table.batch, ROWS_AT_ONCE)):
            out[low:high] = table.gather(chosen.read(start + low, start + high))
        return out

    return _written(journal, name, empty, len(chosen), values)


def copy_whole(journal: Journal, name: str, table: Table, empty: TableRecord) -> TableRecord:
    """Without its keys. Buckets that were never trained are still stored nowhere."""
    if not isinstance(table, PatchedTable) or not layers.is_sparse(table.record):
        return _written(journal, name, empty, len(table), table.read)
    trained = RowSet(len(table))
    for patch in table.patches:
        trained.add_all(patch.rows.array)
    rows = journal.stage(
        f"rows-{name}", FileRecord, lambda: layers.save(journal.store, "rows", trained)
    )
    joined = PatchRecord(
        rows=rows, values=copy_rows(journal, f"{name}-patch", table, trained, empty)
    )
    return layered(empty_table(table.width), [joined] if len(trained) else [], len(table))


def _written(
    journal: Journal, name: str, empty: TableRecord, rows: int, values: Callable[[int, int], Floats]
) -> TableRecord:
    return empty | write_table(journal, "copying", name, Table(journal.store, empty), rows, values)


def least_floats(table: TableRecord) -> int:
    """That a copy of the whole table has."""
    rows = table["rows"]
    if layers.is_sparse(table):
        rows = max((patch["values"]["rows"] for patch in table["patches"]), default=0)
    return rows * table["width"]
