"""A corpus as a stored model's rows, a chunk at a time."""

import itertools
from collections.abc import Iterator

import numpy as np

from oocw2v.arrays import Array, Ids
from oocw2v.corpus import chunks
from oocw2v.jit import compiled, helper, reads, writes
from oocw2v.store.keys import END, key_batches, key_bounds
from oocw2v.store.vocabulary import Vocabulary
from oocw2v.text.dictionary import SENTENCE_END
from oocw2v.text.sources import Corpus

UNKNOWN = -2
LOOKUP_BYTES = 4000  # of the index that can be scanned in the time of one look-up
_END = END[0]


@helper
def _compare(keys: Array, at: int, known: Array, there: int) -> int:
    while keys[at] == known[there] and keys[at] != _END:
        at, there = at + 1, there + 1
    return int((keys[at] + 1 & 0xFF) - (known[there] + 1 & 0xFF))  # the end comes first


@compiled(*[reads("uint8"), reads("int64")] * 2, reads("int32"), writes("int32"))
def _match(keys: Array, starts: Array, known: Array, bounds: Array, rows: Array, out: Array) -> int:
    """Look sorted keys up in a part of the index; returns how many do not lie beyond it."""
    low = 0
    for number in range(len(out)):
        reach = 1
        while (
            low + reach < len(rows)
            and _compare(keys, starts[number], known, bounds[low + reach]) >= 0
        ):
            low, reach = low + reach, 2 * reach
        while reach := reach // 2:
            if (
                low + reach < len(rows)
                and _compare(keys, starts[number], known, bounds[low + reach]) >= 0
            ):
                low += reach
        order = _compare(keys, starts[number], known, bounds[low])
        if order > 0 and low == len(rows) - 1:
            return number
        out[number] = -1 if order else rows[low]
    return len(out)


def _rows_of(vocabulary: Vocabulary, keys: bytes, count: int) -> Ids:
    index = vocabulary.index
    if count * LOOKUP_BYTES < len(index.keys):
        return np.array([vocabulary.row(key.decode()) for key in keys.split(END)[:-1]], np.int32)
    out, starts, done, entry = np.full(count, -1, np.int32), key_bounds(keys), 0, 0
    for known in key_batches(index.keys):
        bounds = key_bounds(known)
        rows = index.rows.read(entry, entry := entry + len(bounds) - 1)
        ours, theirs = np.frombuffer(keys, np.uint8), np.frombuffer(known, np.uint8)
        done += _match(ours, starts[done:], theirs, bounds, rows, out[done:])
    return out


def as_rows(vocabulary: Vocabulary, corpus: Corpus) -> Iterator[Ids]:
    """Each token's row, or UNKNOWN; SENTENCE_END after each sentence."""
    everything = itertools.chain.from_iterable(source.pieces() for source in corpus)
    for pieces in chunks.gathered(everything, corpus.notes):
        counted = chunks.count(pieces, corpus.reading.settings.tokenizer)
        rows = _rows_of(vocabulary, counted.keys, len(counted.counts))
        yield np.append(np.where(rows < 0, UNKNOWN, rows), np.int32(SENTENCE_END))[counted.ids]
