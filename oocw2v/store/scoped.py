"""A journal within a journal, so that a run can go through the same stages a second time."""

from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from oocw2v.base.disk import DiskArray
from oocw2v.base.workspace import Workspace
from oocw2v.store.journal import Journal, Part


class ScopedWork(Workspace):
    """The arrays of a workspace whose names begin with `prefix`."""

    def __init__(self, outer: Workspace, prefix: str) -> None:
        self._outer, self._prefix, self.folder = outer, prefix, outer.folder

    def array(self, name: str, dtype: DTypeLike) -> DiskArray:
        return self._outer.array(self._prefix + name, dtype)

    def discard(self, prefix: str) -> None:
        self._outer.discard(self._prefix + prefix)


class Scoped(Journal):
    """Its stages, cursors and arrays have `prefix` before their names. All else is shared."""

    def __init__(self, outer: Journal, prefix: str) -> None:
        self._outer, self._prefix = outer, prefix
        self.work = ScopedWork(outer.work, prefix)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._outer, name)

    def stage(self, name: str, kind: type[Part], run: Callable[[], Part]) -> Part:
        return self._outer.stage(self._prefix + name, kind, run)

    def has_result(self, name: str) -> bool:
        return self._outer.has_result(self._prefix + name)

    def result(self, name: str, kind: type[Part]) -> Part:
        return self._outer.result(self._prefix + name, kind)

    def cursor(self, name: str, kind: type[Part]) -> Part:
        return self._outer.cursor(self._prefix + name, kind)

    # The outer journal keeps the time, and decides when to save or to stop.

    def due(self, unsaved_bytes: int = 0) -> bool:
        return self._outer.due(unsaved_bytes)

    def poll(self, save: Callable[[], None] = lambda: None) -> None:
        self._outer.poll(save)

    def checkpoint(self, tidy: Callable[[], None] = lambda: None, *, may_stop: bool = True) -> None:
        self._outer.checkpoint(tidy, may_stop=may_stop)
