"""Chunks of the corpus: each a sorted dictionary with counts, and its tokens as local ids."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Ids
from oocw2v.base.disk import Computed, Readable
from oocw2v.base.workspace import Workspace
from oocw2v.corpus.merging import Dictionary
from oocw2v.sources import dictionary
from oocw2v.sources.documents import Piece
from oocw2v.sources.notes import Notes
from oocw2v.sources.tokenize import token_stream

CHUNK_BYTES = 2 << 20
_SPANS = ("keys", "counts", "ids")
RECORD = np.dtype([*((name, "<i8", 2) for name in _SPANS), ("tokens", "<i8"), ("too_long", "<i8")])


class Counted(NamedTuple):
    keys: bytes
    counts: Array
    ids: Ids
    too_long: int


def count(pieces: list[Piece], tokenizer: str) -> Counted:
    streams = (p.data if p.tokenized else token_stream(p.data, tokenizer) for p in pieces)
    ids, keys, distinct, too_long = dictionary.number(b"".join(streams))
    return Counted(keys, dictionary.tally(ids, distinct), ids, too_long)


def count_each(texts: list[list[Piece]], tokenizer: str) -> list[Counted]:
    return [count(pieces, tokenizer) for pieces in texts]


def gathered(pieces: Iterable[Piece], notes: Notes) -> Iterator[list[Piece]]:
    """A chunk's worth at a time, for a pass that needs no checkpoints."""
    chunk, size = [], 0
    for piece in pieces:
        chunk.append(piece)
        for note in piece.notes or ():
            notes.add(*note)
        if (size := size + len(piece.data) + 100) >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    yield chunk


class Chunks:
    def __init__(self, work: Workspace, dropped: list[list[int]], *, again: bool = False) -> None:
        """`dropped` lists the spans of chunks whose text the model turned out to have already.

        To be trained on `again`, those come after the others, and their keys count for nothing.
        """
        self._again = again
        self.keys = work.array("chunk-keys", np.uint8)
        self.counts = work.array("chunk-counts", "<i4")
        self.ids = work.array("chunk-ids", "<i4")
        self._records, self._dropped = work.array("chunk-records", RECORD), dropped

    def __len__(self) -> int:
        return len(self._records)

    def append(self, chunk: Counted) -> None:
        record = np.zeros(1, RECORD)
        for name in _SPANS:
            array, values = getattr(self, name), getattr(chunk, name)
            record[name] = len(array), len(array) + len(values)
            array.append(values)
        record["tokens"], record["too_long"] = chunk.counts.sum(), chunk.too_long
        self._records.append(record)

    def records(self) -> Array:
        return np.concatenate([self.new(), self.repeated()])

    def new(self) -> Array:
        return self._records.read()[~self._is_dropped()]

    def repeated(self) -> Array:
        return self._records.read()[self._is_dropped() & self._again]

    def _is_dropped(self) -> Array:
        dropped = np.zeros(len(self), bool)
        for start, end in self._dropped:
            dropped[start:end] = True
        return dropped

    def dictionaries(self) -> list[Dictionary]:
        dtype = self.counts.dtype
        zeros = Computed(dtype, len(self.counts), lambda start, end: np.zeros(end - start, dtype))
        new = self._dictionaries(self.new(), self.counts)
        return new + self._dictionaries(self.repeated(), zeros)

    def _dictionaries(self, records: Array, counts: Readable) -> list[Dictionary]:
        return [
            Dictionary(self.keys, counts, None, start, end, entry)
            for (start, end), (entry, _) in zip(
                records["keys"].tolist(), records["counts"].tolist(), strict=True
            )
        ]
