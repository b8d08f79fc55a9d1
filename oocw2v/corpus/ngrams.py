"""The character n-grams of many keys at once, and sums of their rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats, Ids, spans
from oocw2v.base.disk import BUFFER
from oocw2v.base.jit import INT, compiled, helper, reads, writes
from oocw2v.options import Settings
from oocw2v.store.keys import END
from oocw2v.store.ngrams import FNV_PRIME, FNV_START

NGRAMS_AT_ONCE = 1 << 19
_END, _OPEN, _CLOSE = END[0], ord("<"), ord(">")
_LINE_END = tuple(b"</s>")


class Bags(NamedTuple):
    """Key i has the n-grams `ngrams[starts[i] : starts[i + 1]]`."""

    starts: Ids
    ngrams: Ids


def bytes_at_once(settings: Settings) -> int:
    """The bytes of keys whose n-grams are a fair batch."""
    shortest, longest = settings.subwords
    return int(NGRAMS_AT_ONCE // (longest - shortest + 1))


@helper
def _is_line_end(keys: Array, start: int, end: int) -> bool:
    if end - start != len(_LINE_END):
        return False
    return (keys[start], keys[start + 1], keys[start + 2], keys[start + 3]) == _LINE_END


@helper
def _mixed(hashed: int, byte: int) -> int:
    return int((hashed ^ np.int64(np.int8(byte))) * FNV_PRIME & 0xFFFFFFFF)


@helper
def _remainder(hashed: int, buckets: int) -> int:
    """Several times as fast as `%`. Adding a half keeps rounding away from whole quotients."""
    return hashed - buckets * int((hashed + 0.5) * (1 / buckets))


@compiled(reads("uint8"), INT, INT, INT, writes("int32"), writes("int32"))
def _hash(
    keys: Array, shortest: int, longest: int, buckets: int, starts: Array, ngrams: Array
) -> None:
    """The places just before and after a key stand for its brackets."""
    count = found = start = 0
    for end in range(len(keys)):
        if keys[end] != _END:
            continue
        for first in range(end if _is_line_end(keys, start, end) else start - 1, end):
            hashed, length, at = FNV_START, 0, first
            if first < start:
                hashed, length, at = _mixed(hashed, _OPEN), 1, start
            elif keys[first] & 0xC0 == 0x80:  # inside a character
                continue
            while length < longest and at <= end:
                hashed = _mixed(hashed, _CLOSE if at == end else keys[at])
                length, at = length + 1, at + 1
                while at < end and keys[at] & 0xC0 == 0x80:
                    hashed, at = _mixed(hashed, keys[at]), at + 1
                if length >= shortest:
                    ngrams[found] = _remainder(hashed, buckets)
                    found += 1
        count, start = count + 1, end + 1
        starts[count] = found


def bags_of(keys: bytes | Array, settings: Settings) -> Bags:
    """The buckets of keys in UTF-8, each closed by `END`, as `store.ngrams.buckets_of` has them."""
    shortest, longest = settings.subwords
    letters = np.frombuffer(keys, np.uint8)
    starts = np.zeros(np.count_nonzero(letters == _END) + 1, np.int32)
    ngrams = np.empty((longest - shortest + 1) * len(letters), np.int32)
    _hash(letters, shortest, longest, settings.buckets, starts, ngrams)
    return Bags(starts, ngrams[: starts[-1]])


@compiled(reads("float32", 2), reads("int64"), reads("int64"), writes("float32", 2))
def _add(values: Array, sources: Array, targets: Array, sums: Array) -> None:
    for i in range(len(sources)):
        source, target = values[sources[i]], sums[targets[i]]
        for column in range(len(source)):
            target[column] += source[column]


def sums_of(bags: Bags, gather: Callable[[Array], Floats], dim: int) -> Floats:
    """For each key, the sum of its n-grams' rows, which are asked for once each, in rising order.

    They are added in that order too, so a key's sum does not depend on the other keys.
    """
    sizes = np.diff(bags.starts)
    entries = bags.ngrams.astype(np.int64) << 32 | np.repeat(np.arange(len(sizes)), sizes)
    entries.sort()
    rows, owners = entries >> 32, entries & 0xFFFFFFFF
    is_first = np.diff(rows, prepend=-1) > 0
    places, firsts = np.cumsum(is_first) - 1, np.append(np.flatnonzero(is_first), len(rows))
    sums = np.zeros((len(sizes), dim), np.float32)
    for start, end in spans(len(firsts) - 1, BUFFER // (4 * dim)):
        low, high = firsts[start], firsts[end]
        _add(gather(rows[firsts[start:end]]), places[low:high] - start, owners[low:high], sums)
    return sums
