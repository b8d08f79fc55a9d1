"""Rows in RAM: padded to whole vectors, aligned, and named by their addresses."""

from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.base.jit import compiled, helper, reads, writes
from oocw2v_numba.simd import Emitter, Value, native_lanes, vector_routine

LANES = native_lanes()
AHEAD = 6  # rows fetched ahead of a copy
NONE_FROZEN = np.zeros(0, bool)


def padded(width: int) -> int:
    """A row's width, rounded up to whole vectors."""
    return -(-width // LANES) * LANES


def aligned_zeros(rows: int, width: int) -> Floats:
    """Starts on a cache line, so that no vector straddles two."""
    space = np.zeros(rows * width + 16, np.float32)
    skip = -space.ctypes.data % 64 // 4
    return space[skip : skip + rows * width].reshape(rows, width)


@helper
def address(array: Any, row: int, column: int) -> Any:
    """Where an item of a two-dimensional array is in memory."""
    return np.int64(array.ctypes.data) + row * array.strides[0] + column * array.itemsize


@helper
def sink(table: Array, slot: int, frozen: Array, spare_row: int) -> Any:
    """Where a row's change goes: to the row itself, or to a spare one if it is frozen."""
    return spare_row if slot < len(frozen) and frozen[slot] else address(table, slot, 0)


@vector_routine
def _copy(
    v: Emitter, _: int, __: int, target: Value, source: Value, floats: Value, ahead: Value
) -> None:
    v.prefetch(ahead, 7)
    v.copy(target, source, floats)


@compiled(writes("float32", 2), reads("int32"), reads("float32", 2, "A"))
def scatter(table: Array, slots: Array, values: Array) -> None:
    """`table[slots] = values`, for values that may be narrower than the table."""
    for i in range(len(slots)):
        ahead = address(table, slots[min(i + AHEAD, len(slots) - 1)], 0)
        _copy(8, 0, 0, (address(table, slots[i], 0), address(values, i, 0), values.shape[1], ahead))


@compiled(reads("float32", 2), reads("int32"), writes("float32", 2, "A"))
def gather(table: Array, slots: Array, out: Array) -> None:
    """`out[:] = table[slots]`, for an `out` that may be narrower than the table."""
    for i in range(len(slots)):
        ahead = address(table, slots[min(i + AHEAD, len(slots) - 1)], 0)
        _copy(8, 0, 0, (address(out, i, 0), address(table, slots[i], 0), out.shape[1], ahead))
