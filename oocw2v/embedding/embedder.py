"""From chunks of text to their documents' vectors: by inference for doc2vec, else by pooling."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from oocw2v.base.arrays import Array, Floats, Ids, spans
from oocw2v.batches.rows import rows_of
from oocw2v.corpus import chunks
from oocw2v.corpus.chunks import Counted
from oocw2v.embedding.parts import Parts, add_later, are_first
from oocw2v.sources.corpus import Corpus
from oocw2v.sources.documents import Piece
from oocw2v.store.keys import END
from oocw2v.store.snapshot import Snapshot

TEXT_BYTES = 8 << 20  # of the vectors that are made at once


class _Way(Protocol):
    def parts(self, keys: bytes, rows: Ids, ids: Ids, threads: int) -> Parts: ...


class _Inferring:
    def __init__(self, model: Snapshot) -> None:
        from oocw2v.runs.inferring import inferrer_for

        self._inferrer = inferrer_for(model)

    def parts(self, keys: bytes, rows: Ids, ids: Ids, threads: int) -> Parts:
        tokens = np.append(rows, np.int32(-1))[ids]
        is_known = tokens >= 0
        ends = np.cumsum(is_known, dtype=np.int32)[ids < 0]
        vectors = self._inferrer.infer(tokens[is_known], ends, threads)
        return Parts(vectors, np.diff(ends, prepend=0).astype(np.float64))


def _way_of(model: Snapshot) -> _Way:
    """Each compiles only its own loop."""
    if model.settings.has_documents:
        return _Inferring(model)
    from oocw2v.embedding.pooling import Pooler

    return Pooler(model)


class Embedder:
    """For one generation. Threads may share it."""

    def __init__(self, model: Snapshot) -> None:
        self._model, self._way, self._phrases = model, _way_of(model), None
        if model.settings.phrases:
            from oocw2v.corpus.phrases.joining import Stream

            self._phrases = Stream(model)

    def parts(self, chunk: Counted, threads: int) -> Iterator[Parts]:
        """A part for each sentence of a chunk that has only whole ones, some at a time."""
        if self._phrases and len(chunk.counts):
            chunk = self._phrases.join(chunk)
        (rows,) = rows_of(self._model.vocabulary, [chunk.keys])
        edges = np.append(0, np.flatnonzero(chunk.ids < 0) + 1)
        for first, last in spans(len(edges) - 1, TEXT_BYTES // self._model.vectors.dtype.itemsize):
            yield self._way.parts(chunk.keys, rows, chunk.ids[edges[first] : edges[last]], threads)

    def in_memory(self, texts: Corpus, threads: int) -> tuple[Floats, int]:
        """The vectors of an iterable's texts, and how many have no known word."""
        empty = Parts(np.zeros(0, self._model.vectors.dtype), np.zeros(0))
        firsts, later, later_owners, count = [empty], [empty], [np.zeros(0, np.int64)], 0
        pieces = (piece for source in texts for piece in source.pieces())
        for chunk in _counted(chunks.gathered(pieces, texts.notes)):
            owners = _positions(chunk)
            for parts in self.parts(chunk, threads):
                own, owners = np.split(owners, [len(parts.weights)])
                is_first = are_first(own, count)
                firsts.append(parts.taken(is_first))
                later.append(parts.taken(~is_first))
                later_owners.append(own[~is_first])
                count += len(firsts[-1].weights)
        documents = _joined(firsts)
        add_later(documents, np.concatenate(later_owners), _joined(later))
        return documents.vectors, int(np.count_nonzero(documents.weights == 0))


def _counted(text: Iterable[list[Piece]]) -> Iterator[Counted]:
    """The caller's iterable is read on its own thread, since it may be tied to that."""
    return (chunks.count(pieces, "") for pieces in text if pieces)


def _positions(chunk: Counted) -> Array:
    """For each sentence, which of the iterable's texts it is of."""
    assert chunk.documents
    keys = chunk.documents.keys.split(END)[:-1]
    positions: Array = np.fromiter(map(int, keys), np.int64, len(keys))[chunk.documents.ids]
    return positions


def _joined(parts: list[Parts]) -> Parts:
    return Parts(*map(np.concatenate, zip(*parts, strict=True)))
