"""Arrays in files, read and written by position so that none of it stays resident."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import DTypeLike

from oocw2v.base import system
from oocw2v.base.arrays import Array, spans
from oocw2v.errors import Error, StoreError

BUFFER = 4 << 20  # bytes that a streaming pass handles at once


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write `path`."""
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise StoreError(
            f"cannot write {path}: {error.strerror or error}. Nothing saved earlier is harmed; "
            "make room or mend the cause, then run the same command again"
        ) from error


def write_at(descriptor: int, data: Array | bytes | memoryview, offset: int) -> None:
    if isinstance(data, np.ndarray):
        data = np.ascontiguousarray(data).reshape(-1).view(np.uint8).data
    rest = memoryview(data).cast("B") if len(data) else b""
    while len(rest):
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def sync(path: Path) -> None:
    """Make a file's bytes, or a folder's names, survive a power cut."""
    with writing(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            system.sync(descriptor)
        finally:
            os.close(descriptor)


def write_json(path: Path, value: Any) -> None:
    """Replace `path` atomically and durably."""
    draft = path.with_name(path.name + ".tmp")
    with writing(path):
        with draft.open("wb", buffering=0) as file:
            write_at(file.fileno(), json.dumps(value, separators=(",", ":")).encode(), 0)
            system.sync(file.fileno())
        draft.replace(path)
    sync(path.parent)


def free_bytes(path: Path) -> int:
    existing = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    return system.free_disk_bytes(existing)


class Readable(Protocol):
    """An array too large to load, on disk or computed from one."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __len__(self) -> int: ...

    def read(self, start: int, end: int) -> Array: ...


def batches(array: Readable) -> Iterator[tuple[int, Array]]:
    """Each buffer's worth of `array`, after its position."""
    for start, end in spans(len(array), BUFFER // array.dtype.itemsize):
        yield start, array.read(start, end)


@dataclass
class Computed:
    """A `Readable` made from a function."""

    dtype: np.dtype[Any]
    length: int
    compute: Callable[[int, int], Array]

    def __len__(self) -> int:
        return self.length

    def read(self, start: int, end: int) -> Array:
        return self.compute(start, min(end, self.length))


class DiskArray:
    """`length` items from byte `offset` of a file. An item may be a row: `dtype=("f4", 100)`."""

    def __init__(
        self, path: Path, dtype: DTypeLike, length: int = 0, offset: int = 0, *, write: bool = False
    ) -> None:
        self.path, self.length, self.offset = path, length, offset
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.descriptor = -1
        if write:
            with writing(path):
                self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        else:
            try:
                self.descriptor = os.open(path, os.O_RDONLY)
            except OSError as error:
                raise StoreError(f"cannot read {path}: {error.strerror}") from error

    def __len__(self) -> int:
        return self.length

    def read(self, start: int = 0, end: int | None = None) -> Array:
        end = self.length if end is None else min(end, self.length)
        out = np.empty(max(0, end - start), self.dtype)
        self.read_into(out, start)
        return out

    def read_into(self, out: Array, start: int) -> None:
        rest = out.reshape(-1).view(np.uint8)
        at = self.offset + int(start) * self.dtype.itemsize
        while len(rest):
            count = os.preadv(self.descriptor, [rest.data], at)
            if not count:
                raise StoreError(f"{self.path} is damaged: it ends early, at byte {at}")
            rest, at = rest[count:], at + count

    def read_bytes(self, start: int, end: int) -> bytes:
        """A few items, without the cost of making an array."""
        size = self.dtype.itemsize
        return os.pread(self.descriptor, (end - start) * size, self.offset + start * size)

    def write(self, start: int, values: Array | bytes) -> None:
        if not len(values):
            return
        if isinstance(values, np.ndarray):
            values = values.astype(self.dtype.base, copy=False)
        with writing(self.path):
            write_at(self.descriptor, values, self.offset + int(start) * self.dtype.itemsize)
        self.length = max(self.length, int(start) + len(values))

    def append(self, values: Array | bytes) -> None:
        self.write(self.length, values)

    def extend(self, source: Readable) -> None:
        for _, values in batches(source):
            self.append(values)

    def read_padded(self, start: int, end: int, filler: int) -> Array:
        """Like `read`, with `filler` at the positions that lie outside the array."""
        out = np.full(end - start, filler, self.dtype.base)
        low, high = max(start, 0), min(end, self.length)
        if low < high:
            self.read_into(out[low - start : high - start], low)
        return out

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    __del__ = close

    def __reduce__(self) -> NoReturn:
        raise TypeError("a copy of a DiskArray would close its file")

    def __enter__(self) -> "DiskArray":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Workspace:
    """A folder of working arrays whose lengths a checkpoint records.

    Opened again with those lengths, each array is as it was then: later appends are forgotten.
    """

    def __init__(self, folder: Path, lengths: dict[str, int]) -> None:
        self.folder = folder
        self._saved_bytes = lengths  # updated in place by `sync`
        self._arrays: dict[str, DiskArray] = {}
        self._discarded: list[str] = []
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)

    def array(self, name: str, dtype: DTypeLike) -> DiskArray:
        if name not in self._arrays:
            length = self._saved_bytes.get(name, 0) // np.dtype(dtype).itemsize
            self._arrays[name] = DiskArray(self.folder / name, dtype, length, write=True)
        return self._arrays[name]

    def discard(self, prefix: str) -> None:
        """Delete these arrays; at the next `tidy`, if the last checkpoint needs them."""
        for name in {*self._arrays, *self._saved_bytes}:
            if name.startswith(prefix):
                if (array := self._arrays.pop(name, None)) is not None:
                    array.close()
                if self._saved_bytes.pop(name, 0):
                    self._discarded.append(name)
                else:
                    (self.folder / name).unlink(missing_ok=True)

    def sync(self) -> None:
        for name, array in self._arrays.items():
            with writing(array.path):
                system.sync(array.descriptor)
            self._saved_bytes[name] = len(array) * array.dtype.itemsize
        sync(self.folder)

    def tidy(self) -> None:
        while self._discarded:
            (self.folder / self._discarded.pop()).unlink(missing_ok=True)

    def close(self) -> None:
        while self._arrays:
            self._arrays.popitem()[1].close()


def write_speed(folder: Path) -> float:
    """Durable bytes a second, by a short trial."""
    noise = np.random.default_rng(0).bytes(16 << 20)  # a file system may compress zeros
    began = time.monotonic()
    with DiskArray(folder / "probe", np.uint8, write=True) as probe:
        probe.append(noise)
    sync(probe.path)
    seconds = time.monotonic() - began
    probe.path.unlink()
    return len(noise) / seconds


def first_short_file(folder: Path, lengths: dict[str, int]) -> Path | None:
    """A file that has lost bytes since a checkpoint recorded its length, if there is one."""
    for name, length in lengths.items():
        path = folder / name
        if length and (not path.is_file() or path.stat().st_size < length):
            return path
    return None
