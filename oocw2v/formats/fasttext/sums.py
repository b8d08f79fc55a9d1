"""The sums of the words' n-gram rows. The file has a word's own row, and a model its whole mean."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.base.budget import RUNTIME
from oocw2v.base.units import MIB
from oocw2v.corpus.ngrams import bags_of, sums_of
from oocw2v.options import Settings
from oocw2v.store.keys import END

WORKING_BYTES = 48 * MIB  # for shards and buffers
MOST_BYTES = 512 * MIB
BYTES_PER_NGRAM = 64  # while they are sorted
FLOATS_AT_ONCE = 1 << 18


class Sums(NamedTuple):
    """Of some words in a row."""

    start: int
    end: int
    ngrams: Floats
    terms: Floats  # of each word's mean, its own row among them, as a column


def ngram_sums(
    keys: Iterable[bytes], settings: Settings, gather: Callable[[Array], Floats], memory: int
) -> Iterator[Sums]:
    """Each group of keys takes a pass over the buckets, so it is as large as `memory` allows."""
    first = 0
    for group in _groups(keys, settings, min(MOST_BYTES, memory - RUNTIME - WORKING_BYTES)):
        bags = bags_of(group, settings)
        sums = sums_of(bags, gather, settings.dim)
        terms = (np.diff(bags.starts) + 1).astype(np.float32)[:, None]
        for start, end in spans(len(sums), FLOATS_AT_ONCE // settings.dim):
            # A view would keep these sums while the next are made.
            yield Sums(first + start, first + end, sums[start:end].copy(), terms[start:end])
        first += len(sums)
        del sums, bags


def _groups(keys: Iterable[bytes], settings: Settings, spare_bytes: int) -> Iterator[bytes]:
    shortest, longest = settings.subwords
    per_letter, per_key = BYTES_PER_NGRAM * (longest - shortest + 1), 4 * settings.dim
    group, size = bytearray(), 0
    for key in keys:
        group += key + END
        size += per_key + per_letter * (len(key) + 1)
        if size >= spare_bytes:
            yield bytes(group)
            group, size = bytearray(), 0
    if group:
        yield bytes(group)
