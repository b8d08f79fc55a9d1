"""One call on a cluster, seen through to its end whichever workers come and go."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

POLL_SECONDS = 0.2
FETCH_SECONDS = 5


class Task:
    """Begins at once, on the worker at `address` if that is still there."""

    def __init__(self, client: Any, call: Callable[[], Any], address: str) -> None:
        self._client, self._call = client, call
        self._submit(address)

    def _submit(self, address: str) -> None:
        self._address = address
        self._future = self._client.submit(
            self._call, workers=[address], allow_other_workers=True, pure=False
        )

    def wait(self, meanwhile: Callable[[], None]) -> None:
        """Until it has ended, well or not."""
        while not self._future.done():
            with contextlib.suppress(TimeoutError):
                self._future.exception(timeout=POLL_SECONDS)
            meanwhile()
            self._move_if_stranded()

    def result(self, meanwhile: Callable[[], None]) -> Any:
        """A result that is lost with its worker is made again, and must be waited for anew."""
        while True:
            try:
                return self._future.result(timeout=FETCH_SECONDS)
            except TimeoutError:
                if self._future.status == "error":  # the task's own
                    raise
            self.wait(meanwhile)

    def _move_if_stranded(self) -> None:
        """If its worker went when there was no other, Dask never gives it to a later one."""
        if self._future.done():
            return
        running: dict[str, list[str]] = self._client.processing()
        is_running = self._future.key in itertools.chain(*running.values())
        if running and self._address not in running and not is_running:
            self.release()
            self._submit(min(running, key=lambda address: len(running[address])))

    def release(self) -> None:
        self._future.release()
