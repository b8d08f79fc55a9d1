"""How much of what a stripe changes in a word's vector is kept, and how much its n-grams take."""

import numpy as np

from oocw2v.backend import Windows
from oocw2v.base.arrays import Array, Floats, Ids, spans
from oocw2v.base.disk import Readable
from oocw2v.base.jit import FLOAT, compiled, reads, writes
from oocw2v.corpus.ngrams import Bags
from oocw2v.methods.common import frequencies
from oocw2v.methods.common.spellings import Distinct

# The words of a stripe are trained apart, so their changes to the n-grams that they share add up.
# A word's *pull* is about how much of the way to its goal a stripe takes it. The pulls on a word's
# n-grams may average this much; more would overshoot. Pulls are only estimates, and a crowd of IDs
# moves as one, so the larger a crowd, the further under the limit it is kept.
MOST_PULL = 2.0
_COUNTERS = 1 << 15  # a stripe's n-grams are told apart by their low bits, which seldom clash

# A word's gain falls with the root of its count, as AdaGrad's steps do. It is 1 at this count, or
# at this share of all tokens if that is more.
EVEN_COUNT, EVEN_SHARE = 128, 1e-5
LEAST_GAIN, MOST_GAIN = 0.1, 1.5


class Gains:
    """Frequent words are muted, or they would drown the rare ones in the n-grams they share."""

    def __init__(self, counts: Readable, tokens: float) -> None:
        even = max(EVEN_COUNT, EVEN_SHARE * tokens)
        rows, gains = [], []
        for start, end in spans(len(counts), frequencies.ROWS_AT_ONCE):
            seen = counts.read(start, end)
            muted = np.flatnonzero(seen > even / MOST_GAIN**2)  # at most 225,000 in all
            rows.append(start + muted)
            gains.append(np.maximum(LEAST_GAIN, np.sqrt(even / seen[muted])))
        self._rows = np.concatenate([*rows, [np.iinfo(np.int32).max]]).astype(np.int32)
        self._gains = np.concatenate([*gains, [MOST_GAIN]]).astype(np.float32)

    def of(self, rows: Ids) -> Floats:
        # Rows mostly go by falling count, so that a muted row's place is its own number.
        places = np.minimum(rows, len(self._rows) - 1)
        misplaced = np.flatnonzero(self._rows[places] != rows)
        places[misplaced] = self._rows.searchsorted(rows[misplaced])
        return np.where(self._rows[places] == rows, self._gains[places], np.float32(MOST_GAIN))


@compiled(*[reads("int32")] * 3, reads("float32"), FLOAT, writes("float32"), writes("float32"))
def _cut_shares(
    firsts: Array,
    starts: Array,
    ngrams: Array,
    pulls: Array,
    most: float,
    sums: Array,
    shares: Array,
) -> None:
    """Those of crowded words in their crowded n-grams."""
    for stripe in range(len(firsts) - 1):
        sums[:] = 0
        for bag in range(firsts[stripe], firsts[stripe + 1]):
            for ngram in ngrams[starts[bag] : starts[bag + 1]]:
                sums[ngram & _COUNTERS - 1] += pulls[bag]
        for bag in range(firsts[stripe], firsts[stripe + 1]):
            start, end, total = starts[bag], starts[bag + 1], np.float32(0)
            for ngram in ngrams[start:end]:
                total += sums[ngram & _COUNTERS - 1]
            average = total / (end - start + 1)
            if average > most:
                for i in range(start, end):
                    pull = min(average, sums[ngrams[i] & _COUNTERS - 1])
                    even = most / max(most, pull)
                    shares[i] = even * np.sqrt(even)


def shares_of(text: Windows, window: int, found: Distinct, bags: Bags, gains: Floats) -> Floats:
    occurrences = np.bincount(found.places + 1, minlength=len(gains) + 1)[1:]
    rates = np.repeat(text.rates[:: text.stripe], np.diff(found.firsts))
    pulls = gains * np.minimum(1, occurrences * rates * (window + 1) / 2).astype(np.float32)
    shares = np.ones(len(bags.ngrams), np.float32)
    _cut_shares(found.firsts, *bags, pulls, MOST_PULL, np.empty(_COUNTERS, np.float32), shares)
    return shares
