"""Floats as text with enough digits to give back the same bits, a whole matrix at a time.

A value is made of *pieces*, each up to 8 characters in an int64, found in tables. Its head is a
space, the sign, any zeros and the first digit, as in " -0.004". Its tail is the other eight digits.
An exponent may follow. `compiled_decimals` writes the same text faster, but takes more memory.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.errors import InputError

FLOATS_AT_ONCE = 1 << 15  # so that all the steps' arrays stay in the processor's cache
IN_EVERY_CHARACTER = 0x2020202020202020  # a bit that padding lacks
LONGEST = 16  # characters of a value, with its space
_POWERS = range(-38, 39)  # of ten. A smaller float32 has digits to spare, and begins with zeros
_PLAIN = range(-4, 1)  # those that are written without an exponent
_UNITS = _POWERS.index(0)


class Tables(NamedTuple):
    tens: Floats  # by binary exponent: the next power of ten
    powers: Array  # by binary exponent, and whether a value reaches that: its place in _POWERS
    scales: Array  # by power: what brings the wanted digits before the point
    unit: int  # what then makes them nine
    heads: Array  # by power, sign, first digit, and whether that is the only one
    fours: Array  # by number: its four digits; then the same without their last zeros
    exponents: Array  # by power


Speller = Callable[[Floats, Tables], tuple[Array, Array]]


def _head(power: int, sign: str, digit: int, is_only_digit: bool) -> str:
    if power in _PLAIN and power < 0:
        return f" {sign}0.{'0' * (-power - 1)}{digit}"
    return f" {sign}{digit}" if is_only_digit else f" {sign}{digit}."


def _pieces(texts: list[str]) -> Array:
    return np.array(texts, "S8").view("<i8")


@functools.cache
def _tables(digits: int) -> Tables:
    lowest = [math.floor(exponent * math.log10(2)) for exponent in range(-126, 128)]
    # The first exponent is that of zero, and of the values that are too small to have their own.
    tens = [1e-45, *(float(f"1e{power + 1}") for power in lowest)]
    powers = [(0, _POWERS.start), *((power, power + 1) for power in lowest)]
    heads = [
        _head(power, sign, digit, is_only_digit)
        for power in _POWERS
        for sign in ("", "-")
        for digit in range(10)
        for is_only_digit in (False, True)
    ]
    fours = [f"{number:04}" for number in range(10_000)]
    with np.errstate(over="ignore"):  # no value reaches the last
        nearest_tens = np.array(tens, np.float32)
    return Tables(
        tens=nearest_tens,
        powers=np.array(powers, np.int64).reshape(-1) + _UNITS,
        scales=np.array([float(f"1e{digits - 1 - power}") for power in _POWERS]),
        unit=10 ** (9 - digits),
        heads=_pieces(heads),
        fours=_pieces(fours + [four.rstrip("0") for four in fours]),
        exponents=_pieces(["" if power in _PLAIN else f"e{power:+03}" for power in _POWERS]),
    )


def spelt(values: Floats, tables: Tables) -> tuple[Array, Array]:
    """The text, and where each value begins, and then its end."""
    return _joined(*_pieces_of(values, tables))


def lines(vectors: Array, speller: Speller = spelt) -> list[memoryview]:
    """Each row of float32 or float16 values, with a space before each value."""
    if not np.isfinite(vectors).all():  # the tables have no place for them
        raise InputError("some values are NaN or infinite; export to .npy to see which")
    tables = _tables(5 if vectors.dtype == np.float16 else 9)
    found: list[memoryview] = []
    for start, end in spans(len(vectors), FLOATS_AT_ONCE // vectors.shape[1]):
        text, places = speller(vectors[start:end].astype(np.float32).reshape(-1), tables)
        view, bounds = text.data, places[:: vectors.shape[1]].tolist()
        found += [view[low:high] for low, high in itertools.pairwise(bounds)]
    return found


def _pieces_of(values: Floats, tables: Tables) -> tuple[Array, Array]:
    sizes = np.abs(values)
    binary = (sizes.view(np.int32) >> 23).astype(np.intp)
    powers = tables.powers.take(2 * binary + (sizes >= tables.tens.take(binary)))
    digits = np.rint(tables.scales.take(powers) * sizes).astype(np.int32) * tables.unit

    first = digits // 10**8
    rest = digits - first * 10**8
    high = rest // 10_000
    low = rest - high * 10_000
    high += np.int32(10_000) * (low == 0)
    head = (np.signbit(values) * np.int32(10) + first) * 2 + (rest == 0)

    heads = tables.heads.take(powers * 40 + head)
    tails = tables.fours.take(high) | tables.fours[10_000:].take(low) << 32
    far = np.flatnonzero((powers < _UNITS + _PLAIN.start) | (powers >= _UNITS + _PLAIN.stop))
    # The head of such a value is short, so it can take half of the tail to make room.
    heads[far] = _followed(heads[far], tails[far] & 0xFFFFFFFF)
    tails[far] = _followed(tails[far] >> 32, tables.exponents[powers[far]])
    return heads, tails


def _lengths(pieces: Array) -> Array:
    lengths: Array = np.bitwise_count(pieces & IN_EVERY_CHARACTER)
    return lengths


def _followed(pieces: Array, others: Array) -> Array:
    together: Array = pieces | others << 8 * _lengths(pieces)
    return together


def _joined(heads: Array, tails: Array) -> tuple[Array, Array]:
    head_lengths = _lengths(heads)
    cells = np.empty((len(heads), 2), "<i8")
    cells[:, 0] = heads | tails << 8 * head_lengths
    cells[:, 1] = tails >> 8 * (8 - head_lengths)
    places = np.zeros(len(cells) + 1, np.intp)
    places[1:] = head_lengths + _lengths(tails)
    places.cumsum(out=places)
    text = np.empty(places[-1] + LONGEST, np.uint8)
    at_any_byte: Array = np.ndarray((places[-1] + 1,), "V16", text, strides=(1,))
    at_any_byte[places[:-1]] = cells.view("V16")[:, 0]  # each covers the padding of the one before
    return text, places
