"""Character n-grams as fastText has them: a key's buckets, and the table of the buckets' rows.

A known key's finished vector is stored with the other keys', so only unseen keys need this.
"""

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.base.draws import draw, key_for
from oocw2v.options import Settings
from oocw2v.store.snapshot import Snapshot

NGRAMS = "ngrams"  # the table
FNV_START, FNV_PRIME = 2166136261, 16777619
LINE_END = "</s>"  # fastText's word for it, which has no n-grams
_DRAWS_AT_ONCE = 1 << 14  # few enough to stay in the cache


def buckets_of(key: str, settings: Settings) -> list[int]:
    """The bucket of each n-gram of `<key>`. `corpus.ngrams` does the same for many keys."""
    if key == LINE_END:
        return []
    shortest, longest = settings.subwords
    letters = [letter.encode(errors="surrogatepass") for letter in f"<{key}>"]
    buckets = []
    for first in range(len(letters)):
        hashed = FNV_START
        for length, letter in enumerate(letters[first : first + longest], 1):
            for byte in memoryview(letter).cast("b"):  # fastText extends each byte's sign
                hashed = (hashed ^ byte) * FNV_PRIME & 0xFFFFFFFF
            is_bracket = length == 1 and first in (0, len(letters) - 1)
            if length >= shortest and not is_bracket:
                buckets.append(hashed % settings.buckets)
    return buckets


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
        buckets = np.array(buckets_of(key, self._settings), np.int64)
        total = np.zeros(self._table.width)
        for start in range(0, len(buckets), self.batch):
            total += self.gather(buckets[start : start + self.batch]).sum(axis=0, dtype=float)
        return (total / max(1, len(buckets))).astype(np.float32)
