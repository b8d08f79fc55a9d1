"""A corpus as a sequence of sources, each giving pieces that end between two tokens."""

import functools
import itertools
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Protocol

import xxhash

from oocw2v.base import system
from oocw2v.base.budget import Budget
from oocw2v.base.draws import key_for
from oocw2v.errors import InputTypeError, NotFoundError, SettingsError
from oocw2v.options import CUSTOM, Settings
from oocw2v.sources import (
    containers,
    decoding,
    documents,
    finding,
    iterables,
    keyed,
    kinds,
    limits,
    naming,
    opening,
    remote,
)
from oocw2v.sources.containers import Member
from oocw2v.sources.documents import Piece
from oocw2v.sources.events.naming import is_log
from oocw2v.sources.kinds import Content
from oocw2v.sources.notes import Notes, Unsuitable
from oocw2v.sources.records import ABSENT, Record, Tokenizer

# One ASCII word; a name with a slash and no space; or a name with the extension of a corpus.
_LIKE_A_PATH = re.compile(
    r"[!-~]+|[^\s/]*/\S*|.*\w\.(txt|md|[ct]sv|jsonl?|parquet|gz|bz2|xz|zst|zip|tar)|.*/\*\S*"
    r"|[A-Za-z]:\\.*"
)


class Source(Protocol):
    """Read twice, a source gives the same pieces."""

    name: str
    size: int
    stamp: int  # changes whenever the content may have; 0 if there is no telling
    repeatable: bool  # False if it can be read only once

    def records(self, notes: Notes) -> Iterator[Record]:
        """Its documents one by one, with their keys."""

    def pieces(self) -> Iterator[Piece]:
        """The same text in bulk, for a reader that need not tell documents apart."""


class Reading:
    """How documents are picked and split."""

    def __init__(
        self, settings: Settings, function: Tokenizer | None, budget: Budget | None, keys: bool
    ) -> None:
        """With `keys`, pieces tell documents apart, as `keyed` describes."""
        if not keys:
            settings = settings.replace(document=None, id_field=None)
        self.settings, self.function, self._budget, self.keys = settings, function, budget, keys
        sample = settings.sample_docs, settings.stratify, settings.seed
        sampling = settings.sample_docs < 1 and sample
        self.mark = repr((settings.field, settings.encoding, sampling)) + (settings.format or "")
        self.is_log = bool(settings.session_field) and settings.format not in ("text", "baskets")
        if self.is_log:
            self.mark += repr((settings.session_field, settings.time_field))
        if keys:
            self.mark += repr((settings.document or "line", settings.id_field))
        self.needs_documents = keys or bool(sampling) or settings.tokenizer == CUSTOM

    @property
    def room(self) -> limits.Room:
        """The memory for unpacking."""
        return limits.Room(self._budget.total) if self._budget else limits.ANY

    def applied(self, records: Iterator[Record], identity: bytes) -> Iterator[Record]:
        """The sample that is asked for, split by the caller's function if there is one."""
        settings = self.settings
        if settings.sample_docs < 1:
            key = key_for(settings.seed, xxhash.xxh32_intdigest(identity))
            records = documents.sampled(
                records, settings.sample_docs, settings.stratify, key, by_key=self.keys
            )
        if self.function:
            records = map(functools.partial(documents.split_by, self.function), records)
        return records

    def records(self, member: Member, content: Content) -> Iterator[Record]:
        """The records of one plain file, whatever its format."""
        records = content.parts
        if content.plain:
            is_one = self.settings.document == "file"
            cut = documents.whole_file if is_one else documents.lines_in
            records = cut(member.name, content.parts, self.settings.tokenizer)
        return self.applied(records, member.head)

    def joined(self, records: Iterator[Record]) -> Iterator[Piece]:
        join = keyed.pieces_of if self.keys else documents.pieces_of
        return join(records, self.settings.tokenizer)

    def pieces(self, member: Member, content: Content) -> Iterator[Piece]:
        """The pieces of one plain file. Text that is taken whole is never cut into lines."""
        tokenizer = self.settings.tokenizer
        if content.plain and not self.needs_documents:
            return map(Piece, decoding.between_tokens(content.parts, tokenizer))
        if not content.plain and not self.keys:
            present = (record for record in content.parts if record.content is not ABSENT)
            content = content._replace(parts=present)
        return self.joined(self.records(member, content))


