"""What updates add to a table or a list lies in layers over it, and these merge in tiers."""

import itertools
from collections.abc import Callable, Sequence

from oocw2v.base.disk import Readable, batches, chained
from oocw2v.store import files
from oocw2v.store.directory import Store
from oocw2v.store.records import FileRecord, Generation, Segments, TableRecord, vital_files

RATIO = 4  # a layer is merged with those above it, unless it is so many times their size
# Rewriting this much takes about as long as starting up, and as training on a token.
FREE_BYTES, BYTES_PER_TOKEN = 8 << 20, 100


def rewrite_is_cheap(generation: Generation, tokens: int) -> bool:
    """Whether a change that trained on so many tokens may as well leave no layers."""
    size = sum(record["bytes"] for record in vital_files(generation))
    return size <= FREE_BYTES + BYTES_PER_TOKEN * tokens


def due(sizes: Sequence[int]) -> int:
    """How many of the top layers to merge into one, given each one's size from the top down."""
    above = itertools.accumulate(sizes)
    for count, (total, size) in enumerate(zip(above, sizes[1:], strict=False), 1):
        if size > RATIO * total:
            return count
    return len(sizes)


def is_sparse(table: TableRecord) -> bool:
    """Whether its rows are buckets, of which only the trained ones are worth their disk."""
    has_buckets = "keys" in table and table["keys"] is None
    return has_buckets and "base" in table and not table["base"]["rows"]


def can_be_merged(generation: Generation) -> bool:
    """Whether it has any layers, other than the one patch that a sparse table always is."""
    tables = generation["tables"].values()
    lists = [generation["vocabulary"], *generation["arrays"].values()]
    lists += [keys for table in tables if (keys := table.get("keys"))]
    patched = (table for table in tables if "patches" in table)
    return any(isinstance(entry, list) for entry in lists) or any(
        not is_sparse(table) or len(table["patches"]) > 1 for table in patched
    )


def segments_of(entry: Segments | None) -> list[FileRecord]:
    """Oldest first."""
    if entry is None:
        return []
    return entry if isinstance(entry, list) else [entry]


def entry_of(segments: list[FileRecord]) -> Segments:
    """A single segment stands alone, as in format 1."""
    return segments[0] if len(segments) == 1 else segments


def opened(store: Store, entry: Segments | None) -> list[Readable]:
    return [files.open_array(store, record) for record in segments_of(entry)]


def save(store: Store, kind: str, array: Readable) -> FileRecord:
    parts = (part for _, part in batches(array))
    return files.save_array(store, kind, array.dtype, len(array), parts)


def joined(store: Store, kind: str, entry: Segments) -> FileRecord:
    return save(store, kind, chained(opened(store, entry))) if isinstance(entry, list) else entry


def extended(
    store: Store,
    kind: str,
    entry: Segments | None,
    *new: Readable,
    whole: bool,
    as_one: Callable[[list[Readable]], Readable] = chained,
) -> Segments:
    """A stored list with `new` at its end. Unless it is to be `whole`, its first file stays.

    `as_one` makes one segment of several.
    """
    records, arrays = segments_of(entry), opened(store, entry)
    added = sum(map(len, new))
    if records and not added and (len(records) == 1 or not whole):
        return entry_of(records)
    sizes = [added, *(len(each) for each in reversed(arrays[1:]))]
    kept = 0 if whole else len(records) + 1 - due(sizes)
    return entry_of([*records[:kept], save(store, kind, as_one([*arrays[kept:], *new]))])
