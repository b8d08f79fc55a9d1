"""Where the parts of a time are, given its *shape*: the text with each digit written as 0.

A log has millions of times and few shapes, so only the shapes meet a regular expression.
"""

import functools
import re
from typing import NamedTuple

Places = tuple[int, ...]  # of a number's digits

_MONTHS = [
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_ZONES = {
    **{"z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}
_FILLERS = re.compile("|".join("年月日년월일\xa0\u202f").encode().decode("latin-1"))
_NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<whole>0+|0{1,3}(,000){2,}|0{1,3}([ ']000)+|)"
    r"((\.|(?<=0000),|,(?!000$))(?P<fraction>0*))?(?P<exponent>e[-+]?0{1,3})?"
)
_CLOCK = re.compile(
    r"((?<![0.])(?P<hour>00?):(?P<minute>00)(:(?P<second>00)([.,](?P<fraction>0+))?)?"
    r"|((?<=0t)|(?<=0{8} ))(?P<packed>0{4}(00)?)(\.(?P<packed_fraction>0+))?"
    r"|(?<= )(?P<bare_hour>00?)(?= *[ap]\.?m\b))(?!0)"
    r"( *(?P<half>[ap])\.? ?m\b\.?)?"
    rf"( *(?P<zone>{'|'.join(_ZONES)})\b)?"
    r"( *(?P<sign>[-+])(?P<zone_hours>00?)(:?(?P<zone_minutes>00))?(?!0))?"
    r"( *(\[[a-z_/]+\]|\([a-z ]+\)|utc\b))?"  # the zone once more, by name
)


class Number(NamedTuple):
    """An epoch time, or any other number that rises with time."""

    is_negative: bool
    whole: Places
    fraction: Places
    has_exponent: bool


class Date(NamedTuple):
    """Where day and month may have changed places, `day` is the one that is written first."""

    year: Places = ()  # none for a time of day alone
    month: Places = ()
    day: Places = ()
    named_month: int = 0
    is_ambiguous: bool = False
    hour: Places = ()
    minute: Places = ()
    second: Places = ()
    fraction: Places = ()
    half: str = ""  # "a" or "p", on a 12-hour clock
    named_zone: int = 0  # hours east of UTC
    zone_sign: int = 0
    zone_hours: Places = ()
    zone_minutes: Places = ()


def _places(found: re.Match[str], group: str | int = 0) -> Places:
    return tuple(at for at in range(*found.span(group)) if found.string[at] == "0")


@functools.lru_cache(4096)
def spelling_of(shape: bytes) -> Number | Date | None:
    """None if it is no time."""
    text = shape.lower().decode("latin-1")
    text = _FILLERS.sub(lambda found: " " * len(found[0]), text).rstrip()
    number = _NUMBER.fullmatch(text, len(text) - len(text.lstrip()))
    if number and (number["whole"] or number["fraction"]):
        whole, fraction = _places(number, "whole"), _places(number, "fraction")
        return Number(number["sign"] == "-", whole, fraction, bool(number["exponent"]))
    clock = _CLOCK.search(text)
    if not clock:
        return _date(text) if text.strip() else None
    date = _date(text[: clock.start()] + " " * len(clock[0]) + text[clock.end() :])
    return date and _with_clock(date, clock)


def _with_clock(date: Date, clock: re.Match[str]) -> Date:
    packed = _places(clock, "packed")
    return date._replace(
        hour=_places(clock, "hour") or _places(clock, "bare_hour") or packed[:2],
        minute=_places(clock, "minute") or packed[2:4],
        second=_places(clock, "second") or packed[4:],
        fraction=_places(clock, "fraction") or _places(clock, "packed_fraction"),
        half=clock["half"] or "",
        named_zone=_ZONES.get(clock["zone"], 0),
        zone_sign=-1 if clock["sign"] == "-" else 1,
        zone_hours=_places(clock, "zone_hours"),
        zone_minutes=_places(clock, "zone_minutes"),
    )


def _begins(word: str, names: list[str]) -> int:
    """Which of the names, from 1, it is or abbreviates."""
    found = (number for number, name in enumerate(names, 1) if name.startswith(word))
    return next(found, 0) if len(word) >= 3 else 0


def _date(text: str) -> Date | None:
    if not re.fullmatch(r"[-0a-z/.,:\[\] ]*", text):
        return None
    months = []
    for word in re.findall("[a-z]+", text):
        if _begins(word, _MONTHS):
            months.append(_begins(word, _MONTHS))
        elif not _begins(word, _WEEKDAYS) and word not in ("t", "at", "of", "st", "nd", "rd", "th"):
            return None
    numbers = [_places(found) for found in re.finditer("0+", text)]
    lengths = "".join(str(len(number)) for number in numbers)
    if months:
        if len(months) > 1 or not re.fullmatch("4[12]|[12][24]", lengths):
            return None
        day, year = reversed(numbers) if lengths[0] == "4" else numbers
        return Date(year, (), day, named_month=months[0])
    if lengths == "8":
        return Date(numbers[0][:4], numbers[0][4:6], numbers[0][6:])
    if re.fullmatch("4[12][12]", lengths):
        return Date(year=numbers[0], month=numbers[1], day=numbers[2])
    if re.fullmatch("[12][12][24]", lengths):
        return Date(day=numbers[0], month=numbers[1], year=numbers[2], is_ambiguous=True)
    return None if text.strip() else Date()
