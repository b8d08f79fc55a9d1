"""HDF5 files of contiguous arrays.

The library lays a file out and says where each array lies; the bytes then move by plain positioned
reads and writes. HDF5 has no journal and can crash on a failed write, so it never sees one.
"""

import contextlib
import io
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from oocw2v.base import system
from oocw2v.base.arrays import Array, spans
from oocw2v.base.disk import DiskArray, Readable, batches, write_at
from oocw2v.errors import Error, InputError
from oocw2v.store.files import StoredFile

_LARGEST_CHUNK = 16 << 20  # HDF5 unpacks a chunk whole


class _Sketch(io.RawIOBase):
    """A file that remembers the little that HDF5 writes to it, and has holes everywhere else."""

    def __init__(self) -> None:
        self.writes: list[tuple[int, bytes]] = []
        self.size = self._at = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self.size)[whence]
        return self._at

    def write(self, data: Any) -> int:
        self.writes.append((self._at, bytes(data)))
        self._at += len(data)
        self.size = max(self.size, self._at)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        return 0  # HDF5 keeps this little metadata in its cache, and never reads it back

    def truncate(self, size: int | None = None) -> int:
        self.size = self._at if size is None else size
        return self.size


def write(path: Path, arrays: Mapping[str, Readable]) -> None:
    sketch, offsets = _Sketch(), {}
    with h5py.File(sketch, "w", alignment_threshold=1, alignment_interval=64) as file:
        for name, array in arrays.items():
            plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            plist.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            plist.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            shape = (len(array), *array.dtype.shape)
            dataset = file.create_dataset(name, shape, array.dtype.base, dcpl=plist)
            offsets[name] = dataset.id.get_offset()
    with DiskArray(path, np.uint8, write=True) as out:
        system.allow_holes(out.descriptor)  # or NTFS would first write zeros up to the last byte
        out.write(sketch.size - 1, b"\0")
        for offset, data in sketch.writes:
            out.write(offset, data)
    for name, array in arrays.items():
        with DiskArray(path, array.dtype, offset=offsets[name] or 0, write=True) as out:
            for _, values in batches(array):
                out.append(values)


class _Forgiving(io.FileIO):
    """Keeps a failure to write from HDF5, to be raised once the file is closed."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        at = self.tell()
        try:
            write_at(self.fileno(), data, at)
        except OSError as error:
            self.failure = error
        self.seek(at + len(data))
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return size or 0


def add_strings(path: Path, name: str, length: int, parts: Iterable[list[str]]) -> None:
    """Variable-length strings, which other programs expect; HDF5 has to write these itself."""
    with _Forgiving(path, "r+") as raw:
        with h5py.File(raw, "r+") as file:
            dataset, at = file.create_dataset(name, (length,), h5py.string_dtype()), 0
            for part in parts:
                if raw.failure:
                    break
                dataset[at : at + len(part)] = np.array(part, object)
                at += len(part)
        if raw.failure:
            raise raw.failure


def read(stored: StoredFile) -> dict[str, DiskArray]:
    arrays: dict[str, DiskArray] = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            dtype = (item.dtype, item.shape[1:])
            arrays[name] = stored.array(dtype, len(item), item.id.get_offset() or 0)

    # HDF5 can crash on damage, so it sees only checked bytes. Given a path it would also take
    # locks, which clash with the caller's own use of h5py.
    with h5py.File(stored.stream(), "r") as file:
        file.visititems(note)
    return arrays


class Exported(NamedTuple):
    """The datasets `keys` and `vectors` of a user's file, to be read once through."""

    rows: int
    dim: int
    keys: Iterator[bytes]
    blocks: Iterator[Array]


@contextlib.contextmanager
def exported(name: str, raw: IO[bytes]) -> Iterator[Exported]:
    """Open a file such as `export` writes."""

    def parts(dataset: Any, step: int) -> Iterator[Array]:
        with _naming_damage(name):
            for start, end in spans(len(dataset), step):
                yield dataset[start:end]

    with contextlib.ExitStack() as stack:
        with _naming_damage(name):
            file = stack.enter_context(h5py.File(raw, "r"))
            keys, vectors = file.get("keys"), file.get("vectors")
            if not (_holds(keys, 1, "OS") and _holds(vectors, 2, "fiu")):
                raise InputError(
                    f"{name} must hold the datasets `keys`, a list of strings, and `vectors`, a "
                    f"matrix of numbers, in chunks of at most {_LARGEST_CHUNK >> 20} MiB"
                )
            rows, dim = vectors.shape
        each_key = (bytes(key) for part in parts(keys, 256) for key in part)
        yield Exported(rows, dim, each_key, parts(vectors, (1 << 18) // max(1, dim)))


def _holds(dataset: Any, dimensions: int, kinds: str) -> bool:
    """Values that lie in other files are none of this one's."""
    if not isinstance(dataset, h5py.Dataset) or dataset.external or dataset.is_virtual:
        return False
    if dataset.dtype.kind == "O" and not h5py.check_string_dtype(dataset.dtype):
        return False
    chunk = math.prod(dataset.chunks or (256,)) * dataset.dtype.itemsize
    return dataset.ndim == dimensions and dataset.dtype.kind in kinds and chunk <= _LARGEST_CHUNK


@contextlib.contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, OverflowError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{name} is cut short or damaged ({reason}); copy it again") from None
