"""The shapes of the JSON in a model directory."""

import datetime
from collections.abc import Iterator
from typing import Any, TypedDict


class FileRecord(TypedDict):
    file: str
    bytes: int
    xxh3: str


class TableRecord(TypedDict):
    rows: int
    width: int
    shard_rows: int
    shards: list[FileRecord]


class Generation(TypedDict):
    settings: dict[str, Any]
    words: int
    tokens: int
    vocabulary: FileRecord
    tables: dict[str, TableRecord]
    vectors: str  # the table that look-ups are served from
    arrays: dict[str, FileRecord]  # what later updates need; nothing that a query does
    history: list[dict[str, Any]]


def timestamp() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def files_in(value: Any) -> Iterator[FileRecord]:
    """Every file that a generation or a checkpoint names."""
    if isinstance(value, dict) and "xxh3" in value:
        yield value  # type: ignore[misc]
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from files_in(part)
