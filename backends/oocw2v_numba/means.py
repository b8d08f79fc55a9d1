"""The vector routines for windows that are averaged, as in CBOW.

A window is the entries from `low` up to `high` of a list of addresses. Its `centre` is not one of
its contexts, so a `stand_in` takes that place: the document's row, or one that changes nothing.
"""

import functools
import itertools

from oocw2v.backend import GROUP
from oocw2v_numba.simd import FLOAT, INT64, Emitter, Value, vector_routine
from oocw2v_numba.tiles import TILE, tiling


def _slices(v: Emitter, width: int, size: int) -> list[range]:
    """A row's vectors, so many at a time that they stay in registers."""
    parts = range(width // v.lanes)
    return [parts[first : first + size] for first in parts[::size]]


def _row(v: Emitter, rows: Value, token: Value, centre: Value, stand_in: Value) -> Value:
    is_centre = v.builder.icmp_signed("==", token, centre)
    return v.builder.select(is_centre, stand_in, v.address(rows, token))


@vector_routine
def average(
    v: Emitter,
    width: int,
    _: int,
    rows: Value,
    low: Value,
    high: Value,
    centre: Value,
    stand_in: Value,
    size: Value,
    mean: Value,
) -> None:
    """The sum of a window's rows, over `size`."""
    build = v.builder
    share = v.splat(build.fdiv(FLOAT(1), build.sitofp(size, FLOAT)))

    def add(parts: range, index: Value, *totals: Value) -> list[Value]:
        row = _row(v, rows, build.add(low, index), centre, stand_in)
        return [v.fma(v.load(row, p), share, t) for p, t in zip(parts, totals, strict=True)]

    for parts in _slices(v, width, 10):
        zeros = [v.constant(0)] * len(parts)
        totals = v.loop(build.sub(high, low), functools.partial(add, parts), *zeros)
        for part, total in zip(parts, totals, strict=True):
            v.store(total, mean, part)


def _pairs(tile: int, is_only: bool) -> list[tuple[int, int]]:
    """The windows and the outputs that meet. An only tile begins with each window's own centre."""
    pairs = itertools.product(range(GROUP), range(tile))
    return [(w, k) for w, k in pairs if not is_only or k == w or k >= GROUP]


@vector_routine
def score_means(
    v: Emitter, width: int, negative: int, means: Value, outputs: Value, scores: Value
) -> None:
    """Like `score` for a group's means, with zeros for the products that no window uses."""
    tiles, tile = tiling(negative)
    pairs, together = _pairs(tile, tiles == 1), v.lanes // TILE
    sources = [v.address(means, w) for w in range(GROUP)]
    targets = [v.address(outputs, k) for k in range(tile)]

    def accumulate(some: list[tuple[int, int]], part: Value, *totals: Value) -> list[Value]:
        xs, ys = [v.load(row, part) for row in sources], [v.load(row, part) for row in targets]
        return [v.fma(xs[w], ys[k], total) for (w, k), total in zip(some, totals, strict=True)]

    products, zero = {}, v.constant(0)
    at_once = len(pairs) if v.lanes == 16 else len(pairs) // GROUP  # for 32 registers, or 16
    for first in range(0, len(pairs), at_once):
        some = pairs[first : first + at_once]
        totals = v.loop(width // v.lanes, functools.partial(accumulate, some), *[zero] * len(some))
        products |= dict(zip(some, totals, strict=True))
    for index in range(-(-GROUP // together)):
        places = (divmod(index * v.lanes + lane, TILE) for lane in range(v.lanes))
        v.store(v.sums([products.get(place, zero) for place in places]), scores, index)


@vector_routine
def update_means(
    v: Emitter,
    width: int,
    negative: int,
    means: Value,
    changes: Value,
    tiles_done: Value,
    outputs: Value,
    sinks: Value,
    scores: Value,
    next_outputs: Value,
) -> None:
    """Add each output's change to its sink, and each mean's to what the earlier tiles gave it.

    The next step's outputs are fetched meanwhile.
    """
    tiles, tile = tiling(negative)
    zero, is_first = v.constant(0), v.builder.icmp_signed("==", tiles_done, INT64(0))
    sources, results = ([v.address(each, w) for w in range(GROUP)] for each in (means, changes))
    pairs = _pairs(tile, tiles == 1)
    sizes = {(w, k): v.broadcast(scores, w * TILE + k) for w, k in pairs}

    def update(part: Value) -> None:
        xs = [v.load(row, part) for row in sources]
        totals = [v.builder.select(is_first, zero, v.load(row, part)) for row in results]
        for k in range(tile):
            v.prefetch(v.offset(v.address(next_outputs, k), part, 4 * v.lanes), 1)
            output, sink, change = v.load(v.address(outputs, k), part), v.address(sinks, k), zero
            for w in (w for w in range(GROUP) if (w, k) in sizes):
                totals[w] = v.fma(sizes[w, k], output, totals[w])
                change = v.fma(sizes[w, k], xs[w], change)
            v.store(v.builder.fadd(v.load(sink, part), change), sink, part)
        for row, total in zip(results, totals, strict=True):
            v.store(total, row, part)

    v.loop(width // v.lanes, update)


@vector_routine
def spread(
    v: Emitter,
    width: int,
    _: int,
    sinks: Value,
    low: Value,
    high: Value,
    centre: Value,
    stand_in: Value,
    change: Value,
    upcoming: Value,
) -> None:
    """Add the mean's change to each row that went into it, while an `upcoming` one is fetched."""

    def add(parts: range, changes: list[Value], index: Value) -> None:
        row = _row(v, sinks, v.builder.add(low, index), centre, stand_in)
        for part, each in zip(parts, changes, strict=True):
            v.store(v.builder.fadd(v.load(row, part), each), row, part)

    for parts in _slices(v, width, 10):
        v.prefetch(v.offset(upcoming, parts[0], 4 * v.lanes), -(-len(parts) * v.lanes // 16))
        changes = [v.load(change, part) for part in parts]
        v.loop(v.builder.sub(high, low), functools.partial(add, parts, changes))
