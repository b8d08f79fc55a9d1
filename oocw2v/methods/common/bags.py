"""Stripes whose tokens are bags of rows: a word's own, and those of its n-grams."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oocw2v.backend import Subwords
from oocw2v.base.arrays import Array, Ids
from oocw2v.base.jit import FLOAT, compiled, reads, writes
from oocw2v.base.workspace import refuse_strays
from oocw2v.corpus.ngrams import Bags
from oocw2v.methods.common.buckets import Buckets
from oocw2v.methods.common.spellings import Spellings, distinct_in
from oocw2v.methods.common.stripes import Extended, Stripes, rows_in
from oocw2v.paging.schedule import Layout, Loaded, Place
from oocw2v.store.journal import Journal
from oocw2v.store.ngrams import NGRAMS

# The words of a stripe are trained apart, so their changes to an n-gram that they share would add
# up and overshoot. It takes the sum of at most this many; of more, as many times their mean.
CROWD = float(os.environ.get("CROWD", 4))
_COUNTERS = 1 << 16  # a stripe's n-grams are counted by their low bits, which seldom clash


@compiled(*[reads("int32")] * 3, FLOAT, reads("float32"), writes("int32"), writes("float32"))
def _share(
    firsts: Array,
    starts: Array,
    ngrams: Array,
    crowd: float,
    power: float,
    sharers: Array,
    shares: Array,
) -> None:
    for stripe in range(len(firsts) - 1):
        all_ngrams = ngrams[starts[firsts[stripe]] : starts[firsts[stripe + 1]]]
        for ngram in all_ngrams:
            sharers[ngram & _COUNTERS - 1] += 1
        for bag in range(firsts[stripe], firsts[stripe + 1]):
            own, out = ngrams[starts[bag] : starts[bag + 1]], shares[starts[bag] :]
            total = np.float32(0)
            for i in range(len(own)):
                out[i] = power[min(sharers[own[i] & _COUNTERS - 1], 255)]
                total += out[i]
            load = np.float32(0)
            for i in range(len(own)):
                out[i] *= len(own) / total
                load += out[i] * sharers[own[i] & _COUNTERS - 1] / (len(own) + 1)
            for i in range(len(own)):
                out[i] *= np.float32(crowd) / max(
                    np.float32(crowd), min(sharers[own[i] & _COUNTERS - 1], load)
                )
        for ngram in all_ngrams:
            sharers[ngram & _COUNTERS - 1] = 0


class BagStripes(Extended):
    def __init__(
        self,
        journal: Journal,
        stripes: Stripes,
        spellings: Spellings,
        buckets: Buckets,
        layout: Layout,
    ) -> None:
        super().__init__(stripes, f"{stripes.kernel}-subwords", NGRAMS, layout, len(buckets))
        self._spellings, self._buckets = spellings, buckets
        self._work = journal.store.work

    def _bags(self, start: int, end: int) -> Bags:
        stripes = self._stripes.places(start, end).tolist()
        return self._buckets.bags(b"".join(map(self._spellings.of, stripes)))

    def ids(self, start: int, end: int) -> Mapping[str, Ids]:
        return rows_in(*self._stripes.read(start, end)) | {NGRAMS: self._bags(start, end).ngrams}

    def load(self, start: int, end: int, place: Place) -> Loaded:
        text, pools = self._stripes.read(start, end)
        by_slot, tokens = self._stripes.windows(start, text, pools, place)
        found, bags = distinct_in(text.reshape(end - start, -1)), self._bags(start, end)
        spelt = np.array([len(bags.starts) - 1])
        refuse_strays(spelt, len(found.rows), len(found.rows) + 1, self._work)

        words = place("input", found.rows)
        keep = np.append(by_slot.keep, np.float32(1)).take(words, mode="clip")
        shares = np.empty(len(bags.ngrams), np.float32)
        _share(
            found.firsts,
            *bags,
            CROWD,
            np.arange(256, dtype=np.float32) ** float(os.environ.get("X") or 0),
            np.zeros(_COUNTERS, np.int32),
            shares,
        )
        page = Subwords(
            text=replace(by_slot, contexts=found.places.reshape(text.shape), keep=keep),
            firsts=found.firsts,
            words=words,
            starts=bags.starts,
            ngrams=place(NGRAMS, bags.ngrams),
            shares=shares,
        )
        return Loaded(page, end, tokens)
