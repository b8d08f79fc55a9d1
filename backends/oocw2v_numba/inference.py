"""The compiled loop that trains a fresh document's row against a doc2vec model's frozen tables."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oocw2v.backend import GROUP
from oocw2v.base.arrays import Array, Floats, Ids
from oocw2v.base.jit import INT, compiled, helper, reads, writes
from oocw2v_numba.means import average, differentiate_means, score_means
from oocw2v_numba.rows import LANES, NONE_FROZEN, address, aligned_zeros
from oocw2v_numba.sampling import (
    CENTRE,
    DOCUMENT,
    HIGH,
    INPUT,
    KEPT,
    LOW,
    OUTPUT,
    POSITION,
    SLOT,
    SPARE,
    TARGETS,
    draw,
    draw_negatives,
    draw_windows,
    list_centres,
    list_inputs,
    list_slots,
    outputs_of_group,
    subsample,
)
from oocw2v_numba.tiles import MOST_INPUTS, TILE, differentiate, pull, score, tiling

# The rows of a thread's `floats` array.
SCORES, LOSSES, MEANS = range(3)
_FLOATS = MEANS + GROUP
_GROUPS_AT_ONCE = 128  # whose outputs are listed together, so that they can be fetched ahead


class Words(NamedTuple):
    """Some rows of a model's tables, by slot, each padded to whole vectors."""

    rows: Ids  # the model's number for each
    outputs: Floats
    inputs: Floats  # none, unless windows are averaged
    keep: Floats  # the chance to survive subsampling


class Noise(NamedTuple):
    """Likewise, the rows that negatives are drawn from."""

    rows: Ids
    outputs: Floats
    pool: Ids  # slots, each as often as it should be drawn


class Inference:
    """For one model. Threads may share it."""

    def __init__(
        self, noise: Noise, rates: Floats, window: int, negative: int, *, averages: bool
    ) -> None:
        """`rates` has the learning rate at the start of each epoch, and then the last."""
        self._noise, self._rates, self._window = noise, rates, window
        self._per_group = math.prod(tiling(negative))
        self._width = noise.outputs.shape[1]
        self._kernel = _kernel(averages, LANES, self._width, negative)

    def train(self, words: Words, tokens: Ids, texts: Array, vectors: Floats) -> None:
        """A row of `texts` has one's start and end among the `tokens`, and its key for draws."""
        longest = int((texts[:, 1] - texts[:, 0]).max())
        floats = aligned_zeros(_FLOATS, max(self._width, MOST_INPUTS * TILE))
        room = (
            np.zeros((len(KEPT), longest + SPARE), np.int64),
            np.zeros((len(TARGETS), _GROUPS_AT_ONCE * self._per_group + TILE), np.int64),
            floats.ctypes.data + floats.strides[0] * np.arange(len(floats))[None],
        )
        given = tokens, texts, self._rates, NONE_FROZEN
        self._kernel(*words, *self._noise, *given, *room, vectors, self._window)


@helper
def _list_outputs(
    groups: int, per_group: int, words: Array, noise: Array, noise_rows: Array, targets: Array
) -> None:
    """Centres and negatives have a table each. A negative's slot becomes the model's row."""
    for group in range(groups):
        for k in range(per_group):
            at = np.uint64(group * per_group + k)
            slot = targets[SLOT, at]
            if k < GROUP:
                targets[OUTPUT, at] = address(words, slot, 0)
            else:
                targets[OUTPUT, at] = address(noise, slot, 0)
                targets[SLOT, at] = noise_rows[np.uint64(slot)]


@functools.cache
def _kernel(averages: bool, lanes: int, width: int, negative: int) -> Callable[..., None]:
    """It takes training's steps, but only those that move the document."""
    tiles, tile = tiling(negative)
    per_group = tiles * tile

    @compiled(
        *(reads("int32"), reads("float32", 2), reads("float32", 2), reads("float32")),
        *(reads("int32"), reads("float32", 2), reads("int32")),
        *(reads("int32"), reads("int64", 2), reads("float32"), reads("boolean")),
        *[writes("int64", 2)] * 3,
        writes("float32", 2),
        INT,
    )
    def infer(
        rows: Array,
        outputs: Array,
        inputs: Array,
        keep: Array,
        noise_rows: Array,
        noise_outputs: Array,
        pool: Array,
        tokens: Array,
        texts: Array,
        rates: Array,
        frozen: Array,
        kept: Array,
        targets: Array,
        floats: Array,  # the addresses of that array's rows
        vectors: Array,  # for the result, at zero
        window: int,
    ) -> None:
        scores = floats[0, SCORES]
        losses, means = floats[0, LOSSES], address(floats, 0, MEANS)
        document = address(kept, DOCUMENT, 0)
        for text in range(len(texts)):
            slots, vector = tokens[texts[text, 0] : texts[text, 1]], address(vectors, text, 0)
            length = len(slots)
            for w in range(GROUP):
                kept[DOCUMENT, w] = vector
            for epoch in range(len(rates) - 1):
                key = draw(texts[text, 2], epoch)
                count = subsample(slots, key, keep, kept)
                if not count:
                    continue
                if averages:
                    draw_windows(count, length, key, window, kept)
                    list_inputs(count, slots, inputs, frozen, 0, kept)
                list_centres(count, slots, 0, kept)
                for i in range(count + GROUP):  # so that a negative can be told from its centre
                    slot = kept[CENTRE, i]
                    kept[POSITION, i], kept[CENTRE, i] = slot, rows[np.uint64(slot)]
                groups = (count + GROUP - 1) // GROUP
                fall = (rates[epoch] - rates[epoch + 1]) / np.float32(count)

                for group in range(groups):
                    centre, first = group * GROUP, group % _GROUPS_AT_ONCE * per_group
                    if not first:
                        listed = min(_GROUPS_AT_ONCE, groups - group)
                        drawn = 2 * length + group * negative
                        draw_negatives(pool, key, drawn, listed * negative, targets)
                        list_slots(
                            listed, per_group, negative, kept[POSITION, centre:], pool, targets
                        )
                        _list_outputs(
                            listed, per_group, outputs, noise_outputs, noise_rows, targets
                        )
                    rate = rates[epoch] - fall * np.float32(centre)
                    windows = min(GROUP, count - centre)
                    for w in range(windows if averages else 0):
                        low, high = kept[LOW, centre + w], kept[HIGH, centre + w]
                        bag = address(kept, INPUT, 0), low, high, centre + w, vector, high - low
                        average(lanes, width, 0, (*bag, floats[0, MEANS + w]))
                    for part in range(tiles):
                        at = first + part * tile
                        tile_rows = address(targets, OUTPUT, at)
                        if averages:
                            score_means(lanes, width, negative, (means, tile_rows, scores))
                            slots_here = address(targets, SLOT, at), address(kept, CENTRE, centre)
                            step = scores, rate, losses, part, *slots_here, (1 << windows) - 1
                            differentiate_means(lanes, width, negative, step)
                        else:
                            positives, uses = outputs_of_group(
                                kept, centre, targets, at, part * tile, tile, negative
                            )
                            masks = 1, int(windows > 1), int(windows > 2), *uses
                            score(lanes, width, tile, (document, 1, tile_rows, scores))
                            differentiate(
                                lanes, width, tile, (scores, 1, rate, losses, positives, *masks)
                            )
                        pull(
                            lanes,
                            width,
                            tile,
                            (vector, GROUP if averages else 1, scores, tile_rows),
                        )

    return infer
