"""Array type names, and a few idioms that many passes use."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Ids = NDArray[np.int32]


def spans(total: int, step: int) -> Iterator[tuple[int, int]]:
    """Cut `range(total)` into (start, end) pairs of at most `step`."""
    step = max(1, step)
    for start in range(0, total, step):
        yield start, min(start + step, total)


def equal_runs(values: Array) -> list[tuple[int, int, int]]:
    """(value, start, end) for each stretch of equal neighbours."""
    if not len(values):
        return []
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()]
    return list(zip(values[starts].tolist(), starts, [*starts[1:], len(values)], strict=True))


def inverse_norms(vectors: Array) -> Floats:
    """Zero for a zero vector, which is then like nothing."""
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    inverse: Floats = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    return inverse


def unit(vectors: Array) -> Floats:
    scaled: Floats = vectors * inverse_norms(vectors)[..., None]
    return scaled
