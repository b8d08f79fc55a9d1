"""Checkpoints: the state of an unfinished run, and the decision when to save it or stop."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from oocw2v.base.arrays import Ids
from oocw2v.base.disk import write_speed
from oocw2v.base.progress import Progress
from oocw2v.errors import Stopped
from oocw2v.options import Resources
from oocw2v.store.directory import Store
from oocw2v.store.records import Checkpoint

Part = TypeVar("Part")  # of a checkpoint: a dataclass, or anything else that JSON can hold

EXIT_SECONDS = 1.0  # allowed for recording the checkpoint and leaving
WORTH_SAVING = 10.0  # seconds of work that earn a checkpoint at the end of a stage
SAVING_RATIO = 5  # at least, of work to a slow checkpoint, so that a huge model still gets trained


@dataclass
class Control:
    """The caller's side of a run. A signal handler may set `stop_reason` at any moment."""

    progress: Progress = field(default_factory=Progress)
    started: float = field(default_factory=time.monotonic)
    stop_reason: str = ""
    admits: Callable[[str, int], bool] | None = None  # by key and count, in place of --min-count
    locked: Mapping[str, Ids] = field(default_factory=dict)  # by table, rows that stand still
    backend: str = ""  # the run fills in these
    pages: int = 0
    skipped_files: int = 0
    grown_files: int = 0


@dataclass
class _Steps:
    done: int = 0


class Journal:
    """Stages keep their cursors in `state` and their data in `work`; a checkpoint saves both.

    A stage changes them in steps, and calls `tick` between steps, where the two agree.
    """

    def __init__(
        self, store: Store, state: Checkpoint, resources: Resources, control: Control
    ) -> None:
        self.store, self.state, self.progress = store, state, control.progress
        self.resources, self.control = resources, control
        self._deadline = control.started + resources.max_time
        self._interval = resources.checkpoint_every
        self._saved = self._stepped = time.monotonic()
        self._longest_step = 0.0
        self._disk_speed = 0.0
        self._earlier_seconds = state.seconds
        self._stopping = ""
        self._began = time.monotonic()
        self.has_receipts = False  # for new work that no checkpoint has, and the next run will find
        self.work = store.workspace(state.files)

    def stage(self, name: str, kind: type[Part], run: Callable[[], Part]) -> Part:
        """Run a stage, or recall its result if an earlier process finished it."""
        if not self.has_result(name):
            self._longest_step = 0.0
            self.state.results[name] = run()
            if self.due() or time.monotonic() - self._saved > WORTH_SAVING:
                self.checkpoint()
        return self.result(name, kind)

    def once(self, name: str, run: Callable[[], None]) -> None:
        """A stage that has no result but its files."""
        self.stage(name, type(None), run)

    def has_result(self, name: str) -> bool:
        return name in self.state.results

    def result(self, name: str, kind: type[Part]) -> Part:
        return msgspec.convert(self.state.results[name], kind)

    def seconds(self) -> float:
        """Spent on the run, by this process and by those before it."""
        return round(self._earlier_seconds + time.monotonic() - self.control.started, 3)

    def steps(self, name: str, total: int, label: str) -> Iterator[int]:
        """The numbers below `total` that no checkpoint has got past."""
        cursor = self.cursor(f"{name}-steps", _Steps)
        for number in range(cursor.done, total):
            self.progress.update(label, number / total)
            yield number
            cursor.done = number + 1
            self.tick()

    def spans(self, name: str, total: int, step: int, label: str) -> Iterator[tuple[int, int]]:
        for number in self.steps(name, -(-total // step), label):
            yield number * step, min(total, (number + 1) * step)

    def cursor(self, name: str, kind: type[Part]) -> Part:
        """A stage's own part of the state, to change in place. It starts as `kind()`."""
        cursor = msgspec.convert(self.state.cursors.get(name, {}), kind)
        self.state.cursors[name] = cursor
        return cursor

    def tick(self) -> None:
        if self.due():
            self.checkpoint()

    def due(self, unsaved_bytes: int = 0) -> bool:
        """Whether to checkpoint now, given that doing so means writing this much."""
        now = time.monotonic()
        self._longest_step = max(self._longest_step * 0.9, now - self._stepped)
        self._stepped = now
        if self._deadline < math.inf:
            needed = 2 * self._longest_step + self._seconds_to_write(unsaved_bytes) + EXIT_SECONDS
            if now + needed >= self._deadline:
                self._stopping = "--max-time"
        self._stopping = self.control.stop_reason or self._stopping
        return self.stopping or now - self._saved >= self._interval

    @property
    def has_saved(self) -> bool:
        return self._saved > self._began

    @property
    def stopping(self) -> bool:
        return bool(self._stopping)

    def poll(self, save: Callable[[], None] = lambda: None) -> None:
        """Inside a long step: drop it rather than overrun, unless no run would ever get further.

        `save` may keep the steps before it.
        """
        has_advanced = self.has_saved or self.has_receipts
        late = has_advanced and time.monotonic() + EXIT_SECONDS > self._deadline
        if self.control.stop_reason or late:
            self._stopping = self.control.stop_reason or "--max-time"
            save()
            self._stop()

    def checkpoint(self, tidy: Callable[[], None] = lambda: None, *, may_stop: bool = True) -> None:
        """Record the state durably. `tidy` then deletes what only the last checkpoint needed."""
        self.work.sync()
        self.state.seconds = self.seconds()
        self.store.write_checkpoint(self.state)
        self.work.tidy()
        tidy()
        if (took := time.monotonic() - self._stepped) > WORTH_SAVING:
            self._interval = max(self._interval, SAVING_RATIO * took)
        self._saved = self._stepped = time.monotonic()
        if may_stop and self.stopping:
            self._stop()

    def _stop(self) -> None:
        raise Stopped(
            f"stopped at a checkpoint by {self._stopping}; to carry on, run the same command "
            f"again, or `oocw2v resume {self.store.path}`"
        )

    def _seconds_to_write(self, size: int) -> float:
        if size and not self._disk_speed:
            self._disk_speed = write_speed(self.store.work)
        # Disks slow down under a long write, and rows must be gathered and summed as well.
        return 2 * size / min(self._disk_speed, 1e9) if size else 0.0


class Unsaved(Journal):
    """For work that is repeated, not resumed: an import, or a cluster worker's share."""

    def due(self, unsaved_bytes: int = 0) -> bool:
        return False

    def checkpoint(self, tidy: Callable[[], None] = lambda: None, *, may_stop: bool = True) -> None:
        tidy()
