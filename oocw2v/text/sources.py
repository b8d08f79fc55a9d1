"""A corpus as a sequence of sources, each giving pieces that end between two tokens."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

import xxhash

from oocw2v.errors import InputError, InputTypeError, NotFoundError
from oocw2v.settings import Settings
from oocw2v.text import iterables, rules

PIECE = 1 << 19
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}


class Piece(NamedTuple):
    data: bytes
    tokenized: bool = False  # a token stream already, rather than UTF-8 text
    consumed: int = 0  # bytes of the source read so far, for the progress bar


class Source(Protocol):
    """Read twice, a source gives the same pieces."""

    name: str
    size: int
    stamp: int  # changes whenever the content may have; 0 if it can be read only once

    def pieces(self) -> Iterator[Piece]: ...


class Sentences:
    name, size, stamp = "the iterable", 0, 0

    def __init__(self, sentences: Iterable[Any]) -> None:
        self._sentences = sentences

    def pieces(self) -> Iterator[Piece]:
        return (Piece(data, True) for data in iterables.stream_of(self._sentences, PIECE))


def _shown(path: str) -> str:
    return "standard input" if path == "-" else path


def open_binary(path: str) -> AbstractContextManager[IO[bytes]]:
    try:
        return nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb")
    except OSError as error:
        kind = NotFoundError if isinstance(error, FileNotFoundError) else InputError
        raise kind(f"cannot read {path}: {error.strerror}; check the path") from None


class TextFile:
    def __init__(self, path: str, settings: Settings) -> None:
        self.name, self._settings = _shown(path), settings
        self._path = path
        self.size = self.stamp = 0
        if path == "-":
            return
        try:
            status = Path(path).stat()
        except OSError as error:
            raise NotFoundError(f"cannot read {path}: {error.strerror}; check the path") from None
        if stat.S_ISREG(status.st_mode):
            self.size = status.st_size
            facts = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            self.stamp = xxhash.xxh3_64_intdigest(repr(facts).encode()) | 1

    def _open(self) -> AbstractContextManager[Any]:
        try:
            return (
                nullcontext(sys.stdin.buffer) if self._path == "-" else Path(self._path).open("rb")
            )
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}") from None

    def pieces(self) -> Iterator[Piece]:
        with self._open() as raw:
            try:
                for text in _between_tokens(self._valid(_decompressed(raw)), self._settings):
                    yield Piece(text, consumed=raw.tell() if self.stamp else 0)
            except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
                raise InputError(
                    f"{self.name} is cut short or damaged ({error}); fetch or copy it again"
                ) from None

    def _valid(self, file: IO[bytes]) -> Iterator[bytes]:
        decoder, line = codecs.getincrementaldecoder("utf-8-sig")(), 1
        try:
            while block := file.read(PIECE):
                yield decoder.decode(block).encode()
                line += block.count(b"\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise InputError(f"{self.name}, line {line}: not UTF-8; convert it to UTF-8") from None


def _decompressed(raw: io.BufferedReader) -> Any:
    head = raw.peek(8)
    opener = next((each for magic, each in _DECOMPRESSORS.items() if head.startswith(magic)), None)
    return opener(raw) if opener else raw


def _between_tokens(blocks: Iterable[bytes], settings: Settings) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        text = rest + block
        cut = rules.safe_cut(text, settings.tokenizer)
        rest = text[cut:]
        yield text[:cut]
    yield rest


class Corpus:
    """A path, a list of paths, or an iterable of token lists."""

    def __init__(self, given: Any, settings: Settings) -> None:
        self._given, self._settings = given, settings
        self.paths = paths_of(given)
        self.names = [_shown(path) for path in self.paths] if self.paths else [Sentences.name]
        self.size, self.passed = 0, 0  # bytes in all, and before the source now being read
        self.repeatable = True
        for source in self._sources():
            self.size += source.size
            self.repeatable &= bool(source.stamp) or (isinstance(given, list) and not self.paths)

    def __iter__(self) -> Iterator[Source]:
        self.passed = 0
        for source in self._sources():
            yield source
            self.passed += source.size

    def _sources(self) -> Iterator[Source]:
        if self.paths is None:
            yield Sentences(self._given)
        for path in self.paths or []:
            yield TextFile(path, self._settings)


def paths_of(corpus: Any) -> list[str] | None:
    """None for an iterable of token lists."""
    if isinstance(corpus, str | os.PathLike):
        return [os.fspath(corpus)]
    if isinstance(corpus, list | tuple) and corpus and all(map(_is_path, corpus)):
        return [os.fspath(path) for path in corpus]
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
