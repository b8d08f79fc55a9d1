"""A model as a trainable PyTorch embedding that stays on disk."""

import copy
import functools
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.base.budget import LEAST_TO_READ, Budget
from oocw2v.base.extras import require
from oocw2v.base.progress import Progress
from oocw2v.base.units import MIB
from oocw2v.errors import SettingsError
from oocw2v.model import Model
from oocw2v.options import checked
from oocw2v.search.building import followed_at_once
from oocw2v.store.compact import refuse_training
from oocw2v.store.overlay import Overlay
from oocw2v.vectors import Vectors

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch", "oocw2v.torch")

from oocw2v.torch import identity, scaling
from oocw2v.torch.gradients import Gradients

__all__ = ["Embedding"]

WORKING_BYTES = 64 * MIB  # of the budget, for batches and for the shard that a commit writes
IDENTITY = "identity"  # the table's one entry in a state_dict

# DataParallel looks up, and autograd hands gradients back, on a thread for each device.
_one_thread = threading.RLock()


class Embedding(torch.nn.Module):
    """Looks up rows like `torch.nn.Embedding.from_pretrained`, and is its own sparse optimiser.

    Gradients add up until `step`, or until another optimiser has stepped. Changes reach the
    model only with `commit`. A `state_dict` holds the identity of the vectors, not the vectors.

    Args:
        model: A model, its directory, or its `documents`.
        optimizer: "sgd" or "adagrad".
        lr: The learning rate. It is an attribute, and may be changed between steps.
        eps: Added to AdaGrad's denominator.
        freeze: Whether the rows stay as they are.
        padding_idx: A row that keeps its stored value and takes no gradient.
        memory: The bound on what the table adds to the process.
        scratch: The folder for changed rows that do not fit in memory; by default the model's.
    """

    def __init__(
        self,
        model: Vectors | str | os.PathLike[str],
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
        if not isinstance(model, Vectors):
            model = Model(model)
        self._base = copy.copy(model._open)
        self.num_embeddings = len(self._base.vectors)
        self.embedding_dim = self._base.vectors.width
        self._adagrad = checked("optimizer", optimizer) == "adagrad"
        self.lr, self.eps, self.freeze = checked("lr", lr), eps, freeze
        self.padding_idx = None if padding_idx is None else self._row_counted_from(padding_idx)
        budget = Budget(memory)
        budget.require(LEAST_TO_READ, "for a table")
        self._cache_bytes = budget.total - WORKING_BYTES
        self._folder = Path(scratch or self._base.store.root)
        self._overlay: Overlay | None = None
        self._begin()

    def _begin(self) -> None:
        self._waiting = Gradients()
        self._mark: str | None = None  # of the changes since the last commit
        self._dtype = torch.float32  # of what it gives; the rows stay in float32
        self._lookup_device = torch.device("cpu")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_gradients" in state:  # pickled by the first release
            self._begin()
            for rows, values in vars(self).pop("_gradients"):
                self._waiting.add(rows, values)

    def _row_counted_from(self, index: int) -> int:
        """A negative index counts from the end."""
        number = np.asarray(index)
        if number.dtype.kind == "i" and -self.num_embeddings <= number < 0:
            index = index + self.num_embeddings
        return int(self._base.vectors.checked_rows(index))

    def extra_repr(self) -> str:
        """The table's shape and its model, for `repr`."""
        return f"{self.num_embeddings}, {self.embedding_dim}, {str(self._base.store.path)!r}"

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """The rows that `ids` name, on the device of `ids`, with one more dimension."""
        look_up: Any = self._look_up
        if torch.compiler.is_compiling():  # reading the disk cannot be traced
            look_up = torch.compiler.disable(look_up)  # type: ignore[no-untyped-call]
        found: torch.Tensor = look_up(ids)
        return found

    def _look_up(self, ids: torch.Tensor) -> torch.Tensor:
        ids = torch.as_tensor(ids)
        numbers = self._base.vectors.checked_rows(ids.cpu().numpy())
        rows, places = np.unique(numbers.reshape(-1), return_inverse=True)
        with _one_thread:
            self._step_if_due(for_training=torch.is_grad_enabled())
            values = self._read(rows)
        fetched = torch.from_numpy(values[:, : self.embedding_dim]).to(ids.device)
        if torch.is_grad_enabled() and not self.freeze:
            _refuse_several_processes()
            refuse_training(self._base.generation, self._base.store.path, "; or pass freeze=True")
            self._lookup_device = ids.device
            register_hook: Any = fetched.requires_grad_().register_hook
            register_hook(functools.partial(self._receive, rows))
        inside = torch.from_numpy(places).to(ids.device).view(ids.shape)
        return torch.nn.functional.embedding(inside, fetched).to(self._dtype)

    def _read(self, rows: Array) -> Floats:
        return self._overlay.read(rows) if self._overlay else self._base.vectors.gather(rows)

    def _receive(self, rows: Array, gradient: torch.Tensor) -> None:
        trained = rows != self.padding_idx
        values = gradient.detach().cpu().numpy()[trained]
        with _one_thread:
            self._waiting.add(rows[trained], values, scaling.scaler_at_work())

    def requires_grad_(self, requires_grad: bool = True) -> "Embedding":
        """Thaw or freeze the table. The same call on a parent module does not reach it."""
        self.freeze = not requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients that have not been applied."""
        self._waiting.clear()

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        """What `GradScaler.step(table)` asks of an optimiser. It holds none of the rows."""
        return scaling.StandIn(0.0, self._lookup_device).param_groups

    def step(self) -> None:
        """Apply the gradients that have added up since the last step, and clear them."""
        with _one_thread:
            self._waiting.expect_steps()
            self._apply_gradients()

    def _step_if_due(self, *, for_training: bool) -> None:
        if self._waiting.are_due(for_training=for_training):
            self._apply_gradients()

    def _apply_gradients(self) -> None:
        summed = self._waiting.take()
        if summed is None:
            return
        rows, gradients = summed
        dim = self.embedding_dim
        if not self._overlay:
            squares = dim if self._adagrad else 0
            self._overlay = Overlay(self._base, squares, self._cache_bytes, self._folder)
        values = self._overlay.read(rows)
        if self._adagrad:
            values[:, dim:] += gradients**2
            gradients /= np.sqrt(values[:, dim:]) + np.float32(self.eps)
        values[:, :dim] -= np.float32(self.lr) * gradients
        self._overlay.write(rows, values)
        self._mark = identity.after_change(self._base, self._mark, rows, values)

    def commit(self) -> None:
        """Step, and publish the changes as a new generation, which `oocw2v rollback` can undo."""
        with _one_thread:
            self._apply_gradients()
            if self._overlay and self._mark:
                self._overlay.publish(self._mark, followed_at_once)
                self._base, self._mark = self._overlay.base, None
                self._base.store.tidy()  # of files that a merge replaced, and only this held

    # How torch.nn.Module converts, replicates, saves and loads a module.

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        self._dtype = fn(torch.empty(0, dtype=self._dtype)).dtype
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]

    def _replicate_for_data_parallel(self) -> "Embedding":
        return self  # it serves any device, and a replica's changes would be thrown away

    def _identity(self) -> torch.Tensor:
        with _one_thread:
            self._step_if_due(for_training=False)
            return identity.of(self._base, self._mark)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + IDENTITY] = self._identity()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        key, path, errors = prefix + IDENTITY, self._base.store.path, rest[-1]
        if key not in state_dict:
            Progress().warn(f"the state has no {key!r}, so the vectors of {path} go unchecked")
        elif not identity.same(state_dict[key], self._identity()):
            errors.append(
                f"the state was saved with other vectors than this table of {path} has, and it "
                "holds only their identity. Call commit() when you save a state, and open the "
                f"model as it was then; or delete {key!r} from the state to keep these vectors"
            )
        others = {name: value for name, value in state_dict.items() if name != key}
        super()._load_from_state_dict(others, prefix, *rest)


def _refuse_several_processes() -> None:
    group = torch.distributed
    if group.is_available() and group.is_initialized() and group.get_world_size() > 1:
        raise SettingsError(
            "this table cannot be trained by several processes: DistributedDataParallel averages "
            "only the gradients of parameters, so each rank would learn other vectors. Pass "
            "freeze=True, or train in one process"
        )
