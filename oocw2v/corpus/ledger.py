"""Which data a run or a model has read: a content hash for each source, and an index to them."""

import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from oocw2v.base.arrays import Array
from oocw2v.base.disk import Computed, Readable, batches, chained
from oocw2v.errors import OtherDataError
from oocw2v.sources.corpus import File, Source
from oocw2v.sources.documents import Piece
from oocw2v.sources.rules import BREAK, GAP
from oocw2v.store import layers, multimap
from oocw2v.store.journal import Journal
from oocw2v.store.multimap import PAIR, Multimap
from oocw2v.store.records import Segments
from oocw2v.store.snapshot import Snapshot

RECORD = np.dtype([("digest", "<u8"), ("stamp", "<u8"), ("run", "<u8")])
NO_TEXT = xxhash.xxh3_64_intdigest(b"")
INDEX = "ledger-lookup"

# The index maps a stamp to its digest, the hash of a head to the lengths of the texts that begin
# with it, and a digest to one of these:
WHOLE = 0  # the text of a source
CUT = 1  # the same without the end of its last line, which may yet go on
# Many texts begin with the same few words. One that is no more maps to the hash of its name.
FEW_BYTES = 64
# It has three keys of its own:
COVERED = 0  # how many records of the ledger it has had; the first release adds more behind it
HEAD_SIZES = 1  # those in use
UNMEASURED = 2  # digests of the texts whose length is not known, since the first release read them

LONGEST_HEAD = 1 << 16  # a text's head is the most bytes, up to this, that are a power of 4
MOST_UNMEASURED = 10_000  # among the last records that the index lacks
Pair = tuple[int, int]


class Record(NamedTuple):
    digest: int
    stamp: int
    run: int


class Taken(NamedTuple):
    """A piece's bytes, and the hash of all the text before them."""

    data: bytes
    before: xxhash.xxh3_64


def head_key(head: bytes) -> int:
    return xxhash.xxh3_64_intdigest(head, seed=1)


class Hashed:
    """A source's pieces, with a hash of those taken so far."""

    def __init__(self, source: Source) -> None:
        self._pieces, self._hash = source.pieces(), xxhash.xxh3_64()
        self.length, self.head, self._name = 0, b"", source.name
        self.latest: deque[Taken] = deque(maxlen=2)  # a last line's end may come as its own piece
        self._ends_in_a_line = False

    def __iter__(self) -> Iterator[Piece]:
        return self

    def __next__(self) -> Piece:
        piece = next(self._pieces)
        self._ends_in_a_line = piece.ends_in_a_line
        if piece.data:
            self.latest.append(Taken(piece.data, self._hash.copy()))
            self._hash.update(piece.data)
            self.length += len(piece.data)
            self.head += piece.data[: LONGEST_HEAD - len(self.head)]
        return piece

    def skip(self) -> int:
        """Take the rest, and return the digest."""
        for _ in self:
            pass
        return self.digest

    @property
    def digest(self) -> int:
        return self._hash.intdigest()

    @property
    def name_hash(self) -> int:
        return xxhash.xxh3_64_intdigest(os.fsencode(self._name.rpartition("/")[2]))

    def beginnings(self) -> list[Pair]:
        """For the index, once all is taken: how to know this text when more has been added."""
        if not self.length:
            return []
        if not self._ends_in_a_line:
            return _by_head(self.head, self.length)
        tail = b"".join(each.data for each in self.latest)
        start, pairs = self.length - len(tail), []
        for ending in _endings(tail.rstrip(b" \n" + GAP + BREAK)):
            digest = self.latest[0].before.copy()
            digest.update(ending)
            head = self.head[:start] + ending[:LONGEST_HEAD]
            is_few = len(head) < FEW_BYTES and b"\n" not in head and BREAK not in head
            if head:
                pairs.append((digest.intdigest(), self.name_hash if is_few else CUT))
                pairs += _by_head(head, start + len(ending))
        return pairs


def _endings(text: bytes) -> list[bytes]:
    """A CSV cell that is cut short keeps its quotes, and will lose them once it is whole."""
    earlier, newline, line = text.rpartition(b"\n")
    if line.startswith(b'"'):
        return [text, earlier + newline + line[1:].replace(b'""', b'"')]
    return [text]


