"""The calls of Linux and macOS."""

import contextlib
import ctypes
import errno
import fcntl
import functools
import mmap
import os
import re
import resource
import shlex
import shutil
import signal
import stat
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import psutil

from oocw2v.base.system.locks import try_lock

Result = TypeVar("Result")

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1
CUDA_DRIVER = "libcuda.so.1"
PROCESS = Path("/proc/self")  # macOS has none

# How a file system says that it does not offer an operation.
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY}

pread, preadv, pwrite = os.pread, os.preadv, os.pwrite
command_line = shlex.join


def peak_resident_bytes() -> int:
    """The most memory that this process has had resident."""
    with contextlib.suppress(OSError):  # on Linux, ru_maxrss inherits a large parent's size
        for line in (PROCESS / "status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def process_age() -> float:
    """Seconds since this process began, so that a time limit covers the interpreter's start."""
    try:  # psutil's is up to a second out on Linux
        ticks = int((PROCESS / "stat").read_text().rpartition(")")[2].split()[19])
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    except (OSError, AttributeError):
        age = time.time() - psutil.Process().create_time()
    return min(max(age, 0.0), 60.0)  # an `exec` keeps the age of the shell before it


def release_freed_memory() -> None:
    """The C library keeps freed memory resident until asked."""
    with contextlib.suppress(OSError, AttributeError):
        if sys.platform == "darwin":
            ctypes.CDLL(None).malloc_zone_pressure_relief(None, ctypes.c_size_t(0))
        else:
            ctypes.CDLL(None).malloc_trim(0)


def release_library(name: str) -> None:
    """Take an idle library's code out of the resident set. It comes back if it is used again."""
    for start, end in _unchanged_mappings(name):
        place, size = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
        ctypes.CDLL(None).madvise(place, size, mmap.MADV_DONTNEED)


@functools.cache
def _unchanged_mappings(name: str) -> list[tuple[int, int]]:
    """The read-only parts of the libraries `lib{name}*.so`, but for those that the loader wrote."""
    try:
        mappings = (PROCESS / "smaps").read_text(errors="replace")
    except OSError:
        return []
    heading = rf"\n(\w+)-(\w+) r-.p .*/lib{name}[^/\n]*\.so[.\d]*\n"
    figures = r"(?:\w+: .*\n)*?Anonymous: +(\d+) kB"
    found = re.findall(heading + figures, mappings, re.IGNORECASE)
    return [(int(start, 16), int(end, 16)) for start, end, changed in found if changed == "0"]


def share_one_heap() -> None:
    """glibc gives threads heaps of their own, whose freed ends it keeps even when asked."""
    m_arena_max = -8
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).mallopt(m_arena_max, 1)


def is_closed_pipe(error: BaseException) -> bool:
    """Whether a write failed because its reader has gone."""
    return isinstance(error, BrokenPipeError)


def change_time(path: str, status: os.stat_result) -> int:
    """When a file last changed. Unlike the time of modification, a copy does not keep it."""
    return status.st_ctime_ns


def favour_large_pages(mapped: mmap.mmap) -> None:
    """On Linux there are then far fewer pages to map."""
    with contextlib.suppress(OSError, AttributeError):
        mapped.madvise(mmap.MADV_HUGEPAGE)


def open_to_read(path: str | Path) -> int:
    """A descriptor for positioned reads. The file may be deleted meanwhile."""
    return os.open(path, os.O_RDONLY)


def open_to_write(path: str | Path) -> int:
    """A descriptor for positioned reads and writes. The file is made if it is missing."""
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)


def allow_holes(descriptor: int) -> None:
    """Let the parts of a file that are never written take no disk, as they do here anyway."""


def patiently(action: Callable[[], Result]) -> Result:
    """Open or rename a file that another process may be using. Here that never has to wait."""
    return action()


def delete(path: Path) -> bool:
    """Delete a file, if it is there. False if that must wait for those who have it open."""
    path.unlink(missing_ok=True)
    return True


def delete_unless_locked(path: Path) -> bool:
    """False if it is locked. Who locks it later must check that it is still there."""
    with path.open("r+b") as file:
        return try_lock(file.fileno(), shared=False) and delete(path)


def remove_temporary(folder: Path) -> None:
    """Remove a folder whose name is never used again, though its files may still be open."""
    shutil.rmtree(folder, ignore_errors=True)


def sync(path: Path) -> None:
    """Make a file's bytes, or a folder's names, survive a power cut."""
    descriptor = open_to_read(path)
    try:
        _flush(descriptor)
    finally:
        os.close(descriptor)


def _flush(descriptor: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # macOS, whose fsync leaves them in the drive's cache
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    try:
        os.fsync(descriptor)
    except OSError as error:
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        if not (is_folder and error.errno in _UNSUPPORTED):  # some mounts sync only files
            raise


def start_writeback(descriptor: int) -> None:
    """Have the disk begin on a finished file now, so that its fsync has less to wait for."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
