"""Telling the user how a run is going."""

import builtins
import logging
import sys
import time

from oocw2v import errors
from oocw2v.base import terminal
from oocw2v.base.units import show_duration

_log = logging.getLogger("oocw2v")


class Progress:
    """Passes everything to `logging`, ever more rarely so that a long job's log stays short."""

    def __init__(self) -> None:
        self._stage = ""
        self._began = self._next_line = 0.0
        self._first_share, self._first_tokens = 0.0, 0  # a resumed stage does not begin at 0

    def update(
        self, stage: str, share: float | None, tokens: int = 0, loss: float = 0, epochs: int = 0
    ) -> None:
        """`share` of the stage is done, if that is known, and `tokens` have gone through it.

        `epochs` is the number of passes that the whole stage makes.
        """
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._began, self._next_line = stage, now, now
            self._first_share, self._first_tokens = share or 0, tokens
        elapsed, details = now - self._began, []
        if share and epochs:
            epoch = 1 + int(share * epochs - 1e-9)  # the end of an epoch belongs to it
            details.append(f"epoch {epoch}/{epochs}")
        if tokens > self._first_tokens and elapsed:
            details.append(f"{(tokens - self._first_tokens) / elapsed / 1e6:.2f}M tokens/s")
        if loss:
            details.append(f"loss {loss:.4f}")
        if share and self._first_share < share < 1:
            left = elapsed * (1 - share) / (share - self._first_share)
            details.append(f"{show_duration(left)} left")
        self._show(share, ", ".join(details), now)

    def say(self, message: str) -> None:
        """Something that the user may like to know."""
        self._write(errors.reword(message), logging.INFO)

    def warn(self, message: str) -> None:
        """Something that the user should know."""
        self._write(errors.reword(message), logging.WARNING)

    def close(self) -> None:
        """Take any bar off the screen."""

    def _show(self, share: float | None, details: str, now: float) -> None:
        if now >= self._next_line:
            self._next_line = now + min(max(2, (now - self._began) / 2), 120)
            line = f"{self._stage} {share:.0%}" if share else self._stage
            self._step(f"{line}: {details}" if details else line)

    def _step(self, line: str) -> None:
        self.say(line)

    def _write(self, message: str, level: int) -> None:
        _log.log(level, terminal.escaped(message))  # a record may end up on a terminal


class Lines(Progress):
    """Plain lines on standard error, for a log file. Those about progress end with the time.

    They begin with the stage, which scripts wait for.
    """

    def _step(self, line: str) -> None:
        self.say(f"{line} [{time.strftime('%Y-%m-%d %H:%M:%S')}]")

    def _write(self, message: str, level: int) -> None:
        self._print(f"warning: {message}" if level == logging.WARNING else message)

    def _print(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)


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
            console=Console(file=terminal.unguarded(sys.stderr)),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=1, details="")

    def _show(self, share: float | None, details: str, now: float) -> None:
        self._bar.start()
        self._bar.update(self._task, description=self._stage, completed=share or 0, details=details)

    def _print(self, line: str) -> None:
        self._bar.console.out(terminal.escaped(line), highlight=False)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


class NotebookBar(Lines):
    """One bar, redrawn after a carriage return. Any notebook shows that, with no widget library."""

    def __init__(self) -> None:
        super().__init__()
        self._drawn = ""

    def _show(self, share: float | None, details: str, now: float) -> None:
        if now >= self._next_line or share == 1:
            self._next_line = now + 0.25
            filled = "█" * int(24 * (share or 0))
            self._draw(f"{self._stage} {filled:░<24} {share or 0:4.0%} {details}")

    def _draw(self, bar: str) -> None:
        print(f"\r{bar:<{len(self._drawn)}}", end="", file=sys.stderr, flush=True)
        self._drawn = bar

    def _print(self, line: str) -> None:
        """The message takes the bar's place, and the next bar comes below it."""
        self._draw(terminal.escaped(line))
        print(file=sys.stderr, flush=True)
        self._drawn = ""

    def close(self) -> None:
        """A stage may end between two updates, so its last bar would mislead."""
        if self._drawn:
            self._draw("")
            self._draw("")  # back to the start of the line


def _in_notebook() -> bool:
    if not hasattr(builtins, "get_ipython"):
        return False
    from rich.console import Console

    return Console().is_jupyter


def for_user(shown: bool) -> Progress:
    """The kind that suits where standard error leads."""
    if not shown:
        return Progress()
    if _in_notebook():
        return NotebookBar()
    return Bar() if sys.stderr.isatty() else Lines()
