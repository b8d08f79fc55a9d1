"""Opening what a user names: a path, a URL, or - for standard input."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from oocw2v.errors import InputError, NotFoundError, keep_verbatim
from oocw2v.sources import containers, limits, remote
from oocw2v.sources.notes import Notes


def open_binary(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    """The bytes as they are stored."""
    keep_verbatim(path)
    if remote.is_url(path):
        return remote.opened(path)
    try:
        return contextlib.nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb")
    except OSError as error:
        kind = NotFoundError if isinstance(error, FileNotFoundError) else InputError
        raise kind(f"cannot read {path}: {error.strerror}; check the path") from None


@contextlib.contextmanager
def open_unpacked(path: str, memory: int | None = None) -> Iterator[containers.Member]:
    """The one file at `path`, out of any compression or archive, within a budget of `memory`.

    Give a URL as a string: a `Path` drops one of its slashes. If the file has been read to its
    end, leaving the block checks that the archive is whole and holds no other.
    """
    name = remote.shown(path)
    with open_binary(path) as raw:
        files = containers.members(
            name, raw, Notes(), limits.Room(memory) if memory else limits.ANY
        )
        member = next(files, None)
        if member is None:
            raise NotFoundError(f"{name} holds no file")
        yield member
        if member.file.closed or member.file.read(1):
            return
        # fastText's own archives have a .bin, and then its words' vectors again as text.
        as_text = member.name.removesuffix(".bin") + ".vec"
        other = next((each for each in files if each.name != as_text), None)
        if other:
            raise InputError(f"{name} also holds {other.name}; unpack the file that you mean")
