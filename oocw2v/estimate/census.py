"""How many keys occur once, twice and so on: counted in a sample, and projected to the whole."""

import math
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.jit import compiled, reads, writes
from oocw2v.corpus.chunks import Counted
from oocw2v.store.keys import END

MOST_KEYS = 1 << 18
COMMON = 50  # from this count in a sample, scaling up is exact enough
HOT = 100  # a key with this count in one chunk is followed whatever its hash
_END = END[0]


@compiled(reads("uint8"), writes("uint64"))
def _hash(keys: Array, out: Array) -> None:
    number, code = 0, np.uint64(0)
    for byte in keys:
        code = (code ^ code >> np.uint64(29) ^ np.uint64(byte)) * np.uint64(0x9E3779B97F4A7C15)
        if byte == _END:
            out[number], number, code = code, number + 1, np.uint64(0)


def _tail(counts: Array, chance: float, most: int) -> Array:
    """By count, the binomial chances that 0 to `most` - 1 of its occurrences are kept."""
    kept = np.arange(most - 1)[:, None]
    with np.errstate(divide="ignore"):
        ratios = np.log(np.maximum(counts - kept, 0) / (kept + 1) * (chance / (1 - chance)))
    chances: Array = np.exp(np.cumsum(np.vstack([counts * math.log1p(-chance), ratios]), axis=0))
    return chances


class Spectrum(NamedTuple):
    counts: Array  # falling
    keys: Array  # that have each count
    tokens: float

    def above(self, min_count: int, share: float = 1) -> tuple[float, float]:
        """The keys that reach `min_count` in that share of the text; their share of all of it."""
        chance = (self.counts * share >= min_count).astype(float)
        if share < 1 and 1 <= min_count <= 200:
            chance = 1 - _tail(self.counts, share, min_count).sum(axis=0)
        lost = float((self.keys * self.counts) @ (1 - chance))
        return float(self.keys @ chance), max(0, 1 - lost / self.tokens)


class Census:
    """Counts the keys whose hash is under a limit, which falls so that they stay few."""

    def __init__(self) -> None:
        self.tokens = self.entries = self.key_bytes = 0
        self.documents = self.document_key_bytes = 0
        self._limit = 2**64 - 1
        self._hashes, self._counts = np.zeros(0, np.uint64), np.zeros(0)
        self._hot = np.zeros(0, np.uint64)

    def add(self, chunk: Counted) -> None:
        _hash(np.frombuffer(chunk.keys, np.uint8), hashes := np.empty(len(chunk.counts), np.uint64))
        if not self.tokens:
            self._hot = hashes[chunk.counts >= HOT]
        self.tokens += int(chunk.counts.sum())
        self.entries, self.key_bytes = self.entries + len(hashes), self.key_bytes + len(chunk.keys)
        if chunk.documents:
            self.documents += len(chunk.documents.counts)
            self.document_key_bytes += len(chunk.documents.keys)
        followed = self._follows(hashes)
        self._hashes = np.append(self._hashes, hashes[followed])
        self._counts = np.append(self._counts, chunk.counts[followed])
        if len(self._hashes) > 2 * MOST_KEYS:
            self._compact()

    def _follows(self, hashes: Array) -> Array:
        hot = np.append(np.sort(self._hot), np.uint64(2**64 - 1))
        follows: Array = (hashes <= self._limit) | (hot[hot.searchsorted(hashes)] == hashes)
        return follows

    def _compact(self) -> None:
        self._hashes, which = np.unique(self._hashes, return_inverse=True)
        self._counts = np.bincount(which, self._counts).astype(float)
        while len(self._hashes) > MOST_KEYS:
            self._limit //= 2
            kept = self._follows(self._hashes)
            self._hashes, self._counts = self._hashes[kept], self._counts[kept]

    def projected(self, share: float) -> Spectrum:
        """For a corpus of which this was `share`."""
        self._compact()
        stands_for = np.where(np.isin(self._hashes, self._hot), 1, 2**64 / (self._limit + 1))
        counts, which = np.unique(self._counts, return_inverse=True)
        keys = np.bincount(which, stands_for)
        if share < 0.999:
            rare = counts < COMMON
            seen = np.bincount(counts[rare].astype(int), keys[rare], COMMON)[1:]
            whole, how_many = _unthinned(seen, share)
            counts, keys = np.append(whole, counts[~rare] / share), np.append(how_many, keys[~rare])
        order = np.argsort(-counts)
        return Spectrum(counts[order], keys[order], self.tokens / share)


def _unthinned(seen: Array, share: float) -> tuple[Array, Array]:
    """The spectrum that thinning would turn into `seen`, by expectation-maximisation.

    A sample says little about keys that it has missed, so the start is a power law, as in text.
    """
    counts = np.unique(np.geomspace(1, COMMON / share, 150).round())
    chances = _tail(counts, share, COMMON)[1:]
    keys = np.gradient(counts) * counts**-1.6
    for _ in range(3000):
        keys *= (seen / np.maximum(chances @ keys, 1e-300)) @ chances / chances.sum(axis=0)
    return counts, keys * _tail(counts, share, COMMON).sum(axis=0)  # the rest were seen as common
