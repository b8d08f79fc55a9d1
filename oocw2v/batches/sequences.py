"""Texts of different lengths as padded arrays of vectors."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from oocw2v.base.arrays import Floats, Ids, spans
from oocw2v.batches.iterating import Batch
from oocw2v.batches.rows import UNKNOWN
from oocw2v.corpus.ngrams import bags_of, sums_of
from oocw2v.errors import InputError
from oocw2v.sources.dictionary import SENTENCE_END
from oocw2v.store.keys import END
from oocw2v.store.ngrams import NgramRows
from oocw2v.store.snapshot import Snapshot

BUCKET_BATCHES = 50  # sorted by length together
Example = tuple[Any, ...]  # its Tokens, then its label if it has one
UNSEEN_AT_ONCE = 4096  # keys


class Tokens(NamedTuple):
    """One text."""

    rows: Ids
    unseen: Sequence[bytes] = ()  # the key of each UNKNOWN among them, if the model has subwords


class TokenVectors:
    def __init__(self, model: Snapshot) -> None:
        self._table, self._settings = model.vectors, model.settings
        self._ngrams = NgramRows(model) if model.settings.subwords else None

    def of(self, texts: Sequence[Tokens]) -> Floats:
        """A vector for each token of each text, end to end."""
        rows = np.concatenate([text.rows for text in texts])
        distinct, places = np.unique(rows, return_inverse=True)
        found = self._table.gather(np.maximum(distinct, 0))
        found[distinct == UNKNOWN] = 0
        vectors: Floats = found[places]
        unseen = [key for text in texts for key in text.unseen]
        spots = np.flatnonzero(rows == UNKNOWN)
        for start, end in spans(len(unseen), UNSEEN_AT_ONCE):
            vectors[spots[start:end]] = self.from_ngrams(unseen[start:end])
        return vectors

    def from_ngrams(self, keys: list[bytes]) -> Floats:
        assert self._ngrams is not None
        bags = bags_of(b"".join(key + END for key in keys), self._settings)
        sums = sums_of(bags, self._ngrams.gather, self._table.width)
        sums /= np.diff(bags.starts).clip(min=1)[:, None]
        return sums


def texts_in(chunks: Iterable[Ids], most: int | None, keep_unknown: bool) -> Iterator[Ids]:
    """The rows of each sentence, cut to the first `most`."""
    rest = np.zeros(0, np.int32)
    for chunk in chunks:
        rows = np.append(rest, chunk if keep_unknown else chunk[chunk != UNKNOWN])
        start = 0
        for end in np.flatnonzero(rows == SENTENCE_END).tolist():
            yield rows[start:end][:most].copy()
            start = end + 1
        rest = rows[start:][:most]


def with_unseen(chunks: Iterable[Ids], unseen: deque[bytes], most: int | None) -> Iterator[Tokens]:
    """Like `texts_in`. Each text takes the keys of its unknown tokens from `unseen`."""
    for rows in texts_in(chunks, None, keep_unknown=True):
        keys = [unseen.popleft() for _ in range(np.count_nonzero(rows == UNKNOWN))]
        kept = rows[:most].copy()
        yield Tokens(kept, keys[: np.count_nonzero(kept == UNKNOWN)])


def labelled(texts: Iterable[Tokens], labels: Iterable[Any] | None) -> Iterator[Example]:
    """Each text with its label, if there are labels."""
    if labels is None:
        yield from zip(texts)
        return
    for number, (text, label) in enumerate(itertools.zip_longest(texts, labels, fillvalue=...)):
        if text is ... or label is ...:
            short = "texts" if text is ... else "labels"
            raise InputError(
                f"the {short} end first, after {number:,}; give one label to each text"
            )
        yield text, label


def shuffled(texts: Iterable[Example], size: int, random: np.random.Generator) -> Iterator[Example]:
    """The same texts, mixed through a buffer of `size`."""
    texts = iter(texts)
    buffer = list(itertools.islice(texts, size))
    for text in texts:
        if buffer:
            at = random.integers(size)
            text, buffer[at] = buffer[at], text
        yield text
    yield from (buffer[at] for at in random.permutation(len(buffer)))


def batches(
    source: TokenVectors,
    texts: Iterator[Example],
    size: int,
    bucket: bool,
    random: np.random.Generator,
) -> Iterator[Callable[[], Batch]]:
    """For each `size` texts, a function that makes their padded batch."""
    pool_size = size * BUCKET_BATCHES if bucket else size
    while pool := list(itertools.islice(texts, pool_size)):
        if bucket:
            pool.sort(key=lambda text: len(text[0].rows))
        for start in random.permutation(range(0, len(pool), size)):
            yield functools.partial(_padded, source, pool[start : start + size])


def _padded(source: TokenVectors, examples: list[Example]) -> Batch:
    texts, *labels = zip(*examples, strict=True)
    lengths = np.array([len(text.rows) for text in texts], np.int64)
    found = source.of(texts)
    vectors = np.zeros((len(texts), lengths.max(), found.shape[1]), np.float32)
    vectors[np.arange(lengths.max()) < lengths[:, None]] = found
    try:
        return vectors, lengths, *map(np.array, labels)
    except ValueError:
        raise InputError(
            "labels must all have one shape; pass numbers to look them up by"
        ) from None