def _by_head(head: bytes, length: int) -> list[Pair]:
    size = min(LONGEST_HEAD, 4 ** ((length.bit_length() - 1) // 2))
    return [(head_key(head[:size]), length), (HEAD_SIZES, size)]


def _stored(model: Snapshot | None, name: str) -> list[Readable]:
    return layers.opened(model.store, model.generation["arrays"].get(name)) if model else []


def stored_records(model: Snapshot | None) -> Readable:
    """In the order of reading."""
    nothing = Computed(RECORD, 0, lambda *_: np.zeros(0, RECORD))
    return chained([nothing, *_stored(model, "ledger")])


def each_of(records: Readable) -> Iterator[Record]:
    for _, part in batches(records, 1 << 16):
        yield from itertools.starmap(Record, part.tolist())


class Known:
    """The sources that a model has already counted. They are looked up on disk."""

    def __init__(self, journal: Journal, model: Snapshot | None) -> None:
        """Records that the model's index lacks are indexed now."""
        segments, records = _stored(model, INDEX), stored_records(model)
        covered = max(Multimap(segments).values(COVERED), default=0)
        self._journal, self._model, self._sources = journal, model, len(records)
        self._behind: list[Readable] = []
        if covered < len(records):
            self._behind.append(multimap.sort(journal, "ledger-behind", _pairs(records, covered)))
        self._index = Multimap(segments + self._behind)
        self.head_sizes = sorted(set(self._index.values(HEAD_SIZES)))
        self.unmeasured = set(self._index.values(UNMEASURED))

    def __contains__(self, digest: int) -> bool:
        return digest != NO_TEXT and WHOLE in self._index.values(digest)

    def recall(self, source: Source) -> int | None:
        """The digest of a file that has not been touched since it was read."""
        digests = self._index.values(source.stamp) if source.stamp else []
        return digests[0] if digests else None

    def lengths(self, head: bytes) -> list[int]:
        """Of the texts that have this head."""
        return self._index.values(head_key(head))

    def has_read(self, digest: int, name_hash: int) -> bool:
        """Whether a source went so far, to its end or to the middle of its last line."""
        return any(value in (WHOLE, CUT, name_hash) for value in self._index.values(digest))

    def extended(self, records: Readable, pairs: Readable, *, whole: bool) -> dict[str, Segments]:
        """The model's arrays, with these records and their sorted pairs."""
        journal, before = self._journal, self._model.generation["arrays"] if self._model else {}
        new = [*self._behind, pairs]
        if len(records):
            new.append(_covering(self._sources + len(records)))
        index = multimap.extended(journal, INDEX, before.get(INDEX), new, whole=whole)
        listed = layers.extended(
            journal.store, "ledger", before.get("ledger"), records, whole=whole
        )
        return {"ledger": listed, INDEX: index}


def _covering(sources: int) -> Readable:
    pairs = np.array([(COVERED, sources)], PAIR)
    return Computed(PAIR, 1, lambda start, end: pairs[start:end])


def _pairs(records: Readable, first: int) -> Readable:
    """Three for each of the records from `first` on. One that has no use repeats another."""

    def read(start: int, end: int) -> Array:
        numbers = np.arange(first + start // 3, first + -(-end // 3))
        part = records.read(int(numbers[0]), int(numbers[-1]) + 1)
        pairs = np.full((len(part), 3), np.array((COVERED, len(records)), PAIR))
        has_text = part["digest"] != NO_TEXT
        stamped = has_text & (part["stamp"] != 0)
        recent = has_text & (numbers >= len(records) - MOST_UNMEASURED)
        keys, values = pairs["key"], pairs["value"]
        keys[has_text, 0], values[has_text, 0] = part["digest"][has_text], WHOLE
        keys[stamped, 1], values[stamped, 1] = part["stamp"][stamped], part["digest"][stamped]
        keys[recent, 2], values[recent, 2] = UNMEASURED, part["digest"][recent]
        return pairs.reshape(-1)[start % 3 :][: end - start]

    return chained([_covering(len(records)), Computed(PAIR, 3 * (len(records) - first), read)])


def digest_of(source: Source) -> int:
    """By reading all of it."""
    if isinstance(source, File) and source.reading.is_log:
        from oocw2v.sources.events import log  # compiles what text has no use for

        return log.digest_of(source, NO_TEXT)
    return Hashed(source).skip()


def _has_text(source: Source) -> bool:
    if isinstance(source, File) and source.reading.is_log:
        return digest_of(source) != NO_TEXT
    return any(piece.data for piece in source.pieces())


def confirm(sources: Iterable[Source], records: Iterable[Record], *, and_no_more: bool) -> None:
    """Take a source for each record, and raise unless it has that content. Empty ones are free."""
    sources, records = iter(sources), (each for each in records if each.digest != NO_TEXT)
    for number, (digest, stamp, _) in enumerate(records):
        for source in sources:
            found = digest if stamp and stamp == source.stamp else digest_of(source)
            if found == digest:
                break
            if found != NO_TEXT:
                raise changed(source)
        else:
            total = number + 1 + sum(1 for _ in records)
            raise OtherDataError(f"it read {total:,} sources, and now there are {number:,}")
    for source in sources if and_no_more else ():
        if _has_text(source):
            raise OtherDataError(f"it did not read {source.name}")


def changed(source: Source) -> OtherDataError:
    return OtherDataError(f"the content of {source.name} is not what it read")
