"""Files that no output may replace: the model's own, and the data that it was made from."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from oocw2v.base import system
from oocw2v.base.disk import batches, chained, writing
from oocw2v.corpus import ledger
from oocw2v.errors import Error, SettingsError, keep_verbatim
from oocw2v.formats import parquet
from oocw2v.formats.fasttext import layout
from oocw2v.options import CUSTOM, Reading, Settings, options_in
from oocw2v.sources import containers, sniffing
from oocw2v.sources.corpus import Corpus
from oocw2v.store import layers
from oocw2v.store.snapshot import Snapshot

_OUR_MAGIC = re.compile(
    rb'\x93NUMPY|\x89HDF|.{8}\{"vectors"|<!doctype html>.{0,200}Content-Security-Policy'
    rb'|\x89PNG|<svg .{0,200}aria-label="A map of',
    re.S,
)
_HEADER = re.compile(rb"(\d+) \d+\r?\n")
_ROW = re.compile(rb"\S+( [-+.e\d]*)+")


def refuse_precious(model: Snapshot, path: Path, *, companion: bool = False) -> None:
    """A `companion` is a file that goes with an export, such as its list of keys."""
    keep_verbatim(path)
    if str(path) == "-":
        return
    if _is_models_own(model.store.root, path):
        raise SettingsError(f"{path} is inside the model's directory; write it somewhere else")
    with writing(path):
        head = _head(path)
    if not head:
        return
    # A name may mean a folder, into which we have exported since. And an export may be huge.
    exported = _is_like_an_export(head) or _parquet_rows(path, head) is not None
    named = not (exported or companion) and _is_named(_data(model), model, path)
    if named or _was_read(model, path, by_content=not exported):
        raise SettingsError(
            f"{path} is data that {model.store.path} was trained on, and would be lost; "
            "name another file to write"
        )


def refuse_fuller_source(model: Snapshot, path: Path, rows: int, format: str) -> None:
    """The file that was imported may be brought up to date, but not cut down."""
    if not model.imported or not _is_named([model.generation["history"][0]["data"]], model, path):
        return
    head = _head(path)
    if head.startswith(layout.MAGIC) and format != "fasttext":
        raise SettingsError(
            f"{model.store.path} was imported from {path}, a fastText model, which this export "
            "would not be; pass --format fasttext, or name another file to write"
        )
    if head and rows < _rows_in(path, head):
        raise SettingsError(
            f"{model.store.path} was imported from {path}, which has more vectors than this "
            "export; name another file to write"
        )


def _head(path: Path) -> bytes:
    """Empty for what is not a regular file, or is not ours to read."""
    with contextlib.suppress(PermissionError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(containers.HEAD)
    return b""


def _parquet_rows(path: Path, head: bytes) -> int | None:
    return parquet.exported_rows(path) if head.startswith(b"PAR1") else None


def _rows_in(path: Path, head: bytes) -> int:
    """0 where that is not known."""
    header, fasttext = _HEADER.match(head), layout.header_in(head)
    if header:
        return int(header[1])
    if fasttext:
        return fasttext.words
    if _OUR_MAGIC.match(head) or head.startswith(b"PAR1"):
        return _parquet_rows(path, head) or 0
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))


def _is_models_own(root: Path, path: Path) -> bool:
    """Any part of either may be a link, and the file system may ignore case."""
    folders = [root, *(root / name for name in ("generations", "data", "work"))]
    targets = real(path), real(path.parent) / path.name
    places = [place for target in targets for place in (target, *target.parents)]
    return any(system.is_same(place, folder) for place in places for folder in folders)


def real(path: Path) -> Path:
    """Where links lead. Unlike `Path.resolve`, this never raises."""
    return Path(os.path.realpath(path))


def _is_like_an_export(head: bytes) -> bool:
    if _OUR_MAGIC.match(head) or head.startswith(layout.MAGIC):
        return True
    header = _HEADER.match(head)
    body = head[header.end() :] if header else head
    if header and (sniffing.looks_binary(body) or "\ufffd" in body.decode(errors="replace")[:-1]):
        return True
    whole_lines = body.splitlines()[:-1] or body.splitlines()
    return all(map(_ROW.fullmatch, whole_lines)) and bool(re.search(rb" -?\d\.\d", body))


def _runs(model: Snapshot) -> list[dict[str, Any]]:
    """Those that read a corpus."""
    return [run for run in model.generation["history"] if run["kind"] in ("train", "update")]


def _data(model: Snapshot) -> set[str]:
    """The history has a run's first few names as they were typed, but not where that was."""
    names = set()
    for run in _runs(model):
        listed = re.sub(r" and [\d,]+ more$", "", run["data"])
        names |= {listed, *listed.split(", ")}
    with contextlib.suppress(Error):  # damage to an unfinished run is no reason not to export
        unfinished = model.store.checkpoint()
        if unfinished and unfinished.paths:
            names.update(unfinished.paths)
    return names - {""}


def _is_named(names: Iterable[str], model: Snapshot, path: Path) -> bool:
    """Whether one names this file, its folder or a pattern for it, whatever it now holds."""
    target = real(path)
    for name in names:
        typed = Path(os.path.expanduser(name))  # noqa: PTH111  this one never raises
        places = [real(folder / typed) for folder in (Path(), model.store.root.parent)]
        for place in places:
            if place in (target, *target.parents) or fnmatch.fnmatch(str(target), str(place)):
                return True
        if not any(map(os.path.exists, places)) and str(target).endswith(f"{os.sep}{typed}"):
            return True
    return False


def _was_read(model: Snapshot, path: Path, *, by_content: bool) -> bool:
    """Whether the ledger has this very file untouched, or else its text under any name."""
    record = model.generation["arrays"].get("ledger")
    if not record:
        return False
    stamps, digests = set(), set()
    for settings in _ways_of_reading(model):
        # The caller's own tokeniser is not stored. The stamp does not depend on it.
        function = str.split if settings.tokenizer == CUSTOM else None
        with contextlib.suppress(Error):  # this way of reading finds no text in the file
            for source in Corpus(real(path), settings, function):
                stamps.add(source.stamp)
                if by_content:
                    digests.add(ledger.digest_of(source))
    digests.discard(ledger.NO_TEXT)
    for _, records in batches(chained(layers.opened(model.store, record))):
        if stamps.intersection(records["stamp"].tolist()):
            return True
        if digests.intersection(records["digest"].tolist()):
            return True
    return False


def _ways_of_reading(model: Snapshot) -> list[Settings]:
    """A model that is updated daily has many runs, and few ways."""
    ways = {}
    for run in _runs(model):
        settings = Settings(**run["settings"])
        ways[tuple(getattr(settings, name) for name in options_in(Reading))] = settings
    return list(ways.values())
