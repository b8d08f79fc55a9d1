"""What tutorials import from `gensim.test.utils`."""

import contextlib
import functools
import importlib.util
import tempfile
from collections.abc import Iterator
from pathlib import Path

from oocw2v.errors import UnsupportedError
from oocw2v.store.temporary import ModelFolder

# The index terms of the nine titles with which Deerwester and others introduced LSA.
common_texts = [
    title.split()
    for title in (
        "human interface computer",
        "survey user computer system response time",
        "eps user interface system",
        "system human system eps",
        "user response time",
        "trees",
        "graph trees",
        "graph minors trees",
        "graph minors survey",
    )
]
_folder = functools.cache(ModelFolder)


def get_tmpfile(suffix: str) -> str:
    """A path with this name, in a folder that goes with the process."""
    return str(_folder().path.parent / suffix)


@contextlib.contextmanager
def temporary_file(name: str = "") -> Iterator[str]:
    """A path with this name, in a folder that goes at the end of the block."""
    with tempfile.TemporaryDirectory(prefix="oocw2v-") as folder:
        yield str(Path(folder, name))


def datapath(fname: str) -> str:
    """The path of one of gensim's sample files. gensim must be installed, but is not imported."""
    found = importlib.util.find_spec("gensim")
    if not found or not found.origin:
        raise UnsupportedError(
            f"{fname} comes with gensim, which is not installed; take it from "
            "gensim/test/test_data in gensim's source, and pass its path"
        )
    return str(Path(found.origin).parent / "test" / "test_data" / fname)
