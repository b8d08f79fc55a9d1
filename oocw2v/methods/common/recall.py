"""The text around the keys that an update admits: in the update itself, and from before it."""

import numpy as np

from oocw2v.base.arrays import Array, Ids, spans
from oocw2v.base.disk import DiskArray, Readable, chained, read_padded, take, window
from oocw2v.corpus import rare
from oocw2v.corpus.rare import CONTEXTS, KEYS, REACH
from oocw2v.methods.common.method import Prepared
from oocw2v.methods.common.replay import FILL
from oocw2v.store import layers
from oocw2v.store.journal import Journal
from oocw2v.store.records import Segments
from oocw2v.store.snapshot import Snapshot

POSITIONS_AT_ONCE = 1 << 18


def save(journal: Journal, data: Prepared) -> dict[str, Segments]:
    """Add the run's rare contexts to the model's. When there is no room, the oldest go."""
    store, room = journal.store, rare.room(data.settings)
    saved: dict[str, Segments] = {}
    for name, dtype in ((KEYS, np.dtype("<u4")), (CONTEXTS, rare.CONTEXT)):
        new, stored = journal.work.array(name, dtype), data.stored(name)
        both = chained([*layers.opened(store, stored), new])
        if len(both) > room:
            newest = window(both, len(both) - round(FILL * room), len(both))
            saved[name] = layers.save(store, name, newest)
        elif stored or len(new):
            saved[name] = layers.extended(store, name, stored, new, whole=data.whole)
    return saved


def gather(journal: Journal, data: Prepared, earlier: Snapshot, out: DiskArray) -> None:
    """Fill `out` with the stretches around the new rows, each ended like a sentence."""
    old = len(earlier.vectors)
    if len(data.counts) == old:
        return
    for start, end in journal.spans("stretches", len(data.text), POSITIONS_AT_ONCE, "recalling"):
        out.append(_stretches(read_padded(data.text, start - REACH, end + REACH, -1), old))
    if data.stored(KEYS):
        keys, contexts = (
            chained(layers.opened(journal.store, data.stored(name))) for name in (KEYS, CONTEXTS)
        )
        _recall(_owners(keys.read(0, len(keys)), data, old), contexts, out)


def _stretches(text: Ids, old: int) -> Ids:
    """`text` has a margin of REACH at each end, which is only looked at."""
    before = np.append(0, np.cumsum(text >= old))
    near = before[2 * REACH + 1 :] > before[: -2 * REACH - 1]
    follows = np.append(False, near[:-1])
    stretches: Ids = np.where(near, text[REACH:-REACH], -1)[near | follows]
    return np.append(stretches, np.int32(-1)) if near[-1] else stretches


def _owners(keys: Array, data: Prepared, old: int) -> Ids:
    """For each stored occurrence, the new row of its key; or -1."""
    distinct, which = np.unique(keys, return_inverse=True)
    rows, first = np.full(len(distinct), -1, np.int32), old
    for batch in data.vocabulary.keys_from(old) if len(keys) else ():
        hashes = rare.hashes(batch)
        places = distinct.searchsorted(hashes).clip(max=len(distinct) - 1)
        found = np.flatnonzero(distinct[places] == hashes)
        rows[places[found]] = first + found
        first += len(batch)
    return rows[which]


def _recall(owners: Ids, contexts: Readable, out: DiskArray) -> None:
    chosen = np.flatnonzero(owners >= 0)
    for start, end in spans(len(chosen), POSITIONS_AT_ONCE // REACH):
        around = take(contexts, chosen[start:end])
        stretches = np.full((end - start, 2 * REACH + 2), -1, np.int32)
        stretches[:, :REACH], stretches[:, REACH + 1 : -1] = np.split(around, 2, axis=1)
        stretches[:, REACH] = owners[chosen[start:end]]
        out.append(stretches.reshape(-1))
