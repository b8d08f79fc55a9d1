"""The kinds of value that an option takes. Each turns what a user gave into a plain value."""

import math
import numbers
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from oocw2v.base.units import parse_duration, parse_size
from oocw2v.errors import OptionError

LONGEST_NGRAM = 32


class Kind(NamedTuple):
    parse: Callable[[Any, str], Any]  # given a value, and the option's name for a refusal
    metavar: str = ""  # stands for the value in --help
    typed_as: type = str  # what the command line makes of it first


def _bounded(kind: type, family: type, noun: str, metavar: str, low: float, high: float) -> Kind:
    if high < math.inf:
        noun += f" from {low:,} to {high:,}"
    elif low > -math.inf:
        noun += f" of at least {low}"

    def parse(value: Any, name: str) -> Any:
        is_number: bool = isinstance(value, family) and not isinstance(value, bool)
        if not is_number or not low <= value <= high or value == math.inf:
            raise OptionError(f"{name} takes {noun}, not {value!r}")
        return kind(value)

    return Kind(parse, metavar, kind)


def whole(low: float = -math.inf, high: float = math.inf) -> Kind:
    return _bounded(int, numbers.Integral, "a whole number", "N", low, high)


def number(low: float, high: float = math.inf, metavar: str = "X") -> Kind:
    return _bounded(float, numbers.Real, "a number", metavar, low, high)


def choice(*choices: str, for_function: str | None = None) -> Kind:
    """If `for_function` is given, a Python function is allowed too, and that stands for it."""

    def parse(value: Any, name: str) -> Any:
        if for_function and callable(value):
            return for_function
        if value not in choices:
            raise OptionError(f"{name} takes {', '.join(choices)}, not {value!r}")
        return value

    return Kind(parse, "|".join(choices))


def verbatim(metavar: str) -> Kind:
    """For a value that is checked where it is used."""
    return Kind(lambda value, _: value, metavar)


def _encoding(value: Any, name: str) -> str:
    try:
        b" ".decode(value, "ignore")
    except (LookupError, TypeError, ValueError):
        raise OptionError(
            f"{name} takes a name such as utf-8, cp1252 or cp1251, not {value!r}"
        ) from None
    return str(value)


def _lengths(value: Any, name: str) -> tuple[int, int]:
    """Two lengths, or one for both."""
    parts = value if isinstance(value, list | tuple) else re.split("[-,:–]", str(value))
    texts = [str(part).strip() for part in parts]
    if len(texts) in (1, 2) and all(re.fullmatch("[0-9]{1,2}", text) for text in texts):
        shortest, longest = int(texts[0]), int(texts[-1])
        if 1 <= shortest <= longest <= LONGEST_NGRAM:
            return shortest, longest
    raise OptionError(
        f"{name} takes the shortest and the longest length, from 1 to {LONGEST_NGRAM}, "
        f"such as 3-6; not {value!r}"
    )


LENGTHS = Kind(_lengths, "MIN-MAX")
SWITCH = Kind(lambda value, _: bool(value), "", bool)
NAME = Kind(lambda value, _: str(value), "NAME")
ENCODING = Kind(_encoding, "NAME")
SIZE = Kind(parse_size, "SIZE")
TIME = Kind(parse_duration, "TIME")
FOLDER = Kind(lambda value, _: Path(os.fspath(value)).absolute(), "DIR")
