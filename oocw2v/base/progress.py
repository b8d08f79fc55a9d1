"""Telling the user how a run is going."""

import logging
import sys
import time

from oocw2v.base.units import show_duration

_log = logging.getLogger("oocw2v")


class Progress:
    """Shows nothing, and passes messages to `logging`."""

    def update(self, stage: str, share: float | None, tokens: int = 0, loss: float = 0) -> None:
        """`share` of the stage is done, if that is known, and `tokens` have gone through it."""

    def say(self, message: str) -> None:
        _log.info(message)

    def warn(self, message: str) -> None:
        _log.warning(message)

    def close(self) -> None:
        pass


class Lines(Progress):
    """Plain lines on standard error, ever further apart so that a long job's log stays short."""

    def __init__(self) -> None:
        self._stage = ""
        self._first = (0.0, 0.0, 0)
        self._next_line = 0.0

    def update(self, stage: str, share: float | None, tokens: int = 0, loss: float = 0) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._first, self._next_line = stage, (now, share or 0, tokens), now
        began, first_share, first_tokens = self._first
        details = []
        if tokens > first_tokens:
            details.append(f"{(tokens - first_tokens) / (now - began) / 1e6:.2f}M tokens/s")
        if loss:
            details.append(f"loss {loss:.4f}")
        if share and first_share < share < 1:
            left = (now - began) * (1 - share) / (share - first_share)
            details.append(f"{show_duration(left)} left")
        self._show(share, ", ".join(details), now, now - began)

    def _show(self, share: float | None, details: str, now: float, elapsed: float) -> None:
        if now >= self._next_line:
            self._next_line = now + min(max(2, elapsed / 2), 120)
            percent = f" {share:.0%}" if share else ""
            self.say(f"{self._stage}{percent}{': ' if details else ''}{details}")

    def say(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.say(f"warning: {message}")


class Bar(Lines):
    """One live bar, for a terminal."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(24),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[details]}"),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=1, details="")

    def _show(self, share: float | None, details: str, now: float, elapsed: float) -> None:
        self._bar.start()
        self._bar.update(self._task, description=self._stage, completed=share or 0, details=details)

    def say(self, message: str) -> None:
        self._bar.console.print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


def for_user(shown: bool) -> Progress:
    if not shown:
        return Progress()
    return Bar() if sys.stderr.isatty() else Lines()
