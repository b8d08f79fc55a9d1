"""From a text's entries, and the counts that the model has, to the pairs that are phrases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import Readable
from oocw2v.base.jit import FLOAT, compiled, reads, writes
from oocw2v.corpus.phrases.counting import COUNT, ENTRY, FIRST, HASH, SECOND, TALLY, TIMES, is_alike
from oocw2v.options import Settings
from oocw2v.store.journal import Journal
from oocw2v.store.phrases import PHRASE, PhraseSet, matching

PAIRS_AT_ONCE = 1 << 17
THRESHOLDS = {"default": 10.0, "npmi": 0.5}


@dataclass
class Totals:
    """Of all the text that a pass has seen in the model's life."""

    distinct: int = 0  # spellings of words and pairs
    tokens: int = 0


@compiled(reads("uint64", 2), writes("uint64", 2), writes("int64"))
def _by_spelling(entries: Array, counts: Array, which: Array) -> int:
    """Fill `counts`, and note `which` of them each entry went into."""
    size = 0
    for at in range(len(entries)):
        hashed, tally, place = entries[at, HASH], entries[at, TALLY], size
        for other in range(size - 1, -1, -1):
            if counts[other, HASH] != hashed:
                break
            if is_alike(counts[other, TALLY], tally):
                place = other
        if place == size:
            counts[size, HASH], counts[size, TALLY] = hashed, tally
            size += 1
        else:
            counts[place, TALLY] += tally & TIMES
        which[at] = place
    return size


@compiled(reads("uint64", 2), reads("uint64", 2), writes("uint64"))
def _add_earlier(counts: Array, earlier: Array, times: Array) -> None:
    first = 0
    for at in range(len(counts)):
        while first < len(earlier) and earlier[first, HASH] < counts[at, HASH]:
            first += 1
        for other in range(first, len(earlier)):
            if earlier[other, HASH] != counts[at, HASH]:
                break
            if is_alike(earlier[other, TALLY], counts[at, TALLY]):
                times[at] += earlier[other, TALLY] & TIMES


@compiled(*[reads("float64")] * 3, FLOAT, writes("float64"))
def _npmi(both: Array, firsts: Array, seconds: Array, tokens: float, out: Array) -> None:
    """Compiled for the C library's logarithm, which decides ties as it does in gensim."""
    for at in range(len(out)):
        together, apart = both[at] / tokens, (firsts[at] / tokens) * (seconds[at] / tokens)
        out[at] = math.log(together / apart) / -math.log(together)


class Scorer:
    """Give it all the entries, in order; then ask for the phrases."""

    def __init__(self, journal: Journal, settings: Settings, earlier: Sequence[Readable]) -> None:
        """`earlier` are the segments of the model's counts."""
        self._journal, self._settings, self._earlier = journal, settings, earlier
        self.counts = journal.work.array("counts", COUNT)  # of this text alone
        # In these two, the tally is a plain count over the model's life.
        self._words = journal.work.array("words", COUNT)
        self._frequent = journal.work.array("frequent", ENTRY)

    def add(self, entries: Array, totals: Totals) -> None:
        counts: Array = np.empty(len(entries), COUNT)
        which = np.empty(len(entries), np.int64)
        counts = counts[: _by_spelling(entries, counts, which)]
        self.counts.append(counts)
        times = np.zeros(len(counts), np.uint64)
        for segment in self._earlier:
            _add_earlier(counts, matching(segment, counts[:, HASH].copy()), times)
        totals.distinct += len(times) - int(np.count_nonzero(times))
        times += counts[:, TALLY] & TIMES
        times, is_word = times[which], entries[:, FIRST] == 0

        words = entries[is_word.nonzero()[0], :FIRST]
        totals.tokens += int((words[:, TALLY] & TIMES).sum())
        words[:, TALLY] = times[is_word]
        self._words.append(words)
        chosen = np.flatnonzero((times >= self._settings.min_count) & ~is_word)
        frequent = entries.take(chosen, axis=0)
        frequent[:, TALLY] = times[chosen]
        self._frequent.append(frequent)

    def new_phrases(self, totals: Totals, known: PhraseSet) -> Readable:
        """In order."""
        journal, settings = self._journal, self._settings
        threshold = settings.phrase_threshold
        if threshold is None:
            threshold = THRESHOLDS[settings.phrase_scoring]
        out = journal.work.array("new", PHRASE)
        for start, end in journal.spans("scoring", len(self._frequent), PAIRS_AT_ONCE, "scoring"):
            pairs = self._frequent.read(start, end)
            found = pairs[self._scores(pairs, totals) > threshold][:, [HASH, FIRST]]
            old = known.among(found[:, HASH])
            out.append(found[~np.isin(_as_bytes(found), _as_bytes(old))] if len(old) else found)
        return out

    def _scores(self, pairs: Array, totals: Totals) -> Array:
        """By gensim's formulas, with the operations in the same order."""
        both = pairs[:, TALLY].astype(float)
        firsts, seconds = np.split(self._times(np.append(pairs[:, FIRST], pairs[:, SECOND])), 2)
        scores: Array = (both - self._settings.min_count) / (firsts * seconds) * totals.distinct
        if self._settings.phrase_scoring == "npmi":
            _npmi(both, firsts, seconds, totals.tokens, scores)
        return scores

    def _times(self, hashes: Array) -> Array:
        distinct, which = np.unique(hashes, return_inverse=True)
        words = matching(self._words, distinct)
        times: Array = words[words[:, HASH].searchsorted(distinct), TALLY].astype(float)[which]
        return times


def _as_bytes(phrases: Array) -> Array:
    return np.ascontiguousarray(phrases).view(f"S{PHRASE.itemsize}").reshape(-1)
