"""From written times to seconds and nanoseconds, a column at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array, equal_runs
from oocw2v.errors import InputError
from oocw2v.sources.events.cells import Column
from oocw2v.sources.events.spellings import Date, Number, Places, spelling_of
from oocw2v.sources.notes import CHOICE, Notes

LONGEST = 72  # bytes
NANOS = 10**9
RECENT = 631_152_000, 4_102_444_800  # the years 1990 to 2100, in seconds
PACKED_DATE = -1  # in place of a unit: numbers such as 20240105 and 20240105103000
_SHAPES = bytes.maketrans(b"123456789", b"0" * 9)
_ORDERS = {"dmy": "the day", "mdy": "the month"}
_REPORTS = {order: f"dates with {first} first" for order, first in _ORDERS.items()}

Where = Callable[[int], str]  # of a row, for a message


class Times(NamedTuple):
    """Since 1970 in UTC. A time without a zone is taken to be in that one."""

    seconds: Array
    nanos: Array
    is_valid: Array


@dataclass
class Habits:
    """What has been learnt of how a log writes its times. A checkpoint keeps it."""

    order: str = ""  # of day and month
    order_shown_by: str = ""  # empty if the user gave it
    unit: int = 0  # of the numbers in the present file, in ticks a second
    dated: str = ""  # the first time that is a true date
    undated: str = ""  # the first number that is none in any unit
    earlier_order: str = ""  # that of the model's last log, since one day's may not show it
    # Of dates such as 24/01/31, whose year may be at either end: the numbers seen at each.
    firsts: list[int] = field(default_factory=list)
    lasts: list[int] = field(default_factory=list)
    two_ended: str = ""  # the first such date
    year_is_last: bool = False  # as some date has shown

    def check_years(self) -> None:
        """Once the whole log is read. Of the two ends, the year is the one that varies less."""
        if len(self.lasts) > len(self.firsts) and not self.year_is_last:
            raise InputError(
                f"{self.two_ended} is ambiguous, since the year may come first or last; "
                "pass --date-order ymd, --date-order dmy or --date-order mdy"
            )

    def report(self, notes: Notes) -> None:
        """Say which order was found. It goes into the history, where `order_in` finds it again."""
        if self.order_shown_by:
            notes.chose(_REPORTS[self.order], self.order_shown_by)


def order_in(read_as: Sequence[str]) -> str:
    """The last order that these lines of a model's history report, if any."""
    for line in reversed(read_as):
        for order, report in _REPORTS.items():
            if line.startswith(f"{CHOICE}{report}"):
                return order
    return ""


def _digits(text: Array, places: Places) -> Array:
    value = np.zeros(len(text), np.int64)
    for at in places:
        value *= 10
        value += text[:, at] & 15
    return value


def _nanos(text: Array, places: Places) -> Array:
    nanos: Array = _digits(text, places[:9]) * 10 ** (9 - len(places[:9]))
    return nanos


def _alike(shapes: Array) -> list[Array]:
    """The rows that have each shape, in the order of their first, which messages name."""
    if np.array_equal(shapes[1:], shapes[:-1]):
        return [np.arange(len(shapes))]
    starts = np.arange(len(shapes)) * shapes.shape[1]
    codes = Column(shapes.reshape(-1), starts, starts + shapes.shape[1]).hashes()
    order = np.argsort(codes, kind="stable")
    return sorted((order[start:end] for _, start, end in equal_runs(codes[order])), key=np.min)


def _by_spelling(column: Column) -> Iterator[tuple[Number | Date, Array, Array]]:
    """Each spelling with its rows' numbers and their text. What is no time is left out."""
    rows = np.flatnonzero(column.lengths <= LONGEST)
    if not len(rows):
        return
    width = max(1, int(column.lengths[rows].max()))
    text = column.taken(rows).padded(width)
    shapes = np.frombuffer(text.tobytes().translate(_SHAPES), np.uint8).reshape(text.shape)
    for group in _alike(shapes):
        spelling = spelling_of(shapes[group[0]].tobytes().rstrip(b"\0"))
        if spelling is not None:
            yield spelling, rows[group], np.take(text, group, axis=0)


def _days(year: Array, month: Array, day: Array) -> tuple[Array, Array]:
    """Since 1970, and whether there is such a day."""
    months = (year - 1970) * 12 + month - 1
    low = months.min()
    firsts = np.arange(low, months.max() + 2).astype("M8[M]").astype("M8[D]").astype(np.int64)
    days = firsts[months - low] + day - 1
    return days, (month >= 1) & (month <= 12) & (day >= 1) & (days < firsts[months - low + 1])


