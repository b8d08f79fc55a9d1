"""A source that begins with the whole text of one that the model has read: a log that has grown."""

import heapq
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from oocw2v.corpus.ledger import Hashed, Known
from oocw2v.sources.corpus import Sentences, Source
from oocw2v.sources.documents import Piece
from oocw2v.sources.rules import BREAK, GAP, safe_cut
from oocw2v.sources.tokenize import token_stream

_WORD = re.compile(rb"[^ \n]*")


class Part(NamedTuple):
    """A piece of a source. If it has an `old` beginning, all the pieces before it are old too."""

    old: Piece | None
    new: Piece


class Parts:
    """A source's pieces, divided where the text that the model has comes to its end."""

    def __init__(self, source: Source, known: Known, tokenizer: str, *, wants_old: bool) -> None:
        self._source, self._known, self._tokenizer = source, known, tokenizer
        # Python's sentences are no log, and batches of them may well begin alike.
        self.may_grow = not isinstance(source, Sentences)
        self._may_withhold = bool(source.stamp) and not wants_old
        self._lengths: list[int] = []  # a heap: where texts with this one's head came to an end
        self.text = Hashed(source)
        self.taken = self.old_bytes = 0
        self._parts = self._all()

    def __iter__(self) -> Iterator[Part]:
        for part in self._parts:
            self.taken += 1
            yield part

    def skip(self, parts: int) -> int:
        """Returns the hash of the text so far."""
        self.taken += sum(1 for _ in itertools.islice(self._parts, parts))
        return self.text.digest

    def _all(self) -> Iterator[Part]:
        """Text that is likely to prove old is passed over, and read once more if it does not."""
        withheld = False
        for piece in self.text:
            cut = self._search(piece) if piece.data and self.may_grow else None
            if self._lengths and self._may_withhold:
                withheld = True
                yield Part(None, Piece(b"", consumed=piece.consumed))
            elif cut is not None:
                withheld = False
                yield _divided(piece, cut)
            elif withheld:
                break
            else:
                yield Part(None, piece)
        if withheld:
            yield from self._once_more()

    def _once_more(self) -> Iterator[Part]:
        self.text = Hashed(self._source)
        for piece in self.text:
            cut = self.old_bytes - (self.text.length - len(piece.data))
            yield _divided(piece, cut) if cut >= 0 else Part(None, piece)

    def _search(self, piece: Piece) -> int | None:
        """Where the new text begins, if some source ended in this piece, the latest one taken."""
        text, known = self.text, self._known
        start = text.length - len(piece.data)
        for size in known.head_sizes:
            if start < size <= text.length:
                for length in known.lengths(text.head[:size]):
                    heapq.heappush(self._lengths, length)
        end = self._unmeasured_end(piece.data) if known.unmeasured else 0
        digest, hashed = text.latest[-1].before.copy(), 0
        while self._lengths and self._lengths[0] <= text.length:
            at = heapq.heappop(self._lengths) - start
            digest.update(piece.data[hashed:at])
            hashed = at
            if known.has_read(digest.intdigest(), text.name_hash):
                end = max(end, at)
        if not end:
            return None
        cut = _token_start(piece, end, self._tokenizer)
        self.old_bytes = start + cut
        return cut

    def _unmeasured_end(self, data: bytes) -> int:
        """A text of unknown length may have ended with any line."""
        digest, unmeasured = self.text.latest[-1].before.copy(), self._known.unmeasured
        at = end = 0
        for line in data.splitlines(keepends=True):
            digest.update(line)
            at += len(line)
            if digest.intdigest() in unmeasured:
                end = at
        return end


def _divided(piece: Piece, cut: int) -> Part:
    old = Piece(piece.data[:cut], piece.tokenized)
    return Part(old, piece._replace(data=piece.data[cut:]))


def _token_start(piece: Piece, at: int, tokenizer: str) -> int:
    """`at`, or the start of the token that it cuts. Only a part of that one was counted."""
    data = piece.data
    if piece.tokenized:
        if data[at : at + 1] == GAP:
            return at + 1
        return max(data.rfind(GAP, 0, at), data.rfind(BREAK, 0, at)) + 1
    start = max(data.rfind(b" ", 0, at), data.rfind(b"\n", 0, at)) + 1
    before, after = data[start:at], next(_WORD.finditer(data, at))[0]
    apart = token_stream(before, tokenizer) + token_stream(after, tokenizer)
    if apart == token_stream(before + after, tokenizer):
        return at
    return start + safe_cut(before, tokenizer)
