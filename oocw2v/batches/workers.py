"""Sharing a pass among the worker processes of PyTorch's DataLoader. Nothing here imports it."""

import contextlib
import multiprocessing.context
import multiprocessing.sharedctypes
import os
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")

_EPOCH_BYTES = 128
_WORKER_MODULE = "torch.utils.data._utils.worker"  # has the value that `get_worker_info` gives


def is_worker() -> bool:
    """Whether this process is a DataLoader's worker."""
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


class Epoch:
    """A feed's epoch, as the text that seeds its draws.

    A worker has a copy of the feed from when it began. A persistent one finds the epoch of each
    later pass in shared memory.
    """

    def __init__(self, epoch: object, shared: Any = None) -> None:
        self.text = str(epoch)
        self._shared = shared
        self._owner: int | None = None  # the process that may write to `_shared`
        self._has_begun_in: int | None = None
        if shared is None:
            self.set(epoch)

    def set(self, epoch: object) -> None:
        """Change it here and in the workers that this process has started."""
        self.text = str(epoch)
        if self._owner != os.getpid():
            self._owner, self._shared = os.getpid(), None
            with contextlib.suppress(OSError):  # without shared memory there are no workers either
                self._shared = multiprocessing.sharedctypes.RawArray("c", _EPOCH_BYTES)
        if self._shared is not None:
            self._shared.value = self.text.encode()[:_EPOCH_BYTES]

    def for_new_pass(self) -> str:
        """The epoch of a pass that begins now."""
        is_later_pass = self._has_begun_in == os.getpid()
        if is_later_pass and is_worker() and self._shared is not None:
            self.text = self._shared.value.decode(errors="ignore")
        self._has_begun_in = os.getpid()
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a process that is being started shares the memory; other copies are their own."""
        is_for_a_child = multiprocessing.context.get_spawning_popen() is not None
        return Epoch, (self.text, self._shared if is_for_a_child else None)


class _Offer:
    """Stands in for PyTorch's WorkerInfo while a corpus is read, to learn if it splits itself.

    Once the offer is closed, the corpus is told that this is the only worker.
    """

    def __init__(self, worker: Any, is_open: bool) -> None:
        self._worker = worker
        self.is_open = is_open
        self.is_taken = False

    def __getattr__(self, name: str) -> Any:
        if name in ("id", "num_workers"):
            if not self.is_open:
                return 0 if name == "id" else 1
            self.is_taken = True
        return getattr(self._worker, name)

    @contextlib.contextmanager
    def made(self) -> Iterator[None]:
        module: Any = sys.modules[_WORKER_MODULE]
        module._worker_info = self
        try:
            yield
        finally:
            module._worker_info = self._worker


def share_of(items: Iterator[Item], *, corpus_may_split: bool) -> Iterator[Item]:
    """This worker's share of the items that it makes from a corpus.

    A corpus that asks which worker it is in has split itself, and all its items are ours.
    Any other gives each worker the same items, and the workers take them in turn.
    """
    worker = sys.modules["torch.utils.data"].get_worker_info()
    offer = _Offer(worker, corpus_may_split)
    number = 0
    while True:
        with offer.made():
            item = next(items, None)
        if item is None:
            return
        offer.is_open = offer.is_taken
        if offer.is_taken or number % worker.num_workers == worker.id:
            yield item
        number += 1
