"""The calls of Windows. `posix` says what each is for.

Windows refuses to replace a file that is open, or to rename a folder above it. It can be deleted
only if it was opened to allow that and is not mapped, and its name may stay until it is closed.
"""

# ruff: noqa: E402
import sys

assert sys.platform == "win32"  # mypy reads no further on another system

import atexit
import contextlib
import ctypes
import errno
import functools
import gc
import mmap
import msvcrt
import os
import shutil
import signal
import stat
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import psutil
import pywintypes
import win32file
import win32process
import winerror

Result = TypeVar("Result")

STOP_SIGNALS = signal.SIGINT, signal.SIGBREAK  # no other program can send a SIGTERM
CUDA_DRIVER = "nvcuda.dll"
PATIENCE = 3.0  # seconds for a reader, a virus scanner or an indexer to close a file

_SHARE_ALL = win32file.FILE_SHARE_READ | win32file.FILE_SHARE_WRITE | win32file.FILE_SHARE_DELETE
_FSCTL_SET_SPARSE = 0x900C4
_MOST_AT_ONCE = 1 << 30  # a call's size has 32 bits

command_line = subprocess.list2cmdline
_unwanted: set[Path] = set()


class _ModuleInfo(ctypes.Structure):
    _fields_ = ("start", ctypes.c_void_p), ("size", ctypes.c_uint32), ("entry", ctypes.c_void_p)


def peak_resident_bytes() -> int:
    return int(psutil.Process().memory_info().peak_wset)


def process_age() -> float:
    return min(max(time.time() - psutil.Process().create_time(), 0.0), 60.0)


def release_freed_memory() -> None:
    """The heap gives large blocks back as they are freed."""


def release_library(name: str) -> None:
    """Unlocking pages that are not locked takes them out of the working set."""
    for start, size in _images(name):
        ctypes.windll.kernel32.VirtualUnlock(ctypes.c_void_p(start), ctypes.c_size_t(size))


@functools.cache
def _images(name: str) -> list[tuple[int, int]]:
    """Where the libraries `{name}*.dll` are loaded, and their sizes."""
    process, images = win32process.GetCurrentProcess(), []
    for module in win32process.EnumProcessModules(process):
        if Path(win32process.GetModuleFileNameEx(process, module)).name.lower().startswith(name):
            facts = _ModuleInfo()
            handles = ctypes.c_void_p(int(process)), ctypes.c_void_p(int(module))
            size = ctypes.sizeof(facts)
            ctypes.windll.psapi.GetModuleInformation(*handles, ctypes.byref(facts), size)
            images.append((facts.start, facts.size))
    return images


def share_one_heap() -> None:
    """Threads do already."""


def is_closed_pipe(error: BaseException) -> bool:
    """The C library says EINVAL of it. So does Python of a failing disk, with Windows' own code."""
    if type(error) is not OSError or error.winerror or error.filename:
        return isinstance(error, BrokenPipeError)
    return error.errno == errno.EINVAL and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)


def _os_error(error: pywintypes.error, path: str | None = None) -> OSError:
    """Of the subclass, and with the errno, that Python would have raised."""
    return OSError(0, error.strerror.rstrip("."), path, error.winerror)


def _open(path: str | Path, access: int, flags: int = 0, *, create: bool = False) -> int:
    """Unlike `os.open`, this is binary, and lets the file be deleted meanwhile."""
    how = win32file.OPEN_ALWAYS if create else win32file.OPEN_EXISTING
    name = os.fspath(path)
    try:
        handle = win32file.CreateFile(name, access, _SHARE_ALL, None, how, flags, None)
    except pywintypes.error as error:
        raise _os_error(error, name) from None
    return msvcrt.open_osfhandle(handle.Detach(), os.O_NOINHERIT)


def change_time(path: str, status: os.stat_result) -> int:
    """`st_ctime` is when the file was made, which overwriting it leaves as it was."""
    try:
        handle = win32file.CreateFile(path, 0, _SHARE_ALL, None, win32file.OPEN_EXISTING, 0, None)
        with contextlib.closing(handle):
            times = win32file.GetFileInformationByHandleEx(handle, win32file.FileBasicInfo)
    except pywintypes.error:
        return status.st_mtime_ns  # reading the file will say what is wrong
    return round(times["ChangeTime"].timestamp() * 1000)