class Sentences:
    """An iterable of token lists or, if `texts` are allowed, of strings."""

    name, size, stamp, repeatable = "the iterable", 0, 0, False

    def __init__(self, sentences: Iterable[Any], reading: Reading, texts: bool) -> None:
        self._sentences, self._reading, self._texts = sentences, reading, texts

    def records(self, notes: Notes) -> Iterator[Record]:
        records = iterables.records(self._sentences, texts=self._texts)
        if isinstance(self._sentences, naming.Identified):
            records = self._sentences.keyed(records)
        return self._reading.applied(records, b"")

    def pieces(self) -> Iterator[Piece]:
        if self._reading.needs_documents or self._reading.function:
            return self._reading.joined(self.records(Notes()))
        contents = iterables.contents(self._sentences, texts=self._texts)
        return documents.pieces_from(contents, self._reading.settings.tokenizer)


def _shown(path: str) -> str:
    return "standard input" if path == "-" else remote.shown(path)


def _no_documents(log: str) -> SettingsError:
    return SettingsError(
        f"{log} would be read as a log of events, which has no documents; give each session as a "
        "list of items, or as a line with --format text or --format baskets"
    )


def absolute(path: str) -> str:
    """A path that means the same from any folder."""
    if remote.is_url(path):
        return path
    return system.portable(
        Path(path).absolute() if os.path.lexists(path) else Path(path).expanduser().absolute()
    )


class File:
    """A file, with all that is packed in it."""

    def __init__(self, found: finding.Found, reading: Reading, folder: str = "") -> None:
        """`folder` is what `absolute` put before the path that the user gave."""
        self.name, self.found, self.reading = _shown(found.path), found, reading
        if reading.keys and not found.listed:  # the same key, however a stopped run is resumed
            self.name = Path(self.name.removeprefix(folder)).as_posix()
        self.size = self.stamp = 0
        self.repeatable = bool(found.listed)
        if found.listed:
            self.size = found.listed.size
            if found.listed.version:
                self._stamp((self.name, self.size, found.listed.version))
        if found.path == "-" or found.listed:
            return
        try:
            status = os.stat(found.path)  # noqa: PTH116  a Path costs more than the call
        except OSError as error:
            raise NotFoundError(
                f"cannot read {self.name}: {error.strerror}; check the path"
            ) from None
        if stat.S_ISREG(status.st_mode):
            self.size = status.st_size
            self.repeatable = True
            changed = system.change_time(found.path, status)
            self._stamp((status.st_ino, status.st_size, status.st_mtime_ns, changed))

    def _stamp(self, facts: tuple[int | str, ...]) -> None:
        described = f"{facts}{self.reading.mark}".encode(errors="replace")
        self.stamp = xxhash.xxh3_64_intdigest(described) | 1

    def records(self, notes: Notes) -> Iterator[Record]:
        with opening.open_binary(self.found.path) as raw:
            for member, content in self._contents(raw, notes):
                yield from self.reading.records(member, content)

    def pieces(self) -> Iterator[Piece]:
        with opening.open_binary(self.found.path) as raw:
            yield from self.pieces_from(raw)

    def pieces_from(self, raw: IO[bytes]) -> Iterator[Piece]:
        """The pieces of `raw`, which is this file or a part of it."""
        notes, line_is_open = Notes(), False
        for member, content in self._contents(raw, notes):
            for piece in self.reading.pieces(member, content):
                if piece.data:
                    yield piece._replace(consumed=raw.tell() if self.size else 0)
                    line_is_open = not piece.tokenized and piece.data[-1] not in b"\r\n"
            if line_is_open:
                yield Piece(b"\n", consumed=raw.tell() if self.size else 0)
                line_is_open = False
        may_go_on = notes.ends_in_a_line or self.reading.settings.document == "file"
        yield Piece(b"", False, self.size, notes.listed(), may_go_on)

    def _contents(self, raw: IO[bytes], notes: Notes) -> Iterator[tuple[Member, Content]]:
        if self.reading.is_log:
            raise _no_documents(self.name)
        room, inner = self.reading.room, not self.found.named
        for member in containers.members(self.name, raw, notes, room, inner):
            try:
                content = kinds.content_of(member, self.reading.settings, notes)
                if content.plain and self.reading.keys:
                    naming.refuse_unclear(member, self.reading.settings)
            except Unsuitable as error:
                if not member.inner:
                    raise
                notes.add("files without usable text skipped", str(error))
            else:
                yield member, content


