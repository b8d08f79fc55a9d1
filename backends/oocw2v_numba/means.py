"""The vector routines for windows that are averaged, as in CBOW.

A window is the entries from `low` up to `high` of a list of addresses. Its `centre` is not one of
its contexts, so a `stand_in` takes that place: the document's row, or one that changes nothing.
"""

import functools

from oocw2v.backend import GROUP
from oocw2v_numba.simd import FLOAT, INT64, Emitter, Value, vector_routine
from oocw2v_numba.tiles import TILE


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


@vector_routine
def update_means(
    v: Emitter,
    width: int,
    tile: int,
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
    is_first = v.builder.icmp_signed("==", tiles_done, INT64(0))
    sources, results = ([v.address(each, w) for w in range(GROUP)] for each in (means, changes))

    def update(parts: range, k: Value, *carried: Value) -> list[Value]:
        row, sink, totals = v.address(outputs, k), v.address(sinks, k), list(carried)
        sizes = [v.broadcast(v.offset(scores, w, 4 * TILE), k) for w in range(GROUP)]
        upcoming = v.offset(v.address(next_outputs, k), parts[0], 4 * v.lanes)
        v.prefetch(upcoming, -(-len(parts) * v.lanes // 16))
        for number, part in enumerate(parts):
            output, change = v.load(row, part), v.constant(0)
            for w, size in enumerate(sizes):
                totals[GROUP * number + w] = v.fma(size, output, totals[GROUP * number + w])
                change = v.fma(size, v.load(sources[w], part), change)
            v.store(v.builder.fadd(v.load(sink, part), change), sink, part)
        return totals

    for parts in _slices(v, width, 8 if v.lanes == 16 else 3):  # for 32 registers, or 16
        places = [(result, part) for part in parts for result in results]
        earlier = [v.builder.select(is_first, v.constant(0), v.load(*place)) for place in places]
        totals = v.loop(tile, functools.partial(update, parts), *earlier)
        for place, total in zip(places, totals, strict=True):
            v.store(total, *place)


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
