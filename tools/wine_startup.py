"""Where Wine differs from Windows in ways that decide a test, do as Microsoft documents.

platforms.py installs this as `sitecustomize` in Wine's Python.
"""

import ctypes
import time

MEM_RESET, PAGE_NOACCESS = 0x80000, 1


def coarse_time() -> float:
    """Windows' clock ticks 64 times a second, and Dask waits to read it twice alike."""
    return time.time_ns() // 15_625_000 / 64


def unlock_library(start: ctypes.c_void_p, _size: ctypes.c_size_t) -> None:
    """Windows takes all its pages out of the working set, and Wine none. This takes its code."""

    def field(offset: int) -> int:
        return ctypes.c_uint32.from_address(start.value + offset).value

    header = field(0x3C)
    size_of_code, base_of_code = field(header + 28), field(header + 44)
    code = ctypes.c_void_p(start.value + base_of_code), ctypes.c_size_t(size_of_code)
    ctypes.windll.kernel32.VirtualAlloc(*code, MEM_RESET, PAGE_NOACCESS)


time.time = coarse_time
ctypes.windll.kernel32.VirtualUnlock = unlock_library
