"""The compiled loop that trains a fresh document's row against a doc2vec model's frozen tables."""

import functools
from collections.abc import Callable

import numpy as np

from oocw2v.backend import GROUP
from oocw2v.base import draws
from oocw2v.base.arrays import Array
from oocw2v.base.jit import INT, compiled, helper, reads, summing_helper, writes

LANES = 16  # rows are padded to a multiple of this
_REACH, _STEPS = 8, 64  # the sigmoid is tabulated so far each way, in so many steps to a unit
SIGMOID = (1 / (1 + np.exp(-np.arange(-_REACH * _STEPS, _REACH * _STEPS + 1) / _STEPS))).astype(
    "f4"
)

_draw = helper(draws.draw)


@summing_helper
def _dot(left: Array, i: int, right: Array, j: int, width: int) -> float:
    total = np.float32(0)
    for column in range(width):
        total += left[i, column] * right[j, column]
    return float(total)


@summing_helper
def _add(target: Array, i: int, source: Array, j: int, scale: float, width: int) -> None:
    size = np.float32(scale)
    for column in range(width):
        target[i, column] += size * source[j, column]


@helper
def _chance(sigmoid: Array, score: float) -> float:
    if not abs(score) < _REACH:  # a NaN must not become an index
        return 1.0 if score > 0 else 0.0
    return float(sigmoid[int((score + _REACH) * _STEPS + 0.5)])


@functools.cache
def kernel(averages: bool, width: int) -> Callable[..., None]:
    """It takes doc2vec's steps for the document alone, with the same sharing of negatives."""

    @compiled(
        *[reads("float32", 2)] * 2,
        *[reads("int32")] * 2,
        reads("int64", 2),
        *[reads("float32")] * 3,
        writes("int32"),
        *[writes("float32", 2)] * 2,
        *[INT] * 2,
    )
    def infer(
        inputs: Array,
        outputs: Array,
        tokens: Array,  # rows of those two
        noise: Array,  # rows of `outputs`, each as often as it should be drawn
        texts: Array,  # each one's start and end in `tokens`, and its key for draws
        keep: Array,  # by row, the chance to survive subsampling
        rates: Array,  # by epoch, and then the last
        sigmoid: Array,
        kept: Array,
        room: Array,  # for the sum of the rows that predict a centre
        vectors: Array,  # for the result, at zero
        window: int,
        negative: int,
    ) -> None:
        together = 1 if averages else GROUP  # centres that meet the same vector
        for text in range(len(texts)):
            start, length = texts[text, 0], texts[text, 1] - texts[text, 0]
            for epoch in range(len(rates) - 1):
                key, count = _draw(texts[text, 2], epoch), 0
                for i in range(length):
                    kept[count] = tokens[start + i]
                    count += np.float32(_draw(key, i) >> 8) < keep[kept[count]] * np.float32(2**24)
                fall = (rates[epoch] - rates[epoch + 1]) / max(1, count)

                for first in range(0, count, together):
                    rate, last = rates[epoch] - fall * first, min(count, first + together)
                    for column in range(width):
                        room[0, column] = vectors[text, column]
                    size = 1
                    if averages:
                        reach = 1 + (_draw(key, length + first) * window >> 32)
                        for i in range(max(0, first - reach), min(count, last + reach)):
                            if i != first:
                                _add(room, 0, inputs, kept[i], 1, width)
                                size += 1
                    for i in range(first, last):
                        score = _dot(room, 0, outputs, kept[i], width) / size
                        step = rate * (1 - _chance(sigmoid, score))
                        _add(vectors, text, outputs, kept[i], step, width)
                    drawn = 2 * length + first // GROUP * negative
                    for k in range(negative):
                        row, times = noise[_draw(key, drawn + k) * len(noise) >> 32], 0
                        for i in range(first, last):
                            times += kept[i] != row
                        score = _dot(room, 0, outputs, row, width) / size
                        step = -rate * times * _chance(sigmoid, score)
                        _add(vectors, text, outputs, row, step, width)

    return infer
