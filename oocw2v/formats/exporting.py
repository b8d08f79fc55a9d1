"""Choose the rows and the format of an export."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

from oocw2v.errors import SettingsError, keep_verbatim
from oocw2v.formats import tensors, word2vec
from oocw2v.formats.output import refuse_inside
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
    keep_verbatim(path)
    if path.suffix in (".gz", ".bz2", ".xz", ".zst", ".zip"):
        raise SettingsError(f"exports are not compressed; instead of {path}, pipe `export MODEL -`")
    name = (format or path.suffix or "txt" * (str(path) == "-")).lower().removeprefix(".")
    if name not in WRITERS:
        problem = f"there is no format {format!r}" if format else f"{path} does not show a format"
        raise SettingsError(f"{problem}; --format takes {', '.join(WRITERS)}")
    if dtype not in ("float32", "float16"):
        raise SettingsError(f"--dtype takes float32 or float16, not {dtype!r}")
    refuse_inside(model.store.root, path)
    chosen = None if rows is None else np.fromiter(rows, np.int32)[:limit]
    count = min(len(model.vectors), limit or 2**63) if chosen is None else len(chosen)
    WRITERS[name](path, Selection(model, count, chosen, dtype), escape)
