"""The compiled loop over GloVe's cells.

Word and context values alternate in a row, so with each two lanes of the other row swapped, one
pass serves both directions of a cell: the even lanes one, the odd lanes the other.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from oocw2v.backend import Cells, Tally, Task
from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.base.jit import INT, compiled, reads, writes
from oocw2v_numba.rows import LANES, NONE_FROZEN, address, aligned_zeros, padded, sink
from oocw2v_numba.simd import Emitter, Value, vector_routine

AHEAD = 4  # cells


@vector_routine
def _fit(v: Emitter, width: int, dim: int, *values: Value) -> None:
    first, second, first_sink, second_sink, target, weight, rate, losses, *upcoming = values
    build, rows, zero = v.builder, (first, second), v.constant(0)
    for row in upcoming:
        v.prefetch(row, min(-(-width // 16), 16))

    def swap(vector: Value) -> Value:
        return v.permute(vector, lambda lane: lane ^ 1)

    def only(pair: int, chosen: Value, other: Value) -> Value:
        lanes = v.by_lane(lambda lane: lane if lane // 2 == pair else v.lanes + lane)
        return build.shuffle_vector(chosen, other, lanes)

    def add_up(vector: Value) -> Value:
        for bit in (2, 4, 8)[: v.lanes.bit_length() - 2]:
            vector = build.fadd(vector, v.permute(vector, bit.__xor__))
        return vector

    def accumulate(part: Value, dot: Value, *squares: Value) -> list[Value]:
        x, y = (v.load(v.offset(row, 1, 4 * v.lanes), part) for row in rows)
        return [v.fma(x, swap(y), dot), v.fma(x, x, squares[0]), v.fma(y, y, squares[1])]

    # As a factor in the other row's gradient, a bias counts as 1 and an AdaGrad sum as 0.
    heads = [v.load(row) for row in rows]
    factors = [only(0, zero, only(1, v.constant(1), head)) for head in heads]
    dot = v.fma(heads[0], swap(factors[1]), only(1, swap(heads[1]), zero))
    sums: Any = [dot, *(build.fmul(factor, factor) for factor in factors)]
    if rest := width // v.lanes - 1:
        sums = v.loop(rest, accumulate, *sums)
    dot, *squares = map(add_up, sums)
    error = build.fsub(dot, v.splat(target))
    slope = build.fmul(error, v.splat(weight))
    v.store(v.fma(slope, error, v.load(losses)), losses)

    steps = []
    for own, other, own_slope, out in ((0, 1, slope, first_sink), (1, 0, swap(slope), second_sink)):
        mean = build.fmul(swap(squares[other]), v.constant(1 / (dim + 1)))
        total = v.permute(heads[own], lambda lane: lane & 1)
        total = v.fma(build.fmul(own_slope, own_slope), mean, total)
        step = build.fdiv(build.fmul(own_slope, v.splat(build.fneg(rate))), v.call("sqrt", total))
        v.store(only(0, total, v.fma(step, swap(factors[other]), heads[own])), out)
        steps.append(step)

    def descend(part: Value) -> None:
        x, y = (v.load(v.offset(row, 1, 4 * v.lanes), part) for row in rows)
        v.store(v.fma(steps[0], swap(y), x), v.offset(first_sink, 1, 4 * v.lanes), part)
        v.store(v.fma(steps[1], swap(x), y), v.offset(second_sink, 1, 4 * v.lanes), part)

    if rest:
        v.loop(rest, descend)


class CellTrainer:
    """Trains pages of cells with the kernel for one task."""

    def __init__(self, task: Task, tables: Mapping[str, Floats]) -> None:
        self._threads, self._tables = task.threads, tables
        self._kernel = _kernel(LANES, padded(2 * task.dim + 4), task.dim)

    def portions(self, page: Cells) -> Iterator[tuple[int, int]]:
        """Large ones: cells that lie far apart share few rows, so the threads seldom meet."""
        return spans(len(page.rates), -(-len(page.rates) // (2 * self._threads)))

    def work(self, page: Cells, queue: Iterator[tuple[int, int]]) -> Tally:
        """On one thread, train spans of stripes from the queue until it is empty."""
        table, frozen = self._tables["glove"], page.frozen.get("glove", NONE_FROZEN)
        floats = aligned_zeros(2, table.shape[1])
        arguments = table, frozen, page.pairs, page.goals, page.rates, floats, page.stripe
        return sum((Tally(0, *self._kernel(*arguments, *span)) for span in queue), Tally())


@functools.cache
def _kernel(lanes: int, width: int, dim: int) -> Callable[..., Any]:
    @compiled(
        writes("float32", 2),
        reads("boolean"),
        reads("int32", 2),
        reads("float32", 2),
        reads("float32"),
        writes("float32", 2),
        *[INT] * 3,
    )
    def train_stripes(
        table: Array,
        frozen: Array,
        pairs: Array,
        goals: Array,
        rates: Array,
        floats: Array,
        stripe: int,
        first: int,
        last: int,
    ) -> tuple[int, float]:
        examples, loss = 0, 0.0
        losses, spare_row = address(floats, 0, 0), address(floats, 1, 0)
        for number in range(first, last):
            for cell in range(number * stripe, min((number + 1) * stripe, len(pairs))):
                i, j, later = pairs[cell, 0], pairs[cell, 1], min(cell + AHEAD, len(pairs) - 1)
                rows = address(table, i, 0), address(table, j, 0)
                sinks = sink(table, i, frozen, spare_row), sink(table, j, frozen, spare_row)
                goal = goals[cell, 0], goals[cell, 1], rates[number], losses
                ahead = address(table, pairs[later, 0], 0), address(table, pairs[later, 1], 0)
                _fit(lanes, width, dim, rows + sinks + goal + ahead)
                examples += 2
            loss += (floats[0, 0] + floats[0, 1]) / 2
            floats[0, 0] = floats[0, 1] = 0
        return examples, loss

    return train_stripes
