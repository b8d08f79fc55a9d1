"""What a page of cells means: GloVe's weighted least squares, by row-wise AdaGrad."""

import numpy as np

from oocw2v.backend import Cells, Tally
from oocw2v.base.arrays import Array, Floats


def loss_and_gradients(
    word: Array, context: Array, target: float, weight: float
) -> tuple[float, Array, Array]:
    """Each of `word` and `context` is a bias, then a vector."""
    error = word[1:] @ context[1:] + word[0] + context[0] - target
    by_word, by_context = (weight * error * np.append(1, other[1:]) for other in (context, word))
    return float(weight * error**2 / 2), by_word, by_context


def train_cells(table: Floats, page: Cells) -> Tally:
    """Take a step in each direction of each cell of the page, one after another."""
    frozen, total = page.frozen.get("glove", ()), 0.0
    rows = table.reshape(len(table), -1, 2)
    for number, (pair, goal) in enumerate(zip(page.pairs.tolist(), page.goals, strict=True)):
        rate, both = page.rates[number // page.stripe], rows[pair]
        for first, second in ((0, 1), (1, 0)):
            word, context = both[first, :, 0], both[second, :, 1]
            loss, *gradients = loss_and_gradients(word[1:], context[1:], *goal)
            for values, gradient in zip((word, context), gradients, strict=True):
                values[0] += np.mean(gradient**2)
                values[1:] -= rate * gradient / np.sqrt(values[0])
            total += loss
        # On the diagonal the two copies of the row have taken the same step, which counts once.
        for slot, row in zip(pair, both, strict=True):
            if slot >= len(frozen) or not frozen[slot]:
                rows[slot] = row
    return Tally(0, 2 * len(page.pairs), total)
