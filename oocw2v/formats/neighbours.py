"""Writing every key's neighbours, as tab-separated lines or as Parquet."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, Floats, equal_runs, spans
from oocw2v.base.budget import Budget
from oocw2v.base.disk import Readable
from oocw2v.base.extras import require
from oocw2v.base.units import MIB
from oocw2v.base.values import choice
from oocw2v.errors import SettingsError, Stopped, StoreError
from oocw2v.formats import guarding
from oocw2v.formats.output import created
from oocw2v.store.journal import Control
from oocw2v.store.keys import END, STRIDE, key_bounds, pick_keys
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.vocabulary import Vocabulary

LEAST_FOR_PARQUET = 256 * MIB
BATCH_BYTES = 24 * MIB  # of the lines whose keys are looked up together
BYTES_PER_LINE = 160  # beside its keys' text
TEXT_BYTES = 1 * MIB  # of the lines that are spelt together
STRIDES_AT_ONCE = 64


class Lines(NamedTuple):
    names: list[bytes]
    keys: Array  # these two are places in `names`
    neighbours: Array
    scores: Floats


def checked_format(model: Snapshot, path: Path, format: str | None, budget: Budget) -> str:
    """Refuse now what would otherwise be refused when all the work is done."""
    if path.suffix in (".gz", ".bz2", ".xz", ".zst", ".zip"):
        raise SettingsError(
            f"neighbours are not compressed; instead of {path}, write them to - and pipe that"
        )
    if path.suffix.lower() == ".csv" and not format:
        raise SettingsError(
            f"neighbours are separated by tabs, not commas; instead of {path}, name a .tsv or "
            "a .parquet file"
        )
    implied = "parquet" if path.suffix.lower() in (".parquet", ".pq") else "tsv"
    name: str = choice("tsv", "parquet").parse(format or implied, "--format")
    if name == "parquet":
        budget.require(LEAST_FOR_PARQUET, "to write Parquet")
        require("pyarrow.parquet", "parquet", f"Writing {path}")
    guarding.refuse_precious(model, path)
    guarding.refuse_fuller_source(model, path, 0, name)
    if path.is_dir():
        raise SettingsError(f"{path} is a folder; name a file to write")
    if not path.parent.is_dir():
        raise StoreError(f"cannot write {path}: there is no folder {path.parent}")
    return name


def lines_of(
    vocabulary: Vocabulary, asking: Readable, answers: Readable, control: Control
) -> Iterator[Lines]:
    """`answers` has, for each row in `asking`, some rows and their scores."""
    text = sum(len(segment.keys.blob) for segment in vocabulary.segments) // len(vocabulary)
    step = BATCH_BYTES // (BYTES_PER_LINE + 4 * text) // answers.dtype.shape[0]
    for start, end in spans(len(asking), step):
        control.progress.update("writing", start / len(asking))
        if control.stop_reason:
            raise Stopped(f"stopped by {control.stop_reason}; run the same command again")
        found = answers.read(start, end)
        given = found["row"] >= 0
        keys = asking.read(start, end).repeat(given.sum(axis=1))
        rows, places = np.unique(np.append(keys, found["row"][given]), return_inverse=True)
        own, others = np.split(places, 2)
        yield Lines(_keys_of(vocabulary, rows), own, others, found["score"][given])


def _keys_of(vocabulary: Vocabulary, rows: Array) -> list[bytes]:
    """For rising rows. Those that lie close together are read together."""
    names, first = [], 0
    for segment in vocabulary.segments:
        own = rows[rows.searchsorted(first) : rows.searchsorted(segment.words)] - first
        for _, start, end in equal_runs(own // (STRIDE * STRIDES_AT_ONCE)):
            low, high = int(own[start]) // STRIDE, int(own[end - 1]) // STRIDE + 1
            keys = b"".join(map(segment.keys.stride_bytes, range(low, high)))
            names += pick_keys(keys, key_bounds(keys), own[start:end] - low * STRIDE).split(END)[
                :-1
            ]
        first = segment.words
    return names


def write_text(path: Path, batches: Iterator[Lines]) -> int:
    """Returns the number of lines."""
    count = 0
    with created(path) as file:
        for lines in batches:
            names = _on_one_line(lines.names)
            longest = max(map(len, names), default=0)
            for start, end in spans(len(lines.keys), TEXT_BYTES // (2 * longest + 64)):
                columns = (column[start:end].tolist() for column in lines[1:])
                spelt = [
                    b"%s\t%s\t%.6f\n" % (names[key], names[neighbour], score)
                    for key, neighbour, score in zip(*columns, strict=True)
                ]
                file.write(b"".join(spelt))
            count += len(lines.keys)
    return count


def _on_one_line(names: list[bytes]) -> list[bytes]:
    """As `similar` prints them."""
    joined = END.join(names)
    escaped = joined.replace(b"\t", rb"\t").replace(b"\n", rb"\n").replace(b"\r", rb"\r")
    return names if len(escaped) == len(joined) else escaped.split(END)


def write_parquet(path: Path, batches: Iterator[Lines], measure: str) -> int:
    """`measure` names the third column. Returns the number of rows."""
    parquet, arrow = (require(name, "parquet", "") for name in ("pyarrow.parquet", "pyarrow"))
    text, count = arrow.string(), 0
    schema = arrow.schema({"key": text, "neighbour": text, measure: arrow.float32()})
    with created(path) as file, parquet.ParquetWriter(file, schema) as writer:
        for lines in batches:
            names = arrow.array(lines.names, text)
            columns = [names.take(lines.keys), names.take(lines.neighbours), lines.scores]
            writer.write_batch(arrow.record_batch(columns, schema=schema))
            count += len(lines.keys)
    return count
