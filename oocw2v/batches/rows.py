"""A corpus as a stored model's rows, a chunk at a time."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from oocw2v.base.arrays import Array, Ids
from oocw2v.base.jit import compiled, helper, reads, writes
from oocw2v.corpus import chunks
from oocw2v.sources.dictionary import SENTENCE_END
from oocw2v.sources.documents import Piece
from oocw2v.store.keys import END, key_batches, key_bounds
from oocw2v.store.segment import Segment
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.vocabulary import Vocabulary, look_up

UNKNOWN = -2
LOOKUP_BYTES = 4000  # of the index that can be scanned in the time of one look-up
MOST_CHUNKS = 4  # that share one scan of a large index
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


def rows_of(vocabulary: Vocabulary, dictionaries: list[bytes]) -> list[Ids]:
    """The rows of each list of sorted keys."""
    found = [_rows_in(segment, dictionaries) for segment in vocabulary.segments]
    return [np.maximum.reduce(rows) for rows in zip(*found, strict=True)]


def _rows_in(segment: Segment, dictionaries: list[bytes]) -> list[Ids]:
    """In one pass over the segment's index, unless the keys are few."""
    index = segment.index
    if sum(keys.count(END) for keys in dictionaries) * LOOKUP_BYTES < len(index.keys):
        return [look_up([segment], keys)[1] for keys in dictionaries]
    starts = [key_bounds(keys) for keys in dictionaries]
    found = [np.full(len(each) - 1, -1, np.int32) for each in starts]
    done = [0] * len(dictionaries)  # keys of each that lie before the present part of the index
    entry = 0
    for known in key_batches(index.keys):
        theirs, bounds = np.frombuffer(known, np.uint8), key_bounds(known)
        rows = index.rows.read(entry, entry + len(bounds) - 1)
        entry += len(bounds) - 1
        for i, keys in enumerate(dictionaries):
            ours, first = np.frombuffer(keys, np.uint8), done[i]
            done[i] += _match(ours, starts[i][first:], theirs, bounds, rows, found[i][first:])
    return found


def _encoded(
    vocabulary: Vocabulary,
    group: list[list[Piece]],
    count: Callable[[list[Piece]], chunks.Counted],
    unseen: deque[bytes] | None,
) -> list[Ids]:
    counted = [count(group.pop(0)) for _ in range(len(group))]
    found, encoded = rows_of(vocabulary, [each.keys for each in counted]), []
    for chunk, rows in zip(counted, found, strict=True):
        tokens = np.append(np.where(rows < 0, UNKNOWN, rows), np.int32(SENTENCE_END))[chunk.ids]
        if unseen is not None:
            keys = chunk.keys.split(END)
            unseen.extend([keys[each] for each in chunk.ids[tokens == UNKNOWN].tolist()])
        encoded.append(tokens)
    return encoded


def counter(model: Snapshot, tokenizer: str) -> Callable[[list[Piece]], chunks.Counted]:
    """`chunks.count` with the model's phrases joined, for the chunks of one corpus in order."""
    if not model.settings.phrases:
        return lambda pieces: chunks.count(pieces, tokenizer)
    from oocw2v.corpus.phrases.joining import Stream

    stream = Stream(model)
    return lambda pieces: stream.join(chunks.count(pieces, tokenizer))


def as_rows(
    model: Snapshot,
    text: Iterator[list[Piece]],
    tokenizer: str,
    unseen: deque[bytes] | None = None,
) -> Iterator[Ids]:
    """Each token's row, or UNKNOWN; SENTENCE_END after each sentence.

    The key of each UNKNOWN is put in `unseen` beforehand, for the caller to take out.
    The next chunks are encoded while these are used. The corpus is read on the caller's thread,
    since an iterable may be tied to it.
    """
    vocabulary, count = model.vocabulary, counter(model, tokenizer)
    index = vocabulary.segments[0].index
    together = min(MOST_CHUNKS, 1 + len(index.keys) // (4 * chunks.CHUNK_BYTES))
    with ThreadPoolExecutor(1, "oocw2v-encode") as thread:
        ready: list[Ids] = []
        while group := list(itertools.islice(text, together)):
            upcoming = thread.submit(_encoded, vocabulary, group, count, unseen)
            yield from ready
            ready = upcoming.result()
        yield from ready
