"""A model's phrases, and joining them in one text. `corpus.phrases` does the same for many.

A word or pair is known by a hash of its spelling, from which that of any longer phrase follows.
So `new york` and `new_york` have one hash, as they have one count in gensim.
"""

import functools
import itertools
import math
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import Readable
from oocw2v.store import layers
from oocw2v.store.snapshot import Snapshot

JOINER = "_"
LONGEST = 4096  # bytes, as for a token
PHRASE = np.dtype(("<u8", (2,)))  # its hash, which they are sorted by, and its first half's
RESIDENT = 1 << 18  # phrases of a pass that are kept in RAM at any budget
# Of the hash: a part's first state, its factor at each byte, and the factor between two parts.
START, MIX, STEP = 0x243F6A8885A308D3, 0x9E3779B97F4A7C15, 0xD1342543DE82EF93
WINDOW, CLOSE = 1 << 16, 2048  # items: the most in one read; those cheaper to read than to skip
_BITS = 2**64 - 1


def array_name(number: int) -> str:
    """Of the phrases that a pass joins. The first is 1."""
    return f"phrases-{number}"


def counts_name(number: int) -> str:
    """Of the words and pairs that a pass has counted."""
    return f"phrase-counts-{number}"


class Hash(NamedTuple):
    value: int
    scale: int  # what the hash of any words before it is multiplied by


@functools.lru_cache(4096)
def hash_of(key: str) -> Hash:
    value, scale = 0, 1
    for part in key.encode(errors="surrogatepass").split(JOINER.encode()):
        state = START
        for byte in (*part, 0xFF, 0xFF):
            state = (state ^ byte) * MIX & _BITS
            state ^= state >> 32
        value, scale = (value * STEP + state) & _BITS, scale * STEP & _BITS
    return Hash(value, scale)


def as_stored(pairs: Sequence[tuple[str, str]]) -> Array:
    """The phrases that have these halves."""
    halves = [(hash_of(first), hash_of(second)) for first, second in pairs]
    hashed = [((one.value * two.scale + two.value) & _BITS, one.value) for one, two in halves]
    return np.array(hashed, np.uint64).reshape(-1, 2)


def matching(table: Readable, hashes: Array) -> Array:
    """The items of a sorted table that begin with one of these distinct, rising hashes.

    Hashes are spread evenly, so each tells where to read. Many of them make that a scan.
    """
    found, size = [np.zeros(0, table.dtype)], len(table)
    is_dense = size < CLOSE * len(hashes)
    at = last = done = 0  # no item before `at` is still wanted, and `last` is the hash before it
    while at < size and done < len(hashes):
        gap = (int(hashes[done]) - last) * size >> 64
        margin = 8 + 2 * math.isqrt(gap)
        while True:
            start = max(at, min(at + gap, size) - margin)
            items = table.read(start, min(size, start + (WINDOW if is_dense else 2 * margin)))
            if start == at or items[0, 0] < hashes[done]:
                break
            margin *= 2
        held = items[:, 0].copy()
        found.append(items[_places(held, hashes[done : hashes.searchsorted(held[-1], "right")])])
        at, last = start + len(items), int(held[-1])
        done = int(hashes.searchsorted(held[-1]))
    return np.concatenate(found)


def _places(held: Array, wanted: Array) -> Array:
    """Where the wanted hashes are among the held ones, which may repeat."""
    lows = held.searchsorted(wanted)
    sizes = held.searchsorted(wanted, "right") - lows
    places: Array = np.repeat(lows - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    return places


def in_order(items: Array) -> Array:
    return items.take(np.argsort(items[:, 0], kind="stable"), axis=0)


class PhraseSet:
    """The phrases of one pass."""

    def __init__(self, segments: Sequence[Readable], room: int = 0) -> None:
        """The caller may have `room` in RAM for so many more phrases."""
        self._segments = [each for each in segments if len(each)]
        self.is_resident = len(self) <= RESIDENT + room

    def __len__(self) -> int:
        return sum(map(len, self._segments))

    @functools.cached_property
    def whole(self) -> Array:
        """For a set that is resident. Each column is contiguous, to be searched."""
        parts = [each.read(0, len(each)) for each in self._segments]
        return np.asfortranarray(in_order(np.concatenate([np.zeros(0, PHRASE), *parts])))

    def among(self, hashes: Array) -> Array:
        """In order, those that have one of these hashes."""
        hashes = np.sort(hashes)
        hashes = np.append(hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]])
        if self.is_resident:
            found: Array = self.whole[_places(self.whole[:, 0], hashes)]
            return found
        return in_order(np.concatenate([matching(each, hashes) for each in self._segments]))

    def has(self, pairs: Sequence[tuple[str, str]]) -> list[bool]:
        """Whether each is the two halves of a phrase."""
        hashed = as_stored(pairs)
        known = set(map(tuple, self.among(hashed[:, 0]).tolist()))
        return [tuple(each) in known for each in hashed.tolist()]

    def join(self, tokens: Sequence[str]) -> list[str]:
        """From the left, so that a word which has been joined begins no other phrase."""
        begins, joined, at = [*self.has(list(itertools.pairwise(tokens))), False], [], 0
        while at < len(tokens):
            size = 2 if begins[at] and _fits(tokens[at], tokens[at + 1]) else 1
            joined.append(JOINER.join(tokens[at : at + size]))
            at += size
        return joined


def _fits(first: str, second: str) -> bool:
    return len((first + second).encode(errors="surrogatepass")) < LONGEST


_opened: "weakref.WeakKeyDictionary[Snapshot, list[PhraseSet]]" = weakref.WeakKeyDictionary()


def passes_of(model: Snapshot) -> list[PhraseSet]:
    """Empty for a model without phrases."""
    if model not in _opened:
        arrays = model.generation["arrays"]
        names = itertools.takewhile(arrays.__contains__, map(array_name, itertools.count(1)))
        _opened[model] = [PhraseSet(layers.opened(model.store, arrays[name])) for name in names]
    return _opened[model]


def join_phrases(model: Snapshot, tokens: list[str]) -> list[str]:
    """One sentence, with the model's phrases joined."""
    for phrases in passes_of(model):
        tokens = phrases.join(tokens)
    return tokens


def was_counted(model: Snapshot, word: str) -> bool:
    """Whether the text had this word before any phrase was joined."""
    counts = layers.opened(model.store, model.generation["arrays"].get(counts_name(1)))
    hashes = np.array([hash_of(word).value], np.uint64)
    return JOINER not in word and any(len(matching(each, hashes)) for each in counts)
