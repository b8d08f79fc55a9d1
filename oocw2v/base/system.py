"""Everything that depends on the operating system. Linux and macOS are supported."""

import contextlib
import ctypes
import fcntl
import math
import os
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def peak_resident_bytes() -> int:
    with contextlib.suppress(OSError):  # on Linux, ru_maxrss inherits a large parent's size
        for line in Path("/proc/self/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def process_age() -> float:
    """Seconds since this process began, so that a time limit covers the interpreter's start."""
    with contextlib.suppress(OSError, AttributeError):  # psutil's is up to a second out on Linux
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
        return min(max(age, 0.0), 60.0)  # an `exec` keeps the age of the shell before it
    return 0.0


def release_freed_memory() -> None:
    """glibc keeps freed memory resident until asked."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def _cgroup_settings(controller: str, name: str) -> Iterator[list[str]]:
    """A setting of this process's control group and of each group above it, v1 or v2."""
    try:
        memberships = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                with contextlib.suppress(OSError):
                    yield Path("/sys/fs/cgroup", controllers, level, name).read_text().split()


def available_memory() -> int:
    limits = [
        int(value[0])
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
        for value in _cgroup_settings("memory", name)
        if value[0].isdigit()
    ]
    return min([int(psutil.virtual_memory().available), *limits])


def usable_cpus() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    old_style = zip(
        _cgroup_settings("cpu", "cpu.cfs_quota_us"),
        _cgroup_settings("cpu", "cpu.cfs_period_us"),
        strict=False,
    )
    quotas = [*_cgroup_settings("cpu", "cpu.max"), *(a + b for a, b in old_style)]
    shares = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return min([cpus or 1, *shares])


def try_lock(descriptor: int, *, shared: bool) -> bool:
    """Lock until the descriptor closes, which a dying process does too. False if it is held."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # some cluster file systems are mounted without locks; working beats refusing
    return True


def start_writeback(descriptor: int) -> None:
    """Have the disk begin on a finished file now, so that its fsync has less to wait for."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
