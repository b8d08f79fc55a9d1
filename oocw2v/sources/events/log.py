"""A file of a log as events: each a key to sort by, and an item."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.draws import key_for
from oocw2v.options import Settings
from oocw2v.sources import containers, decoding, jsonl, kinds, opening, sniffing
from oocw2v.sources.corpus import Corpus, File
from oocw2v.sources.documents import Piece
from oocw2v.sources.events import arrow, text
from oocw2v.sources.events.cells import Cells, Column, Rows, Table
from oocw2v.sources.events.times import RECENT, Clock, Habits, Times
from oocw2v.sources.notes import BadRecords, Notes, Unsuitable
from oocw2v.sources.rules import BREAK, LONGEST_TOKEN

# As bytes, keys sort by session and then by time. A session is known by its hash, so that their
# order depends on nothing but themselves, and any stretch of them is an even sample.
KEY = np.dtype([("session", ">u8"), ("seconds", ">u8"), ("nanos", ">u4")])
USUAL_SESSION = 30
_BAD = decoding.BAD.encode()


class Events(NamedTuple):
    """In the order of the file."""

    keys: Array
    items: Column

    def taken(self, rows: Array) -> "Events":
        """These events, by number or by mask."""
        return Events(self.keys[rows], self.items.taken(rows))


class Batch:
    """Some rows of one file. What is skipped is counted when they are first looked at."""

    def __init__(self, table: Table, rows: Rows, settings: Settings, notes: Notes) -> None:
        self._table, self._rows, self._settings, self._notes = table, rows, settings, notes
        self.opens_a_file = False
        self.consumed = 0  # bytes of the source, for the progress bar

    def _where(self, number: int) -> str:
        return self._table.bad.place(number)

    def _skip(self, cells: Cells, unwanted: Array, why: str) -> Cells:
        if not unwanted.any():
            return cells
        self._notes.add(why, self._where(cells.numbers[unwanted][0]), int(unwanted.sum()))
        return cells.taken(~unwanted)

    @functools.cached_property
    def _cells(self) -> Cells:
        cells = self._rows.parse()
        is_empty = np.any([column.lengths == 0 for column in cells.columns], axis=0)
        cells = self._skip(cells, is_empty, "events with an empty cell skipped")
        is_long = cells.columns[1].lengths > LONGEST_TOKEN
        cells = self._skip(cells, is_long, f"items over {LONGEST_TOKEN:,} bytes skipped")
        is_spoilt = _spoilt(cells.columns[0]) | _spoilt(cells.columns[1])
        cells = self._skip(cells, is_spoilt, "events with undecodable bytes skipped")
        share = self._settings.sample_docs
        if share < 1:
            mixer = np.uint64(2 * key_for(self._settings.seed, "sessions") + 1)
            cells = cells.taken(cells.columns[0].hashes() * mixer < share * 2.0**64)
        return cells

    def hashes(self) -> Array:
        """Of each row as it was written. Their sum knows a file again, in any order."""
        codes = np.zeros(len(self._cells.numbers), np.uint64)
        for column in self._cells.columns:
            codes = (codes ^ column.hashes()) * np.uint64(0x9E3779B97F4A7C15)
            codes ^= codes >> np.uint64(32)
        return codes

    def show_times(self, clock: Clock) -> None:
        """Let it learn the order of day and month."""
        cells = self._cells
        clock.learn_order(cells.columns[-1], lambda row: self._where(cells.numbers[row]))

    def events(self, clock: Clock) -> tuple[Events, Array]:
        """Those whose time can be read, and their places among the `hashes`."""
        cells, bad = self._cells, self._table.bad
        sessions, items, *written = cells.columns
        keys, kept = np.zeros(len(cells.numbers), KEY), np.arange(len(cells.numbers))
        keys["session"] = sessions.hashes()
        if self.opens_a_file:
            clock.habits.unit = 0
        if written:
            times = clock.read(written[0], lambda row: self._where(cells.numbers[row]))
            keys["seconds"] = times.seconds.view(np.uint64) ^ np.uint64(1 << 63)
            keys["nanos"], kept = times.nanos, kept[times.is_valid]
            for row in np.flatnonzero(~times.is_valid):
                shown = written[0].cell(int(row)).decode(errors="replace")[:40]
                example = "2024-01-31 09:30:00 or 1706693400"
                bad.add(cells.numbers[row], f"{shown!r} is not a time such as {example}")
            if self._settings.session_gap is not None and clock.habits.unit == 1:
                self._doubt_unit(times)
        return Events(np.take(keys, kept), items.taken(kept)), kept

    def _doubt_unit(self, times: Times) -> None:
        """Any numbers can be ordered, but a pause needs their unit. A spreadsheet's is the day."""
        is_unusual = (times.seconds < RECENT[0]) | (times.seconds >= RECENT[1])
        numbers = self._cells.numbers[is_unusual & times.is_valid]
        if len(numbers):
            what = "times in no known unit, which --session-gap takes to be seconds"
            self._notes.add(what, self._where(numbers[0]), len(numbers))


