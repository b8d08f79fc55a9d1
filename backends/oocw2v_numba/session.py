"""Tables in aligned RAM, trained by lock-free threads."""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from oocw2v.arrays import Array, Floats, Ids, spans
from oocw2v.backend import GROUP, Page, Tally, Task
from oocw2v.jit import compiled, reads, writes
from oocw2v_numba import windows
from oocw2v_numba.simd import native_lanes
from oocw2v_numba.tiles import MOST_INPUTS, TILE, address, copy

LANES = native_lanes()
REVISION = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
AHEAD = 6  # rows fetched ahead of a copy
NONE_FROZEN = np.zeros(0, bool)


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(rows: int, width: int) -> Floats:
    """Starts on a cache line, so that no vector straddles two."""
    space = np.zeros(rows * width + 16, np.float32)
    skip = -space.ctypes.data % 64 // 4
    return space[skip : skip + rows * width].reshape(rows, width)


@compiled(writes("float32", 2), reads("int32"), reads("float32", 2, "A"))
def scatter(table: Array, slots: Array, values: Array) -> None:
    for i in range(len(slots)):
        ahead = address(table, slots[min(i + AHEAD, len(slots) - 1)], 0)
        copy(8, 0, 0, (address(table, slots[i], 0), address(values, i, 0), values.shape[1], ahead))


@compiled(reads("float32", 2), reads("int32"), writes("float32", 2, "A"))
def gather(table: Array, slots: Array, out: Array) -> None:
    for i in range(len(slots)):
        ahead = address(table, slots[min(i + AHEAD, len(slots) - 1)], 0)
        copy(8, 0, 0, (address(out, i, 0), address(table, slots[i], 0), out.shape[1], ahead))


class NumbaSession:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._tables = {
            name: aligned_zeros(slots, padded(width))
            for name, (slots, width) in task.shapes.items()
        }
        self._kernel = windows.kernel(LANES, padded(task.dim), task.negative, REVISION)
        self._threads = ThreadPoolExecutor(task.threads, "oocw2v-train")

    def put(self, table: str, slots: Ids, values: Floats) -> None:
        scatter(self._tables[table], slots, values)

    def get(self, table: str, slots: Ids, out: Floats) -> None:
        gather(self._tables[table], slots, out)

    def train(self, page: Page) -> Tally:
        threads, blocks = self._task.threads, len(page.keys)
        # Whole stripes keep a pool in one core's cache; a small page is shared by blocks.
        step = page.stripe if blocks >= 4 * threads * page.stripe else 1
        queue = iter(list(spans(blocks, step)))
        shares = [self._threads.submit(self._work, page, queue) for _ in range(threads)]
        return sum((share.result() for share in shares), Tally())

    def _work(self, page: Page, queue: Iterator[tuple[int, int]]) -> Tally:
        task, length = self._task, page.contexts.shape[1]
        tiles, tile = windows.tiling(task.negative)
        scratch = (
            np.zeros((8, length + windows.SPARE), np.int64),
            np.zeros((3, (length // GROUP + 2) * tiles * tile), np.int64),
            aligned_zeros(3, max(padded(task.dim), MOST_INPUTS * TILE)),
        )
        arguments = (
            self._tables["input"],
            self._tables["output"],
            page.frozen.get("input", NONE_FROZEN),
            page.frozen.get("output", NONE_FROZEN),
            *(page.contexts, page.centres, page.pools, page.keys, page.rates, page.keep),
            *(page.margin, page.stripe, task.window),
        )
        return sum((Tally(*self._kernel(*arguments, *span, *scratch)) for span in queue), Tally())

    def close(self) -> None:
        self._threads.shutdown()
        self._tables.clear()
