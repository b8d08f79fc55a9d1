"""Where `embed` puts its vectors: in a model, or through a hidden one in a file."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from oocw2v.base import system
from oocw2v.base.budget import LEAST_FOR_PARQUET
from oocw2v.base.extras import require
from oocw2v.base.values import choice
from oocw2v.embedding.run import Job
from oocw2v.errors import Error, SettingsError, Stopped, StoreError
from oocw2v.formats import exporting, guarding, tensors
from oocw2v.sources.corpus import Corpus, File
from oocw2v.store.directory import Store
from oocw2v.store.snapshot import Snapshot

MODEL = "model"  # as a format


@dataclass(frozen=True)
class Output:
    path: Path
    format: str | None = None
    dtype: str = "float32"
    escape: bool = False
    overwrite: bool = False

    @property
    def is_model(self) -> bool:
        if self.format:
            return self.format == MODEL
        has_no_format = self.path.suffix.lower() in ("", ".model") and str(self.path) != "-"
        return has_no_format or Store(self.path).exists()

    @property
    def is_stream(self) -> bool:
        path = self.path
        return str(path) == "-" or (path.exists() and not path.is_file() and not path.is_dir())


def write(job: Job, output: Output) -> dict[str, Any]:
    """Returns the facts of the run."""
    try:
        if output.is_model:
            return _as_a_model(job, output)
        return _as_a_file(job, output)
    except Stopped as stopped:  # it is not for `resume`, which could not reopen the corpus
        raise Stopped(stopped.args[0].partition(", or `")[0]) from None


def _facts(made: Snapshot, output: Output) -> dict[str, Any]:
    run = made.generation["history"][-1]
    return {
        "path": str(output.path),
        "documents": len(made.vectors),
        "empty": run["empty"],
        "dim": made.vectors.width,
        "tokens": run["tokens"],
    }


def _as_a_model(job: Job, output: Output) -> dict[str, Any]:
    if output.is_stream:
        raise SettingsError(f"a model is a directory, so it cannot go to {output.path}; name one")
    if output.dtype != "float32":
        raise SettingsError(
            "--dtype is for files; `oocw2v extract` makes a smaller copy of a model afterwards"
        )
    guarding.refuse_precious(job.model, output.path)
    store = Store(output.path)
    job.into(store, overwrite=output.overwrite)
    with Snapshot(store) as made:
        return _facts(made, output)


def _as_a_file(job: Job, output: Output) -> dict[str, Any]:
    format = _checked_format(job, output)
    guarding.refuse_precious(job.model, output.path)
    companions = tensors.companions(format, output.path)
    for path in companions:
        guarding.refuse_precious(job.model, path, companion=True)
    _refuse_own_input(job.corpus, [output.path, *companions])
    request = exporting.Request(format, None, output.dtype, output.escape, None, is_unit=False)
    with _hidden_model(output) as store:
        job.into(store, overwrite=True)
        with Snapshot(store) as made:
            job.control.progress.update("writing", None)
            exporting.export(made, output.path, None, request, job.budget)
            return _facts(made, output)


def _checked_format(job: Job, output: Output) -> str:
    """Refuse now what would otherwise be refused when all the work is done."""
    try:
        format = exporting.format_of(output.path, output.format)
    except SettingsError as error:
        raise SettingsError(f"{error.args[0]}; or end the name in .model") from None
    if format not in exporting.WRITERS:
        raise SettingsError(f"the format {format} holds a model of words; choose another")
    choice("float32", "float16").parse(output.dtype, "--dtype")
    if format == "bin" and output.dtype != "float32":
        raise SettingsError("word2vec's binary format holds only float32; use .npy or .safetensors")
    if format == "parquet":
        job.budget.require(LEAST_FOR_PARQUET, "to embed into Parquet")
        require("pyarrow.parquet", "parquet", f"Writing {output.path}")
    if format in ("npy", "safetensors", "h5", "projector"):
        tensors.needs_a_name(output.path)
    if output.path.is_dir() and format != "projector":
        raise SettingsError(f"{output.path} is a folder; name a file to write")
    if not output.path.parent.is_dir():
        raise StoreError(f"cannot write {output.path}: there is no folder {output.path.parent}")
    return format


def _refuse_own_input(corpus: Corpus, paths: list[Path]) -> None:
    existing = [path for path in paths if path.is_file()]
    for source in corpus if existing else ():
        for path in existing:
            if isinstance(source, File) and system.is_same(Path(source.found.path), path):
                raise SettingsError(
                    f"{path} is part of the corpus, and would be lost; name a file outside it"
                )


@contextlib.contextmanager
def _hidden_model(output: Output) -> Iterator[Store]:
    """Beside the file, where the same command finds it again. It stays only if it is of use."""
    if output.is_stream:
        with tempfile.TemporaryDirectory(prefix="oocw2v-") as folder:
            yield Store(folder)
        return
    name = xxhash.xxh32_hexdigest(os.fsencode(output.path.name))
    store = Store(output.path.with_name(f".oocw2v-embed-{name}"))
    try:
        yield store
    except (Stopped, StoreError):
        raise
    except Error:
        shutil.rmtree(store.root, ignore_errors=True)
        raise
    shutil.rmtree(store.root, ignore_errors=True)
