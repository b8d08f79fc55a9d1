"""What the last update changed."""

from typing import Any

import numpy as np

from oocw2v.base.arrays import Array, inverse_norms, spans
from oocw2v.errors import InputError
from oocw2v.query.search import Searcher
from oocw2v.store.records import without_curve
from oocw2v.store.snapshot import Snapshot

NEIGHBOURS = 5
BINS = 40  # of cosine distance, from 0 to 1 and over


def difference(now: Snapshot, before: Snapshot, top: int) -> dict[str, Any]:
    """The commonest added keys, and the keys whose vectors turned furthest."""
    runs, earlier = (list(map(without_curve, each.generation["history"])) for each in (now, before))
    if runs[:-1] != earlier:
        raise InputError(
            f"{now.store.path} was overwritten, not updated; there is nothing to compare"
        )
    old, new = before.vectors, now.vectors
    rows, distances = np.zeros(0, np.int64), np.zeros(0, np.float32)
    histogram, total, changed = np.zeros(BINS, np.int64), 0.0, 0
    for start, end in spans(len(old), (1 << 20) // old.width):
        was, is_now = old.read(start, end), new.read(start, end)
        moved = np.flatnonzero((was != is_now).any(axis=1))
        was, is_now = was[moved], is_now[moved]
        turn = 1 - np.einsum("ij,ij->i", was, is_now) * inverse_norms(was) * inverse_norms(is_now)
        histogram += np.bincount((turn.clip(0, 0.999) * BINS).astype(int), minlength=BINS)
        total, changed = total + float(turn.sum()), changed + len(moved)
        rows, distances = np.append(rows, start + moved), np.append(distances, turn)
        kept = np.argsort(-distances, kind="stable")[:top]
        rows, distances = rows[kept], distances[kept]
    added = np.arange(len(old), min(len(new), len(old) + top))
    return {
        "added": len(new) - len(old),
        "changed": changed,
        "mean_distance": total / max(1, changed),
        "histogram": histogram.tolist(),
        "added_keys": [
            {
                "key": now.vocabulary.key(row),
                "count": int(now.vocabulary.counts.read(row, row + 1)[0]),
                "after": after,
            }
            for row, after in zip(added.tolist(), neighbours(now, added), strict=True)
        ],
        "moved_keys": [
            {"key": now.vocabulary.key(row), "distance": distance, "before": was, "after": after}
            for row, distance, was, after in zip(
                rows.tolist(),
                distances.tolist(),
                neighbours(before, rows),
                neighbours(now, rows),
                strict=True,
            )
        ],
    }


def neighbours(model: Snapshot, rows: Array) -> list[list[str]]:
    """The few keys nearest to each of the rows."""
    searcher, keys = Searcher(model, 0), []
    for start, end in spans(len(rows), min(4096, (1 << 20) // model.vectors.width)):
        some = rows[start:end]
        found = searcher.nearest(model.vectors.gather(some), NEIGHBOURS, some[:, None].tolist())
        keys += [[model.vocabulary.key(row) for row, _ in best] for best in found]
    return keys
