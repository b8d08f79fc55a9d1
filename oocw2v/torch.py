"""A model as a trainable PyTorch embedding that stays on disk."""

import copy
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.budget import LEAST_TO_READ, Budget
from oocw2v.base.extras import require
from oocw2v.base.units import MIB
from oocw2v.model import Model
from oocw2v.options import checked
from oocw2v.store.overlay import Overlay

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch", "oocw2v.torch")

__all__ = ["Embedding"]

WORKING_BYTES = 64 * MIB  # of the budget, for batches and for the shard that a commit writes


class Embedding(torch.nn.Module):
    """Looks up rows like `torch.nn.Embedding(sparse=True)`, and is its own optimiser.

    The gradients of a backward pass are applied by `step`, or else by the next look-up.
    Changes reach the model only with `commit`.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        *,
        optimizer: str = "sgd",
        lr: float = 0.01,
        eps: float = 1e-10,
        freeze: bool = False,
        padding_idx: int | None = None,
        memory: str | int = "256M",
        scratch: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        self._base = copy.copy((model if isinstance(model, Model) else Model(model))._open)
        self.num_embeddings, self.embedding_dim = len(self._base.vectors), self._base.vectors.width
        self._adagrad = checked("optimizer", optimizer) == "adagrad"
        self.lr, self.eps, self.freeze = checked("lr", lr), eps, freeze
        self.padding_idx = padding_idx
        if padding_idx is not None:
            from_end = isinstance(padding_idx, int) and padding_idx < 0
            row = padding_idx + self.num_embeddings if from_end else padding_idx
            self.padding_idx = int(self._base.vectors.checked_rows(row))
        (budget := Budget(memory)).require(LEAST_TO_READ, "for a table")
        self._cache_bytes = budget.total - WORKING_BYTES
        self._folder = Path(scratch or self._base.store.root)
        self._overlay: Overlay | None = None
        self._gradients: list[tuple[Array, Array]] = []

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, {str(self._base.store.path)!r}"

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        self.step()
        ids = torch.as_tensor(ids)
        numbers = self._base.vectors.checked_rows(ids.cpu().numpy())
        rows, places = np.unique(numbers.reshape(-1), return_inverse=True)
        values = self._overlay.read(rows) if self._overlay else self._base.vectors.gather(rows)
        fetched = torch.from_numpy(values[:, : self.embedding_dim]).to(ids.device)
        if torch.is_grad_enabled() and not self.freeze:
            hook: Any = fetched.requires_grad_().register_hook
            hook(functools.partial(self._receive, rows))
        inside = torch.from_numpy(places).to(ids.device).view(ids.shape)
        return torch.nn.functional.embedding(inside, fetched)

    def _receive(self, rows: Array, gradient: torch.Tensor) -> None:
        self._gradients.append((rows, gradient.detach().cpu().numpy().copy()))

    def requires_grad_(self, requires_grad: bool = True) -> "Embedding":
        self.freeze = not requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients that have not been applied."""
        self._gradients.clear()

    def step(self) -> None:
        if not self._gradients:
            return
        named, parts = zip(*self._gradients, strict=True)
        self._gradients.clear()
        rows, places = np.unique(np.concatenate(named), return_inverse=True)
        gradients, dim = np.zeros((len(rows), self.embedding_dim), np.float32), self.embedding_dim
        for own, part in zip(np.split(places, np.cumsum([*map(len, named)])), parts, strict=False):
            gradients[own] += part
        gradients[rows == self.padding_idx] = 0
        if not self._overlay:
            self._overlay = Overlay(
                self._base, dim * self._adagrad, self._cache_bytes, self._folder
            )
        values = self._overlay.read(rows)
        if self._adagrad:
            values[:, dim:] += gradients**2
            gradients /= np.sqrt(values[:, dim:]) + np.float32(self.eps)
        values[:, :dim] -= np.float32(self.lr) * gradients
        self._overlay.write(rows, values)

    def commit(self) -> None:
        """Publish the changes as a new generation, which `oocw2v rollback` can undo."""
        self.step()
        if self._overlay:
            self._overlay.publish()
            self._base = self._overlay.base
