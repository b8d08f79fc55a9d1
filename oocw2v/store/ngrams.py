"""Character n-grams as fastText has them: a key's buckets, and the table of the buckets' rows.

A known key's finished vector is stored with the other keys', so only unseen keys need this.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from oocw2v.base.arrays import Array, Floats, equal_runs, spans
from oocw2v.base.draws import draw, key_for
from oocw2v.options import Settings
from oocw2v.store.snapshot import Snapshot

NGRAMS = "ngrams"  # the table
FNV_START, FNV_PRIME = 2166136261, 16777619
LINE_END = b"</s>"  # fastText's word for it, which has no n-grams
_LETTER = re.compile(rb".[\x80-\xbf]*", re.S)  # as fastText finds them, in UTF-8 or not
_DRAWS_AT_ONCE = 1 << 14  # few enough to stay in the cache
_NGRAMS_AT_ONCE = 1 << 14


def has_ngrams(model: Snapshot) -> bool:
    """Whether its look-ups have a vector for any string. Those of documents never have."""
    return model.served == model.generation["vectors"] and NGRAMS in model.generation["tables"]


def buckets_of(key: str | bytes, settings: Settings) -> Iterator[int]:
    """The bucket of each n-gram of `<key>`. `corpus.ngrams` does the same for many keys."""
    if isinstance(key, str):
        key = key.encode(errors="surrogatepass")
    if key == LINE_END:
        return
    (shortest, longest), buckets = settings.subwords, settings.buckets
    word = _LETTER.findall(b"<" + key + b">")
    for first in range(len(word)):
        hashed = FNV_START
        for length, letter in enumerate(word[first : first + longest], 1):
            for byte in _signed_bytes(letter):
                hashed = (hashed ^ byte) * FNV_PRIME & 0xFFFFFFFF
            is_bracket = length == 1 and first in (0, len(word) - 1)
            if length >= shortest and not is_bracket:
                yield hashed % buckets


@functools.lru_cache(4096)
def _signed_bytes(letter: bytes) -> tuple[int, ...]:
    """fastText extends each byte's sign."""
    return tuple(memoryview(letter).cast("b"))


class NgramRows:
    """The buckets' rows. One that was never trained is stored nowhere, and is made from the seed.

    That gives even a key in an unseen script a vector of its own.
    """

    def __init__(self, model: Snapshot) -> None:
        self._settings, self._table = model.settings, model.table(NGRAMS)
        self._is_complete = model.imported
        self.dtype, self.batch = self._table.dtype, self._table.batch

    def __len__(self) -> int:
        return len(self._table)

    def read(self, start: int, end: int) -> Floats:
        return self._filled(self._table.read(start, end), np.arange(start, end))

    def gather(self, buckets: Array) -> Floats:
        return self._filled(self._table.gather(buckets), buckets)

    def _filled(self, values: Floats, buckets: Array) -> Floats:
        if self._is_complete:
            return values
        untrained, dim = np.flatnonzero(~values.any(axis=1)), values.shape[1]
        keys = draw(key_for(self._settings.seed, NGRAMS), buckets[untrained].astype(np.int64))
        for start, end in spans(len(keys), _DRAWS_AT_ONCE // dim):
            bits = draw(keys[start:end, None], np.arange(dim))
            values[untrained[start:end]] = (bits / 2**31 - 1) / dim
        return values

    def vector(self, key: str) -> Floats:
        """For a key outside the vocabulary: the mean of its n-grams' rows; zero if it has none."""
        mean: Floats = self.vectors([key])[0]
        return mean

    def vectors(self, keys: Sequence[str]) -> Floats:
        """The same for some keys, however long, which share their reads."""
        totals, counts = np.zeros((len(keys), self._table.width)), np.zeros((len(keys), 1))
        ngrams = (
            (owner, bucket)
            for owner, key in enumerate(keys)
            for bucket in buckets_of(key, self._settings)
        )
        while some := list(itertools.islice(ngrams, min(self.batch, _NGRAMS_AT_ONCE))):
            owners, buckets = np.array(some).T
            values = self.gather(buckets)
            for owner, start, end in equal_runs(owners):
                totals[owner] += values[start:end].sum(axis=0, dtype=float)
                counts[owner] += end - start
        means: Floats = (totals / counts.clip(min=1)).astype(np.float32)
        return means
