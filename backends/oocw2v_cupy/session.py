"""Tables on the card, and the launches that train them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from oocw2v.backend import BackendError, Cells, Documents, Page, Subwords, Tally, Task, Windows
from oocw2v.base.arrays import Floats, Ids, spans
from oocw2v_cupy import sources, transfers
from oocw2v_cupy.transfers import Channel

WARPS_PER_PROCESSOR = 16
HOTTEST_CENTRES = 32  # warps that may be at the hottest row at once, on average
RINGS_BYTES = 32 << 20  # for windows too wide for shared memory
LOCAL_BYTES = 16 << 10  # for a lane's part of a window's output rows


def _nothing(task: Task) -> Page:
    ids, floats = np.zeros((0, 2), np.int32), np.zeros(0, np.float32)
    if task.method == "glove":
        return Cells(ids, floats, 1, floats)
    return Windows(ids, ids, 0, ids, 1, np.zeros(0, np.uint32), floats, floats)


class CupySession:
    """One task's tables and kernels on the card. It implements `oocw2v.backend.Session`."""

    def __init__(self, cupy: Any, task: Task) -> None:
        if task.method != "glove" and (1 + task.negative) * task.dim // 4 > LOCAL_BYTES:
            raise BackendError(
                f"on the GPU, (--negative + 1) times --dim may be at most {4 * LOCAL_BYTES:,}; "
                "lower one of them, or pass --backend numba"
            )
        self._cupy, self._task = cupy, task
        processors = cupy.cuda.Device().attributes["MultiProcessorCount"]
        self._most_warps = WARPS_PER_PROCESSOR * processors
        with self._explained():
            module = cupy.RawModule(code=sources.source(task))
            self._scatter, self._gather = map(module.get_function, ("scatter", "gather"))
            self._kernel = module.get_function(
                "train_cells" if task.method == "glove" else "train_windows"
            )
            self._work = work = Channel(cupy)
            self._channels = {name: Channel(cupy) for name in task.shapes}
            self._tables = {
                name: work.zeros(4 * n * width) for name, (n, width) in task.shapes.items()
            }
            self._holders = {name: work.zeros(4 * n) for name, (n, _) in task.shapes.items()}
        self.train(_nothing(task))  # the driver reserves local memory at the first launch

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._cupy.cuda.memory.OutOfMemoryError as error:
            raise BackendError(
                f"the GPU ran out of memory ({error}); pass a lower --device-memory"
            ) from error
        except (RuntimeError, self._cupy.cuda.compiler.CompileException) as error:
            raise BackendError(
                f"the GPU failed ({error}); see `oocw2v doctor`, or pass --backend numba"
            ) from error

    def _batches(self, values: Floats) -> Iterator[slice]:
        most = transfers.PINNED_BYTES // (4 * values.shape[1])
        return (slice(*span) for span in spans(len(values), most))

    def put(self, table: str, slots: Ids, values: Floats) -> None:
        """Copy `values` into these slots of a table."""
        channel = self._channels[table]
        with self._explained():
            for batch in self._batches(values):
                moved = channel.upload("slots", slots[batch]), channel.upload("rows", values[batch])
                warps = min(self._most_warps, len(slots[batch]))
                channel.run(self._scatter, warps, self._tables[table], *moved, *values[batch].shape)

    def get(self, table: str, slots: Ids, out: Floats) -> None:
        """Copy these slots of a table into `out`."""
        channel = self._channels[table]
        with self._explained():
            for batch in self._batches(out):
                moved = (
                    channel.upload("slots", slots[batch]),
                    channel.buffer("rows", out[batch].nbytes),
                )
                warps = min(self._most_warps, len(slots[batch]))
                channel.run(self._gather, warps, self._tables[table], *moved, *out[batch].shape)
                channel.download(moved[1], out[batch])

    def train(self, page: Page) -> Tally:
        """Train on one page, and return when it is done."""
        most = min(self._most_warps, max(1, int(HOTTEST_CENTRES / self._task.hottest)))
        with self._explained():
            warps, arguments = (
                self._cells(page, most) if isinstance(page, Cells) else self._windows(page, most)
            )
            tallies = np.empty((warps, 3), np.float64)
            on_card = self._work.buffer("tallies", tallies.nbytes)
            self._work.run(self._kernel, warps, *arguments, on_card)
            self._work.download(on_card, tallies)
        dropped, examples, loss = tallies.sum(axis=0).tolist()
        return Tally(int(dropped), int(examples), loss)

    def _table(self, name: str, page: Windows | Cells) -> list[Any]:
        frozen = page.frozen.get(name, np.zeros(0, bool))
        return [
            self._tables[name],
            self._holders[name],
            self._work.upload(f"frozen-{name}", frozen),
            len(frozen),
        ]

    def _arrays(self, page: Page, *names: str) -> list[Any]:
        return [self._work.upload(name, getattr(page, name)) for name in names]

    def _cells(self, page: Cells, most: int) -> tuple[int, list[Any]]:
        arrays = self._arrays(page, "pairs", "goals", "rates")
        warps = min(most, 1 + len(page.pairs) // sources.RUN)
        return warps, [*self._table("glove", page), *arrays, len(page.pairs), page.stripe]

    def _others(self, page: Windows | Subwords | Documents) -> list[Any]:
        """The kernel's third table, and the arrays that name its rows."""
        unused = self._work.buffer("unused", 0)
        if isinstance(page, Subwords):
            arrays = self._arrays(page, "words", "starts", "ngrams", "shares", "gains")
            return [*self._table("ngrams", page.text), *arrays]
        if isinstance(page, Documents):
            arrays = [*self._arrays(page, "documents"), *[unused] * 4]
            return [*self._table("documents", page.text), *arrays]
        return [unused, unused, unused, 0, *[unused] * 5]

    def _windows(self, whole: Windows | Subwords | Documents, most: int) -> tuple[int, list[Any]]:
        page = whole if isinstance(whole, Windows) else whole.text
        (blocks, length), ring = page.contexts.shape, sources.ring_bytes(self._task)
        ring = 0 if ring <= sources.SHARED_BYTES else ring
        warps = max(1, min(most, blocks, RINGS_BYTES // max(1, ring)))
        (contexts,) = self._arrays(page, "contexts")
        same = page.centres is page.contexts  # as when every row is on the card
        return warps, [
            *self._table("input", page),
            *self._table("output", page),
            *self._others(whole),
            contexts,
            contexts if same else self._work.upload("centres", page.centres),
            *self._arrays(page, "pools", "keys", "rates", "keep"),
            *(len(page.keep), blocks, length, page.margin, page.stripe, page.pools.shape[1]),
            self._work.buffer("lists", 16 * warps * length),
            self._work.buffer("rings", warps * ring),
        ]

    def close(self) -> None:
        """Free the tables."""
        for held in (self._tables, self._holders, self._channels):
            held.clear()
        vars(self).pop("_work", None)
        self._cupy.get_default_memory_pool().free_all_blocks()
