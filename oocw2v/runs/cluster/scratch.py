"""A share's folder on its worker's disk. A killed worker leaves it, for the next one to delete."""

import contextlib
import hashlib
import platform
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from oocw2v.base import system
from oocw2v.base.disk import writing

_LOCK = "lock"
_ROWS = "rows"  # made once the lock is held, so that a new folder is never taken for a dead one


@contextlib.contextmanager
def folder_in(parent: Path) -> Iterator[Path]:
    # A lock may not reach other machines that share `parent`, so each deletes only its own.
    machine = hashlib.sha256(ascii(platform.node()).encode()).hexdigest()[:12]
    prefix = f"oocw2v-share-{machine}-"
    with contextlib.ExitStack() as stack:
        with writing(parent):
            own = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
            stack.callback(_remove, own)
            lock = stack.enter_context((own / _LOCK).open("wb"))
            stack.enter_context(system.sole_lock(lock.fileno()))
            (own / _ROWS).mkdir()
        if not _is_unlocked(own):  # or else there are no locks here, and all would seem dead
            for rows in parent.glob(f"{prefix}*/{_ROWS}"):
                if _is_unlocked(rows.parent):
                    _remove(rows.parent)
        yield own / _ROWS


def _is_unlocked(folder: Path) -> bool:
    try:
        with (folder / _LOCK).open("r+b") as file, system.sole_lock(file.fileno()) as is_free:
            return is_free
    except OSError:  # it has just gone, or is another user's
        return False


def _remove(folder: Path) -> None:
    """The lock goes last, so that a kill meanwhile leaves the rows to be found again."""
    shutil.rmtree(folder / _ROWS, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)
