"""Files for the user, which appear whole or not at all."""

import contextlib
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from oocw2v.base import disk, system
from oocw2v.errors import SettingsError, StoreError


def refuse_inside(model: Path, path: Path) -> None:
    """A model's own files are not to be overwritten, and its folders are swept."""
    root, target = model.resolve(), path.resolve()
    if root in target.parents and (
        target.parent != root or target.name in ("manifest.json", "lock")
    ):
        raise SettingsError(f"{path} is among the model's own files; write it somewhere else")


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `path` if the block ends well."""
    target = path.resolve()
    draft = target.with_name(f".{target.name[:200]}.{secrets.token_hex(4)}.tmp")
    try:
        if target.is_dir():
            raise StoreError(f"{path} is a folder; name a file to write")
        draft.touch()
        yield draft
        with draft.open("r+b") as file:
            system.sync(file.fileno())
        draft.replace(target)
        with contextlib.suppress(StoreError):  # a folder may take files and not be readable
            disk.sync(target.parent)
    except OSError as error:
        cause = error.__cause__ if isinstance(error, StoreError) else error
        if not isinstance(cause, OSError) or str(error).startswith("cannot read"):
            raise
        raise StoreError(f"cannot write {path}: {cause.strerror}. Nothing was changed") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def created(path: Path) -> Iterator[IO[bytes]]:
    """`-`, a pipe or a device is written directly."""
    if str(path) == "-":
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file() and not path.is_dir():
        with path.open("wb") as file:
            yield file
    else:
        with drafting(path) as draft, draft.open("wb") as file:
            yield file
