"""Encoded text as blocks with margins."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oocw2v.base.arrays import Array
from oocw2v.base.disk import Computed, DiskArray, Readable, read_padded

BLOCK = 1024  # positions
STRIPE = 4  # blocks


def margin(window: int) -> int:
    """Subsampling closes gaps, so a window can reach further than its size."""
    return 3 * window + 1


def blocks_of(text: Readable, window: int) -> Readable:
    """Whole stripes of blocks, each with its neighbours' edges as margins."""
    edge = margin(window)

    def read(start: int, end: int) -> Array:
        run = read_padded(text, start * BLOCK - edge, end * BLOCK + edge, -1)
        return sliding_window_view(run, BLOCK + 2 * edge)[::BLOCK]

    stripes = -(-len(text) // (BLOCK * STRIPE))
    return Computed(np.dtype(("<i4", (BLOCK + 2 * edge,))), stripes * STRIPE, read)


def in_stripes(blocks: DiskArray, per_stripe: int) -> DiskArray:
    """A working array, read in longer items."""
    dtype = np.dtype((blocks.dtype.base, (per_stripe, *blocks.dtype.shape)))
    return DiskArray(blocks.path, dtype, len(blocks) // per_stripe)
