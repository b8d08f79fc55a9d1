"""A large file of plain text in stretches of whole lines, which can be read side by side."""

import io
from collections.abc import Iterator
from typing import IO, Any

from oocw2v.base import system
from oocw2v.errors import InputError
from oocw2v.sources import containers, decoding, kinds, opening
from oocw2v.sources.corpus import File
from oocw2v.sources.documents import Piece
from oocw2v.sources.notes import Notes


def content_by_head(file: File, raw: IO[bytes]) -> kinds.Content | None:
    """What the file holds, if that can be reached by seeking. `raw` is left at its start."""
    if not system.can_seek(raw):
        return None
    head = raw.read(containers.HEAD)
    raw.seek(0)
    if containers.is_packed(head):
        return None
    inner, reading = not file.found.named, file.reading
    member = containers.Member(file.name, head, io.BytesIO(head), inner, reading.room)
    try:
        return kinds.content_of(member, reading.settings, Notes())
    except InputError:
        return None


def can_be_cut(file: File) -> bool:
    """Documents cannot: their keys, and their chances to be sampled, go by their lines' numbers."""
    if file.reading.needs_documents or file.found.listed:
        return False
    with opening.open_binary(file.found.path) as raw:
        content = content_by_head(file, raw)
    return bool(content and content.plain and content.in_lines)


class _Lines(io.RawIOBase):
    """The lines of `raw` that begin from byte `start` up to `end`."""

    def __init__(self, raw: IO[bytes], start: int, end: int) -> None:
        self._raw, self._end = raw, end
        self._in_a_line = False
        raw.seek(max(0, start - 1))
        while start and raw.tell() < end:
            line = raw.readline(decoding.PIECE)
            if not line or line.endswith(b"\n"):
                break

    def readinto(self, buffer: Any) -> int:
        left = self._end - self._raw.tell()
        if left > 0:
            data = self._raw.read(min(left, len(buffer)))
        else:
            data = self._raw.readline(len(buffer) if self._in_a_line else 0)
        self._in_a_line = bool(data) and not data.endswith(b"\n")
        buffer[: len(data)] = data
        return len(data)


def pieces(file: File, start: int, end: int) -> Iterator[Piece]:
    """Of one stretch. What was skipped, only a pass over the whole file can tell rightly."""
    with opening.open_binary(file.found.path) as raw:
        lines: Any = _Lines(raw, start, end)
        member = containers.Member(file.name, b"", lines, False, file.reading.room)
        blocks = decoding.decoded(member, "utf-8", Notes())
        yield from map(Piece, decoding.between_tokens(blocks, file.reading.settings.tokenizer))
    yield Piece(b"\n")
