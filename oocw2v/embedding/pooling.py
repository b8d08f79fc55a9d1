"""A text's vector as the mean of its words', weighted by rarity (SIF) and centred.

The centre is that of the model's own text, so no text depends on another.
"""

import numpy as np

from oocw2v.base.arrays import Array, Floats, Ids, spans
from oocw2v.base.disk import Computed, Readable
from oocw2v.base.jit import compiled, reads, writes
from oocw2v.batches.sequences import UNSEEN_AT_ONCE, TokenVectors
from oocw2v.embedding.parts import Parts
from oocw2v.methods.common import frequencies
from oocw2v.store.keys import END, key_bounds, pick_keys
from oocw2v.store.merging import gathered
from oocw2v.store.snapshot import Snapshot

HALF_WEIGHT = 1e-3  # a word with this share of all tokens counts half as much as the rarest
CENTRE_DRAWS = 1 << 15  # words that stand for the model's text
ROW_BYTES = 16 << 20  # the most of the table that is held at once


@compiled(
    *(reads("int32"), reads("int32"), reads("float32", 2), reads("float64")),
    *(writes("float64", 2), writes("float64")),
)
def _add_up(
    ids: Array, places: Array, words: Array, weights: Array, sums: Array, totals: Array
) -> int:
    """Token by token, so that a text may be cut anywhere. Returns how many texts ended."""
    text = 0
    for each in ids:
        if each < 0:
            text += 1
        elif weights[places[each]]:
            place, weight = places[each], weights[places[each]]
            totals[text] += weight
            for column in range(words.shape[1]):
                sums[text, column] += weight * words[place, column]
    return text


def _by_rank(rows: Array) -> Array:
    """Stands in for counts. Vector files list their keys by frequency, which follows Zipf's law."""
    counts: Array = 1 / (rows + 3.0)
    return counts


class Pooler:
    def __init__(self, model: Snapshot) -> None:
        self._table, self._vocabulary = model.vectors, model.vocabulary
        self._unseen = TokenVectors(model) if model.settings.subwords else None
        self._most_rows = max(1, ROW_BYTES // self._table.dtype.itemsize)
        self._has_counts = not model.imported or bool(model.generation["history"][0]["tokens"])
        counts: Readable = self._vocabulary.counts
        if not self._has_counts:
            counts = Computed(
                np.dtype(float), len(counts), lambda *span: _by_rank(np.arange(*span))
            )
        self._tokens = max(1, frequencies.total(counts))
        self._centre = self._mean_word(counts)

    def _weights(self, counts: Array) -> Array:
        weights: Array = HALF_WEIGHT / (HALF_WEIGHT + counts / self._tokens)
        return weights

    def _mean_word(self, counts: Readable) -> Floats:
        """What pooling would make of the model's whole text, from an even sample of that."""

        def read(start: int, end: int) -> Array:
            some = counts.read(start, end)
            return np.multiply(some, self._weights(some))

        shares = Computed(np.dtype(float), len(counts), read)
        total = frequencies.total(shares)
        centre = np.zeros(self._table.width)
        if total:
            drawn = frequencies.noise_in_memory(shares, 1, total, CENTRE_DRAWS, 0.5)
            rows, times = np.unique(drawn, return_counts=True)
            for start, end in spans(len(rows), self._table.batch):
                vectors = self._table.gather(rows[start:end])
                centre += (times[start:end, None] * vectors).sum(axis=0)
        return (centre / CENTRE_DRAWS).astype(np.float32)

    def parts(self, keys: bytes, rows: Ids, ids: Ids, threads: int) -> Parts:
        """For whole sentences. Their `ids` number some `keys`, which have those `rows` or -1."""
        texts = int(np.count_nonzero(ids < 0))
        sums, totals = np.zeros((texts, self._table.width)), np.zeros(texts)
        done = 0
        for start, end in spans(
            len(ids), len(ids) if len(rows) <= self._most_rows else self._most_rows
        ):
            tokens = ids[start:end]
            is_used = np.zeros(len(rows) + 1, bool)
            is_used[tokens] = True
            used = np.flatnonzero(is_used[:-1])
            used = used[np.argsort(rows[used])]
            places = np.zeros(len(rows), np.int32)
            places[used] = np.arange(len(used))
            words, weights = self._words(keys, used, rows[used])
            done += _add_up(tokens, places, words, weights, sums[done:], totals[done:])
        np.divide(sums, totals[:, None], out=sums, where=totals[:, None] > 0)
        return Parts(sums.astype(np.float32), totals)

    def _words(self, keys: bytes, used: Array, rows: Ids) -> tuple[Floats, Array]:
        """The centred vectors and the weights of some of the keys, whose rows are rising."""
        unknown = int(rows.searchsorted(0))
        known = rows[unknown:]
        words, weights = np.zeros(len(rows), self._table.dtype), np.zeros(len(rows))
        gathered(self._table, known, words[unknown:])
        counts = self._vocabulary.counts_of(known) if self._has_counts else _by_rank(known)
        weights[unknown:] = self._weights(counts)
        if self._unseen and unknown:
            bounds = key_bounds(keys)
            for start, end in spans(unknown, min(UNSEEN_AT_ONCE, self._table.batch)):
                spelt = pick_keys(keys, bounds, used[start:end]).split(END)[:-1]
                words[start:end] = self._unseen.from_ngrams(spelt)
            weights[:unknown] = words[:unknown].any(axis=1)
        words -= self._centre
        return words, weights
