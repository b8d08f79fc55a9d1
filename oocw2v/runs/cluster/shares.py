"""A worker's share of a round: its own copy of the model, which it trains a turn at a time.

The copy outlasts a task, so a share is lost with its worker. Nothing that it changed reaches the
shards before it is handed in, except through the trades of the hot rows.
"""

import contextlib
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oocw2v import methods
from oocw2v.backend import Tally
from oocw2v.base import system
from oocw2v.base.arrays import Floats, Ids, spans
from oocw2v.base.disk import BUFFER, writing
from oocw2v.methods.common.method import prepared_data
from oocw2v.paging import pagers
from oocw2v.paging.position import Position
from oocw2v.paging.schedule import Loaded, Place, Schedule
from oocw2v.paging.shards import Shards
from oocw2v.runs import loop
from oocw2v.runs.cluster import patches, scratch, worker
from oocw2v.runs.cluster.pacing import Hot
from oocw2v.runs.cluster.patches import Patch
from oocw2v.store import files
from oocw2v.store.directory import Store
from oocw2v.store.records import Checkpoint, FileRecord, TableRecord
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.tables import Table

WATCH_SECONDS = 0.2
MOST_REMEMBERED = 256  # shards of a table whose checked blocks are known, at 4 KiB each


class Terms(NamedTuple):
    """What a share begins from."""

    state: Checkpoint
    phase: int
    tables: dict[str, TableRecord]
    hot: dict[str, Hot]
    turns: list[range]  # of stripes. Only the last may be shorter than the others


class Turn(NamedTuple):
    share: str
    number: int
    merged: dict[str, list[Patch]]  # by table, what the last trade came to
    traded: dict[str, int]  # so many rows go to the next. If it is empty, the share is handed in


class Trained(NamedTuple):
    tokens: int
    tally: Tally
    patches: dict[str, Patch]


class _Turns:
    """A schedule of only some turns of another, in which each is an epoch.

    The rows below `pinned` are kept from the pager. They are in the slots from `first_slots` on.
    """

    def __init__(self, whole: Schedule, turns: Sequence[range]) -> None:
        self._whole, self._turns = whole, turns
        self.stripes, self.epoch_stripes = sum(map(len, turns)), len(turns[0])
        self.pinned: dict[str, range] = {}  # by table, the slots of its first rows

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole, name)

    def _span(self, start: int, end: int) -> tuple[int, int]:
        turn, within = divmod(start, self.epoch_stripes)
        first = self._turns[turn][within]
        return first, first + end - start

    def ids(self, start: int, end: int) -> Mapping[str, Ids]:
        named = self._whole.ids(*self._span(start, end))
        return {name: rows[rows >= len(self.pinned[name])] for name, rows in named.items()}

    def load(self, start: int, end: int, place: Place) -> Loaded:
        def place_or_pin(table: str, rows: Ids) -> Ids:
            pinned, slots = self.pinned[table], place(table, rows)
            if not pinned.start:  # every row is in the slot of its number
                return slots
            return np.where((rows >= 0) & (rows < len(pinned)), rows + pinned.start, slots)

        return self._whole.load(*self._span(start, end), place_or_pin)._replace(end=end)


class _Forgetful(Table):
    """What it knows of the blocks that it has checked must not grow with the vocabulary."""

    def _checked_in(self, record: FileRecord) -> bytearray:
        if record["file"] not in self._checked and len(self._checked) >= MOST_REMEMBERED:
            self._checked.clear()
        return super()._checked_in(record)


