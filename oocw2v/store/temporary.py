"""A temporary folder that an object owns, where no `with` block could."""

import os
import tempfile
import weakref
from pathlib import Path

from oocw2v.base import system
from oocw2v.store import snapshot


class ModelFolder:
    """A place for one model, which goes with this object, or at the latest with the process."""

    def __init__(self) -> None:
        root = Path(tempfile.mkdtemp(prefix="oocw2v-"))
        self.path, self.maker = root / "model", os.getpid()
        weakref.finalize(self, _remove, root, self.maker)


def _remove(root: Path, maker: int) -> None:
    if os.getpid() != maker:  # a forked child must leave its parent's model alone
        return
    system.remove_temporary(root)
    if root.exists():  # Windows minds the files that are still open at exit
        snapshot.close_all_in(root)
        system.remove_temporary(root)
