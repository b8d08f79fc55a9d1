"""One plain file as documents, whatever its format; a sample of them; and those as pieces."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from oocw2v.base import system
from oocw2v.base.draws import draw
from oocw2v.errors import InputError, InputTypeError
from oocw2v.options import Settings
from oocw2v.sources import decoding, delimited, iterables, jsonl, parquet, sniffing
from oocw2v.sources.containers import Member
from oocw2v.sources.fields import Document
from oocw2v.sources.notes import Note, Notes

Item = TypeVar("Item")
Tokenizer = Callable[[str], Iterable[Any]]
_SUFFIX = re.compile(r"(\.\w+)??(\.(gz|bz2|xz|zstd?))*$")


class Piece(NamedTuple):
    data: bytes
    tokenized: bool = False  # a token stream already, rather than UTF-8 text
    consumed: int = 0  # bytes of the source read so far, for the progress bar
    notes: list[Note] | None = None  # about the whole source, on its last piece


class Content(NamedTuple):
    parts: Iterator[Any]
    plain: bool  # then the parts are blocks of text, and its documents are lines
    in_lines: bool  # it can be read from the start of any line


def content_of(member: Member, settings: Settings, notes: Notes) -> Content:
    name, field = member.name, settings.field
    if sniffing.known_kind(member.head) == sniffing.PARQUET:
        return Content(parquet.documents(member, settings, notes), False, False)
    encoding = decoding.encoding_of(member, settings.encoding)
    blocks, narrow = decoding.decoded(member, encoding, notes), encoding.startswith("utf-8")
    head = member.head.decode(encoding, "ignore").encode(errors="ignore")
    if not encoding.startswith("utf") and sniffing.is_surely_utf8(member.head):
        notes.add(f"files read as {encoding} that look like UTF-8", name)
    suffix = ((found := _SUFFIX.search(name.lower())) and found[1]) or ""
    if suffix in (".json", ".jsonl", ".ndjson") or jsonl.looks_like(head):
        in_lines = jsonl.is_in_lines(head, suffix)
        records = jsonl.documents(name, blocks, in_lines, settings, notes)
        return Content(records, False, in_lines and narrow)
    if head.strip() and (suffix in delimited.SUFFIXES or field or delimited.has_usual_header(head)):
        try:
            shape = delimited.shape_of(name, head, suffix, field)
        except InputError:
            if suffix in delimited.SUFFIXES or not (member.inner or suffix in (".txt", ".md")):
                raise
            notes.add(f"files with no field {field!r} read as plain text", name)
        else:
            notes.add(f"files read by their field {shape.field!r}", name, not field)
            return Content(delimited.documents(name, blocks, shape, notes), False, False)
    notes.add("HTML files read as plain text, tags and all", name, sniffing.is_html(head))
    return Content(blocks, True, narrow)


def lines_in(blocks: Iterable[bytes], tokenizer: str) -> Iterator[bytes]:
    """The lines that are not blank. One that is longer than a piece comes in parts."""
    for text in decoding.between_tokens(blocks, tokenizer):
        yield from filter(bytes.strip, text.splitlines())


def sampled(documents: Iterable[Item], share: float, stratify: bool, key: int) -> Iterator[Item]:
    """Each by its own chance; or if stratified, one from each run of 1 / `share`."""
    for number, document in enumerate(documents):
        if stratify:
            run = math.floor(number * share + 1e-9)
            first, end = (math.ceil((each - 1e-9) / share) for each in (run, run + 1))
            chosen = number == first + (draw(key, run) * (end - first) >> 32)
        else:
            chosen = draw(key, number) < share * 2**32
        if chosen:
            yield document


def split_by(function: Tokenizer, documents: Iterable[Any]) -> Iterator[Any]:
    for document in documents:
        if isinstance(document, bytes):
            document = decoding.without_bad_words(document).decode(errors="replace")
        if isinstance(document, str):
            document = function(document)
            if isinstance(document, str | bytes) or not isinstance(document, Iterable):
                raise InputTypeError(
                    f"the tokenizer gave a {type(document).__name__}; it must give a list of tokens"
                )
        yield document


def pieces_of(documents: Iterable[Document], tokenizer: str) -> Iterator[Piece]:
    group: Any
    for is_text, group in itertools.groupby(documents, lambda each: isinstance(each, bytes)):
        if is_text:
            yield from map(Piece, decoding.between_tokens(_joined(group), tokenizer))
        else:
            yield from (Piece(data, True) for data in iterables.stream_of(group, decoding.PIECE))


def _joined(texts: Iterable[bytes]) -> Iterator[bytes]:
    block = bytearray()
    for text in texts:
        if len(text) > decoding.PIECE:
            system.release_freed_memory()  # what parsing it took
            yield from (bytes(block), text)
            block, text = bytearray(), b""
        block += text + b"\n"
        if len(block) >= decoding.PIECE:
            yield bytes(block)
            block.clear()
    yield bytes(block)
