"""`decimals.spelt` in one compiled pass, for an export that has the memory for the compiler."""

from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.base.jit import INT, compiled, helper, reads, writes
from oocw2v.formats.decimals import IN_EVERY_CHARACTER, LONGEST, Tables

_IN_EVERY_BYTE = IN_EVERY_CHARACTER >> 5
_ANY_DIGITS = (1 << 30) - 1  # tells LLVM that they are quick to divide


@helper
def _item(table: Array, place: int | np.int64) -> Any:
    """Without the care that numba takes of a place that may be negative."""
    return table[np.uint64(place)]


@helper
def _put(text: Array, at: int, piece: int) -> int:
    """Returns where the piece ends. LLVM makes one store of its bytes."""
    for byte in range(8):
        text[np.uint64(at + byte)] = piece >> 8 * byte
    return at + ((piece >> 5 & _IN_EVERY_BYTE) * _IN_EVERY_BYTE >> 56)


@compiled(
    *(reads("float32"), reads("int32")),
    *(reads("float32"), reads("int64"), reads("float64"), INT, *[reads("int64")] * 3),
    *(writes("uint8"), writes("int64")),
)
def _spell(
    values: Array,
    bits: Array,
    tens: Array,
    powers: Array,
    scales: Array,
    unit: int,
    heads: Array,
    fours: Array,
    exponents: Array,
    text: Array,
    places: Array,
) -> None:
    at = 0
    for i in range(len(values)):
        size, binary, is_negative = abs(values[i]), bits[i] >> 23 & 0xFF, bits[i] >> 31 & 1
        power = _item(powers, 2 * binary + (size >= _item(tens, binary)))
        digits = np.int64(np.rint(_item(scales, power) * size)) * unit & _ANY_DIGITS
        first, upper = digits // 10**8, digits // 10_000
        high, low = upper - first * 10_000, digits - upper * 10_000
        head = _item(heads, power * 40 + is_negative * 20 + first * 2 + (high | low == 0))
        tail = _item(fours, high + (0 if low else 10_000)) | _item(fours, low + 10_000) << 32
        at = _put(text, _put(text, at, head), tail)
        if _item(exponents, power):
            at = _put(text, at, _item(exponents, power))
        places[i + 1] = at


def spelt(values: Floats, tables: Tables) -> tuple[Array, Array]:
    text = np.empty(LONGEST * (len(values) + 1), np.uint8)
    places = np.zeros(len(values) + 1, np.int64)
    _spell(values, values.view(np.int32), *tables, text, places)
    return text, places
