"""The contexts of keys that have no row yet, kept for when an update admits them.

Most of such a key's occurrences are from before that update, and it is learnt badly without them.
"""

from collections.abc import Iterable

import numpy as np
import xxhash
from numpy.lib.stride_tricks import sliding_window_view

from oocw2v.base.arrays import Array, Ids
from oocw2v.base.workspace import Workspace
from oocw2v.options import Settings
from oocw2v.store.keys import END

KEYS, CONTEXTS = "rare-keys", "rare-contexts"  # arrays with an item for each occurrence
REACH = 8  # positions on each side
CONTEXT = np.dtype(("<i4", (2 * REACH,)))
OCCURRENCE_BYTES = 4 + CONTEXT.itemsize
MOST_BYTES = 32 << 20


def room(settings: Settings) -> int:
    """The most occurrences that a model keeps. They are old text too, so its cap bounds them."""
    return int(min(MOST_BYTES, settings.replay_store // 8)) // OCCURRENCE_BYTES


def hashes(keys: Iterable[bytes]) -> Array:
    return np.fromiter(map(xxhash.xxh32_intdigest, keys), "<u4")


class Collector:
    """Fills the work arrays of those two names, until there is no more room."""

    def __init__(self, work: Workspace, most: int) -> None:
        self._keys, self._contexts = work.array(KEYS, "<u4"), work.array(CONTEXTS, CONTEXT)
        self._most = most

    @property
    def room(self) -> int:
        return self._most - len(self._keys)

    def add(self, text: Ids, places: Ids, keys: bytes, chosen: Ids) -> None:
        """The `chosen` of these keys were left out of `text`, just before those places."""
        listed = keys.split(END)
        self._keys.append(hashes([listed[number] for number in chosen.tolist()]))
        padded = np.pad(text, REACH, constant_values=-1)
        self._contexts.append(sliding_window_view(padded, 2 * REACH)[places])
