"""Compile functions with numba, with a disk cache where one can be kept."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def reads(dtype: str, dimensions: int = 1, layout: str = "C") -> Any:
    """The type of an array argument that is only read; writable arrays match it too."""
    return numba.types.Array(getattr(numba, dtype), dimensions, layout, readonly=True)


def writes(dtype: str, dimensions: int = 1, layout: str = "C") -> Any:
    return numba.types.Array(getattr(numba, dtype), dimensions, layout)


INT = numba.int64
FLOAT = numba.float64


def compiled(*arguments: Any) -> Callable[[Function], Function]:
    """Compile now, for these argument types alone, releasing the GIL.

    A lazy compile could strike when the pages have already filled the memory budget.
    The function may not allocate: leaving out numba's allocator halves the compile time.
    """
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

    def decorate(function: Function) -> Function:
        # numba raises if no cache folder is writable, or the disk is full, or an entry is cut.
        with contextlib.suppress(Exception):
            return cast(Function, numba.njit([arguments], cache=True, **options)(function))
        return cast(Function, numba.njit([arguments], **options)(function))

    return decorate


def helper(function: Function) -> Function:
    """A function for compiled code to call; LLVM inlines it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", **options)(function))
