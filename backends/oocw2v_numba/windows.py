"""The compiled loop over blocks of text. oocw2v_numpy.windows defines what it must compute."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from oocw2v import draws
from oocw2v.arrays import Array
from oocw2v.backend import GROUP
from oocw2v.jit import INT, compiled, helper, reads, writes
from oocw2v_numba.tiles import MOST_INPUTS, TILE, address, differentiate, prefetch, score, update

draw = helper(draws.draw)

# The rows of a thread's scratch array. Each has an entry for every token that survives subsampling.
POSITION, SENTENCE, INPUT, INPUT_SINK, LOW, HIGH, CENTRE, REPEATS = range(8)
SPARE = 2 * GROUP + MOST_INPUTS  # entries past the last token that may be read
# The rows of the array that lists each group's outputs: its centres, then its negatives.
SLOT, OUTPUT, OUTPUT_SINK = range(3)


def tiling(negative: int) -> tuple[int, int]:
    """How many tiles a group's outputs take, and how many outputs each tile has."""
    tiles = -(-(GROUP + negative) // TILE)
    return tiles, -(-(GROUP + negative) // tiles)


@helper
def sink(table: Array, slot: int, frozen: Array, spare_row: int) -> Any:
    return spare_row if slot < len(frozen) and frozen[slot] else address(table, slot, 0)


@helper
def subsample(ids: Array, key: int, keep: Array, kept: Array) -> int:
    count = sentence = 0
    for position in range(len(ids)):
        slot = ids[position]
        chance = keep[slot] if 0 <= slot < len(keep) else np.float32(1)
        kept[POSITION, count], kept[SENTENCE, count] = position, sentence
        count += (slot >= 0) & (np.float32(draw(key, position) >> 8) < chance * np.float32(2**24))
        sentence += slot < 0
    return count


@helper
def draw_windows(count: int, length: int, key: int, window: int, kept: Array) -> None:
    """Set each token's window [LOW, HIGH), inside its sentence."""
    start, stop = 0, count
    for i in range(count):
        start = i if kept[SENTENCE, i] != kept[SENTENCE, start] else start
        reach = 1 + (draw(key, length + kept[POSITION, i]) * window >> 32)
        kept[LOW, i], kept[HIGH, i] = max(start, i - reach), i + reach + 1
    for i in range(count - 1, -1, -1):
        stop = i + 1 if kept[SENTENCE, i] != kept[SENTENCE, stop - 1] else stop
        kept[HIGH, i] = min(stop, kept[HIGH, i])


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


@functools.cache
def kernel(lanes: int, width: int, negative: int, revision: int) -> Callable[..., Any]:
    """Compile for one shape. `revision` is in numba's cache key, which ignores other files."""
    tiles, tile = tiling(negative)
    per_group = tiles * tile

    @compiled(
        *[writes("float32", 2)] * 2,
        *[reads("boolean")] * 2,
        *[reads("int32", 2)] * 3,
        reads("uint32"),
        *[reads("float32")] * 2,
        *[INT] * 5,
        *[writes("int64", 2)] * 2,
        writes("float32", 2),
    )
    def train_blocks(
        inputs: Array,
        outputs: Array,
        frozen_inputs: Array,
        frozen_outputs: Array,
        contexts: Array,
        centres: Array,
        pools: Array,
        keys: Array,
        rates: Array,
        keep: Array,
        margin: int,
        stripe: int,
        window: int,
        first_block: int,
        last_block: int,
        kept: Array,
        targets: Array,
        floats: Array,
    ) -> tuple[int, int, float]:
        tokens, pairs, loss = 0 * revision, 0, 0.0
        length = contexts.shape[1]
        scores, losses = address(floats, 0, 0), address(floats, 1, 0)
        spare_row = address(floats, 2, 0)

        for block in range(first_block, last_block):
            key = keys[block] & 0xFFFFFFFF  # as a signed 64-bit integer
            count = subsample(contexts[block], key, keep, kept)
            draw_windows(count, length, key, window, kept)
            begin = end = 0
            for i in range(count):
                position = kept[POSITION, i]
                kept[INPUT, i] = address(inputs, contexts[block, position], 0)
                kept[INPUT_SINK, i] = sink(
                    inputs, contexts[block, position], frozen_inputs, spare_row
                )
                kept[CENTRE, i] = centres[block, position]
                begin += position < margin
                end += position < length - margin
            count_repeats(count, kept[INPUT], kept[REPEATS])
            for i in range(count, count + SPARE):
                kept[INPUT, i] = kept[INPUT, 0]
            for i in range(begin, end):
                pairs += kept[HIGH, i] - kept[LOW, i] - 1
            for i in range(end, end + GROUP):  # the last group may be short of windows
                kept[LOW, i], kept[HIGH, i], kept[CENTRE, i] = end, 0, kept[CENTRE, begin]
            tokens += end - begin

            groups = (end - begin + GROUP - 1) // GROUP
            pool = pools[block // stripe]
            for group in range(groups):
                for k in range(per_group):
                    if k < GROUP:
                        slot = kept[CENTRE, begin + group * GROUP + k]
                    else:
                        bits = draw(
                            key, 2 * length + group * negative + min(k - GROUP, negative - 1)
                        )
                        slot = pool[bits * len(pool) >> 32]
                    at = group * per_group + k
                    targets[SLOT, at] = slot
                    targets[OUTPUT, at] = address(outputs, slot, 0)
                    targets[OUTPUT_SINK, at] = sink(outputs, slot, frozen_outputs, spare_row)

            for group in range(groups):
                centre = begin + group * GROUP
                low = min(kept[LOW, centre], kept[LOW, centre + 1], kept[LOW, centre + 2])
                high = max(kept[HIGH, centre], kept[HIGH, centre + 1], kept[HIGH, centre + 2])
                ahead = address(kept, INPUT, min(centre + GROUP + window, count))
                prefetch(lanes, width, GROUP, (ahead,))
                for part in range(tiles):
                    at = group * per_group + part * tile
                    rows, sinks = address(targets, OUTPUT, at), address(targets, OUTPUT_SINK, at)
                    prefetch(lanes, width, tile, (rows + 8 * tile,))
                    positives = (1 << GROUP) - 1 if part == 0 else 0
                    uses0, uses1, uses2 = positives & 1, positives & 2, positives & 4
                    for k in range(tile):
                        if GROUP <= part * tile + k < GROUP + negative:
                            uses0 |= (targets[SLOT, at + k] != kept[CENTRE, centre]) << k
                            uses1 |= (targets[SLOT, at + k] != kept[CENTRE, centre + 1]) << k
                            uses2 |= (targets[SLOT, at + k] != kept[CENTRE, centre + 2]) << k
                    first = low
                    while first < high:
                        n = min(MOST_INPUTS, high - first)
                        # Summing many updates to the same few rows overshoots.
                        if 2 * (kept[REPEATS, first + n] - kept[REPEATS, first]) > n:
                            n = 1
                        near = address(kept, INPUT, first)
                        score(lanes, width, tile, (near, n, rows, scores))
                        masks = (
                            members(kept, centre, first, n),
                            members(kept, centre + 1, first, n),
                            members(kept, centre + 2, first, n),
                            uses0,
                            uses1,
                            uses2,
                        )
                        step = (scores, n, rates[block], losses, positives)
                        differentiate(lanes, width, tile, step + masks)
                        near_sinks = address(kept, INPUT_SINK, first)
                        update(lanes, width, tile, (near, near_sinks, n, rows, sinks, scores))
                        first += n

            for lane in range(lanes):
                loss += floats[1, lane]
                floats[1, lane] = 0
        return tokens, pairs, loss

    return train_blocks
