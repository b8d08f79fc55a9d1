"""A chunk's words with their hashes. A sentence may have begun in the chunk before."""

from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Ids
from oocw2v.base.jit import compiled, helper, reads, writes
from oocw2v.corpus.chunks import Counted
from oocw2v.store import phrases
from oocw2v.store.keys import END, key_bounds

# The columns of a word's hashes. The check is a second hash, which is combined like the first.
VALUE, SCALE, CHECK = range(3)
_START, _MIX, _STEP = map(np.uint64, (phrases.START, phrases.MIX, phrases.STEP))
_END, _JOINER = END[0], ord(phrases.JOINER)


@helper
def _mixed(state: np.uint64, byte: int) -> np.uint64:
    state = (state ^ np.uint64(byte)) * _MIX
    return state ^ state >> np.uint64(32)


@compiled(reads("uint8"), writes("uint64", 2))
def _hash(keys: Array, out: Array) -> None:
    """As `store.phrases.hash_of`."""
    number, state = 0, _START
    value, scale, check = np.uint64(0), np.uint64(1), np.uint64(0)
    for byte in keys:
        if byte != _END and byte != _JOINER:
            state = _mixed(state, byte)
            continue
        state = _mixed(_mixed(state, _END), _END)
        value, scale = value * _STEP + state, scale * _STEP
        check, state = check * _STEP + _mixed(state, _END), _START
        if byte == _END:
            out[number, VALUE], out[number, SCALE], out[number, CHECK] = value, scale, check
            number += 1
            value, scale, check = np.uint64(0), np.uint64(1), np.uint64(0)


@helper
def of_pair(hashes: Array, first: int, second: int, column: int) -> np.uint64:
    """The value or the check of two words together."""
    hashed: np.uint64 = hashes[first, column] * hashes[second, SCALE] + hashes[second, column]
    return hashed


class Words(NamedTuple):
    keys: bytes
    hashes: Array
    ids: Ids


def words_of(chunk: Counted, held: bytes) -> Words:
    """`held` is a key with its END, or empty. It comes first in the text and last in the keys."""
    keys, ids = chunk.keys + held, chunk.ids
    if held:
        ids = np.append(np.int32(len(chunk.counts)), ids)
    hashes = np.empty((len(chunk.counts) + bool(held), 3), np.uint64)
    _hash(np.frombuffer(keys, np.uint8), hashes)
    return Words(keys, hashes, ids)


def key_at(keys: bytes, number: int) -> bytes:
    """With its END. Empty for the end of a sentence."""
    if number < 0:
        return b""
    start, end = key_bounds(keys)[number : number + 2]
    return keys[start:end]