def _spoilt(column: Column) -> Array:
    """Which cells hold the mark of bytes that could not be decoded."""
    found = np.zeros(len(column.starts), bool)
    if column.data.max(initial=0) >= _BAD[0] and _BAD in column.data.tobytes():
        found[:] = [_BAD in column.cell(row) for row in range(len(found))]
    return found


def _table_in(
    member: containers.Member, settings: Settings, notes: Notes, of_rows: Notes
) -> tuple[Table, Iterator[Rows]] | None:
    """None for an empty file."""
    if sniffing.known_kind(member.head) == sniffing.PARQUET:
        return arrow.of_parquet(member, settings, _BadEvents(member.name, of_rows, "row"))
    encoding = decoding.encoding_of(member, settings.encoding, notes)
    head = member.head.decode(encoding, "ignore").replace("\ufeff", "").encode(errors="ignore")
    if not head.strip(b" \t\r\n[]"):
        return None
    blocks, bad = decoding.decoded(member, encoding, notes), _BadEvents(member.name, of_rows)
    suffix, chosen = kinds.suffix_of(member.name), settings.format
    if chosen == "csv" or not (chosen or kinds.is_json(head, suffix)):
        return text.of_csv(head, suffix, blocks, settings, bad)
    if kinds.is_in_lines(head, bool(chosen) or suffix in kinds.LINE_SUFFIXES):
        return text.of_json_lines(blocks, settings, bad)
    return text.of_json(jsonl.in_a_row(member.name, blocks), settings, bad)


class _BadEvents(BadRecords):
    """A batch's rows all count as good until one proves bad, so that it is judged as a whole."""

    CURE = "mend the file, or check --time-field and --format"

    def add(self, number: int, problem: str) -> None:
        self.good -= 1
        super().add(number, problem)


def batches(file: File, notes: Notes, of_rows: Notes) -> Iterator[Batch]:
    """Read twice, a file gives the same ones. What they skip goes to `of_rows`."""
    settings, room, inner = file.reading.settings, file.reading.room, not file.found.named
    with opening.open_binary(file.found.path) as raw:
        for member in containers.members(file.name, raw, notes, room, inner):
            try:
                found = _table_in(member, settings, notes, of_rows)
            except Unsuitable as error:
                if not member.inner:
                    raise
                notes.add("files without events skipped", str(error))
                continue
            if not found:
                continue
            table, parts = found
            fields = ", ".join(map(repr, table.fields))
            notes.chose(f"events in {table.kind}, fields {fields}", member.name)
            for number, rows in enumerate(parts):
                table.bad.good += rows.size
                batch = Batch(table, rows, settings, of_rows)
                batch.opens_a_file, batch.consumed = not number, raw.tell() if file.size else 0
                if rows.share and not member.room.depth:
                    batch.consumed = round(rows.share * file.size)
                yield batch
            table.bad.check()


def clock_for(corpus: Corpus, habits: Habits, poll: Callable[[], None] = lambda: None) -> Clock:
    """One that may look through the log for a date that can be read only one way."""

    def look_ahead() -> None:
        passed = corpus.passed
        files = (file for file in corpus if isinstance(file, File) and file.repeatable)
        for batch in (batch for file in files for batch in batches(file, Notes(), Notes())):
            batch.show_times(clock)
            if habits.order:
                break
            poll()
        corpus.passed = passed

    habits.order = habits.order or corpus.reading.settings.date_order or ""
    clock = Clock(habits, look_ahead)
    return clock


def unsorted(file: File, clock: Clock, notes: Notes) -> Iterator[Piece]:
    """For `plan`: the items as they come, in sentences of a usual length."""
    for batch in batches(file, notes, notes):
        items = batch.events(clock)[0].items
        ends = np.cumsum(items.lengths + 1)[USUAL_SESSION::USUAL_SESSION]
        yield Piece(np.insert(items.tokens(), ends, BREAK[0]).tobytes(), True, batch.consumed)
    yield Piece(b"", True, file.size)


def total(hashes: Array, before: int) -> int:
    """A digest, with more rows."""
    return (before + int(hashes.sum(dtype=np.uint64))) % 2**64


def digest_of(file: File, nothing: int) -> int:
    """Of all its rows. That of an empty file is `nothing`."""
    digest = nothing
    for batch in batches(file, Notes(), Notes()):
        digest = total(batch.hashes(), digest)
    return digest
