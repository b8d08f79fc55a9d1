"""What paging needs to know about a training method."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from oocw2v.backend import Page
from oocw2v.base.arrays import Floats, Ids

Place = Callable[[str, Ids], Ids]  # a table's rows to their slots; -1 for a row that has none
Touch = Callable[[int, Floats], None]  # changes in place a table's rows from that number on


class Layout(NamedTuple):
    """A table. A new row's values are uniform within `spread` of `centre`, column by column."""

    centre: Floats
    spread: Floats
    stripe_rows: int  # the most rows that one stripe can name
    sums: int = 0  # leading columns that are running sums rather than learnt values
    by_word: bool = True  # it has a row for each key of the vocabulary

    @property
    def width(self) -> int:
        return len(self.centre)


class Loaded(NamedTuple):
    page: Page
    end: int  # the stripe after its last
    tokens: int  # before subsampling


class Schedule(Protocol):
    """A run's work as a fixed sequence of stripes, which no budget changes."""

    kernel: str  # what a back end calls the method of its pages
    rows: Mapping[str, int]  # of each table
    layouts: Mapping[str, Layout]
    stripes: int
    epoch_stripes: int
    stripe_tokens: int
    stripe_bytes: int
    hottest: float
    worst_loss: float  # a mean loss above this means that training has blown up

    def ids(self, start: int, end: int) -> Mapping[str, Ids]:
        """The rows that these stripes name, with repeats; negative ones mean nothing."""

    def load(self, start: int, end: int, place: Place) -> Loaded: ...


def epoch_end(schedule: Schedule, start: int) -> int:
    """No page from `start` goes past this, since its loss is added to one epoch's."""
    return (start // schedule.epoch_stripes + 1) * schedule.epoch_stripes
