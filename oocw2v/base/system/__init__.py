"""Everything that depends on the operating system: Linux, macOS or Windows.

What needs other calls on Windows is in `posix` and in `windows`, under the same names.
"""

import contextlib
import math
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import psutil

from oocw2v.base.system.locks import sole_lock as sole_lock
from oocw2v.base.system.locks import try_lock as try_lock

if sys.platform == "win32":
    from oocw2v.base.system.windows import *  # noqa: F403
else:
    from oocw2v.base.system.posix import *  # noqa: F403

MEMBERSHIPS = Path("/proc/self/cgroup")
CONTROL_GROUPS = Path("/sys/fs/cgroup")


def resident_bytes() -> int:
    """The memory that this process has resident now."""
    return int(psutil.Process().memory_info().rss)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of each group above it, v1 or v2."""
    for membership in _read(MEMBERSHIPS).splitlines():
        _, controllers, path = membership.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                yield CONTROL_GROUPS / controllers / level


def _read(path: Path) -> str:
    """A file of the kernel's; empty where this system has none."""
    try:
        return path.read_text("utf-8", "replace").strip()
    except OSError:
        return ""


def _memory_in_use(group: Path) -> int:
    """What a control group uses, less the caches that the kernel would give up for us."""
    charged = _read(group / "memory.current") or _read(group / "memory.usage_in_bytes")
    figures = dict(line.split() for line in _read(group / "memory.stat").splitlines())
    if "total_inactive_file" in figures:  # v1, where the plain names leave out the groups below
        caches = ["total_active_file", "total_inactive_file"]
    else:
        caches = ["active_file", "inactive_file", "slab_reclaimable"]
    reclaimable = sum(int(figures.get(name, 0)) for name in caches)
    return max(0, int(charged or 0) - reclaimable)


def available_memory() -> int:
    """The bytes that this process could still take, on the machine and in its container."""
    available = int(psutil.virtual_memory().available)
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limit = _read(group / name)
            if limit.isdigit():
                available = min(available, int(limit) - _memory_in_use(group))
    return max(0, available)


def usable_cpus() -> int:
    """How many processors this process may keep busy."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cpus = cpus or 1
    for group in _control_groups("cpu"):
        quota, _, period = _read(group / "cpu.max").partition(" ")
        if not quota:  # v1
            quota, period = _read(group / "cpu.cfs_quota_us"), _read(group / "cpu.cfs_period_us")
        if quota.isdigit() and period.isdigit():
            cpus = min(cpus, math.ceil(int(quota) / int(period)))
    return cpus


def free_disk_bytes(folder: Path) -> int:
    """The room on a folder's disk; without limit where the file system does not tell."""
    try:
        usage = shutil.disk_usage(folder)
    except OSError:
        return sys.maxsize
    if usage.total == 0 and usage.free == 0:  # the answer of a FUSE mount that keeps no count
        return sys.maxsize
    return usage.free


def portable(path: str | os.PathLike[str]) -> str:
    """With slashes, which every system reads, so that a name is the same key on each."""
    return os.fspath(path).replace(os.sep, "/")


def can_seek(file: IO[bytes]) -> bool:
    """On Windows a pipe says that it can, and then stays where it is."""
    with contextlib.suppress(OSError):  # it may have no descriptor
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return False
    return file.seekable()


def is_same(one: Path, other: Path) -> bool:
    """Whether both exist, and are one file or folder."""
    try:
        first, second = one.stat(), other.stat()
    except OSError:
        return False
    if not first.st_ino:  # as for everything on some of Windows' network and cloud drives
        return one.resolve() == other.resolve()
    return os.path.samestat(first, second)
