"""The compiled loop over blocks of text, for skip-gram and CBOW."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from oocw2v.backend import GROUP, Tally, Task, Windows
from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.base.jit import INT, compiled, reads, writes
from oocw2v_numba.rows import LANES, NONE_FROZEN, address, aligned_zeros, padded, sink
from oocw2v_numba.sampling import (
    CENTRE,
    HIGH,
    INPUT,
    INPUT_SINK,
    KEPT,
    LOW,
    OUTPUT,
    OUTPUT_SINK,
    REPEATS,
    SLOT,
    SPARE,
    TARGETS,
    count_repeats,
    draw_windows,
    list_centres,
    list_inputs,
    members,
    negative_slot,
    subsample,
)
from oocw2v_numba.tiles import (
    MOST_INPUTS,
    TILE,
    average,
    differentiate,
    score,
    spread,
    update_inputs,
    update_outputs,
)

# The rows of a thread's `floats` array. CBOW has a mean and a change for each window of a group.
SCORES, LOSSES, SPARE_ROW, MEANS = range(4)
CHANGES = MEANS + GROUP + 1
BEFORE = CHANGES + GROUP


def tiling(negative: int) -> tuple[int, int]:
    """How many tiles a group's outputs take, and how many outputs each tile has."""
    tiles = -(-(GROUP + negative) // TILE)
    return tiles, -(-(GROUP + negative) // tiles)


class WindowTrainer:
    """Trains pages of windows with the kernel for one task."""

    def __init__(self, task: Task, tables: Mapping[str, Floats]) -> None:
        self._task, self._tables = task, tables
        cbow = task.method == "cbow"
        self._kernel = _kernel(cbow, LANES, padded(task.dim), task.negative)

    def portions(self, page: Windows) -> Iterator[tuple[int, int]]:
        """The spans of blocks that the threads take in turn."""
        # Whole stripes keep a pool in one core's cache; a small page is shared by blocks.
        large = len(page.keys) >= 4 * self._task.threads * page.stripe
        return spans(len(page.keys), page.stripe if large else 1)

    def work(self, page: Windows, queue: Iterator[tuple[int, int]]) -> Tally:
        """On one thread, train spans from the queue until it is empty."""
        task, length = self._task, page.contexts.shape[1]
        tiles, tile = tiling(task.negative)
        floats = aligned_zeros(BEFORE + TILE, max(padded(task.dim), MOST_INPUTS * TILE))
        arguments = (
            self._tables["input"],
            self._tables["output"],
            page.frozen.get("input", NONE_FROZEN),
            page.frozen.get("output", NONE_FROZEN),
            *(page.contexts, page.centres, page.pools, page.keys, page.rates, page.keep),
            np.zeros((len(KEPT), length + SPARE), np.int64),
            np.zeros((len(TARGETS), (length // GROUP + 2) * tiles * tile), np.int64),
            floats.ctypes.data + floats.strides[0] * np.arange(len(floats))[None],
            floats[LOSSES],
            *(page.margin, page.stripe, task.window),
        )
        return sum((Tally(*self._kernel(*arguments, *span)) for span in queue), Tally())


@functools.cache
def _kernel(cbow: bool, lanes: int, width: int, negative: int) -> Callable[..., Any]:
    tiles, tile = tiling(negative)
    per_group = tiles * tile

    @compiled(
        *[writes("float32", 2)] * 2,
        *[reads("boolean")] * 2,
        *[reads("int32", 2)] * 3,
        reads("uint32"),
        *[reads("float32")] * 2,
        *[writes("int64", 2)] * 3,
        writes("float32"),
        *[INT] * 5,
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
        kept: Array,
        targets: Array,
        floats: Array,  # the addresses of that array's rows
        losses: Array,
        margin: int,
        stripe: int,
        window: int,
        first_block: int,
        last_block: int,
    ) -> tuple[int, int, float]:
        dropped, examples, loss = 0, 0, 0.0
        length, scores, spare_row = contexts.shape[1], floats[0, SCORES], floats[0, SPARE_ROW]

        before = floats[0, BEFORE]
        for block in range(first_block, last_block):
            key = keys[block] & 0xFFFFFFFF  # as a signed 64-bit integer
            count = subsample(contexts[block], key, keep, kept)
            draw_windows(count, length, key, window, kept)
            list_inputs(count, contexts[block], inputs, frozen_inputs, spare_row, kept)
            count_repeats(count, kept[INPUT], kept[REPEATS])
            begin, end = list_centres(count, centres[block], margin, kept)
            for slot in contexts[block, margin : length - margin]:
                dropped += slot >= 0
            dropped -= end - begin
            for i in range(begin, end):
                examples += min(kept[HIGH, i] - kept[LOW, i] - 1, 1 if cbow else length)

            groups, pool = (end - begin + GROUP - 1) // GROUP, pools[block // stripe]
            for group in range(groups):
                for k in range(per_group):
                    if k < GROUP:
                        slot = kept[CENTRE, begin + group * GROUP + k]
                    else:
                        drawn = 2 * length + group * negative + min(k - GROUP, negative - 1)
                        slot = negative_slot(pool, key, drawn)
                    at = group * per_group + k
                    targets[SLOT, at] = slot
                    targets[OUTPUT, at] = address(outputs, slot, 0)
                    targets[OUTPUT_SINK, at] = sink(outputs, slot, frozen_outputs, spare_row)

            for group in range(groups):
                centre = begin + group * GROUP
                ahead = address(kept, INPUT, min(centre + GROUP + window, count))
                bags = 0  # a bit for each window that has a mean
                if cbow:
                    low, high = 0, GROUP
                    for w in range(GROUP):
                        first, last = kept[LOW, centre + w], kept[HIGH, centre + w] - 1
                        if first < last:
                            bags |= 1 << w
                            bag = address(kept, INPUT, first), last - first, centre + w - first
                            own = floats[0, MEANS + w], floats[0, CHANGES + w]
                            average(lanes, width, 0, bag + own)
                else:
                    low = min(kept[LOW, centre], kept[LOW, centre + 1], kept[LOW, centre + 2])
                    high = max(kept[HIGH, centre], kept[HIGH, centre + 1], kept[HIGH, centre + 2])

                for part in range(tiles):
                    at = group * per_group + part * tile
                    rows, sinks = address(targets, OUTPUT, at), address(targets, OUTPUT_SINK, at)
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
                        if cbow:
                            near, changes = address(floats, 0, MEANS), address(floats, 0, CHANGES)
                            masks = bags & 1, bags & 2, bags & 4
                        else:
                            # Summing many updates to the same few rows overshoots.
                            if 2 * (kept[REPEATS, first + n] - kept[REPEATS, first]) > n:
                                n = 1
                            near = address(kept, INPUT, first)
                            changes = address(kept, INPUT_SINK, first)
                            masks = (
                                members(kept, centre, first, n),
                                members(kept, centre + 1, first, n),
                                members(kept, centre + 2, first, n),
                            )
                        score(lanes, width, tile, (near, n, rows, scores))
                        step = (scores, n, rates[block], floats[0, LOSSES], positives)
                        differentiate(lanes, width, tile, (*step, *masks, uses0, uses1, uses2))
                        places = near, n, rows, sinks, scores, before, rows + 8 * tile, ahead
                        update_outputs(lanes, width, tile, places)
                        update_inputs(lanes, width, tile, (changes, n, scores, before))
                        first += n

                for w in range(GROUP if cbow else 0):
                    if bags >> w & 1:
                        first, last = kept[LOW, centre + w], kept[HIGH, centre + w] - 1
                        bag = address(kept, INPUT_SINK, first), last - first, centre + w - first
                        spread(lanes, width, 0, (*bag, floats[0, CHANGES + w]))

            for lane in range(lanes):
                loss += losses[lane]
                losses[lane] = 0
        return dropped, examples, loss

    return train_blocks
