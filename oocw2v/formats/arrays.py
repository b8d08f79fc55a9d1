"""Reading vectors that are kept apart from their keys: .npy, safetensors, HDF5, the projector's."""

import itertools
import json
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.lib import format as npy

from oocw2v.base.arrays import Array, spans
from oocw2v.errors import Error, InputError
from oocw2v.formats import text
from oocw2v.formats.rows import Row, checked_dim
from oocw2v.sources.containers import Member

FLOATS_AT_ONCE = 1 << 18
LONGEST_HEADER = 1 << 20
_SAFETENSORS_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


@dataclass
class Paired:
    """A key for each row of a matrix that comes in blocks."""

    name: str
    dim: int
    promised: int | None
    keys: Iterable[bytes]
    blocks: Iterable[Array]

    def rows(self) -> Iterator[Row]:
        vectors = itertools.chain.from_iterable(map(_as_floats, self.blocks))
        for number, (key, vector) in enumerate(itertools.zip_longest(self.keys, vectors), 1):
            if key is None or vector is None:
                fewer, more = ("keys", "vectors") if key is None else ("vectors", "keys")
                raise InputError(
                    f"{self.name} has {number - 1:,} {fewer} and more {more}; they must be as many"
                )
            yield Row(f"row {number}", key, vector)


def _as_floats(block: Array) -> Array:
    with np.errstate(all="ignore"):  # what overflows is refused later, with its row
        return block.astype(np.float32)


def keys_in(member: Member) -> Iterator[bytes]:
    """One to a line, exactly as written: a key may be spaces, and a blank line has its row."""
    for _, line in text.all_lines(member.name, member.file, "utf-8-sig"):
        yield line.removesuffix(b"\n")


def from_npy(member: Member, keys: Iterable[bytes]) -> Paired:
    try:
        with warnings.catch_warnings(action="ignore"):
            major, _ = npy.read_magic(member.file)
            read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
            shape, by_columns, dtype = read_header(member.file)
    except Error:
        raise
    except Exception as error:  # the header is Python source, which can be wrong in many ways
        raise InputError(f"{member.name} is a damaged .npy file; copy it again") from error
    if by_columns and min(shape, default=0) > 1:
        raise InputError(
            f"{member.name} is stored column by column; save it after np.ascontiguousarray"
        )
    return _matrix(member, shape, dtype, keys)


def from_safetensors(member: Member, keys: Iterable[bytes]) -> Paired:
    size = int.from_bytes(member.file.read(8), "little")
    header = member.file.read(min(size, LONGEST_HEADER))
    try:
        tensors = json.loads(header)
        tensors.pop("__metadata__", None)
        [tensor] = [tensors["vectors"]] if "vectors" in tensors else tensors.values()
        dtype = np.dtype(_SAFETENSORS_TYPES[tensor["dtype"]])
        shape, offset = tuple(map(int, tensor["shape"])), int(tensor["data_offsets"][0])
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(
            f"{member.name} must hold one tensor, or one named vectors, of type "
            f"{', '.join(_SAFETENSORS_TYPES)}; it is damaged, or holds something else"
        ) from None
    for start, end in spans(offset, 1 << 20):
        _exactly(member.name, member.file, end - start)
    return _matrix(member, shape, dtype, keys)


def _matrix(
    member: Member, shape: tuple[int, ...], dtype: np.dtype, keys: Iterable[bytes]
) -> Paired:
    if len(shape) != 2 or dtype.kind not in "fiu":
        raise InputError(
            f"{member.name} holds {dtype.name} in the shape {shape}, not a matrix of numbers"
        )
    count, dim = shape[0], checked_dim(member.name, shape[1])

    def blocks() -> Iterator[Array]:
        for start, end in spans(count, FLOATS_AT_ONCE // dim):
            data = _exactly(member.name, member.file, (end - start) * dim * dtype.itemsize)
            yield np.frombuffer(data, dtype).reshape(-1, dim)

    return Paired(member.name, dim, count, keys, blocks())


def _exactly(name: str, file: IO[bytes], size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise InputError(f"{name} is cut short; fetch or copy it again")
    return data


def from_projector(member: Member, keys: Iterable[bytes]) -> Paired:
    lines = text.lines_in(member.name, member.file, "utf-8-sig")
    first = list(itertools.islice(lines, 1))
    dim = checked_dim(member.name, len(first[0][1].split()) if first else 0)

    def blocks() -> Iterator[Array]:
        for number, line in itertools.chain(first, lines):
            vector = text.floats(line.split())
            if vector is None or len(vector) != dim:
                raise InputError(f"{member.name}, line {number}: expected {dim} numbers; mend it")
            yield vector[None]

    return Paired(member.name, dim, None, keys, blocks())
