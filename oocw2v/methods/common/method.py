"""What a method is given, and what it must give back."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from oocw2v.base.arrays import Array, Floats, Ids
from oocw2v.base.disk import DiskArray
from oocw2v.corpus.outcomes import Text
from oocw2v.methods.common import frequencies
from oocw2v.methods.common.workload import Outline, Workload
from oocw2v.options import Settings
from oocw2v.paging.schedule import Layout, Schedule
from oocw2v.store.journal import Journal
from oocw2v.store.records import FileRecord, TableRecord
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.vocabulary import Vocabulary


@dataclass(frozen=True)
class Prepared:
    settings: Settings
    counts: DiskArray  # by row, over the model's life
    text: DiskArray  # the new data as rows, with -1 after each sentence
    tokens: int  # in `text`
    earlier: Snapshot | None  # the generation that an update starts from

    @property
    def number(self) -> int:
        """How many runs the model has had before this one."""
        return len(self.earlier.generation["history"]) if self.earlier else 0

    @functools.cached_property
    def new_share(self) -> float:
        """Of all the tokens that have rows."""
        return self.tokens / frequencies.total(self.counts)

    def stored(self, name: str) -> FileRecord | None:
        return self.earlier.generation["arrays"].get(name) if self.earlier else None

    def old_slots(self, table: str, *placed: tuple[Ids, Ids]) -> dict[str, Array]:
        """For a page's `frozen`: which slots of these (rows, slots) hold rows of earlier runs."""
        record = self.earlier.generation["tables"].get(table) if self.earlier else None
        old = np.zeros(max(slots.max() for _, slots in placed) + 1, bool)
        for rows, slots in placed:
            old[slots[(rows >= 0) & (rows < (record["rows"] if record else 0))]] = True
        return {table: old}


@contextlib.contextmanager
def prepared_data(journal: Journal, earlier: Snapshot | None) -> Iterator[Prepared]:
    """For a run whose text has been prepared."""
    settings, prepared = Settings(**journal.state.settings), journal.result("text", Text)
    with contextlib.closing(Vocabulary(journal.store, prepared.vocabulary)) as vocabulary:
        text = journal.work.array("text", "<i4")
        yield Prepared(settings, vocabulary.counts, text, prepared.tokens, earlier)


def rates(settings: Settings, done: Array) -> Floats:
    """The learning rates at these shares of the run."""
    falling: Array = settings.lr + (settings.min_lr - settings.lr) * done
    return falling.astype(np.float32)


class Method(Schedule, Protocol):
    """Made again after a stop, it carries on with its preparations from the checkpoint."""

    defaults: ClassVar[Mapping[str, Any]]  # where they differ from those in options.py
    served: str  # the table that look-ups use

    def __init__(self, journal: Journal, data: Prepared) -> None: ...

    @staticmethod
    def tables(settings: Settings) -> Mapping[str, Layout]: ...

    @staticmethod
    def workload(settings: Settings, corpus: Outline) -> Workload: ...

    def begin(self, tables: dict[str, TableRecord]) -> None:
        """Give first values to stored rows that an earlier run did not."""

    def finish(self, tables: dict[str, TableRecord]) -> dict[str, FileRecord]:
        """Add any derived table, and save what later updates need."""
