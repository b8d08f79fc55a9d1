"""What the feeds share: passes over a corpus, and the habits of the frameworks."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from oocw2v.base.arrays import Array
from oocw2v.batches import workers
from oocw2v.errors import InputError

Batch = tuple[Array, ...]
Pass = Callable[[Any], Iterator[Callable[[], Batch]]]  # from an epoch; a batch is made on demand


class Batches:
    """Iterate for one pass. Every pass is the same, until `set_epoch` changes the draws."""

    def __init__(self, make_pass: Pass, prefetch: int, *, repeatable: bool) -> None:
        self._make_pass, self._prefetch, self._repeatable = make_pass, prefetch, repeatable
        self._epoch = workers.Epoch(0)
        self._spent = False
        _register_with_pytorch()

    def __setstate__(self, state: dict[str, Any]) -> None:
        _register_with_pytorch()  # a spawned worker's ChainDataset asks again
        vars(self).update(state)
        if not isinstance(state["_epoch"], workers.Epoch):  # pickled by the first release
            self._epoch = workers.Epoch(state["_epoch"])

    def __copy__(self) -> "Batches":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _epoch=workers.Epoch(self._epoch.text))
        return twin

    def set_epoch(self, epoch: int) -> None:
        """Choose the draws of the passes that follow, in a DataLoader's persistent workers too."""
        self._epoch.set(epoch)

    def __iter__(self) -> Iterator[Batch]:
        """One pass; in a DataLoader's worker, its share of one."""
        return self._one_pass(self._epoch.for_new_pass())

    def _one_pass(self, epoch: str) -> Iterator[Batch]:
        if self._spent:
            raise InputError(
                "this corpus can be read only once; for several passes give a list or a path"
            )
        self._spent = not self._repeatable
        makers = self._make_pass(epoch)
        if workers.is_worker():
            if not self._repeatable:
                raise InputError("workers cannot share a generator; give a list or a path")
            # Labels go with texts by position, so their corpus has to be read whole.
            is_labelled = getattr(self._make_pass, "labels", None) is not None
            makers = workers.share_of(makers, corpus_may_split=not is_labelled)
        batches = (make() for make in makers)
        if self._prefetch and not workers.is_worker():  # a DataLoader runs its workers ahead
            yield from _ahead(batches, self._prefetch)
        else:
            yield from batches

    def __call__(self) -> Iterator[Batch]:
        """As a Paddle-style reader."""
        return iter(self)


def _register_with_pytorch() -> None:
    data = sys.modules.get("torch.utils.data")
    if data:
        data.IterableDataset.register(Batches)


def _ahead(batches: Iterator[Batch], depth: int) -> Iterator[Batch]:
    thread = ThreadPoolExecutor(1, "oocw2v-prefetch")
    try:
        waiting = [thread.submit(next, batches, None) for _ in range(depth)]
        while (batch := waiting.pop(0).result()) is not None:
            waiting.append(thread.submit(next, batches, None))
            yield batch
    finally:
        thread.shutdown(cancel_futures=True)
