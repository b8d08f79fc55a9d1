"""Lists of keys on disk: UTF-8, each key closed by a byte that UTF-8 never uses."""

import functools
from collections.abc import Iterator, Mapping

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import DiskArray
from oocw2v.base.workspace import Workspace

END = b"\xff"
STRIDE = 64  # the start of every 64th key is recorded
_PAGE = 256  # of those starts are read, and cached, together


def key_batches(blob: DiskArray, size: int = 1 << 19, start: int = 0) -> Iterator[bytes]:
    """A blob from `start` on, in pieces of whole keys."""
    at = start
    while at < len(blob):
        piece = blob.read(at, at + size).tobytes()
        piece = piece[: piece.rindex(END) + 1]
        at += len(piece)
        yield piece


def key_bounds(keys: bytes) -> Array:
    """Key i lies at `bounds[i]:bounds[i + 1]`, its closing byte included."""
    return np.append(0, np.flatnonzero(np.frombuffer(keys, np.uint8) == END[0]) + 1)


def pick_keys(keys: bytes, bounds: Array, chosen: Array) -> bytes:
    """The chosen keys, in that order."""
    starts, lengths = bounds[chosen], bounds[chosen + 1] - bounds[chosen]
    positions = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    positions += np.arange(len(positions))
    picked: Array = np.frombuffer(keys, np.uint8)[positions]
    return picked.tobytes()


def mark_strides(blob: DiskArray, name: str, work: Workspace) -> tuple[DiskArray, DiskArray]:
    """Where each stride of keys starts (and the last ends), and the first key of each."""
    starts, firsts = work.array(f"{name}-starts", "<i8"), work.array(f"{name}-firsts", np.uint8)
    count = at = 0
    for keys in key_batches(blob):
        bounds = key_bounds(keys)
        chosen = np.arange(-count % STRIDE, len(bounds) - 1, STRIDE)
        starts.append(at + bounds[chosen])
        firsts.append(pick_keys(keys, bounds, chosen))
        count, at = count + len(bounds) - 1, at + len(keys)
    starts.append(np.array([at]))
    return starts, firsts


class KeyList:
    def __init__(self, arrays: Mapping[str, DiskArray], name: str) -> None:
        self.blob, starts = arrays[f"{name}/bytes"], arrays[f"{name}/starts"]

        @functools.lru_cache(1024)
        def page(number: int) -> memoryview:
            return starts.read(number * _PAGE, (number + 1) * _PAGE + 1).astype(np.int64).data

        self._starts = page

    def stride_bytes(self, number: int) -> bytes:
        starts, at = self._starts(number // _PAGE), number % _PAGE
        return self.blob.read_bytes(starts[at], starts[at + 1])

    def stride(self, number: int) -> list[bytes]:
        return self.stride_bytes(number).split(END)[:-1]

    def start_of(self, position: int) -> int:
        """Where that key begins in the blob."""
        number, within = divmod(position, STRIDE)
        start: int = self._starts(number // _PAGE)[number % _PAGE]
        return start + sum(len(key) + 1 for key in self.stride(number)[:within])

    def __getitem__(self, position: int) -> bytes:
        return self.stride(position // STRIDE)[position % STRIDE]
