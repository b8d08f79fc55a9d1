"""A first guess at the output table that imported vectors come without.

A key's trained output vector points much the way that its input vector does, once what all keys
have in common is taken out. Starting there, new keys learn from contexts that the new text is too
short to train.
"""

import functools
from collections.abc import Callable

import numpy as np

from oocw2v.base.arrays import Floats, inverse_norms, unit
from oocw2v.store.tables import Table

SAMPLE_FLOATS = 1 << 17
TYPICAL_SCORE = 1.0  # between two keys taken at random, whatever the length of the vectors
LONGEST = 4  # a step moves a score by the rate times this squared, and more would overshoot


def guesser(inputs: Table) -> Callable[[Floats], Floats]:
    """A function that turns some of the input vectors into their outputs, in place."""
    size = min(1024, SAMPLE_FLOATS // inputs.width)
    # Evenly over the vocabulary, and about as often as text has them.
    anywhere, typical = (
        inputs.gather(spaced(1, len(inputs), size).astype(np.int64) - 1)
        for spaced in (np.linspace, np.geomspace)
    )
    common = unit(anywhere).mean(axis=0)
    scores = typical @ _resized(typical.copy(), common, 1).T
    typical_score = float(np.sqrt(np.mean(np.square(scores, dtype=float))))
    length = TYPICAL_SCORE / max(TYPICAL_SCORE / LONGEST, typical_score)
    return functools.partial(_resized, common=common, length=length)


def _resized(vectors: Floats, common: Floats, length: float) -> Floats:
    """In place: each one's direction, less the common one, at that length."""
    vectors *= inverse_norms(vectors)[:, None]
    vectors -= common
    vectors *= length * inverse_norms(vectors)[:, None]
    return vectors
