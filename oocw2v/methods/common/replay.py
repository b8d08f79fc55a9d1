"""The sample of its text that a model keeps, for updates to mix with theirs."""

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import BUFFER, Computed, Readable, chained, take
from oocw2v.base.draws import key_for
from oocw2v.base.rowset import RowSet
from oocw2v.methods.common import blocks
from oocw2v.methods.common.method import Prepared
from oocw2v.store import layers
from oocw2v.store.directory import Store
from oocw2v.store.journal import Journal
from oocw2v.store.records import Segments

FILL = 0.9  # of its cap that a full sample is thinned to, so that updates can add to it


def evenly(stripes: Readable, count: int, key: int) -> Readable:
    """So many of the stripes, evenly spaced from a start that the key decides."""

    def read(start: int, end: int) -> Array:
        steps = np.arange(start, end) * len(stripes) + key % len(stripes)
        return take(stripes, steps // count)

    return Computed(stripes.dtype, count, read)


def stored(store: Store, data: Prepared, dtype: np.dtype[np.int32]) -> Readable:
    nothing = Computed(dtype, 0, lambda *_: np.zeros(0, dtype))
    return chained([nothing, *layers.opened(store, data.stored("replay"))])


def save(store: Store, data: Prepared, new: Readable, stripe_tokens: int) -> Segments:
    """Add as much of the new text as gives all the model's data the same chance of a place."""
    old, key = stored(store, data, new.dtype), key_for(data.settings.seed, "keep", data.number)
    chance = min(1, len(old) * stripe_tokens / max(1, data.earlier_tokens)) if len(old) else 1
    added = evenly(new, int(chance * len(new) + key / 2**32), key)
    room = data.settings.replay_store // new.dtype.itemsize
    if len(old) + len(added) > room:
        thinned = evenly(chained([old, added]), round(FILL * room), key)
        return layers.save(store, "replay", thinned)
    return layers.extended(store, "replay", data.stored("replay"), added, whole=data.whole)


def renumbered(journal: Journal, stripes: Readable, rows: RowSet, window: int) -> Readable:
    """A sample with only these rows, numbered anew from 0.

    It is cut into full blocks again, since an update measures its replay in blocks.
    """
    text, edge = journal.work.array("replay-text", "<i4"), blocks.margin(window)
    step = max(1, BUFFER // 4 // stripes.dtype.itemsize)
    for start, end in journal.spans("replay-text", len(stripes), step, "renumbering"):
        part = stripes.read(start, end)[..., edge : 1 - edge].copy()
        part[..., -1] = -1  # the next block is from elsewhere in the text
        tokens = rows.ranks(part[(part < 0) | rows.has(part)])
        follows_token = np.append(False, tokens[:-1] >= 0)
        text.append(tokens[(tokens >= 0) | follows_token])
    cut = blocks.blocks_of(text, window)

    def read(start: int, end: int) -> Array:
        return cut.read(start * blocks.STRIPE, end * blocks.STRIPE).reshape(
            -1, *stripes.dtype.shape
        )

    return Computed(stripes.dtype, len(cut) // blocks.STRIPE, read)
