"""Cells from Python's values, as JSON and Parquet give them."""

import decimal
import uuid
from typing import Any

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.sources.events.cells import Cells, Column
from oocw2v.sources.notes import BadRecords
from oocw2v.sources.rules import GAP

_TO_TOKENS = bytes.maketrans(b"\0", GAP)


def _cell(value: Any) -> bytes:
    """A whole float is its integer: one gap in a column of IDs makes pandas write them so."""
    if value is None or value != value:
        return b""
    if isinstance(value, float):
        return str(int(value) if value.is_integer() else value).encode()
    if isinstance(value, bytes):
        try:
            return value.decode().encode()
        except UnicodeError:
            return value.hex().encode()
    if isinstance(value, bool) or not isinstance(value, str | int | decimal.Decimal | uuid.UUID):
        raise ValueError(f"a {type(value).__name__} where a string or a number belongs")
    return str(value).encode()


def column_of(values: list[Any], faults: dict[int, str]) -> Column:
    """A value that cannot be a cell gives an empty one, and its reason goes to `faults`."""
    if {*map(type, values)} <= {str, int}:
        joined = "\0".join(map(str, values)) + "\0"
        if joined.count("\0") == len(values) and (joined.isascii() or _is_unicode(joined)):
            return Column.of_tokens(np.frombuffer(joined.encode().translate(_TO_TOKENS), np.uint8))
    cells = []
    for row, value in enumerate(values):
        try:
            cells.append(_cell(value))
        except ValueError as error:
            faults[row] = "not valid Unicode" if isinstance(error, UnicodeError) else str(error)
            cells.append(b"")
    return Column.of(cells)


def _is_unicode(text: str) -> bool:
    """JSON can write half of a surrogate pair."""
    return len(text.encode("utf-8", "ignore").decode()) == len(text)


def without_faults(cells: Cells, faults: dict[int, str], bad: BadRecords) -> Cells:
    """The other rows. These are reported."""
    for row, problem in sorted(faults.items()):
        bad.add(cells.numbers[row], problem)
    return cells.taken(np.delete(np.arange(len(cells.numbers)), list(faults))) if faults else cells


def cells_of(numbers: Array, columns: list[list[Any]], bad: BadRecords) -> Cells:
    """From a list of values for each field."""
    faults: dict[int, str] = {}
    cells = Cells(numbers, [column_of(values, faults) for values in columns])
    return without_faults(cells, faults, bad)
