"""Where a model lives: in a temporary folder, and once it is saved, in one file or a directory.

The file is a tar: first some JSON, with the caller's facts and the generation, then the data files.
Any arrays of the caller's come between the two.
"""

import contextlib
import io
import json
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from oocw2v.base import system
from oocw2v.base.arrays import Array
from oocw2v.base.disk import writing
from oocw2v.errors import InputError, NotFoundError
from oocw2v.formats import guarding
from oocw2v.formats.output import created
from oocw2v.gensim import utils
from oocw2v.store.directory import Store
from oocw2v.store.records import FILE_NAME, Generation, files_in
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.temporary import ModelFolder

FACTS = "oocw2v-gensim.json"
VERSION = 1
COPY_BYTES = 1 << 20
# tarfile copies its whole buffer at each step, so the steps must be as large as the buffer.
_BUFFERS: dict[str, Any] = {"bufsize": 1 << 17, "copybufsize": 1 << 17}


class Saved(NamedTuple):
    facts: dict[str, Any]  # none for a directory that the library made
    path: Path | None  # of the model, if one was saved
    folder: ModelFolder | None  # to keep for as long as that is read; None for the user's directory
    arrays: Mapping[str, Array] = {}


def save(
    target: Any, facts: Mapping[str, Any], model: Snapshot | None, arrays: Mapping[str, Array] = {}
) -> None:
    """Write an open file or a path. A directory, or a name that ends in /, gets a plain model."""
    if not hasattr(target, "write"):
        path = Path(target).expanduser()
        if model and not arrays and (path.is_dir() or system.portable(target).endswith("/")):
            copy(model, path)
            with created(path / FACTS) as file:
                file.write(_encoded(facts, None))
            return
        if model:
            guarding.refuse_precious(model, path)
    with (
        utils.writing(target) as file,
        tarfile.open(fileobj=file, mode="w|", **_BUFFERS) as tar,
    ):
        head = _encoded(facts, model.generation if model else None, arrays)
        entry = tarfile.TarInfo(FACTS)
        entry.size = len(head)
        tar.addfile(entry, io.BytesIO(head))
        for number, array in enumerate(arrays.values()):
            with tempfile.TemporaryFile() as data:
                np.save(data, array, allow_pickle=False)
                entry = tarfile.TarInfo(f"{number}.npy")
                entry.size = data.tell()
                data.seek(0)
                tar.addfile(entry, data)
        for source in _files_of(model) if model else ():
            entry = tarfile.TarInfo(source.name)
            entry.size = source.stat().st_size
            with source.open("rb") as data:
                tar.addfile(entry, data)


def _encoded(
    facts: Mapping[str, Any], generation: Generation | None, arrays: Iterable[str] = ()
) -> bytes:
    content = {"version": VERSION, "facts": facts, "generation": generation, "arrays": [*arrays]}
    return json.dumps(content).encode()


def _files_of(model: Snapshot) -> list[Path]:
    records = list(files_in(model.generation))
    names = {record["file"] for record in records}
    names |= {record["file"] + ".sums" for record in records if "sums" in record}
    return [model.store.data / name for name in sorted(names)]


def copy(model: Snapshot, path: Path) -> None:
    """Make this generation the model at `path`. Files never change, so links will do."""
    store = Store(path)
    with store.writer(create=True):
        for source in _files_of(model):
            target = store.data / source.name
            store.take_on(target)
            if system.is_same(target, source):
                continue
            try:
                target.hardlink_to(source)
            except OSError:
                with created(target) as file, source.open("rb") as data:
                    shutil.copyfileobj(data, file, COPY_BYTES)
        _publish(store, model.generation)


def _publish(store: Store, generation: Generation) -> None:
    store.publish([], {f"{os.urandom(8).hex()}.json": generation})


def load(source: Any) -> Saved:
    """What `save` wrote, or a model's directory, which is read where it is."""
    if hasattr(source, "read"):
        return _unpacked(source, str(getattr(source, "name", "the open file")))
    path = Path(source).expanduser()
    if path.is_dir():
        if not (path / FACTS).exists():
            return Saved({}, path, None)
        return Saved(_decoded((path / FACTS).read_bytes(), str(path))["facts"], path, None)
    if not path.exists():
        raise NotFoundError(f"{path} does not exist; check the path")
    with path.open("rb") as file:
        return _unpacked(file, str(path))


def _unpacked(file: IO[bytes], name: str) -> Saved:
    members = _members(file, name)
    first, head = next(members, ("", io.BytesIO()))
    if first != FACTS:
        raise _foreign(name)
    with _damage_reported(name):
        content = _decoded(head.read(), name)
        arrays = {each: _next_array(members, name) for each in content["arrays"]}
        if not content["generation"]:
            return Saved(content["facts"], None, None, arrays)
        folder = ModelFolder()
        store = Store(folder.path)
        with store.writer(create=True):
            for member, data in members:
                if not FILE_NAME.fullmatch(member):
                    raise _damaged(name)
                with writing(store.data / member), (store.data / member).open("wb") as out:
                    shutil.copyfileobj(data, out, COPY_BYTES)
            if not all((store.data / each["file"]).exists() for each in files_in(content)):
                raise _damaged(name)
            _publish(store, content["generation"])
    return Saved(content["facts"], folder.path, folder, arrays)


def _next_array(members: Iterator[tuple[str, IO[bytes]]], name: str) -> Array:
    _, data = next(members, ("", io.BytesIO()))
    with tempfile.TemporaryFile() as file:  # numpy must be able to seek
        shutil.copyfileobj(data, file, COPY_BYTES)
        file.seek(0)
        try:
            array: Array = np.load(file, allow_pickle=False)
        except ValueError:
            raise _damaged(name) from None
    return array


def _members(file: IO[bytes], name: str) -> Iterator[tuple[str, IO[bytes]]]:
    try:
        tar = tarfile.open(fileobj=file, mode="r|*")  # noqa: SIM115
    except (tarfile.TarError, EOFError):
        raise _foreign(name) from None
    with tar:
        for entry in tar:
            data = tar.extractfile(entry) if entry.isfile() else None
            yield entry.name, data or io.BytesIO()


def _decoded(head: bytes, name: str) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(head)
    except ValueError:
        raise _damaged(name) from None
    if content.get("version") != VERSION:
        raise InputError(f"{name} was saved by a later version of oocw2v; upgrade to load it")
    return content


@contextlib.contextmanager
def _damage_reported(name: str) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, KeyError):
        raise _damaged(name) from None


def _damaged(name: str) -> InputError:
    return InputError(f"{name} is damaged or cut short; copy it again, or save it again")


def _foreign(name: str) -> InputError:
    return InputError(
        f"{name} was not saved by oocw2v.gensim. If gensim saved it, it is a pickle, which can run "
        "any code and is never opened here. Convert it where gensim is installed, with "
        "model.wv.save_word2vec_format(path, binary=True) or save_facebook_model(model, path). "
        "Read such files with KeyedVectors.load_word2vec_format or load_facebook_model"
    )
