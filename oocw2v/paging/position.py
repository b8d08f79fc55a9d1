"""Where training stands, as a checkpoint records it."""

from dataclasses import dataclass, field

from oocw2v.base.workspace import Saved
from oocw2v.store.records import FileRecord, TableRecord


@dataclass
class Epoch:
    loss: float = 0.0
    examples: int = 0


@dataclass
class Point:
    """A stretch of the learning curve."""

    share: float  # of the run, at its end
    loss: float = 0.0
    examples: int = 0
    tokens: int = 0
    seconds: float = 0.0
    resident: int = 0  # bytes


@dataclass
class Done:
    stripes: int = 0
    pages: int = 0
    offered: int = 0  # tokens before subsampling
    dropped: int = 0
    epochs: list[Epoch] = field(default_factory=list)
    curve: list[Point] = field(default_factory=list)


@dataclass
class RoundState:
    folder: str  # if relative, inside the model's work folder
    origin: Done  # to go back to, if the round's files are lost
    page_stripes: int  # the most in a page
    page_rows: dict[str, int]  # likewise, by table
    inboxes: dict[str, Saved]
    written: dict[str, list[FileRecord]]  # the new shards
    plan: Saved = field(default_factory=dict)
    planned: bool = False
    dealt: int = 0  # shards
    next: int = 0  # the first station that has not been opened
    recalled: bool = False  # the rows are on their way home


@dataclass
class Position:
    """Training has got to `done.stripes`, and goes on until `end`."""

    end: int = 0
    done: Done = field(default_factory=Done)
    tables: dict[str, TableRecord] = field(default_factory=dict)
    round: RoundState | None = None
    finished: bool = False  # and the tables are up to date
    touched: bool = False  # they have had their last touches too
    phase: int = 0
