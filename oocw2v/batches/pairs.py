"""Shuffled skip-gram pairs with negatives, by the sampling rules of training."""

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from oocw2v.base import draws
from oocw2v.base.arrays import Array, Ids, spans
from oocw2v.base.disk import Readable
from oocw2v.base.jit import INT, compiled, helper, reads, writes
from oocw2v.batches.iterating import Batch
from oocw2v.batches.rows import UNKNOWN
from oocw2v.methods.common import frequencies
from oocw2v.options import Settings

PAIRS_AT_ONCE = 1 << 18
NOISE = 1 << 21  # entries on the tape that negatives are taken from
NOISE_USES = 64  # of each entry; then the tape is drawn anew, so that rare rows get their turn
_draw = helper(draws.draw)


@compiled(reads("int32"), reads("int32"), INT, INT, writes("int64"))
def _list_pairs(rows: Array, reaches: Array, first: int, window: int, out: Array) -> int:
    """Each token from `first` on with those before it, as centre << 32 | context."""
    size = 0
    for at in range(first, len(rows)):
        for distance in range(1, min(window, at) + 1):
            own, other = np.int64(rows[at]), np.int64(rows[at - distance])
            if own < 0 or other < 0:
                break
            out[size] = own << 32 | other
            size += distance <= reaches[at]
            out[size] = other << 32 | own
            size += distance <= reaches[at - distance]
    return size


@compiled(writes("int64"), writes("int64"), INT)
def _exchange(buffer: Array, pairs: Array, key: int) -> None:
    for i in range(len(pairs)):
        at = _draw(key, i) * len(buffer) >> 32
        buffer[at], pairs[i] = pairs[i], buffer[at]


@compiled(reads("int32"), reads("int64"), INT, writes("int64", 2))
def _take_negatives(noise: Array, centres: Array, position: int, out: Array) -> None:
    """In order from the shuffled tape, as in training; random reads would miss the cache."""
    for i in range(len(out)):
        for k in range(out.shape[1]):
            for _ in range(64):  # a vocabulary of one key has nothing else to offer
                position = position + 1 if position + 1 < len(noise) else 0
                out[i, k] = noise[position]
                if noise[position] != centres[i]:
                    break


class Sampler:
    """Makes the draws of one epoch. A pair is one integer, centre << 32 | context."""

    def __init__(self, counts: Readable, settings: Settings, shrink: bool, epoch: int) -> None:
        self._counts, self._settings, self._shrink = counts, settings, shrink
        self._found = frequencies.survey(counts, settings.sample, settings.ns_exponent)
        self._random = np.random.default_rng(draws.key_for(settings.seed, "pairs", epoch))

    def _key(self) -> int:
        return int(self._random.integers(2**32))

    def _subsampled(self, rows: Ids) -> Ids:
        hot = self._found.hot_rows  # those frequent enough to be dropped at times
        stays = rows != UNKNOWN
        near = np.flatnonzero((rows >= 0) & (rows <= hot.max(initial=-1)))
        at = hot.searchsorted(rows[near])
        is_lucky = self._random.random(len(at)) < self._found.chances[at]
        stays[near] = (hot[at] != rows[near]) | is_lucky
        return rows.compress(stays)

    def pairs(self, text: Iterable[Ids]) -> Iterator[Array]:
        """The pairs of a text of rows, in order, a part at a time."""
        window = self._settings.window
        least_reach = 1 if self._shrink else window
        rows = reaches = np.zeros(0, np.int32)
        for chunk in text:
            for start, end in spans(len(chunk), PAIRS_AT_ONCE // window):
                new = self._subsampled(chunk[start:end])
                drawn = self._random.integers(least_reach, window + 1, len(new), np.int32)
                rows = np.append(rows[-window:], new)
                reaches = np.append(reaches[-window:], drawn)
                out = np.empty(2 * window * len(new), np.int64)
                yield out[: _list_pairs(rows, reaches, len(rows) - len(new), window, out)]

    def shuffled(self, parts: Iterable[Array], size: int) -> Iterator[Array]:
        """The same pairs, mixed through a buffer of `size`."""
        buffer, held = np.empty(size, np.int64), 0
        for pairs in parts:
            filling, pairs = np.split(pairs, [size - held])
            buffer[held : held + len(filling)] = filling
            held += len(filling)
            if size:
                _exchange(buffer, pairs, self._key())
            yield pairs
        self._random.shuffle(buffer[:held])
        yield buffer[:held]

    def batches(self, parts: Iterable[Array], size: int) -> Iterator[Callable[[], Batch]]:
        """For each `size` pairs, a function that makes their batch, with negatives."""
        negative, uses, noise = self._settings.negative, 0, None
        for pairs in _in_sizes(parts, size):
            if noise is None or uses > NOISE * NOISE_USES:
                noise, uses = self._noise(), 0
            yield functools.partial(_batch, pairs, noise, negative, uses % NOISE)
            uses += len(pairs) * negative + 1

    def _noise(self) -> Ids:
        shape = self._settings.ns_exponent, self._found.total_weight, NOISE
        noise = frequencies.noise_in_memory(self._counts, *shape, self._random.random())
        self._random.shuffle(noise)
        return noise


def _in_sizes(parts: Iterable[Array], size: int) -> Iterator[Array]:
    rest = np.zeros(0, np.int64)
    for part in parts:
        whole = np.append(rest, part)
        yield from (whole[start : start + size] for start in range(0, len(whole) - size + 1, size))
        rest = whole[len(whole) - len(whole) % size :]
    if len(rest):
        yield rest


def _batch(pairs: Array, noise: Ids, negative: int, position: int) -> Batch:
    centres, negatives = pairs >> 32, np.empty((len(pairs), negative), np.int64)
    _take_negatives(noise, centres, position, negatives)
    return centres, pairs & 0xFFFFFFFF, negatives
