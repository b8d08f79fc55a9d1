"""Choose the rows and the format of an export."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

from oocw2v.errors import SettingsError, keep_verbatim
from oocw2v.formats import guarding, tensors, word2vec
from oocw2v.formats.selection import Selection
from oocw2v.store.snapshot import Snapshot

WRITERS: dict[str, Callable[[Path, Selection, bool], None]] = {
    "txt": word2vec.write_text,
    "vec": word2vec.write_text,
    "bin": word2vec.write_binary,
    "glove": partial(word2vec.write_text, header=False),
    "npy": tensors.write_npy,
    "h5": tensors.write_hdf5,
    "safetensors": tensors.write_safetensors,
    "projector": tensors.write_projector,
}


def export(
    model: Snapshot,
    path: Path,
    format: str | None,
    rows: Iterable[int] | None,
    limit: int | None,
    dtype: str,
    escape: bool,
) -> None:
    """Write the first `limit` of the `rows`, or of all the rows."""
    keep_verbatim(path)
    name = _format_of(path, format)
    if dtype not in ("float32", "float16"):
        raise SettingsError(f"--dtype takes float32 or float16, not {dtype!r}")
    guarding.refuse_precious(model, path)
    for companion in tensors.companions(name, path):
        guarding.refuse_precious(model, companion, companion=True)
    chosen = None if rows is None else np.fromiter(rows, np.int32)[:limit]
    count = min(len(model.vectors), limit or 2**63) if chosen is None else len(chosen)
    guarding.refuse_fuller_source(model, path, count)
    WRITERS[name](path, Selection(model, count, chosen, dtype), escape)


def _format_of(path: Path, format: str | None) -> str:
    if path.suffix in (".gz", ".bz2", ".xz", ".zst", ".zip"):
        raise SettingsError(
            f"exports are not compressed; instead of {path}, export to - and pipe that"
        )
    implied = "txt" if str(path) == "-" else path.suffix
    name = (format or implied).lower().removeprefix(".")
    if name not in WRITERS:
        problem = f"there is no format {format!r}" if format else f"{path} does not show a format"
        raise SettingsError(f"{problem}; --format takes {', '.join(WRITERS)}")
    return name
