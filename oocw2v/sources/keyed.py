"""Token streams that tell documents apart: each sentence begins with its document's key.

The key is one more token, after a `MARK`. So the ledger's hashes cover it, it travels with its
chunk, and it sorts behind all the words of that chunk's dictionary. A document is one sentence,
whatever its lines. A very long one is several, so that every piece is whole sentences.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from oocw2v.errors import InputError
from oocw2v.sources import decoding, iterables, rules
from oocw2v.sources.documents import Piece
from oocw2v.sources.naming import LONGEST_KEY
from oocw2v.sources.records import Record
from oocw2v.sources.rules import BREAK, GAP

MARK = b"\xfd"  # another byte that UTF-8 never uses
_POSITION = re.compile(MARK + rb"(\d+)")
_HEAD = re.compile(MARK + b"[^" + GAP + b"]*" + GAP)
_SAMPLE = 1 << 13  # bytes by which the tokeniser is judged
_BYTES_PER_RECORD = 50  # of Python's objects, while a piece is gathered


def pieces_of(records: Iterable[Record], tokenizer: str) -> Iterator[Piece]:
    for is_text, group in itertools.groupby(records, lambda each: isinstance(each.content, bytes)):
        yield from (_of_texts if is_text else _of_tokens)(group, tokenizer)


def _of_texts(records: Iterable[Record], tokenizer: str) -> Iterator[Piece]:
    from oocw2v.sources.tokenize import token_stream  # brings in the compiler

    for heads, texts in _gathered(_texts(records, tokenizer)):
        lines = _as_lines(texts)
        piece = _piece(heads, token_stream(lines, tokenizer).split(BREAK))
        yield piece._replace(sample=lines[:_SAMPLE])


def _of_tokens(records: Iterable[Record], _: str) -> Iterator[Piece]:
    return itertools.starmap(_piece, _gathered(_token_streams(records)))


def _piece(heads: list[bytes], streams: list[bytes]) -> Piece:
    sentences = [head + stream + BREAK for head, stream in zip(heads, streams, strict=True)]
    return Piece(b"".join(sentences), tokenized=True)


def _head(record: Record) -> bytes:
    key = (record.key or "").encode(errors="backslashreplace")  # a file's name may be any bytes
    if len(key) > LONGEST_KEY:
        raise InputError(
            f"{(record.key or '')[:100]}... is over {LONGEST_KEY:,} bytes, too long for a key; "
            "give a shorter path"
        )
    return MARK + key + GAP


def _texts(records: Iterable[Record], tokenizer: str) -> Iterator[tuple[bytes, bytes]]:
    for record in records:
        text, head = record.content, _head(record)
        assert isinstance(text, bytes)
        if len(text) < 2 * decoding.PIECE:
            yield head, text
        else:
            yield from ((head, part) for part in decoding.between_tokens([text], tokenizer))


def _token_streams(records: Iterable[Record]) -> Iterator[tuple[bytes, bytes]]:
    for number, record in enumerate(records, 1):
        head = _head(record)
        for count, part in enumerate(iterables.sentence_parts(record.content, number)):
            if part != BREAK or not count:
                yield head, part.removesuffix(BREAK)


def _gathered(parts: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[list[bytes], list[bytes]]]:
    heads, bodies, size = [], [], 0
    for head, body in parts:
        heads.append(head)
        bodies.append(body)
        size += len(head) + len(body) + _BYTES_PER_RECORD
        if size >= decoding.PIECE:
            yield heads, bodies
            heads, bodies, size = [], [], 0
    if heads:
        yield heads, bodies


def _as_lines(texts: list[bytes]) -> bytes:
    """Each text on a line of its own."""
    joined = BREAK.join(texts)
    for line_end in rules.LINE_ENDS:
        joined = joined.replace(line_end.encode(), b" ")
    return decoding.without_bad_words(joined.replace(BREAK, b"\n"))


def mended(old: Piece, new: Piece) -> tuple[Piece, Piece]:
    """The two parts of a piece that was cut between tokens, each as whole sentences."""
    if not old.data or old.data.endswith(BREAK):
        return old, new
    start = old.data.rindex(MARK)
    head = old.data[start : old.data.index(GAP, start) + 1]
    rest = new.data[1:] if new.data.startswith(BREAK) else head + new.data
    return old._replace(data=old.data + BREAK), new._replace(data=rest)


def shifted(piece: Piece, first: int) -> Piece:
    """A piece whose keys are positions, with these counted from `first`."""
    data = _POSITION.sub(lambda found: b"%b%d" % (MARK, first + int(found[1])), piece.data)
    return piece._replace(data=data)


def without_keys(piece: Piece) -> Piece:
    return piece._replace(data=_HEAD.sub(b"", piece.data))
