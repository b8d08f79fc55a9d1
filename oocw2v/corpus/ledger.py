"""Which data a run or a model has read: a content hash for each source."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import xxhash

from oocw2v.base.arrays import Array
from oocw2v.errors import OtherDataError
from oocw2v.sources.corpus import Source
from oocw2v.sources.documents import Piece

RECORD = np.dtype([("digest", "<u8"), ("stamp", "<u8"), ("run", "<u8")])
NO_TEXT = xxhash.xxh3_64_intdigest(b"")


class Hashed:
    """A source's pieces, with a hash of those taken so far."""

    def __init__(self, source: Source) -> None:
        self._pieces, self._hash = source.pieces(), xxhash.xxh3_64()
        self.taken = 0

    def __iter__(self) -> Iterator[Piece]:
        return self

    def __next__(self) -> Piece:
        piece = next(self._pieces)
        self._hash.update(piece.data)
        self.taken += 1
        return piece

    def skip(self, pieces: int | None = None) -> int:
        for _ in itertools.islice(self, pieces):
            pass
        return self.digest

    @property
    def digest(self) -> int:
        return self._hash.intdigest()


class Known:
    """The sources that a model has already counted."""

    def __init__(self, records: Array) -> None:
        records = records[records["digest"] != NO_TEXT]
        self._digests = np.sort(records["digest"])
        self._by_stamp = np.sort(records[records["stamp"] != 0], order="stamp")
        self._stamps = self._by_stamp["stamp"].copy()

    def __contains__(self, digest: int) -> bool:
        return _find(self._digests, digest) is not None

    def recall(self, source: Source) -> int | None:
        """The digest of a file that has not been touched since it was read."""
        at = _find(self._stamps, source.stamp)
        return None if at is None else int(self._by_stamp["digest"][at])


def _find(values: Array, value: int) -> int | None:
    at = int(values.searchsorted(np.uint64(value)))
    return at if at < len(values) and values[at] == value else None


def confirm(sources: Iterable[Source], records: Array, *, and_no_more: bool) -> None:
    """Take a source for each record, and raise unless it has that content. Empty ones are free."""
    sources, records = iter(sources), records[records["digest"] != NO_TEXT]
    for number, (digest, stamp, _) in enumerate(map(np.void.item, records)):
        for source in sources:
            found = digest if stamp and stamp == source.stamp else Hashed(source).skip()
            if found == digest:
                break
            if found != NO_TEXT:
                raise changed(source)
        else:
            raise OtherDataError(f"it read {len(records):,} sources, and now there are {number:,}")
    for source in sources if and_no_more else ():
        if any(piece.data for piece in source.pieces()):
            raise OtherDataError(f"it did not read {source.name}")


def changed(source: Source) -> OtherDataError:
    return OtherDataError(f"the content of {source.name} is not what it read")
