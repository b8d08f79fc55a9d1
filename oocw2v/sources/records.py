"""The record: what every format and every iterable is read as."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

Tokenizer = Callable[[str], Iterable[Any]]


class _Absent(bytes):
    pass


# The empty text of a record that has nothing where its field would be. The first release hashed
# a file without such records, so they are left out of the text that the ledger sees.
ABSENT = _Absent()


class Record(NamedTuple):
    """One document. Records in a row that share a key came from one line, row or object."""

    content: bytes | Iterable[Any]  # UTF-8 text to be split, or tokens to keep verbatim
    key: str | None = None  # its ID; or else `path`, `path:line`, or its position from 0
