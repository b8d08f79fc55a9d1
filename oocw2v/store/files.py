"""Immutable files in a model's data folder, with their sizes and checksums."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.lib import format as npy

from oocw2v.base import system
from oocw2v.base.arrays import Array
from oocw2v.base.disk import BUFFER, DiskArray
from oocw2v.errors import StoreError
from oocw2v.store.directory import Store
from oocw2v.store.records import FileRecord


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb", buffering=0) as file:
        while block := file.read(BUFFER):
            digest.update(block)
    return digest.hexdigest()


def damage(store: Store, record: FileRecord, *, thorough: bool = False) -> str | None:
    """What is wrong with a file, if anything. Only a thorough check reads it."""
    path = store.data / record["file"]
    try:
        if (size := path.stat().st_size) != record["bytes"]:
            return f"{path} has {size:,} bytes and should have {record['bytes']:,}"
        if thorough and checksum(path) != record["xxh3"]:
            return f"{path} does not match its checksum"
    except OSError as error:
        return f"{path} cannot be read ({error.strerror})"
    return None


def npy_header(dtype: np.dtype[Any], length: int) -> bytes:
    header = io.BytesIO()
    shape = (length, *dtype.shape)
    fields = {"descr": npy.dtype_to_descr(dtype.base), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(header, fields)
    return header.getvalue()


def save_array(
    store: Store, kind: str, dtype: np.dtype[Any], length: int, parts: Iterable[Array]
) -> FileRecord:
    """Write the parts, `length` items in all, as one .npy file."""
    header = npy_header(dtype, length)
    digest = xxhash.xxh3_64(header)
    with DiskArray(store.new_file(kind, ".npy"), np.uint8, write=True) as file:
        file.append(header)
        for part in parts:
            raw = np.ascontiguousarray(part, dtype.base).reshape(-1).view(np.uint8)
            digest.update(raw.data)
            file.append(raw)
        system.start_writeback(file.descriptor)
    return FileRecord(file=file.path.name, bytes=len(file), xxh3=digest.hexdigest())


def holds(record: FileRecord, rows: Array) -> bool:
    """Whether the file is just what `save_array` would write for these rows."""
    digest = xxhash.xxh3_64(npy_header(np.dtype((rows.dtype, rows.shape[1:])), len(rows)))
    digest.update(rows.data)
    return digest.hexdigest() == record["xxh3"]


def open_array(store: Store, record: FileRecord) -> DiskArray:
    path = store.data / record["file"]
    try:
        with path.open("rb") as file:
            npy.read_magic(file)
            shape, _, dtype = npy.read_array_header_1_0(file)
            offset = file.tell()
    except (OSError, ValueError) as error:
        raise StoreError(f"{path} is damaged ({error}); run `oocw2v verify`") from error
    return DiskArray(path, (dtype, shape[1:]), shape[0], offset)
