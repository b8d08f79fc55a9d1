"""What a document's key is: a field's value, one of the caller's `ids`, or where it was found."""

import itertools
import reprlib
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

from oocw2v.errors import InputError, InputTypeError, SettingsError
from oocw2v.options import Settings
from oocw2v.sources import choosing
from oocw2v.sources.containers import Member
from oocw2v.sources.decoding import BAD
from oocw2v.sources.iterables import MISSING
from oocw2v.sources.notes import Unsuitable
from oocw2v.sources.records import Record

LONGEST_KEY = 4000  # bytes; it must pass for a token
_ENDED: Any = object()


def key_from(value: Any) -> str:
    """Raises ValueError, with the reason, for a value that cannot be a key."""
    key = value if type(value) is str else _spelt(value)
    if not key.strip():
        raise ValueError("the document's key is empty")
    if BAD in key:
        raise ValueError("the document's key has undecodable bytes")
    if len(key.encode()) > LONGEST_KEY:
        raise ValueError(f"the document's key is over {LONGEST_KEY:,} bytes")
    return key


def _spelt(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool | Iterable) and not isinstance(value, str):
        raise ValueError(f"a key is a string or a number, not {reprlib.repr(value)}")
    if isinstance(value, float) and value.is_integer():  # pandas' integers, if one is missing
        return str(int(value))
    return "" if not isinstance(value, str) and str(value) in MISSING else str(value)


def id_field(file: str, settings: Settings, names: Iterable[str]) -> str | None:
    """Which of a file's fields has the keys. One that the model named may well be absent."""
    if settings.id_field is None:
        return None
    names = list(names)
    found = choosing.matching(settings.id_field, names) if settings.id_field else []
    if found:
        return found[0]
    if settings.id_is_inherited or not settings.id_field:
        return None
    shown = ", ".join(repr(name[:40]) for name in names[:30] if name)
    cure = f"--id-field takes one of {shown}" if shown else "leave out --id-field"
    raise Unsuitable(f"{file} has no field {settings.id_field!r}; {cure}")


@dataclass
class Identified:
    """An iterable corpus, with a key for each of its items."""

    items: Any
    ids: Iterable[Any]

    def __iter__(self) -> Iterator[Any]:
        yield from self.items

    def keyed(self, records: Iterable[Record]) -> Iterator[Record]:
        pairs = itertools.zip_longest(records, self.ids, fillvalue=_ENDED)
        for position, (record, given) in enumerate(pairs):
            if record is _ENDED or given is _ENDED:
                shorter = "texts" if record is _ENDED else "ids"
                raise InputError(f"the {shorter} end after {position:,}; give one id for each text")
            try:
                key = key_from(given)
            except ValueError as error:
                raise InputError(f"ids[{position}] cannot be used: {error}") from None
            yield Record(record.content, key)


def with_ids(corpus: Any, ids: Iterable[Any] | None) -> Any:
    """What `train` and `update` read, given their `ids`."""
    if ids is None:
        return corpus
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise InputTypeError("ids takes a key for each text; a field is named by id_field=")
    return Identified(corpus, ids)


def refuse_unusable(given: Identified, keys_are_kept: bool, paths: list[str] | None) -> None:
    if not keys_are_kept:
        raise SettingsError("ids are for documents' vectors; train with --method doc2vec")
    if paths:
        raise InputTypeError(
            "ids go with an iterable of texts; the documents of files are keyed by id_field=, "
            "or else by their paths"
        )
    items, ids = given.items, given.ids
    if isinstance(items, Sized) and isinstance(ids, Sized) and len(items) != len(ids):
        raise InputError(
            f"there are {len(items):,} texts and {len(ids):,} ids; give one id for each text"
        )


def refuse_unclear(plain: Member, settings: Settings) -> None:
    """Unless it is clear what the documents of this file of plain text are."""
    if settings.document:
        return
    if plain.inner:
        raise InputError(
            f"{plain.name} is plain text among other files, so it is not clear what a document "
            "is. Pass --document file if each file is one, or --document line if each line is"
        )
    if settings.id_field and not settings.id_is_inherited:
        raise InputError(
            f"{plain.name} is plain text, which has no field {settings.id_field!r}; leave out "
            "--id-field, or check --format"
        )
