"""After an update, draw each old vector part of the way back to where it was.

A short run on a narrow mix of text is noisier than the long one before it. A point between the
two is better than either, and lies nearer the new one the more of a key's occurrences are new.
"""

import numpy as np

from oocw2v.methods.common.method import Prepared
from oocw2v.store.journal import Journal
from oocw2v.store.records import TableRecord
from oocw2v.store.tables import Table

# A vector keeps this much of its move, and more by the new share of all tokens and of its own.
LEAST, BY_CORPUS, BY_KEY = 0.1, 0.8, 0.7
IMPORTED_SHARE = 0.2  # assumed, since the text behind imported vectors is not known


def anchor(journal: Journal, data: Prepared, name: str, record: TableRecord) -> None:
    """Changes `record` in place."""
    if not (earlier := data.earlier):
        return
    old = Table(journal.store, earlier.generation["tables"][name])
    new = Table(journal.store, record)
    imported = earlier.generation["history"][0]["words"] * earlier.imported
    least = LEAST + BY_CORPUS * (IMPORTED_SHARE if imported else data.new_share)
    for start, end in journal.spans(f"anchoring-{name}", len(old), old.shard_rows, "anchoring"):
        number = start // old.shard_rows
        if record["shards"][number] == old.record["shards"][number]:
            continue
        counts = data.counts.read(start, end)
        fresh = 1 - earlier.vocabulary.counts.read(start, end) / np.maximum(1, counts)
        fresh[: max(0, imported - start)] = 0  # they rest on counts that the model never saw
        values = new.read(start, min(len(new), start + new.shard_rows))
        before = old.read(start, end)
        moved = values[: end - start]
        moved -= before
        moved *= np.minimum(1, least + BY_KEY * fresh).astype(np.float32)[:, None]
        moved += before
        unanchored = record["shards"][number]
        record["shards"][number] = new.save_shard(name, number, values)
        journal.store.replace_files(unanchored, record["shards"][number])
