"""The record: what every format and every iterable is read as."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

Tokenizer = Callable[[str], Iterable[Any]]


class Record(NamedTuple):
    """One document. Records in a row that share a key came from one line, row or object."""

    content: bytes | Iterable[Any]  # UTF-8 text to be split, or tokens to keep verbatim
    key: str | None = None  # `path:line`, or the position in an iterable from 0
