"""Run a command and measure it from outside. Imports little: a child inherits its parent's peak."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

OOCW2V = [sys.executable, "-m", "oocw2v"]


class Measured(NamedTuple):
    seconds: float
    peak_mib: float
    written: int  # bytes given to write calls; 0 where the system does not tell
    output: str


def evict(folder: Path) -> None:
    """Push a folder's files out of the page cache, as a machine without spare RAM would."""
    for root, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError), Path(root, name).open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(
    command: list[object], *, env: dict[str, str] | None = None, evicting: Path | None = None
) -> Measured:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as messages:
        began = time.monotonic()
        child = subprocess.Popen(
            list(map(str, command)), stdout=out, stderr=messages, env=os.environ | (env or {})
        )
        written = 0
        if sys.platform == "linux":
            flags = os.WEXITED | os.WNOWAIT | (os.WNOHANG if evicting else 0)
            while not os.waitid(os.P_PID, child.pid, flags):
                assert evicting
                evict(evicting)
                time.sleep(0.5)
            with contextlib.suppress(OSError):
                written = int(Path(f"/proc/{child.pid}/io").read_text().split()[3])
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        messages.seek(0)
        if child.returncode:
            sys.exit(f"{command} ended with {child.returncode}:\n{messages.read()[-2000:]}")
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Measured(seconds, peak, written, out.read())