class Corpus:
    """A path, a list of paths, or an iterable of token lists."""

    def __init__(
        self,
        given: Any,
        settings: Settings,
        tokenizer: object = None,
        budget: Budget | None = None,
        *,
        keys: bool | None = None,
        first_names: Sequence[str] = (),
    ) -> None:
        """`tokenizer` is a function or a name, if one is known: then an iterable may hold texts.

        So it may for a model that splits texts. `whitespace` is also what lists of tokens leave.
        Documents keep their `keys` if the method has a use for them. A resumed run has absolute
        paths, and makes those keys from the `first_names` that they had.
        """
        function = tokenizer if callable(tokenizer) else None
        keys = settings.has_documents if keys is None else keys
        self._given, self.reading = given, Reading(settings, function, budget, keys)
        self._first_names = first_names
        if isinstance(given, naming.Identified):
            naming.refuse_unusable(given, keys, paths_of(given.items, texts=bool(tokenizer)))
        self._texts = tokenizer not in (None, CUSTOM) or settings.tokenizer in ("words", "chars")
        self.paths = paths_of(given, texts=bool(function))
        self.is_log = is_log(settings, has_files=bool(self.paths))
        if self.is_log and keys:
            raise _no_documents(_shown(self.paths[0]) if self.paths else Sentences.name)
        if self.paths and settings.tokenizer == CUSTOM and not (function or self.is_log):
            raise SettingsError(
                "this model splits text with a function of your own; from Python, pass it again "
                "as tokenizer="
            )
        self.is_numbered = keys and not self.paths and not isinstance(given, naming.Identified)
        self.names = [_shown(path) for path in self.paths] if self.paths else [Sentences.name]
        self.size, self.passed = 0, 0  # bytes in all, and before the source now being read
        self.count, self.repeatable, self.notes = 0, True, Notes()
        self.has_parquet = False
        for source in self._sources(self.notes):
            self.size, self.count = self.size + source.size, self.count + 1
            self.has_parquet |= source.name.endswith(".parquet")
            self.repeatable &= source.repeatable or (isinstance(given, list) and not self.paths)

    def __iter__(self) -> Iterator[Source]:
        self.passed = 0
        for source in self._sources(Notes()):
            yield source
            self.passed += source.size

    def records(self) -> Iterator[Record]:
        """The documents of all the sources. What reading them skipped goes to `notes`."""
        for source in self:
            yield from source.records(self.notes)

    def _sources(self, notes: Notes) -> Iterator[Source]:
        if self.paths is None:
            yield Sentences(self._given, self.reading, self._texts)
        for path, name in itertools.zip_longest(self.paths or (), self._first_names):
            folder = _folder_before(name, path) if name else ""
            for found in finding.find([path], notes):
                yield File(found, self.reading, folder)


def _folder_before(name: str, path: str) -> str:
    name = Path(name).as_posix()
    if name == ".":
        return f"{path}/"
    return path.removesuffix(name) if path.endswith(f"/{name}") else ""


def paths_of(corpus: Any, *, texts: bool = False) -> list[str] | None:
    """None for an iterable. With `texts`, strings are paths only if the first is a file's."""
    if isinstance(corpus, str | os.PathLike):
        return [_spelt(corpus)]
    if hasattr(corpus, "columns"):
        raise InputTypeError(
            f"a {type(corpus).__name__} is a whole table; pass one column, as in "
            'train(path, table["text"], tokenizer="words"). If it is a log of events, save it '
            "as Parquet or CSV and pass that file"
        )
    if not isinstance(corpus, Iterable):
        raise InputTypeError(
            "a corpus is a path, a list of paths or an iterable of token lists, "
            f"not a {type(corpus).__name__}"
        )
    if not (isinstance(corpus, list | tuple) and corpus and all(map(_is_path, corpus))):
        return None
    if texts and isinstance(corpus[0], str) and not _is_there(corpus[0]):
        return None
    return [_spelt(path) for path in corpus]


def _spelt(path: str | os.PathLike[str]) -> str:
    name = os.fspath(path)
    return name if remote.is_url(name) else system.portable(name)


def _is_there(path: str) -> bool:
    return os.path.lexists(path) or (remote.is_url(path) and " " not in path)


def _is_path(item: Any) -> bool:
    """A misspelt path must not pass for a text, nor a sentence for a missing file."""
    if isinstance(item, str):
        return bool(_LIKE_A_PATH.fullmatch(item)) or os.path.lexists(item)
    return isinstance(item, os.PathLike)
