"""A thread's own copies of the frequent rows, for doc2vec-dm.

Its steps are so short that threads which write the same rows spend up to half their time passing
cache lines about. So each trains its copy, and *trades* a row once it has used it often enough: it
adds its change to the shared row, and takes the result.
"""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from oocw2v.backend import Task, Windows
from oocw2v.base.arrays import Array, Floats, Ids
from oocw2v.base.jit import INT, compiled, reads, writes
from oocw2v_numba.rows import LANES, address, aligned_zeros, padded
from oocw2v_numba.simd import Emitter, Value, vector_routine

MOST_ROWS = 1 << 13  # of each table. Threads seldom meet on rarer ones
# Threads that each make the same correction overshoot together. So these bound what one misses:
UNSEEN_USES = 64  # of an input row, by all the other threads
MOST_THREADS = 4
HOTTEST = 0.02  # a row's share of all uses. Trades come no oftener than once a stripe
AHEAD = 4  # rows that are fetched before they are traded


def would_help(task: Task) -> bool:
    """Whether threads should have copies, if there is memory for them."""
    is_safe = task.threads <= MOST_THREADS and task.hottest <= HOTTEST
    return task.method == "doc2vec-dm" and task.threads > 1 and is_safe


def rows_to_copy(task: Task) -> int:
    """How many rows of each table of words a thread should copy; often none."""
    if not would_help(task):
        return 0
    row_bytes = 2 * 4 * padded(task.dim) + 2 * 4  # two copies, and two integers
    return min(MOST_ROWS, task.spare_bytes // (2 * task.threads * row_bytes))


class Copies:
    """One thread's copies of the first rows of the two tables of words."""

    def __init__(self, task: Task, tables: Mapping[str, Floats]) -> None:
        self._inputs, self._outputs = (
            _Copy(tables[name], rows_to_copy(task)) for name in ("input", "output")
        )
        self.rows = self._inputs.rows, self._outputs.rows
        self._enough = UNSEEN_USES // (task.threads - 1)

    def trade(self, page: Windows, first: int, last: int) -> None:
        """After training these blocks of one stripe."""
        self._inputs.used(page.contexts[first:last], 1, self._enough)
        # An output row takes one step for each use, where an input takes a window's.
        self._outputs.used(page.centres[first:last], 1, 2 * self._enough)
        self._outputs.used(page.pools[first // page.stripe], last - first, 2 * self._enough)

    def hand_back(self) -> None:
        """Bring the shared tables up to date."""
        self._inputs.trade_all(self._enough)
        self._outputs.trade_all(2 * self._enough)


class _Copy:
    def __init__(self, table: Floats, rows: int) -> None:
        self._table, shape = table, table[:rows].shape
        self.rows, self._traded = aligned_zeros(*shape), aligned_zeros(*shape)
        self._traded[:] = table[:rows]  # read once, since other threads write it
        self.rows[:] = self._traded
        self._uses, self._due = np.zeros((2, len(self.rows) + 1), np.int32)
        self._kernel = kernel(LANES, table.shape[1])

    def used(self, slots: Ids, times: int, enough: int) -> None:
        """Count so many uses of each slot, and trade those that now have enough."""
        rows = self._table, self.rows, self._traded
        self._kernel(*rows, slots.reshape(-1), self._uses, self._due, times, enough)

    def trade_all(self, enough: int) -> None:
        self.used(np.arange(len(self.rows), dtype=np.int32), enough, enough)


@vector_routine
def _trade(
    v: Emitter, width: int, _: int, shared: Value, own: Value, traded: Value, *upcoming: Value
) -> None:
    def trade_part(part: Value) -> None:
        for row in upcoming:
            v.prefetch(v.offset(row, part, 4 * v.lanes), 1)
        change = v.builder.fsub(v.load(own, part), v.load(traded, part))
        merged = v.builder.fadd(v.load(shared, part), change)
        for row in (shared, own, traded):
            v.store(merged, row, part)

    v.loop(width // v.lanes, trade_part)


@functools.cache
def kernel(lanes: int, width: int) -> Callable[..., None]:
    """The function behind `_Copy.used`, for one width of rows."""

    @compiled(*[writes("float32", 2)] * 3, reads("int32"), *[writes("int32")] * 2, INT, INT)
    def count_and_trade(
        table: Array,
        own: Array,
        traded: Array,  # each row as it was after its last trade
        slots: Array,
        uses: Array,  # since then. One more entry stands for all other slots
        due: Array,
        times: int,
        enough: int,
    ) -> None:
        count, other = 0, np.uint32(len(own))
        for i in range(len(slots)):
            row = min(np.uint32(slots[i]), other)
            had = uses[row]
            uses[row], due[np.uint64(count)] = had + times, row
            count += (had < enough) & (had + times >= enough) & (row != other)
        for i in range(count):
            row, ahead = due[i], due[min(i + AHEAD, count - 1)]
            uses[row] = 0
            rows = address(table, row, 0), address(own, row, 0), address(traded, row, 0)
            upcoming = address(table, ahead, 0), address(own, ahead, 0), address(traded, ahead, 0)
            _trade(lanes, width, 0, (*rows, *upcoming))

    return count_and_trade
