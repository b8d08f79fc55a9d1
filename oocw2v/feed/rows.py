"""A corpus as a stored model's rows, a chunk at a time."""

import itertools
from collections.abc import Iterator

import numpy as np

from oocw2v.arrays import Array, Ids
from oocw2v.corpus import chunks
from oocw2v.jit import INT, compiled, reads, writes
from oocw2v.store.keys import END, key_batches
from oocw2v.store.vocabulary import Vocabulary
from oocw2v.text.dictionary import SENTENCE_END
from oocw2v.text.sources import Corpus

UNKNOWN = -2
LOOKUP_BYTES = 4000  # of the index that can be scanned in the time of one look-up
_END = END[0]


@compiled(reads("uint8"), INT, INT, reads("uint8"), reads("int32"), writes("int32"))
def _match(
    keys: Array, at: int, number: int, known: Array, rows: Array, out: Array
) -> tuple[int, int]:
    """Walk two sorted lists, `keys` from byte `at` and key `number`; returns where it got to."""
    there = entry = 0
    while at < len(keys) and there < len(known):
        same = 0
        while keys[at + same] == known[there + same] and keys[at + same] != _END:
            same += 1
        mine, other = keys[at + same] + 1 & 0xFF, known[there + same] + 1 & 0xFF
        if mine <= other:
            out[number] = rows[entry] if mine == other else -1
            at += same
            while keys[at] != _END:
                at += 1
            at, number = at + 1, number + 1
        if other <= mine:
            there += same
            while known[there] != _END:
                there += 1
            there, entry = there + 1, entry + 1
    return at, number


def _rows_of(vocabulary: Vocabulary, keys: bytes, count: int) -> Ids:
    index = vocabulary.index
    if count * LOOKUP_BYTES < len(index.keys):
        return np.array([vocabulary.row(key.decode()) for key in keys.split(END)[:-1]], np.int32)
    out, position, entry = np.full(count, -1, np.int32), (0, 0), 0
    for known in key_batches(index.keys):
        rows = index.rows.read(entry, entry := entry + known.count(END))
        position = _match(
            np.frombuffer(keys, "u1"), *position, np.frombuffer(known, "u1"), rows, out
        )
    return out


def as_rows(vocabulary: Vocabulary, corpus: Corpus) -> Iterator[Ids]:
    """Each token's row, or UNKNOWN; SENTENCE_END after each sentence."""
    everything = itertools.chain.from_iterable(source.pieces() for source in corpus)
    for pieces in chunks.gathered(everything, corpus.notes):
        counted = chunks.count(pieces, corpus.reading.settings.tokenizer)
        rows = _rows_of(vocabulary, counted.keys, len(counted.counts))
        yield np.append(np.where(rows < 0, UNKNOWN, rows), np.int32(SENTENCE_END))[counted.ids]
