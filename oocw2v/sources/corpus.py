"""A corpus as a sequence of sources, each giving pieces that end between two tokens."""

import os
import stat
from collections.abc import Iterable, Iterator
from typing import IO, Any, Protocol

import xxhash

from oocw2v.base.draws import key_for
from oocw2v.errors import InputTypeError, NotFoundError, SettingsError
from oocw2v.options import CUSTOM, Settings
from oocw2v.sources import containers, decoding, documents, finding, iterables
from oocw2v.sources.documents import Content, Piece, Tokenizer
from oocw2v.sources.notes import Notes, Unsuitable


class Source(Protocol):
    """Read twice, a source gives the same pieces."""

    name: str
    size: int
    stamp: int  # changes whenever the content may have; 0 if it can be read only once

    def pieces(self) -> Iterator[Piece]: ...


class Reading:
    """How documents are picked and split."""

    def __init__(self, settings: Settings, function: Tokenizer | None) -> None:
        self.settings, self.function = settings, function
        sample = settings.sample_docs, settings.stratify, settings.seed
        sampling = settings.sample_docs < 1 and sample
        self.mark = repr((settings.field, settings.encoding, sampling))
        self.needs_documents = bool(sampling) or settings.tokenizer == CUSTOM

    def applied(self, found: Iterable[Any], identity: bytes) -> Iterable[Any]:
        settings = self.settings
        if settings.sample_docs < 1:
            key = key_for(settings.seed, xxhash.xxh32_intdigest(identity))
            found = documents.sampled(found, settings.sample_docs, settings.stratify, key)
        return documents.split_by(self.function, found) if self.function else found

    def pieces(self, content: Content, identity: bytes) -> Iterator[Piece]:
        tokenizer, parts = self.settings.tokenizer, content.parts
        if content.plain and not self.needs_documents:
            return map(Piece, decoding.between_tokens(parts, tokenizer))
        found = documents.lines_in(parts, tokenizer) if content.plain else parts
        return documents.pieces_of(self.applied(found, identity), tokenizer)


class Sentences:
    name, size, stamp = "the iterable", 0, 0

    def __init__(self, sentences: Iterable[Any], reading: Reading) -> None:
        self._sentences, self._reading = sentences, reading

    def pieces(self) -> Iterator[Piece]:
        sentences = self._reading.applied(self._sentences, b"")
        return (Piece(data, True) for data in iterables.stream_of(sentences, decoding.PIECE))


def _shown(path: str) -> str:
    return "standard input" if path == "-" else path


class File:
    """A file, with all that is packed in it."""

    def __init__(self, found: finding.Found, reading: Reading) -> None:
        self.name, self.found, self._reading = _shown(found.path), found, reading
        self.size = self.stamp = 0
        if found.path == "-":
            return
        try:
            status = os.stat(found.path)  # noqa: PTH116  a Path costs more than the call
        except OSError as error:
            raise NotFoundError(
                f"cannot read {self.name}: {error.strerror}; check the path"
            ) from None
        if stat.S_ISREG(status.st_mode):
            self.size = status.st_size
            facts = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            self.stamp = (
                xxhash.xxh3_64_intdigest(f"{facts}{reading.mark}".encode(errors="replace")) | 1
            )

    def pieces(self) -> Iterator[Piece]:
        with containers.open_binary(self.found.path) as raw:
            yield from self.pieces_from(raw)

    def pieces_from(self, raw: IO[bytes]) -> Iterator[Piece]:
        notes, line_is_open = Notes(), False
        for member in containers.members(self.name, raw, notes, inner=not self.found.named):
            try:
                content = documents.content_of(member, self._reading.settings, notes)
                for piece in self._reading.pieces(content, member.head):
                    if piece.data:
                        yield piece._replace(consumed=raw.tell() if self.stamp else 0)
                        line_is_open = not piece.tokenized and piece.data[-1] not in b"\r\n"
            except Unsuitable as error:
                if not member.inner:
                    raise
                notes.add("files without usable text skipped", str(error))
            if line_is_open:
                yield Piece(b"\n", consumed=raw.tell() if self.stamp else 0)
                line_is_open = False
        yield Piece(b"", consumed=self.size, notes=notes.listed())


class Corpus:
    """A path, a list of paths, or an iterable of token lists."""

    def __init__(self, given: Any, settings: Settings, tokenizer: object = None) -> None:
        """`tokenizer` is the caller's option, which matters here if it is a function."""
        function = tokenizer if callable(tokenizer) else None
        self._given, self.reading = given, Reading(settings, function)
        self.paths = paths_of(given, texts=bool(function))
        if self.paths and settings.tokenizer == CUSTOM and not function:
            raise SettingsError(
                "this model splits text with a function of your own; from Python, pass it again "
                "as tokenizer="
            )
        self.names = [_shown(path) for path in self.paths] if self.paths else [Sentences.name]
        self.size, self.passed = 0, 0  # bytes in all, and before the source now being read
        self.count, self.repeatable, self.notes = 0, True, Notes()
        self.has_parquet = False
        for source in self._sources(self.notes):
            self.size, self.count = self.size + source.size, self.count + 1
            self.has_parquet |= source.name.endswith(".parquet")
            self.repeatable &= bool(source.stamp) or (isinstance(given, list) and not self.paths)

    def __iter__(self) -> Iterator[Source]:
        self.passed = 0
        for source in self._sources(Notes()):
            yield source
            self.passed += source.size

    def _sources(self, notes: Notes) -> Iterator[Source]:
        if self.paths is None:
            yield Sentences(self._given, self.reading)
        for found in finding.find(self.paths or [], notes):
            yield File(found, self.reading)


def paths_of(corpus: Any, *, texts: bool = False) -> list[str] | None:
    """None for an iterable of token lists, or where they are allowed, of `texts`."""
    if isinstance(corpus, str | os.PathLike):
        return [os.fspath(corpus)]
    if isinstance(corpus, list | tuple) and corpus and all(map(_is_path, corpus)):
        is_text = texts and isinstance(corpus[0], str) and not os.path.lexists(corpus[0])
        return None if is_text else [os.fspath(path) for path in corpus]
    if not isinstance(corpus, Iterable):
        raise InputTypeError(
            "a corpus is a path, a list of paths or an iterable of token lists, "
            f"not a {type(corpus).__name__}"
        )
    return None


def _is_path(item: Any) -> bool:
    """A missing name with a space in it is taken for a sentence that was not split."""
    if isinstance(item, str):
        return not any(map(str.isspace, item)) or os.path.lexists(item)
    return isinstance(item, os.PathLike)
