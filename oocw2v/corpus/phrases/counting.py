"""Counting words and adjacent pairs, in sorted runs that are then merged.

An *entry* has four columns. Its hash and the check in its tally, 88 bits together, stand for a
spelling; two entries have the same one if it can be split in two ways, as `a_b c` and `a b_c`.
A *count* is the first two columns, added up over such entries.
"""

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.jit import INT, compiled, helper, reads, writes
from oocw2v.corpus.chunks import Counted
from oocw2v.corpus.phrases.words import CHECK, VALUE, of_pair, words_of
from oocw2v.store.sorting import Order

HASH, TALLY, FIRST, SECOND = range(4)  # the last two are the halves' hashes, or 0 for a word
ENTRY, COUNT = np.dtype(("<u8", (4,))), np.dtype(("<u8", (2,)))
TIMES = np.uint64(2**40 - 1)  # the bits of a tally that count; the others are the check
ENTRIES_AT_ONCE = 1 << 17
FAN_IN = 64
_ZERO, _ONE = np.uint64(0), np.uint64(1)


@helper
def is_alike(tally: np.uint64, other: np.uint64) -> bool:
    return bool(tally ^ other <= TIMES)


@helper
def _put(
    out: Array, size: int, hashed: np.uint64, tally: np.uint64, first: np.uint64, second: np.uint64
) -> int:
    """Add to `size` sorted entries one that belongs near their end. Returns how many there are."""
    place = size
    while place and out[place - 1, HASH] >= hashed:
        place -= 1
        is_same = out[place, HASH] == hashed and out[place, FIRST] == first
        if is_same and is_alike(out[place, TALLY], tally):
            out[place, TALLY] += tally & TIMES
            return size
    for at in range(size, place, -1):
        for column in range(4):
            out[at, column] = out[at - 1, column]
    out[place, HASH], out[place, TALLY] = hashed, tally
    out[place, FIRST], out[place, SECOND] = first, second
    return size + 1


@compiled(writes("uint64"), writes("int32"))
def _squeeze(values: Array, ends: Array) -> int:
    """Keep one of each run of equal values, and note where it ended. It needs no branch."""
    last = 0
    for at in range(len(values)):
        value = values[at]
        last += value != values[last]
        values[last], ends[last + 1] = value, at + 1
    return min(last + 1, len(values))


@compiled(reads("int32"), reads("uint64", 2), INT, INT, writes("uint64"))
def _list(ids: Array, hashes: Array, words: int, bits: int, out: Array) -> int:
    """For each word and pair: the top of its hash, then two ids of so many `bits`."""
    shift, low = np.uint64(bits), (_ONE << np.uint64(2 * bits)) - _ONE
    for word in range(words):
        out[word] = hashes[word, VALUE] & ~low | np.uint64(word) << shift | np.uint64(len(hashes))
    size = words
    for at in range(1, len(ids)):
        first, second = ids[at - 1], ids[at]
        if first >= 0 and second >= 0:
            top = of_pair(hashes, first, second, VALUE) & ~low
            out[size] = top | np.uint64(first) << shift | np.uint64(second)
            size += 1
    return size


@compiled(
    reads("uint64"), reads("int32"), reads("uint64", 2), reads("int32"), INT, writes("uint64", 2)
)
def _add_up(listed: Array, ends: Array, hashes: Array, counts: Array, bits: int, out: Array) -> int:
    size, mask = 0, (1 << bits) - 1
    for at in range(len(listed)):
        first, second = int(np.int64(listed[at]) >> bits & mask), int(np.int64(listed[at]) & mask)
        if second == len(hashes):
            hashed, tally = hashes[first, VALUE], hashes[first, CHECK] & ~TIMES
            tally |= np.uint64(counts[first])
            first_hash = second_hash = _ZERO
        else:
            hashed = of_pair(hashes, first, second, VALUE)
            tally = of_pair(hashes, first, second, CHECK) & ~TIMES
            tally |= np.uint64(ends[at + 1] - ends[at])
            first_hash, second_hash = hashes[first, VALUE], hashes[second, VALUE]
        size = _put(out, size, hashed, tally, first_hash, second_hash)
    return size


def entries_of(chunk: Counted, held: bytes) -> Array:
    """The chunk's sorted entries. The `held` word before it was counted already."""
    _, hashes, ids = words_of(chunk, held)
    bits, words = len(hashes).bit_length(), len(chunk.counts)
    listed = np.empty(words + len(ids), np.uint64)
    listed = listed[: _list(ids, hashes, words, bits, listed)]
    listed.sort()  # by the hashes' tops alone, which `_put` makes up for
    ends = np.zeros(len(listed) + 1, np.int32)
    listed = listed[: _squeeze(listed, ends)]
    entries = np.empty(len(listed), ENTRY)
    return entries[: _add_up(listed, ends, hashes, chunk.counts, bits, entries)]


@compiled(reads("uint64", 2), reads("uint64"), INT, writes("uint64", 2))
def _gather(entries: Array, order: Array, mask: int, out: Array) -> int:
    size = 0
    for each in order:
        at = np.int64(each) & mask
        hashed, tally = entries[at, HASH], entries[at, TALLY]
        size = _put(out, size, hashed, tally, entries[at, FIRST], entries[at, SECOND])
    return size


def _combined(entries: Array) -> Array:
    hashes = entries[:, HASH] - entries[:, HASH].min()
    hashes <<= np.uint64(64 - int(hashes.max()).bit_length())
    mask = (1 << len(entries).bit_length()) - 1
    order = hashes & ~np.uint64(mask) | np.arange(len(entries), dtype=np.uint64)
    order.sort()  # several times as quick as `argsort`
    out = np.empty_like(entries)
    return out[: _gather(entries, order, mask, out)]


def _combined_counts(counts: Array) -> Array:
    return _combined(np.pad(counts, ((0, 0), (0, 2))))[:, :FIRST]


def hashes_of(items: Array) -> Array:
    return items[:, HASH]


def entry_order() -> Order:
    return Order(ENTRY, hashes_of, _combined, ENTRIES_AT_ONCE, "counting phrases")


def count_order() -> Order:
    return Order(COUNT, hashes_of, _combined_counts, ENTRIES_AT_ONCE, "merging")
