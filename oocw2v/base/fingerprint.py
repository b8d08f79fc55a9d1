"""A digest of a function and of everything that it refers to, in whatever file.

It reads the code as it is loaded, since the files may have been upgraded since the import.
"""

import inspect
import sys
from types import CodeType, FunctionType, ModuleType

import numpy as np
import xxhash

# What comes from these is known by its name alone. The caller adds their versions.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_PLAIN = {bool, bytes, float, int, str, type(None)}


def fingerprint(*values: object) -> str:
    """16 hex digits, the same in every process for the same code and constants."""
    description = _Description()
    description.add(values)
    return xxhash.xxh3_64_hexdigest("\n".join(description.lines).encode(errors="replace"))


def _is_library(module_name: str | None) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES


class _Description:
    """Values as lines of text."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._described: set[FunctionType | type] = set()

    def add(self, value: object) -> None:
        if type(value) in _PLAIN:  # most are, and this runs at every start
            self.lines.append(repr(value))
        elif isinstance(value, tuple | list):
            self.lines.append(f"{len(value)} items")
            for item in value:
                self.add(item)
        elif isinstance(value, dict):
            self.add(list(value.items()))
        elif isinstance(value, set | frozenset):
            self.add(sorted(value, key=repr))
        elif isinstance(value, np.ndarray):
            self.add((value.dtype.str, value.shape, value.tobytes()))
        elif isinstance(value, ModuleType):
            self.lines.append(value.__name__)
        elif isinstance(value, CodeType):
            self.lines.append(repr((value.co_code.hex(), value.co_names, value.co_varnames)))
            self.add(value.co_consts)
        elif isinstance(value, FunctionType | type):
            self._add_definition(value)
        elif hasattr(value, "__wrapped__"):  # compiled by numba, cached, or a static method
            self.add((value.__wrapped__, getattr(value, "targetoptions", None)))
        elif isinstance(value, property):
            self.add(value.fget)
        else:
            self.lines.append(repr(value))

    def _add_definition(self, definition: FunctionType | type) -> None:
        self.lines.append(f"{definition.__module__}.{definition.__name__}")
        if _is_library(definition.__module__) or definition in self._described:
            return
        self._described.add(definition)
        if isinstance(definition, type):
            self.add(definition.__bases__)
            for name, member in vars(definition).items():
                if inspect.isfunction(member) or not name.startswith("__"):
                    self.add((name, member))
        else:
            self.add((definition.__code__, definition.__defaults__, definition.__kwdefaults__))
            self.add([cell.cell_contents for cell in definition.__closure__ or ()])
            self.add(_looked_up(definition))


def _looked_up(function: FunctionType) -> list[tuple[str, object]]:
    """The globals that a function names, and what it names inside the modules among them."""
    names = sorted(_names_in(function.__code__))
    found: list[tuple[str, object]] = []
    namespaces = [function.__globals__]
    modules = set()
    while namespaces:
        namespace = namespaces.pop()
        for name in filter(namespace.__contains__, names):
            value = namespace[name]
            found.append((name, value))
            is_ours = isinstance(value, ModuleType) and not _is_library(value.__name__)
            if is_ours and value not in modules:
                modules.add(value)
                namespaces.append(vars(value))
    return found


def _names_in(code: CodeType) -> set[str]:
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _names_in(constant)
    return names