def _date(spelling: Date, text: Array, order: str) -> Times:
    hour, minute, second = (
        _digits(text, places) for places in (spelling.hour, spelling.minute, spelling.second)
    )
    is_valid = (hour <= (12 if spelling.half else 24)) & (minute < 60) & (second <= 60)
    if spelling.half:
        hour = hour % 12 + (12 if spelling.half == "p" else 0)
    east = 60 * _digits(text, spelling.zone_hours) + _digits(text, spelling.zone_minutes)
    seconds = 3600 * (hour - spelling.named_zone) + 60 * (minute - spelling.zone_sign * east)
    if spelling.year:
        year, day = _digits(text, spelling.year), _digits(text, spelling.day)
        month = _digits(text, spelling.month) + spelling.named_month
        if spelling.is_ambiguous and order == "ymd":
            year, day = day, year
            is_valid &= len(spelling.day) == len(spelling.year) == 2
        if len(spelling.year) == 2:
            year += np.where(year < 69, 2000, 1900)
        if spelling.is_ambiguous and order == "mdy":
            day, month = month, day
        days, exists = _days(year, month, day)
        seconds, is_valid = seconds + 86400 * days, is_valid & exists
    return Times(seconds + second, _nanos(text, spelling.fraction), is_valid)


def _number(spelling: Number, text: Array) -> Times:
    """As if it were in seconds."""
    if spelling.has_exponent or len(spelling.whole) > 19:
        numbers = np.char.replace(text.view(f"S{text.shape[1]}")[:, 0], b",", b".")
        try:
            with np.errstate(over="ignore"):
                values = numbers.astype(np.float64)
        except ValueError:
            values = np.full(len(text), np.inf)
        is_valid = np.abs(values) < 2.0**63
        whole, fraction = np.divmod(np.where(is_valid, values, 0), 1)
        return Times(whole.astype(np.int64), (fraction * NANOS).astype(np.int64), is_valid)
    whole, nanos = _digits(text, spelling.whole), _nanos(text, spelling.fraction)
    is_valid = whole >= 0  # it has not overflowed
    if spelling.is_negative:
        whole, nanos = -whole - (nanos > 0), -nanos % NANOS
    return Times(whole, nanos, is_valid)


