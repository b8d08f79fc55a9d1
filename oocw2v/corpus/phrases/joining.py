"""Joining the phrases in chunks of text, each of which then has a new dictionary."""

from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.jit import compiled, reads, writes
from oocw2v.corpus.chunks import Counted
from oocw2v.corpus.phrases.words import VALUE, Words, key_at, of_pair, words_of
from oocw2v.sources import dictionary
from oocw2v.store.keys import END, key_bounds
from oocw2v.store.phrases import JOINER, LONGEST, PhraseSet, passes_of
from oocw2v.store.snapshot import Snapshot

_JOINER = ord(JOINER)


@compiled(reads("int32"), reads("uint64", 2), writes("uint64"))
def _hash_pairs(ids: Array, hashes: Array, out: Array) -> None:
    """The hash of each token with the next; 0 if a sentence ends there."""
    for at in range(len(out)):
        is_pair = at + 1 < len(ids) and ids[at] >= 0 and ids[at + 1] >= 0
        out[at] = of_pair(hashes, ids[at], ids[at + 1], VALUE) if is_pair else np.uint64(0)


class _Finder(NamedTuple):
    """Sorted phrases, and where those begin that have each value of a hash's top bits."""

    phrases: Array
    starts: Array

    @classmethod
    def of(cls, phrases: Array) -> "_Finder":
        bits = 2 + len(phrases).bit_length()
        starts = np.zeros((1 << bits) + 1, np.int32)
        np.add.at(starts[1:], phrases[:, 0] >> np.uint64(64 - bits), np.int32(1))
        return cls(np.ascontiguousarray(phrases), np.cumsum(starts, out=starts))


@compiled(reads("uint64"), reads("int32"), writes("int32"))
def _shortlist(pairs: Array, starts: Array, out: Array) -> int:
    """The places of the pairs that may be phrases. It has no branch to mispredict."""
    size, slots = 0, np.uint64(len(starts) - 1)
    for at in range(len(pairs)):
        slot = np.int64((pairs[at] >> np.uint64(32)) * slots >> np.uint64(32))
        out[size] = at
        size += starts[slot + 1] > starts[slot]
    return size


@compiled(
    *(writes("int32"), reads("uint64"), reads("int32"), reads("uint64", 2), reads("int64")),
    *(reads("uint64", 2), reads("int32")),
)
def _choose(
    places: Array,
    pairs: Array,
    ids: Array,
    hashes: Array,
    bounds: Array,
    phrases: Array,
    starts: Array,
) -> int:
    """Keep the places where a phrase begins. A word that has been joined begins no other."""
    size, free, slots = 0, 0, np.uint64(len(starts) - 1)
    for at in places:
        slot = np.int64((pairs[at] >> np.uint64(32)) * slots >> np.uint64(32))
        for each in range(starts[slot], starts[slot + 1]):
            if phrases[each, 0] != pairs[at] or not pairs[at] or at < free:
                continue
            first, second = ids[at], ids[at + 1]
            length = bounds[first + 1] - bounds[first] + bounds[second + 1] - bounds[second] - 1
            if phrases[each, 1] == hashes[first, VALUE] and length <= LONGEST:
                places[size], free = at, at + 2
                size += 1
    return size


@compiled(reads("int32"), reads("int32"), reads("uint8"), reads("int64"), writes("uint8"))
def _spell(places: Array, ids: Array, keys: Array, bounds: Array, out: Array) -> None:
    size = 0
    for at in places:
        for half in range(2):
            for byte in range(bounds[ids[at + half]], bounds[ids[at + half] + 1]):
                out[size] = keys[byte]
                size += 1
            if not half:
                out[size - 1] = _JOINER


@compiled(reads("int32"), reads("int32"), reads("int32"), reads("int32"), writes("int32"))
def _renumber(ids: Array, places: Array, words: Array, phrases: Array, out: Array) -> None:
    """`words` has the new id of each old one, and `phrases` that of each place."""
    at = size = 0
    for number in range(len(places) + 1):
        for each in range(at, places[number] if number < len(places) else len(ids)):
            out[size] = words[ids[each]] if ids[each] >= 0 else ids[each]
            size += 1
        if number < len(places):
            out[size], at = phrases[number], places[number] + 2
            size += 1


class Joined(NamedTuple):
    chunk: Counted
    held: bytes  # its last word, if the next chunk may yet join that; with its END


class Joiner:
    """One pass. Threads may share it."""

    def __init__(self, phrases: PhraseSet) -> None:
        self._phrases = phrases
        self._finder = _Finder.of(phrases.whole) if phrases.is_resident else None

    def join(self, chunk: Counted, held: bytes) -> Joined:
        """`held` is what the chunk before this one gave."""
        words = words_of(chunk, held)
        keys, ids, bounds = words.keys, words.ids, key_bounds(words.keys)
        places, held = self._places(words, bounds), b""
        if len(ids) and ids[-1] >= 0 and len(ids) - 2 not in places[-1:]:
            ids, held = ids[:-1], key_at(keys, ids[-1])

        halves, lengths = np.append(ids[places], ids[places + 1]), np.diff(bounds)
        spelt = np.empty(lengths[halves].sum(), np.uint8)
        _spell(places, ids, np.frombuffer(keys, np.uint8), bounds, spelt)
        is_left = dictionary.tally(ids, len(lengths)) > dictionary.tally(halves, len(lengths))
        left = np.frombuffer(keys, np.uint8)[np.repeat(is_left, lengths)].tobytes()
        numbered = dictionary.number(left + spelt.tobytes())

        of_words, of_phrases = np.split(numbered.ids, [left.count(END)])
        new_ids, out = np.zeros(len(lengths), np.int32), np.empty(len(ids) - len(places), np.int32)
        new_ids[is_left] = of_words
        _renumber(ids, places, new_ids, of_phrases, out)
        counts = dictionary.tally(out, numbered.distinct)
        return Joined(chunk._replace(keys=numbered.keys, counts=counts, ids=out), held)

    def _places(self, words: Words, bounds: Array) -> Array:
        pairs, places = np.empty(len(words.ids), np.uint64), np.empty(len(words.ids), np.int32)
        _hash_pairs(words.ids, words.hashes, pairs)
        finder = self._finder or _Finder.of(self._phrases.among(pairs))
        places = places[: _shortlist(pairs, finder.starts, places)]
        return places[: _choose(places, pairs, words.ids, words.hashes, bounds, *finder)]


class Stream:
    """Joins all of a model's phrases in the chunks of one corpus, which must come in order."""

    def __init__(self, model: Snapshot) -> None:
        self._joiners = [Joiner(phrases) for phrases in passes_of(model)]
        self._held = [b""] * len(self._joiners)

    def join(self, chunk: Counted) -> Counted:
        """The last words of an unfinished sentence may come out with the next chunk."""
        for number, joiner in enumerate(self._joiners):
            chunk, self._held[number] = joiner.join(chunk, self._held[number])
        return chunk