def favour_large_pages(mapped: mmap.mmap) -> None:
    """A mapped file cannot have them."""


def open_to_read(path: str | Path) -> int:
    return _open(path, win32file.GENERIC_READ)


def open_to_write(path: str | Path) -> int:
    return _open(path, win32file.GENERIC_READ | win32file.GENERIC_WRITE, create=True)


def _at(offset: int) -> pywintypes.OVERLAPPEDType:
    """A position that goes with the call, so that threads can share a descriptor."""
    position = pywintypes.OVERLAPPED()
    position.OffsetHigh, position.Offset = divmod(int(offset), 1 << 32)
    return position


def preadv(descriptor: int, buffers: Sequence[memoryview | bytearray], offset: int) -> int:
    (buffer,), handle, position = buffers, msvcrt.get_osfhandle(descriptor), _at(offset)
    try:
        win32file.ReadFile(handle, memoryview(buffer)[:_MOST_AT_ONCE], position)
    except pywintypes.error as error:
        if error.winerror == winerror.ERROR_HANDLE_EOF:
            return 0
        raise _os_error(error) from None
    return int(position.InternalHigh)  # where the system counts the bytes moved


def pread(descriptor: int, size: int, offset: int) -> bytes:
    buffer = bytearray(size)
    count = preadv(descriptor, [buffer], offset)
    return bytes(memoryview(buffer)[:count])


def pwrite(descriptor: int, data: memoryview | bytes, offset: int) -> int:
    handle = msvcrt.get_osfhandle(descriptor)
    try:
        _, count = win32file.WriteFile(handle, memoryview(data)[:_MOST_AT_ONCE], _at(offset))
    except pywintypes.error as error:
        raise _os_error(error) from None
    return int(count)


def allow_holes(descriptor: int) -> None:
    with contextlib.suppress(pywintypes.error):  # FAT has none
        win32file.DeviceIoControl(msvcrt.get_osfhandle(descriptor), _FSCTL_SET_SPARSE, None, None)


def patiently(action: Callable[[], Result]) -> Result:
    """A file in use and a file that is forbidden give the same error."""
    deadline, pause = time.monotonic() + PATIENCE, 0.001
    while True:
        try:
            return action()
        except PermissionError as error:
            if time.monotonic() > deadline:
                error.strerror = "another program has it open, or access is denied"
                raise
        gc.collect()  # our own garbage may be what has it open
        time.sleep(pause)
        pause = min(2 * pause, 0.05)


def delete(path: Path) -> bool:
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        return False
    return True


def delete_unless_locked(path: Path) -> bool:
    """Whoever has it locked has it open."""
    return delete(path)


def remove_temporary(folder: Path) -> None:
    """Its files may close only after their owner has gone, so what is left is tried again."""
    _unwanted.add(folder)
    _remove_unwanted()


@atexit.register
def _remove_unwanted() -> None:
    for folder in _unwanted.copy():
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            _unwanted.discard(folder)


def _after_a_full_collection(phase: str, facts: dict[str, int]) -> None:
    if _unwanted and phase == "stop" and facts["generation"] == 2:
        _remove_unwanted()


gc.callbacks.append(_after_a_full_collection)


def sync(path: Path) -> None:
    """Only what is open for writing can be flushed."""
    if not path.is_dir():
        _flush(patiently(lambda: _open(path, win32file.GENERIC_WRITE)))
        return
    try:
        _flush(_open(path, win32file.GENERIC_WRITE, win32file.FILE_FLAG_BACKUP_SEMANTICS))
    except OSError as error:
        # The folder above a model may not be ours, and some file systems flush only files.
        if error.errno not in (errno.EACCES, errno.EBADF, errno.EINVAL):
            raise


def _flush(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def start_writeback(descriptor: int) -> None:
    """The cache manager begins within a second."""
