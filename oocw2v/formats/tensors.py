"""Writing the vectors as one array: .npy, safetensors, HDF5, and TensorBoard's projector."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from oocw2v.base.disk import batches, writing
from oocw2v.errors import SettingsError
from oocw2v.formats.output import created, drafting, keys_beside
from oocw2v.formats.selection import Selection
from oocw2v.formats.word2vec import opening_mark, spelt
from oocw2v.store import hdf5
from oocw2v.store.files import npy_header

LINE_BREAKS = "\0\t\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
PROJECTOR_FILES = ("projector_config.pbtxt", "metadata.tsv", "vectors.tsv")
PROJECTOR_CONFIG = b"""embeddings {
  tensor_name: "vectors"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}
"""


def companions(format: str, path: Path) -> list[Path]:
    """The files that an export to `path` writes, apart from `path` itself."""
    if format == "projector":
        return [path / name for name in PROJECTOR_FILES]
    return [keys_beside(path)] if format in ("npy", "safetensors") else []


def _write_keys(file: IO[bytes], selection: Selection, escape: bool) -> None:
    file.write(opening_mark(selection))
    for keys in selection.key_batches():
        file.write("".join(f"{key}\n" for key in spelt(keys, LINE_BREAKS, escape)).encode())


def needs_a_name(path: Path) -> None:
    if str(path) == "-":
        raise SettingsError("this format cannot go to standard output; name a file")


def _write_array(path: Path, header: bytes, selection: Selection, escape: bool) -> None:
    needs_a_name(path)
    with created(keys_beside(path)) as keys, created(path) as file:
        _write_keys(keys, selection, escape)
        keys.flush()  # a full disk must show before either file takes its place
        file.write(header)
        for _, vectors in batches(selection.vectors):
            file.write(vectors.data)


def write_npy(path: Path, selection: Selection, escape: bool) -> None:
    _write_array(path, npy_header(selection.vectors.dtype, selection.count), selection, escape)


def write_safetensors(path: Path, selection: Selection, escape: bool) -> None:
    tensor = {
        "dtype": selection.dtype.replace("float", "F"),
        "shape": [selection.count, selection.dim],
        "data_offsets": [0, selection.count * selection.vectors.dtype.itemsize],
    }
    header = json.dumps({"vectors": tensor}).encode()
    header += b" " * (-len(header) % 8)
    _write_array(path, len(header).to_bytes(8, "little") + header, selection, escape)


def write_hdf5(path: Path, selection: Selection, escape: bool) -> None:
    needs_a_name(path)
    keys: Iterator[list[str]] = (spelt(keys, "\0", escape) for keys in selection.key_batches())
    with drafting(path) as draft:
        hdf5.write(draft, {"vectors": selection.vectors})
        hdf5.add_strings(draft, "keys", selection.count, keys)


def write_projector(folder: Path, selection: Selection, escape: bool) -> None:
    needs_a_name(folder)
    with writing(folder):
        folder.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        config, keys, values = (
            stack.enter_context(created(folder / name)) for name in PROJECTOR_FILES
        )
        config.write(PROJECTOR_CONFIG)
        _write_keys(keys, selection, escape)
        keys.flush()
        values.writelines(selection.as_text(_with_tabs))


def _with_tabs(_number: int, _keys: list[str], lines: list[memoryview]) -> bytes:
    return b"".join([b"%s\n" % line[1:] for line in lines]).replace(b" ", b"\t")
