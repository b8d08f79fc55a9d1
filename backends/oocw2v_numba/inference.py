"""The compiled loop that trains a fresh document's row against a doc2vec model's frozen tables."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oocw2v.backend import GROUP
from oocw2v.base.arrays import Array, Floats, Ids
from oocw2v.base.jit import INT, compiled, reads, writes
from oocw2v_numba.means import average, score_means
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
    draw_windows,
    list_centres,
    list_inputs,
    negative_slot,
    outputs_of_group,
    subsample,
)
from oocw2v_numba.tiles import MOST_INPUTS, TILE, differentiate, pull, score, tiling

# The rows of a thread's `floats` array. `score` reads one mean too many.
SCORES, LOSSES, MEANS = range(3)
_FLOATS = MEANS + GROUP + 1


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
        self._width = noise.outputs.shape[1]
        self._kernel = _kernel(averages, LANES, self._width, negative)

    def train(self, words: Words, tokens: Ids, texts: Array, vectors: Floats) -> None:
        """A row of `texts` has one's start and end among the `tokens`, and its key for draws."""
        longest = int((texts[:, 1] - texts[:, 0]).max())
        floats = aligned_zeros(_FLOATS, max(self._width, MOST_INPUTS * TILE))
        room = (
            np.zeros((len(KEPT), longest + SPARE), np.int64),
            np.zeros((len(TARGETS), TILE), np.int64),
            floats.ctypes.data + floats.strides[0] * np.arange(len(floats))[None],
        )
        given = tokens, texts, self._rates, NONE_FROZEN
        self._kernel(*words, *self._noise, *given, *room, vectors, self._window)


@functools.cache
def _kernel(averages: bool, lanes: int, width: int, negative: int) -> Callable[..., None]:
    """It takes training's steps, but only those that move the document."""
    tiles, tile = tiling(negative)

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
        scores, tile_rows = floats[0, SCORES], address(targets, OUTPUT, 0)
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
                    kept[POSITION, i], kept[CENTRE, i] = kept[CENTRE, i], rows[kept[CENTRE, i]]
                fall = (rates[epoch] - rates[epoch + 1]) / np.float32(count)

                for centre in range(0, count, GROUP):
                    rate = rates[epoch] - fall * np.float32(centre)
                    second, third = int(centre + 1 < count), int(centre + 2 < count)
                    if averages:
                        for i in range(centre, min(centre + GROUP, count)):
                            low, high = kept[LOW, i], kept[HIGH, i]
                            bag = address(kept, INPUT, 0), low, high, i, vector, high - low
                            average(lanes, width, 0, (*bag, floats[0, MEANS + i - centre]))
                        near, n = address(floats, 0, MEANS), GROUP
                        masks = 1, 2 * second, 4 * third
                    else:
                        near, n, masks = address(kept, DOCUMENT, 0), 1, (1, second, third)
                    for part in range(tiles):
                        for k in range(tile):
                            if part * tile + k < GROUP:
                                targets[OUTPUT, k] = address(outputs, kept[POSITION, centre + k], 0)
                            else:
                                number = min(part * tile + k - GROUP, negative - 1)
                                drawn = 2 * length + centre // GROUP * negative + number
                                slot = negative_slot(pool, key, drawn)
                                targets[SLOT, k] = noise_rows[slot]
                                targets[OUTPUT, k] = address(noise_outputs, slot, 0)
                        positives, uses = outputs_of_group(
                            kept, centre, targets, 0, part * tile, tile, negative
                        )
                        if averages:
                            score_means(lanes, width, negative, (near, tile_rows, scores))
                        else:
                            score(lanes, width, tile, (near, n, tile_rows, scores))
                        step = scores, n, rate, floats[0, LOSSES], positives
                        differentiate(lanes, width, tile, (*step, *masks, *uses))
                        pull(lanes, width, tile, (vector, n, scores, tile_rows))

    return infer
