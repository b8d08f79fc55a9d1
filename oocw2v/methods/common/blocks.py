"""Encoded text as blocks with margins, and the sample of them that a model keeps for replay."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oocw2v.base.arrays import Array, spans
from oocw2v.base.disk import BUFFER, Computed, DiskArray, Readable, read_padded
from oocw2v.corpus.shuffling import Cycle, interleave
from oocw2v.store import files
from oocw2v.store.directory import Store
from oocw2v.store.records import FileRecord

BLOCK = 1024  # positions
STRIPE = 4  # blocks


def margin(window: int) -> int:
    """Subsampling closes gaps, so a window can reach further than its size."""
    return 3 * window + 1


def blocks_of(text: DiskArray, window: int) -> Readable:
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


def save_replay(
    store: Store, new: Cycle, old: Cycle | None, new_share: float, most_bytes: int
) -> FileRecord:
    """Keep a sample of stripes in which all the model's data has its fair share."""
    room, held = most_bytes // new.dtype.itemsize, len(old or ())
    size = min(room, len(new) / new_share, held / (1 - new_share) if held else room)
    shares = len(new), held
    if sum(shares) > room or held * new_share < 0.5 * len(new) * (1 - new_share):
        shares = round(size * new_share), int(size) - round(size * new_share)
    if not held:
        shares = min(room, len(new)), 0
    parts = (
        interleave(new, old or new, shares, start, end)
        for start, end in spans(sum(shares), BUFFER // new.dtype.itemsize)
    )
    return files.save_array(store, "replay", new.dtype, sum(shares), parts)
