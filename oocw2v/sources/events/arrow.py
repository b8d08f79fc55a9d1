"""The rows of a log in Parquet. Every column is turned into the text that CSV would have."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from oocw2v.base.extras import require
from oocw2v.errors import Error
from oocw2v.options import Settings
from oocw2v.sources import containers, limits, pages
from oocw2v.sources.events import naming, values
from oocw2v.sources.events.cells import Cells, Column, Rows, Table
from oocw2v.sources.notes import BadRecords, Unsuitable

MOST_ROWS = 1 << 14


@contextlib.contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (require("pyarrow", "parquet", "").ArrowException, OSError, ValueError) as error:
        raise limits.damaged(name, error) from None


def of_parquet(
    member: containers.Member, settings: Settings, bad: BadRecords
) -> tuple[Table, Iterator[Rows]]:
    """Raises `Unsuitable` now for a file that lacks a field."""
    parts = _read(member, settings, bad)
    return Table("Parquet", next(parts), bad), parts


def _read(member: containers.Member, settings: Settings, bad: BadRecords) -> Iterator[Any]:
    """The fields' names, and then the rows, while the file stays open."""
    parquet = require("pyarrow.parquet", "parquet", f"Reading {member.name}")
    with containers.seekable(member) as raw, _naming_damage(member.name):
        file = parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
        paths = [leaf.path for leaf in file.schema]
        own = [path for path in paths if not path.startswith("__index_level_")]  # from pandas
        names = naming.chosen(member.name, own, settings)
        leaves, first = [paths.index(name) for name in names], 1
        if any(file.schema.column(leaf).max_repetition_level for leaf in leaves):
            raise Unsuitable(f"{member.name} has lists where a log has one event to a row")
        yield names
        for group in range(file.num_row_groups):
            facts = file.metadata.row_group(group)
            size = pages.rows_at_once(member, raw, facts, leaves, MOST_ROWS)
            for batch in file.iter_batches(size, [group], names, use_threads=False):
                parse = functools.partial(_cells, batch, names, first, bad)
                first += len(batch)
                yield Rows(len(batch), parse, (first - 1) / file.metadata.num_rows)


def _cells(batch: Any, names: list[str], first: int, bad: BadRecords) -> Cells:
    arrow, faults = require("pyarrow", "parquet", ""), dict[int, str]()
    with _naming_damage(bad.name):
        table = arrow.Table.from_batches([batch])
        while any(map(arrow.types.is_struct, table.schema.types)):
            table = table.flatten()
        columns = [_column(table[name].chunk(0), arrow, faults) for name in names]
    return values.without_faults(Cells(first + np.arange(len(batch)), columns), faults, bad)


def _column(array: Any, arrow: Any, faults: dict[int, str]) -> Column:
    types = arrow.types
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if types.is_duration(array.type):
        array = array.view(arrow.int64()).cast(arrow.timestamp(array.type.unit))
    if types.is_timestamp(array.type):  # stored in UTC, whatever its zone
        array = array.view(arrow.timestamp(array.type.unit))
    kinds = types.is_integer, types.is_temporal, types.is_string, types.is_large_string
    if not any(is_kind(array.type) for is_kind in kinds):
        return values.column_of(array.to_pylist(), faults)
    text = array.cast(arrow.large_string())
    try:
        text.validate(full=True)
    except arrow.ArrowInvalid:  # a string that is not UTF-8 spoils only its own row
        cells = text.view(arrow.large_binary()).to_pylist()
        decoded = [cell and cell.decode(errors="surrogateescape") for cell in cells]
        return values.column_of([cell or None for cell in decoded], faults)
    valid, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    starts, ends = bounds[:-1], bounds[1:]
    if text.null_count:
        bits = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")
        ends = np.where(bits[text.offset :][: len(text)], ends, starts)
    return Column(np.frombuffer(data or b"", np.uint8), starts, ends)
