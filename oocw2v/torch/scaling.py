"""Takes part in mixed precision without being a parameter.

GradScaler unscales only the parameters of the optimisers that it is given, and offers no hook.
So its `scale` is wrapped, to note which scaler each backward pass comes from.
"""

import contextlib
import functools
import math
from typing import Any

import torch
from torch.amp.grad_scaler import GradScaler

_at_work: GradScaler | None = None


class StandIn:
    """As much of an optimiser as a scaler inspects: one parameter, with this gradient."""

    def __init__(self, gradient: float, device: torch.device) -> None:
        parameter = torch.zeros((), dtype=torch.float32, device=device)
        parameter.grad = torch.full_like(parameter, gradient)
        self.param_groups: list[dict[str, Any]] = [{"params": [parameter]}]


_OVERFLOWED: Any = StandIn(math.inf, torch.device("cpu"))


def scaler_at_work() -> GradScaler | None:
    """The scaler of the loss whose backward pass is running, if it has one."""
    return _at_work


def report_overflow(scaler: Any) -> None:
    """Have the scaler's next `update` lower the scale, though no parameter may have overflowed."""
    _OVERFLOWED.param_groups = StandIn(math.inf, scaler._scale.device).param_groups
    with contextlib.suppress(RuntimeError):  # it has been told since its last update
        scaler.unscale_(_OVERFLOWED)


def _begin_backward(scaler: GradScaler, _: torch.Tensor) -> None:
    global _at_work
    _at_work = scaler
    torch.autograd.Variable._execution_engine.queue_callback(_end_backward)


def _end_backward() -> None:
    global _at_work
    _at_work = None


def _watch(scaler: GradScaler, scaled: Any) -> Any:
    """Hook the tensors in what `scale` gives: a tensor, or any iterable of such."""
    if isinstance(scaled, torch.Tensor):
        if scaled.requires_grad:
            register_hook: Any = scaled.register_hook
            register_hook(functools.partial(_begin_backward, scaler))
        return scaled
    watched = (_watch(scaler, each) for each in scaled)
    return type(scaled)(watched) if isinstance(scaled, list | tuple) else watched


_plain_scale = GradScaler.scale


@functools.wraps(_plain_scale)
def _scale(self: GradScaler, outputs: Any) -> Any:
    scaled = _plain_scale(self, outputs)
    return _watch(self, scaled) if self.is_enabled() else scaled


GradScaler.scale = _scale  # type: ignore[method-assign]
