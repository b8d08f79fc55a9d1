"""Floats as text with enough digits to give back the same bits, a whole matrix at a time.

A value is two *pieces*, each up to 8 characters in a uint64, found in tables. Its head is a space,
the sign, any zeros and the first digit, as in " -0.004". Its tail is the other eight digits.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, spans

FLOATS_AT_ONCE = 1 << 15  # so that all the steps' arrays stay in the processor's cache
_POWERS = range(-45, 39)  # of ten, that a float32 may have
_PLAIN = range(-4, 1)  # those that are written without an exponent
_UNITS = _POWERS.index(0)
_IN_EVERY_CHARACTER = np.uint64(0x2020202020202020)  # a bit that padding lacks


class _Tables(NamedTuple):
    scales: Array  # by power: what brings nine digits before the point
    heads: Array  # by power, sign, first digit, and whether that is the only one
    fours: Array  # by number: its four digits; then the same without their last zeros
    exponents: Array  # by power


def _head(power: int, sign: str, digit: int, is_only_digit: bool) -> str:
    if power in _PLAIN and power < 0:
        return f" {sign}0.{'0' * (-power - 1)}{digit}"
    return f" {sign}{digit}" if is_only_digit else f" {sign}{digit}."


def _pieces(texts: list[str]) -> Array:
    return np.array(texts, "S8").view("<u8")


@functools.cache
def _tables() -> _Tables:
    heads = [
        _head(power, sign, digit, is_only_digit)
        for power in _POWERS
        for sign in ("", "-")
        for digit in range(10)
        for is_only_digit in (False, True)
    ]
    fours = [f"{number:04}" for number in range(10_000)]
    return _Tables(
        scales=np.array([float(f"1e{8 - power}") for power in _POWERS]),
        heads=_pieces(heads),
        fours=_pieces(fours + [four.rstrip("0") for four in fours]),
        exponents=_pieces([f"e{power:+03}" for power in _POWERS]),
    )


def lines(vectors: Array) -> list[bytes]:
    """Each row of finite float32 or float16 values, with a space before each value."""
    found: list[bytes] = []
    for start, end in spans(len(vectors), FLOATS_AT_ONCE // vectors.shape[1]):
        text, places = _joined(*_pieces_of(vectors[start:end].reshape(-1)))
        bounds = places[:: vectors.shape[1]].tolist()
        found += [text[low:high] for low, high in itertools.pairwise(bounds)]
    return found


def _pieces_of(values: Array) -> tuple[Array, Array]:
    tables = _tables()
    sizes = np.abs(values, dtype=np.float32)
    # A power that is one too large costs a digit, where there is one to spare: as in 0.99999994.
    logarithms = np.log10(sizes + (sizes == 0))
    powers = (logarithms + np.float32(_UNITS + 1e-4)).astype(np.intp)
    scaled = tables.scales.take(powers) * sizes
    if values.dtype == np.float16:
        scaled = scaled.round(-4)
    digits = np.rint(scaled).astype(np.int32)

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
    lengths: Array = np.bitwise_count(pieces & _IN_EVERY_CHARACTER)
    return lengths


def _followed(pieces: Array, others: Array) -> Array:
    together: Array = pieces | others << 8 * _lengths(pieces)
    return together


def _joined(heads: Array, tails: Array) -> tuple[bytes, Array]:
    """The text, and where each value begins, and then its end."""
    head_lengths = _lengths(heads)
    cells = np.empty((len(heads), 2), "<u8")
    cells[:, 0] = heads | tails << 8 * head_lengths
    cells[:, 1] = tails >> 8 * (8 - head_lengths)
    places = np.zeros(len(cells) + 1, np.intp)
    places[1:] = head_lengths + _lengths(tails)
    places.cumsum(out=places)
    text = np.empty(places[-1] + 16, np.uint8)
    at_any_byte: Array = np.ndarray((places[-1] + 1,), "V16", text, strides=(1,))
    at_any_byte[places[:-1]] = cells.view("V16")[:, 0]  # each covers the padding of the one before
    return text[:-16].tobytes(), places
