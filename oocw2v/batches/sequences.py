"""Texts of different lengths as padded arrays of vectors."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from oocw2v.base.arrays import Ids
from oocw2v.batches.iterating import Batch
from oocw2v.batches.rows import UNKNOWN
from oocw2v.errors import InputError
from oocw2v.sources.dictionary import SENTENCE_END
from oocw2v.store.tables import Table

BUCKET_BATCHES = 50  # sorted by length together
Example = tuple[Any, ...]  # its rows, then its label if it has one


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


def labelled(texts: Iterable[Ids], labels: Iterable[Any] | None) -> Iterator[Example]:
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
    table: Table, texts: Iterator[Example], size: int, bucket: bool, random: np.random.Generator
) -> Iterator[Callable[[], Batch]]:
    """For each `size` texts, a function that makes their padded batch."""
    pool_size = size * BUCKET_BATCHES if bucket else size
    while pool := list(itertools.islice(texts, pool_size)):
        if bucket:
            pool.sort(key=lambda text: len(text[0]))
        for start in random.permutation(range(0, len(pool), size)):
            yield functools.partial(_padded, table, pool[start : start + size])


def _padded(table: Table, texts: list[Example]) -> Batch:
    rows, *labels = zip(*texts, strict=True)
    lengths = np.array([len(each) for each in rows], np.int64)
    distinct, places = np.unique(np.concatenate(rows), return_inverse=True)
    found = table.gather(np.maximum(distinct, 0))
    found[distinct == UNKNOWN] = 0
    vectors = np.zeros((len(rows), lengths.max(), table.width), np.float32)
    vectors[np.arange(lengths.max()) < lengths[:, None]] = found[places]
    try:
        return vectors, lengths, *map(np.array, labels)
    except ValueError:
        raise InputError(
            "labels must all have one shape; pass numbers to look them up by"
        ) from None