class _Recording(Shards):
    """Takes what would be written as new shards, and keeps only how its rows differ.

    A share that pages in several rounds has shards of its own between them. Starting each from
    the model's would let the budget change the answer.
    """

    writer: patches.Writer
    hot_rows: int  # which are not its concern
    between: Store | None = None  # where those shards go, until the share is handed in

    def __init__(
        self, store: Store, name: str, record: TableRecord, schedule: Schedule, seed: int
    ) -> None:
        super().__init__(store, name, record, schedule, seed)
        self._first = self._latest = _Forgetful(store, record)
        self._own: set[str] = set()  # files of the latest shards that are not the model's

    @property
    def stored(self) -> Table:
        return self._latest  # it is kept, so that a block is seldom checked twice

    def unchanged(self, start: int, end: int) -> Floats:
        kept = min(max(self._first.rows, start), end)
        fresh = np.empty((end - kept, self.width), np.float32)
        self.fresh(np.arange(kept, end, dtype=np.int32), fresh)
        if kept == start:
            return fresh
        stored = self._first.read(start, kept)
        return np.concatenate([stored, fresh]) if len(fresh) else stored

    def write(self, number: int, values: Floats) -> FileRecord:
        if not self.between:
            self._add_changes(number, values)
            return FileRecord(file="", bytes=0, xxh3="")
        saved = files.save_array(self.between, self.name, self._first.dtype, len(values), [values])
        saved["file"] = str(self.between.data / saved["file"])  # absolute, so any table finds it
        return saved

    def _add_changes(self, number: int, values: Floats) -> None:
        first, _ = self.span(number)
        skipped = max(0, self.hot_rows - first)
        for start, end in spans(len(values) - skipped, BUFFER // (4 * self.width)):
            change, row = values[skipped + start : skipped + end], first + skipped + start
            change -= self.unchanged(row, row + len(change))
            self.writer.add(row, change)

    def switch(self, written: list[FileRecord]) -> None:
        names = [record["file"] for record in written]
        if not self.between:
            for number, name in enumerate(names):
                if name in self._own:  # only an earlier round changed it
                    self._add_changes(number, self.read(number))
            return
        for name in self._own.difference(names):
            system.delete(Path(name))
            system.delete(Path(name + files.SIDE))
        self._own = set(names) - {record["file"] for record in self._first.record["shards"]}
        latest = self._record.copy()
        latest["rows"], latest["shards"] = self.rows, written
        self._latest = _Forgetful(self._store, latest)


class _Share:
    def __init__(self, here: worker.Worker, terms: Terms, stack: contextlib.ExitStack) -> None:
        """Unless this fails, it takes over what it has put on the stack."""
        self._work, self._terms, enter = here.store.work, terms, stack.enter_context
        journal = here.journal(terms.state)
        enter(contextlib.closing(journal.work))
        earlier = enter(Snapshot(here.store)) if terms.state.kind == "update" else None
        data = enter(prepared_data(journal, earlier))
        whole = methods.of(here.settings)(journal, data).phases[terms.phase]
        self._turns = turns = _Turns(whole, terms.turns)

        self._tables, self._agreed = dict[str, _Recording](), dict[str, Floats]()
        for name, record in terms.tables.items():
            table = _Recording(here.store, name, record, whole, here.settings.seed)
            table.writer = enter(contextlib.closing(patches.Writer(self._work, table.layout)))
            table.hot_rows = terms.hot[name].rows
            self._tables[name] = table
            self._agreed[name] = table.unchanged(0, table.hot_rows)  # as of the last trade

        sizes = here.divide_leaving(whole, {name: hot.rows for name, hot in terms.hot.items()})
        for name, hot in terms.hot.items():
            first = sizes.slots[name] - hot.rows if sizes.page_rows else 0
            turns.pinned[name] = range(first, first + hot.rows)
        if sizes.page_rows:
            folder = enter(scratch.folder_in(here.scratch))
            journal.resources = here.resources.replace(scratch=folder)
            between = Store(folder)
            with writing(between.data):
                between.data.mkdir()
            for table in self._tables.values():
                table.between = between
        self._session = enter(contextlib.closing(here.session(whole, sizes)))
        self._put({name: hot.rows for name, hot in terms.hot.items()})
        kind = pagers.Routed if sizes.page_rows else pagers.Resident
        self._position = Position(turns.stripes, tables=terms.tables)
        self._pager = kind(journal, turns, self._tables, self._session, sizes, self._position)
        enter(contextlib.closing(self._pager))
        steps = loop.steps(range(turns.stripes), self._pager, self._session, journal.due)
        self._steps = enter(contextlib.closing(steps))
        self._traded: dict[str, int] = {}
        self.next_turn, self.close = 0, stack.pop_all().close

    def _slots(self, name: str, start: int, end: int) -> Ids:
        first = self._turns.pinned[name].start
        return np.arange(first + start, first + end, dtype=np.int32)

    def _put(self, rows: Mapping[str, int]) -> None:
        for name, count in rows.items():
            self._session.put(name, self._slots(name, 0, count), self._agreed[name][:count])

    def take(self, turn: Turn) -> Trained:
        for name, count in self._traded.items():
            for patch in turn.merged[name]:
                reader = patches.Reader(self._work, self._tables[name].layout, patch, range(count))
                reader.add_to(0, self._agreed[name][:count])
        self._put(self._traded)
        tokens, tally = self._train(turn.number)
        self.next_turn += 1
        if not turn.traded:
            return Trained(tokens, tally, self._hand_in())
        self._traded, offered = turn.traded, {}
        for name, count in turn.traded.items():
            writer = patches.Writer(self._work, self._tables[name].layout)
            self._write_hot(name, count, writer)
            offered[name] = writer.finish()
        return Trained(tokens, tally, offered)

    def _train(self, number: int) -> tuple[int, Tally]:
        tokens, tally = 0, Tally()
        if number < len(self._terms.turns):
            end = min(self._turns.stripes, (number + 1) * self._turns.epoch_stripes)
            for step in self._steps:
                tokens, tally = tokens + step.tokens, tally + step.tally
                self._position.done.stripes = step.end  # where a pager plans its next round from
                if step.end == end:
                    break
        return tokens, tally

    def _write_hot(self, name: str, rows: int, writer: patches.Writer) -> None:
        for start, end in spans(rows, self._terms.hot[name].block):
            change = np.empty_like(self._agreed[name][start:end])
            self._session.get(name, self._slots(name, start, end), change)
            change -= self._agreed[name][start:end]
            writer.add(start, change)

    def _hand_in(self) -> dict[str, Patch]:
        self._steps.close()
        for name, table in self._tables.items():
            self._write_hot(name, table.hot_rows, table.writer)
            table.between = None
        self._agreed.clear()  # which leaves room to compare the other rows
        self._pager.end()
        return {name: table.writer.finish() for name, table in self._tables.items()}


_shares: dict[str, _Share] = {}  # by name


def take_turn(order: worker.Order, turn: Turn, terms: Terms | None) -> Trained | None:
    """The first turn brings the terms. None if the share is not here, or not at that turn."""
    with worker.working(order) as here:
        if terms and turn.share not in _shares:
            with contextlib.ExitStack() as stack:
                _shares[turn.share] = _Share(here, terms, stack)
            _watch(turn.share)
        share, goes_on = _shares.get(turn.share), False
        try:
            if not share or share.next_turn != turn.number:
                return None
            trained, goes_on = share.take(turn), bool(turn.traded)
            return trained
        finally:
            if not goes_on:
                _drop(turn.share)


def _drop(name: str) -> None:
    with worker.one_at_a_time:
        if name in _shares:
            _shares.pop(name).close()


def _watch(name: str) -> None:
    """The client holds on to this task's result until the round ends, or the client does."""
    dask = worker.distributed.get_worker()
    key = dask.get_current_task()

    def drop_once_let_go() -> None:
        while key in dask.state.tasks:
            time.sleep(WATCH_SECONDS)
        _drop(name)

    threading.Thread(target=drop_once_let_go, name="oocw2v-watch", daemon=True).start()
