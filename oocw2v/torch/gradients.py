"""The gradients that a table has not applied yet, and when it should."""

import math
from typing import Any

import numpy as np
from torch.amp.grad_scaler import GradScaler
from torch.optim.optimizer import register_optimizer_step_post_hook

from oocw2v.base.arrays import Array, Floats
from oocw2v.torch import scaling

PATIENCE = 8  # backward passes, after which a program that steps nothing is taken not to mean to
MOST_PARTS = 64  # then they are summed, so that each row takes memory once

_optimiser_steps = 0  # of all the optimisers in the process


def _count_step(*_: object) -> None:
    global _optimiser_steps
    _optimiser_steps += 1


register_optimizer_step_post_hook(_count_step)


class Gradients:
    """Adds up like a parameter's `.grad`, with the scale of mixed precision taken out."""

    def __init__(self) -> None:
        self._parts: list[tuple[Array, Floats]] = []
        self._scaler: GradScaler | None = None
        self._scale = 1.0
        self._overflowed = False
        self._steps_seen = _optimiser_steps
        self._has_stepped = False  # the program, either this table or another optimiser
        self._passes = 0  # backward, since it last did
        self._is_new_pass = False
        self._patience: float = PATIENCE

    def __getstate__(self) -> dict[str, Any]:
        """A scaler belongs to the program, not to a copy of the table."""
        return vars(self) | {"_scaler": None}

    def add(self, rows: Array, values: Floats, scaler: GradScaler | None = None) -> None:
        """Take on the gradients of distinct rows, from a loss that `scaler` has scaled."""
        if self._is_empty():
            self._steps_seen = _optimiser_steps
        self._is_new_pass = True
        if scaler is not None:
            self._scaler, self._scale = scaler, scaler.get_scale()
            values = values / np.float32(self._scale)
            if not np.isfinite(values).all():
                scaling.report_overflow(scaler)
                self._overflowed = True
                return
        if len(rows):
            self._parts.append((rows, values))
        if len(self._parts) > MOST_PARTS:
            self._parts = [self._sum()]

    def expect_steps(self) -> None:
        """The program steps the table itself, so it may accumulate for as long as it likes."""
        self._patience = math.inf
        self._has_stepped = True

    def are_due(self, *, for_training: bool) -> bool:
        """Whether to apply them before the rows are read.

        A program need not step the table. Then they are due once it has stepped another
        optimiser. One that steps nothing cannot be told at first from one that accumulates;
        it shows itself by going on too long, or by reading its results.
        """
        if self._is_new_pass:
            self._passes += 1
            self._is_new_pass = False
        if self._is_empty():
            return False
        if self._steps_seen != _optimiser_steps or self._scaler_backed_off():
            self._patience = max(self._patience, 2 * self._passes)
            self._passes = 0
            self._has_stepped = True
            return True
        if not for_training and not self._has_stepped:
            return True
        return self._passes >= self._patience

    def take(self) -> tuple[Array, Floats] | None:
        """Clear them, and give their rows and sums; None if there is no step to take."""
        skipped = self._overflowed or self._scaler_backed_off()
        summed = self._sum() if self._parts and not skipped else None
        self.clear()
        return summed

    def clear(self) -> None:
        """Drop them."""
        self._parts, self._scaler, self._overflowed = [], None, False

    def _is_empty(self) -> bool:
        return not self._parts and not self._overflowed

    def _scaler_backed_off(self) -> bool:
        """It does so after a step that it had the optimisers skip."""
        return self._scaler is not None and self._scaler.get_scale() < self._scale

    def _sum(self) -> tuple[Array, Floats]:
        all_rows = np.unique(np.concatenate([rows for rows, _ in self._parts]))
        _, first_values = self._parts[0]
        sums = np.zeros((len(all_rows), first_values.shape[1]), np.float32)
        for rows, values in self._parts:
            sums[all_rows.searchsorted(rows)] += values
        return all_rows, sums
