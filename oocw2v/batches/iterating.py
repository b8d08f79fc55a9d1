"""What the feeds share: passes over a corpus, and the habits of the frameworks."""

import itertools
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from oocw2v.base.arrays import Array
from oocw2v.errors import InputError

Batch = tuple[Array, ...]
Pass = Callable[[int], Iterator[Callable[[], Batch]]]  # from an epoch; a batch is made on demand


class Batches:
    """Iterate for one pass. Every pass is the same, until `set_epoch` changes the draws."""

    def __init__(self, make_pass: Pass, prefetch: int, *, repeatable: bool) -> None:
        self._make_pass, self._prefetch, self._repeatable = make_pass, prefetch, repeatable
        self._epoch, self._spent = 0, False
        if data := sys.modules.get("torch.utils.data"):
            data.IterableDataset.register(Batches)

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[Batch]:
        if self._spent:
            raise InputError(
                "this corpus can be read only once; for several passes give a list or a path"
            )
        self._spent = not self._repeatable
        makers = self._make_pass(self._epoch)
        data: Any = sys.modules.get("torch.utils.data")
        if data and (worker := data.get_worker_info()):
            if not self._repeatable:
                raise InputError("workers cannot share a generator; give a list or a path")
            makers = itertools.islice(makers, worker.id, None, worker.num_workers)
        batches = (make() for make in makers)
        yield from _ahead(batches, self._prefetch) if self._prefetch else batches

    def __call__(self) -> Iterator[Batch]:
        """As a Paddle-style reader."""
        return iter(self)


def _ahead(batches: Iterator[Batch], depth: int) -> Iterator[Batch]:
    thread = ThreadPoolExecutor(1, "oocw2v-prefetch")
    try:
        waiting = [thread.submit(next, batches, None) for _ in range(depth)]
        while (batch := waiting.pop(0).result()) is not None:
            waiting.append(thread.submit(next, batches, None))
            yield batch
    finally:
        thread.shutdown(cancel_futures=True)
