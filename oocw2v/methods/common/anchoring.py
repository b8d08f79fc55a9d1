"""After an update, draw each old row part of the way back to where it was.

A short run on a narrow mix of text is noisier than the long one before it. A point between the
two is better than either, and lies nearer the new one the more of a key's occurrences are new.
"""

import math
from collections.abc import Callable

import numpy as np

from oocw2v.base.arrays import Array, Floats, spans
from oocw2v.store.tables import Table

# Fitted by tools/updates.py and tools/many_updates.py.
BY_CORPUS, BY_KEY = 0.25, 0.7
UNSETTLED = 10  # occurrences that count as new for every row, so that a rare one may move
IMPORTED = 0.26  # what an imported vector keeps, since the text behind it is not known


def share_kept(new: Array, lifetime: Array, new_share: float) -> Array:
    """Of its move, for rows with these counts, when this share of all tokens is new."""
    own: Array = BY_KEY * (new + UNSETTLED) / (lifetime + UNSETTLED)
    return (own + BY_CORPUS * math.sqrt(new_share)).clip(max=1)


def average_share_kept(new_share: float) -> float:
    """For a row that is as common in the new text as in the old."""
    return min(1, BY_KEY * new_share + BY_CORPUS * math.sqrt(new_share))


def anchor(before: Table, kept: Callable[[int, int], Array], start: int, rows: Floats) -> None:
    """In place, for the rows from `start` on. `kept` gives the shares for a span of rows."""
    for low, high in spans(len(rows), before.batch):
        lost = 1 - kept(start + low, start + high).astype(np.float32)
        rows[low:high] -= lost[:, None] * (rows[low:high] - before.read(start + low, start + high))
