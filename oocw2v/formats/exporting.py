"""Choose the rows and the format of an export."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from oocw2v.base.budget import Budget
from oocw2v.base.progress import Progress
from oocw2v.errors import SettingsError, keep_verbatim
from oocw2v.formats import guarding, parquet, tensors, word2vec
from oocw2v.formats.fasttext.writing import write_fasttext
from oocw2v.formats.selection import Selection, source_of
from oocw2v.store.ngrams import has_ngrams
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
    "parquet": parquet.write,
}
FORMATS = WRITERS | {"fasttext": write_fasttext}  # which is of a whole model, not only of vectors


@dataclass(frozen=True)
class Request:
    """The arguments of `Vectors.export` that say how to write the rows."""

    format: str | None
    limit: int | None
    dtype: str
    escape: bool
    table: str | None
    is_unit: bool


def export(
    model: Snapshot, path: Path, rows: Iterable[int] | None, request: Request, budget: Budget
) -> None:
    """Write the first `limit` of the `rows`, or of all the rows."""
    keep_verbatim(path)
    name, dtype, limit = format_of(path, request.format), request.dtype, request.limit
    if dtype not in ("float32", "float16"):
        other_way = "; `oocw2v extract` makes a model in int8" if dtype == "int8" else ""
        raise SettingsError(f"--dtype takes float32 or float16, not {dtype!r}{other_way}")
    if name == "fasttext" and (dtype != "float32" or request.table or request.is_unit):
        raise SettingsError(
            "a fastText file holds the whole model as it is; leave out --dtype, --table and --unit"
        )
    source = source_of(model, request.table)
    guarding.refuse_precious(model, path)
    for companion in tensors.companions(name, path):
        guarding.refuse_precious(model, companion, companion=True)
    chosen = None if rows is None else np.fromiter(rows, np.int32)[:limit]
    count = min(len(model.vectors), limit or 2**63) if chosen is None else len(chosen)
    guarding.refuse_fuller_source(model, path, count, name)
    selection = Selection(model, source, count, chosen, dtype, request.is_unit, budget)
    FORMATS[name](path, selection, request.escape)
    if name == "bin" and not request.format and has_ngrams(model):
        Progress().warn(
            f"{path} is in word2vec's format, which has no n-grams; for a file that fastText "
            "opens, pass --format fasttext"
        )


def format_of(path: Path, format: str | None) -> str:
    if path.suffix in (".gz", ".bz2", ".xz", ".zst", ".zip"):
        raise SettingsError(
            f"exports are not compressed; instead of {path}, export to - and pipe that"
        )
    implied = "txt" if str(path) == "-" else path.suffix
    name = (format or implied).lower().removeprefix(".")
    if name not in FORMATS:
        problem = f"there is no format {format!r}" if format else f"{path} does not show a format"
        raise SettingsError(f"{problem}; --format takes {', '.join(FORMATS)}")
    return name
