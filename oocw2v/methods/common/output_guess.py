"""A first guess at the output table that imported vectors come without.

A key's trained output vector points much the way that its input vector does, once what all keys
have in common is taken out. Starting there, new keys learn from contexts that the new text is too
short to train.
"""

import numpy as np

from oocw2v.base.arrays import Floats, inverse_norms, unit
from oocw2v.store.journal import Journal
from oocw2v.store.records import TableRecord
from oocw2v.store.tables import Table

SAMPLE_FLOATS = 1 << 17
TYPICAL_SCORE = 1.0  # between two keys taken at random, whatever the length of the vectors


def guess_outputs(journal: Journal, inputs: Table, record: TableRecord) -> None:
    """Fills the empty `record` in place."""
    size = min(1024, SAMPLE_FLOATS // inputs.width)
    # Evenly over the vocabulary, and about as often as text has them.
    anywhere, typical = (
        inputs.gather(spaced(1, len(inputs), size).astype(np.int64) - 1)
        for spaced in (np.linspace, np.geomspace)
    )
    common = unit(anywhere).mean(axis=0)
    scores = typical @ _resized(typical.copy(), common, 1).T
    length = TYPICAL_SCORE / max(0.1, float(np.sqrt(np.mean(np.square(scores, dtype=float)))))

    outputs = Table(journal.store, record)
    for start, end in journal.spans("seeding", len(inputs), outputs.shard_rows, "guessing"):
        values = _resized(inputs.read(start, end), common, length)
        record["shards"].append(outputs.save_shard("output", len(record["shards"]), values))
        record["rows"] = end


def _resized(vectors: Floats, common: Floats, length: float) -> Floats:
    """In place: each one's direction, less the common one, at that length."""
    vectors *= inverse_norms(vectors)[:, None]
    vectors -= common
    vectors *= length * inverse_norms(vectors)[:, None]
    return vectors
