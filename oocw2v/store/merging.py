"""Merging a table's patches with one another, or into its shards, a shard at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oocw2v.base import system
from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.base.disk import free_bytes
from oocw2v.base.progress import Progress
from oocw2v.base.rowset import RowSet
from oocw2v.base.units import show_size
from oocw2v.store import files, layers
from oocw2v.store.directory import Store
from oocw2v.store.journal import Journal
from oocw2v.store.patches import PatchedTable, layered, with_keys_of, with_patch
from oocw2v.store.records import FileRecord, PatchRecord, Segments, TableRecord
from oocw2v.store.tables import Table, empty_table


class OwnRows(NamedTuple):
    rows: int
    keys: Segments | None


@dataclass
class _Written:
    shards: list[FileRecord] = field(default_factory=list)


def write_table(
    journal: Journal,
    step: str,
    name: str,
    like: Table | int,
    rows: int,
    shard: Callable[[int, int], Floats | FileRecord],
) -> TableRecord:
    """A plain table, resumably. `shard` gives a span's values, or a file that has them.

    `like` is its width, or a table whose files it may share.
    """
    if isinstance(like, int):
        like = Table(journal.store, empty_table(like))
    system.release_freed_memory()  # what the step before freed is no room for a mapped shard
    key = f"{step}-{name}"
    written = journal.cursor(key, _Written).shards
    for start, end in journal.spans(key, rows, like.shard_rows, step):
        made = shard(start, end)
        if isinstance(made, np.ndarray):
            made = like.save_shard(name, len(written), made)
        written.append(made)
    return TableRecord(
        rows=rows, width=like.width, shard_rows=like.shard_rows, shards=list(written)
    )


def gathered(table: Table, rows: Array, out: Floats) -> Floats:
    """Like `table.gather`, in batches, since that takes thrice the room of its result."""
    for start, end in spans(len(rows), table.batch):
        out[start:end] = table.gather(rows[start:end])
    return out


def apply(
    journal: Journal,
    tables: Mapping[str, TableRecord],
    patches: Mapping[str, PatchRecord],
    rows: int,
    *,
    whole: bool,
    own: Mapping[str, OwnRows] = {},
) -> tuple[dict[str, TableRecord], dict[str, TableRecord]]:
    """The patched tables, grown to `rows`; and for `commit`, the merged ones under the patches.

    A table whose rows are not the vocabulary's has an entry in `own`.
    Unless the result is to be `whole`, merging lags one patch behind. The generation before can
    then share the merged files, where it would otherwise keep a second copy of the table.
    """
    patched, merged = {}, {}
    for name, patch in patches.items():
        under = tables.get(name) or empty_table(patch["values"]["width"])
        if not whole and name in tables:
            under = merged[name] = _in_tiers(journal, name, under)
        patched[name] = with_patch(under, patch, rows)
        if name in own:
            patched[name] |= {"rows": own[name].rows, "keys": own[name].keys}
        if whole:
            patched[name] = flattened(journal, name, patched[name])
    return patched, merged


def flattened(journal: Journal, name: str, record: TableRecord) -> TableRecord:
    """The same table in the fewest files: shards, or one patch if most rows are stored nowhere."""
    if not layers.is_sparse(record):
        return into_shards(journal, name, record)
    if len(record["patches"]) <= 1:
        return record
    return record | {"patches": [_joined(journal, name, record)]}


def _in_tiers(journal: Journal, name: str, record: TableRecord) -> TableRecord:
    """The same table, with as many of its top layers merged as are due."""
    patches = record.get("patches", [])
    if not patches:
        return record
    # An import's output table has no base, and none is written until much of it is trained.
    count = layers.due([*(patch["values"]["rows"] for patch in patches), record["rows"]])
    if layers.is_sparse(record):
        count = layers.due([patch["values"]["rows"] for patch in patches])
    elif count > len(patches):
        size = 4 * record["rows"] * record["width"]
        if journal.stage(
            f"room-{name}", bool, lambda: has_room(journal.store, size, journal.progress)
        ):
            return into_shards(journal, name, record)
        count = layers.due([patch["values"]["rows"] for patch in patches])
    if count == 1:
        return record
    top = _joined(journal, name, layered(record["base"], patches[:count], record["rows"]))
    return record | {"patches": [top, *patches[count:]]}


def has_room(store: Store, needed: int, progress: Progress) -> bool:
    """Whether a merge fits on the disk. The model works without it, so it is only put off."""
    free = free_bytes(store.data)
    if needed > free:
        progress.warn(
            f"the updates are left unmerged, since that takes about {show_size(needed)} of disk "
            f"for a while, and {show_size(free)} is free"
        )
    return needed <= free


def _joined(journal: Journal, name: str, record: TableRecord) -> PatchRecord:
    store = journal.store
    table = PatchedTable(store, record)

    def join_rows() -> FileRecord:
        rows = RowSet(len(table))
        for patch in table.patches:
            rows.add_all(patch.rows.array)
        return layers.save(store, "rows", rows)

    rows = journal.stage(f"joined-{name}", FileRecord, join_rows)
    with files.open_array(store, rows) as numbers:

        def values(start: int, end: int) -> Floats:
            return gathered(table, numbers.read(start, end), np.empty(end - start, table.dtype))

        joined = write_table(journal, "joining", f"{name}-patch", table.width, len(numbers), values)
    return PatchRecord(rows=rows, values=joined)


def into_shards(journal: Journal, name: str, record: TableRecord) -> TableRecord:
    """The same table as a plain one. A shard that no patch touches keeps its file."""
    if "patches" not in record:
        return record
    table = PatchedTable(journal.store, record)

    def shard(start: int, end: int) -> Floats | FileRecord:
        if end <= len(table.base) and not table.is_patched(start, end):
            return record["base"]["shards"][start // table.shard_rows]
        return table.read(start, end)

    return with_keys_of(record, write_table(journal, "merging", name, table, len(table), shard))
