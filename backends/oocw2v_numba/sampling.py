"""Compiled steps that turn a block of text into windows, as oocw2v_numpy.windows defines them."""

from typing import Any

import numpy as np

from oocw2v.backend import GROUP
from oocw2v.base import draws
from oocw2v.base.arrays import Array
from oocw2v.base.jit import helper
from oocw2v_numba.rows import address, sink
from oocw2v_numba.tiles import MOST_INPUTS

draw = helper(draws.draw)
ALWAYS = np.float32(1)

# The rows of a thread's `kept` array. Each has an entry for every token that survives subsampling.
KEPT = range(10)
POSITION, SENTENCE, INPUT, INPUT_SINK, LOW, HIGH, CENTRE, REPEATS = KEPT[:8]
DOCUMENT, DOCUMENT_SINK = KEPT[8:]
SPARE = 2 * GROUP + MOST_INPUTS  # entries past the last token that may be read
# The rows of its `targets` array, which lists each group's outputs: centres, then negatives.
SLOT, OUTPUT, OUTPUT_SINK = TARGETS = range(3)


@helper
def subsample(ids: Array, key: int, keep: Array, kept: Array) -> int:
    """List the position and sentence of each token that stays; returns how many do."""
    count = sentence = 0
    for position in range(len(ids)):
        slot = ids[position]
        # No branch depends on the token, since the processor could not foresee it.
        chance = keep[min(np.uint32(slot), np.uint32(len(keep) - 1))] if len(keep) else ALWAYS
        is_lucky = np.float32(draw(key, position) >> 8) < chance * np.float32(2**24)
        kept[POSITION, count], kept[SENTENCE, count] = position, sentence
        count += (slot >= 0) & (is_lucky | (slot >= len(keep)))
        sentence += slot < 0
    return count


@helper
def draw_windows(count: int, length: int, key: int, window: int, kept: Array) -> None:
    """Set each token's window [LOW, HIGH), inside its sentence."""
    start, end = 0, count
    for i in range(count):
        start = i if kept[SENTENCE, i] != kept[SENTENCE, start] else start
        reach = 1 + (draw(key, length + kept[POSITION, i]) * window >> 32)
        kept[LOW, i], kept[HIGH, i] = max(start, i - reach), i + reach + 1
    for i in range(count - 1, -1, -1):
        end = i + 1 if kept[SENTENCE, i] != kept[SENTENCE, end - 1] else end
        kept[HIGH, i] = min(end, kept[HIGH, i])


@helper
def count_repeats(count: int, rows: Array, repeats: Array) -> None:
    """`repeats[i]`: how many tokens before i have the row of one of the few just before them."""
    for i in range(count + 1):
        repeats[i] = 0
    for distance in range(1, MOST_INPUTS // 2 + 1):
        later, marks = rows[distance:count], repeats[distance + 1 :]
        for i in range(len(later)):
            marks[i] |= later[i] == rows[i]
    for i in range(count):
        repeats[i + 1] += repeats[i]


@helper
def members(kept: Array, centre: int, first: int, count: int) -> Any:
    """A bit for each of the `count` tokens from `first` that is a context of `centre`."""
    low = min(max(kept[LOW, centre] - first, 0), count)
    high = min(max(kept[HIGH, centre] - first, low), count)
    itself = 1 << (centre - first) if 0 <= centre - first < count else 0
    return ((1 << high) - (1 << low)) & ~itself


@helper
def list_inputs(
    count: int, slots: Array, table: Array, frozen: Array, spare_row: int, kept: Array
) -> None:
    """Note where each kept token's input row is, and where its change goes."""
    for i in range(count):
        kept[INPUT, i] = address(table, slots[kept[POSITION, i]], 0)
        kept[INPUT_SINK, i] = sink(table, slots[kept[POSITION, i]], frozen, spare_row)
    for i in range(count, count + SPARE):
        kept[INPUT, i] = kept[INPUT, 0]


@helper
def list_centres(count: int, slots: Array, margin: int, kept: Array) -> tuple[int, int]:
    """Returns the span of the kept tokens that are centres."""
    begin = end = 0
    for i in range(count):
        kept[CENTRE, i] = slots[kept[POSITION, i]]
        begin += kept[POSITION, i] < margin
        end += kept[POSITION, i] < len(slots) - margin
    for i in range(end, end + GROUP):  # the last group may be short of windows
        kept[LOW, i], kept[HIGH, i], kept[CENTRE, i] = end, 0, kept[CENTRE, begin]
    return begin, end


@helper
def list_documents(
    end: int, slots: Array, table: Array, frozen: Array, spare_row: int, kept: Array
) -> None:
    """Like `list_inputs`, up to the last centre. The spare row stands for no document."""
    for i in range(end + GROUP + 1):
        slot = slots[kept[POSITION, i]] if i < end else -1
        if slot < 0:
            kept[DOCUMENT, i] = kept[DOCUMENT_SINK, i] = spare_row
        else:
            kept[DOCUMENT, i] = address(table, slot, 0)
            kept[DOCUMENT_SINK, i] = sink(table, slot, frozen, spare_row)


@helper
def documents_of_group(kept: Array, centre: int, spare_row: int) -> Any:
    """How many document rows to take from `centre` on, and for each window a bit for its own."""
    first, second, third = (
        kept[DOCUMENT, centre],
        kept[DOCUMENT, centre + 1],
        kept[DOCUMENT, centre + 2],
    )
    if first == second == third != spare_row:
        return 1, (1, 1, 1)
    return GROUP, (int(first != spare_row), (second != spare_row) << 1, (third != spare_row) << 2)


@helper
def outputs_of_group(
    kept: Array, centre: int, targets: Array, at: int, skipped: int, tile: int, negative: int
) -> Any:
    """A bit for each positive of the tile at `at`; and for each window, one for each that it uses.

    So many of the group's outputs, in earlier tiles, are `skipped`.
    """
    positives = (1 << GROUP) - 1 if skipped == 0 else 0
    first, second, third = positives & 1, positives & 2, positives & 4
    for k in range(tile):
        if GROUP <= skipped + k < GROUP + negative:
            first |= (targets[SLOT, at + k] != kept[CENTRE, centre]) << k
            second |= (targets[SLOT, at + k] != kept[CENTRE, centre + 1]) << k
            third |= (targets[SLOT, at + k] != kept[CENTRE, centre + 2]) << k
    return positives, (first, second, third)


@helper
def negative_slot(pool: Array, key: int, position: int) -> Any:
    """The slot of the negative that is drawn at this position."""
    return pool[draw(key, position) * len(pool) >> 32]