def _unpacked(numbers: Times) -> Times:
    """From numbers such as 20240105, 202401051030 and 20240105103000."""
    value = numbers.seconds.clip(0, 10**14 - 1)
    value = value * np.select([value < 10**8, value < 10**12], [10**6, 100], 1)
    second, minute, hour, day, month = (value // 100**place % 100 for place in range(5))
    year = value // 10**10
    days, is_valid = _days(year, month, day)
    is_valid &= (year >= 1970) & (year < 2100) & (hour < 24) & (minute < 60) & (second < 60)
    seconds = 86400 * days + 3600 * hour + 60 * minute + second
    return Times(seconds, numbers.nanos, numbers.is_valid & is_valid)


def _unit_of(numbers: Times) -> int:
    """One for a whole file, since a counter must stay in order as it passes any threshold."""
    if _unpacked(numbers).is_valid.mean() >= 0.99:
        return PACKED_DATE
    for unit in (10**3, 10**6, 10**9):
        seconds = numbers.seconds // unit
        if ((RECENT[0] <= seconds) & (seconds < RECENT[1])).mean() >= 0.9:
            return unit
    return 1


class Clock:
    """Reads the times of one log."""

    def __init__(self, habits: Habits, look_ahead: Callable[[], None]) -> None:
        """`look_ahead` is to show the log to `learn_order`, until the order is known."""
        self.habits, self._look_ahead = habits, look_ahead

    def read(self, column: Column, where: Where) -> Times:
        """Raises if the log does not show which is the day and which the month."""
        groups, size = list(_by_spelling(column)), len(column.starts)
        unsure = self._learn(groups, column, where)
        if unsure and not self.habits.order:
            self._settle_order(unsure)
        times = Times(np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, bool))
        is_number = np.zeros(size, bool)
        for spelling, rows, text in groups:
            if isinstance(spelling, Number):
                _put(times, rows, _number(spelling, text))
                is_number[rows] = True
            else:
                _put(times, rows, _date(spelling, text, self.habits.order))
        rows = np.flatnonzero(is_number & times.is_valid)
        if len(rows):
            _put(times, rows, self._in_unit(Times(*(part[rows] for part in times))))
        self._refuse_mixed(times, is_number, column, where)
        return times

    def _settle_order(self, unsure: str) -> None:
        habits = self.habits
        self._look_ahead()
        if not habits.order and habits.earlier_order:
            habits.order, habits.order_shown_by = habits.earlier_order, "the model's earlier log"
        if not habits.order:
            raise InputError(
                f"{unsure} is ambiguous, and no other date shows whether the day or the month "
                "comes first; pass --date-order dmy or --date-order mdy, or ymd if the year does"
            )

    def learn_order(self, column: Column, where: Where) -> None:
        """From any date here that can be read only one way."""
        self._learn(list(_by_spelling(column)), column, where)

    def _learn(
        self, groups: list[tuple[Number | Date, Array, Array]], column: Column, where: Where
    ) -> str:
        """Returns the first date that can be read both ways, if there is one."""
        habits, unsure = self.habits, ""
        is_given = habits.order and not habits.order_shown_by
        for spelling, rows, text in groups:
            if is_given or isinstance(spelling, Number) or not spelling.is_ambiguous:
                continue
            dmy, mdy = (_date(spelling, text, order) for order in _ORDERS)
            is_date = dmy.is_valid | mdy.is_valid
            if is_date.any() and not habits.year_is_last:
                habits.two_ended = habits.two_ended or _first(rows[is_date], column, where)
                self._learn_ends(spelling, text[is_date])
            both = rows[dmy.is_valid & mdy.is_valid & (dmy.seconds != mdy.seconds)]
            unsure = unsure or _first(both, column, where)
            only = {"dmy": dmy.is_valid & ~mdy.is_valid, "mdy": mdy.is_valid & ~dmy.is_valid}
            for order, shows in only.items():
                example = _first(rows[shows], column, where)
                if example and not habits.order:
                    habits.order, habits.order_shown_by = order, example
                elif example and order != habits.order:
                    raise InputError(
                        f"{example} has {_ORDERS[order]} first, but {habits.order_shown_by} has "
                        f"{_ORDERS[habits.order]}; write all the dates one way, or skip the "
                        "others with --date-order dmy or --date-order mdy"
                    )
        return unsure

    def _learn_ends(self, spelling: Date, dates: Array) -> None:
        habits = self.habits
        habits.year_is_last = not _date(spelling, dates, "ymd").is_valid.all()
        habits.firsts = _with_numbers(habits.firsts, dates, spelling.day)
        habits.lasts = _with_numbers(habits.lasts, dates, spelling.year)

    def _in_unit(self, numbers: Times) -> Times:
        unit = self.habits.unit = self.habits.unit or _unit_of(numbers)
        if unit == PACKED_DATE:
            return _unpacked(numbers)
        seconds, ticks = np.divmod(numbers.seconds, unit)
        return Times(seconds, (ticks * NANOS + numbers.nanos) // unit, numbers.is_valid)

    def _refuse_mixed(self, times: Times, is_number: Array, column: Column, where: Where) -> None:
        """Large counters can be ordered among themselves, but not among dates."""
        habits = self.habits
        is_plain = is_number & (habits.unit == 1)
        dated = np.flatnonzero(times.is_valid & ~is_plain)
        undated = np.flatnonzero(times.is_valid & is_plain & (times.seconds > 2 * RECENT[1]))
        habits.dated = habits.dated or _first(dated, column, where)
        habits.undated = habits.undated or _first(undated, column, where)
        if habits.dated and habits.undated:
            raise InputError(
                f"{habits.undated} is a number in no known unit, and cannot be ordered against "
                f"{habits.dated}; write the times of each file in one unit, or all as dates"
            )


def _with_numbers(seen: list[int], text: Array, places: Places) -> list[int]:
    return sorted({*seen, *np.flatnonzero(np.bincount(_digits(text, places))).tolist()})


def _put(times: Times, rows: Array, found: Times) -> None:
    for whole, part in zip(times, found, strict=True):
        whole[rows] = part


def _first(rows: Array, column: Column, where: Where) -> str:
    if not len(rows):
        return ""
    return f"{column.cell(rows[0]).decode()!r} ({where(rows[0])})"
