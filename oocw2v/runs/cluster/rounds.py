"""The client's side of training. No row passes through here.

In a round, each worker trains its own copy of the model on its share of the stripes, a turn at a
time. After each turn they trade the hot rows, and at the end they hand in all the others.
"""

import copy
import itertools
import math
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, cast

from oocw2v.backend import Tally
from oocw2v.base.arrays import spans
from oocw2v.base.disk import writing
from oocw2v.errors import ClusterError
from oocw2v.paging import pagers, sizing
from oocw2v.paging.position import Position
from oocw2v.paging.schedule import Schedule
from oocw2v.paging.shards import Shards
from oocw2v.runs import loop, machine
from oocw2v.runs.cluster import changes, pacing, patches, shares
from oocw2v.runs.cluster.crew import Crew
from oocw2v.runs.cluster.patches import Patch
from oocw2v.runs.cluster.relay import ToTrain
from oocw2v.store.records import TableRecord

OWNER_BYTES = 16 << 20  # of a trade's patches, for which another owner is worth a task
MOST_LOSSES = 4  # in a row, of a turn or of a round, after which the work must be to blame
ByTable = dict[str, list[Patch]]


def train(crew: Crew, wanted: ToTrain) -> None:
    journal, schedule = crew.journal, cast(Schedule, wanted)
    position = journal.cursor(f"training-{wanted.phase}", Position)
    pagers.settle(
        journal, _shards(crew, wanted, position.tables), sizing.Sizes({}, 0, None), position
    )
    folder = journal.store.work / patches.FOLDER
    losses = 0
    while position.done.stripes < wanted.stripes:
        with writing(folder):
            folder.mkdir(exist_ok=True)
        this = _Round(crew, wanted, position)
        steps = this.train()
        if steps:
            for step in steps:
                machine.report(journal, schedule, position, step)
            position.tables, losses = this.records, 0
            position.finished = position.done.stripes == wanted.stripes
        else:
            losses += 1
            _give_up_after(losses)
            journal.progress.say("too many workers went; the round begins again")
            journal.due()  # or the wait for workers would count as the checkpoint's time
        journal.checkpoint(lambda: shutil.rmtree(folder, ignore_errors=True))
    position.finished = True


def _give_up_after(losses: int) -> None:
    if losses >= MOST_LOSSES:
        raise ClusterError(
            "workers keep going while they train; see their logs, and if they run out "
            "of memory, lower --memory. The last checkpoint is safe"
        )


def _shards(crew: Crew, wanted: ToTrain, records: Mapping[str, TableRecord]) -> dict[str, Shards]:
    store, schedule, seed = crew.journal.store, cast(Schedule, wanted), crew.order.settings.seed
    return {name: Shards(store, name, record, schedule, seed) for name, record in records.items()}


class _Team:
    """The workers among which some turns are shared out. One that goes is not replaced."""

    def __init__(self, crew: Crew, terms: shares.Terms, workers: list[str]) -> None:
        self._crew, self._name = crew, secrets.token_hex(8)
        self._terms = {
            address: terms._replace(turns=terms.turns[place :: len(workers)])
            for place, address in enumerate(workers[: len(terms.turns)])
        }
        self._firsts: list[Any] = []  # a worker keeps its share until this future is let go of
        self.taken: dict[str, list[shares.Trained]] = {address: [] for address in self._terms}

    def take_turn(self, number: int, merged: ByTable, traded: dict[str, int]) -> ByTable:
        """Returns the patches of those that are left."""
        crew, turn, futures = self._crew, shares.Turn(self._name, number, merged, traded), {}
        for address in self.taken:
            terms = None if number else self._terms[address]
            futures[address] = crew.submit(crew.call(shares.take_turn, turn, terms), address)
        self._firsts = self._firsts or list(futures.values())
        results, offered = crew.results(futures), defaultdict(list)
        self.taken = {address: [*self.taken[address], results[address]] for address in results}
        for trained in results.values():
            for name, patch in trained.patches.items():
                offered[name].append(patch)
        return offered

    def by_turn(self) -> dict[range, shares.Trained]:
        return {
            turn: trained
            for address, taken in self.taken.items()
            for turn, trained in zip(self._terms[address].turns, taken, strict=False)
        }


class _Round:
    """It leaves the journal as it is, so that a stop at any moment loses just this round."""

    def __init__(self, crew: Crew, wanted: ToTrain, position: Position) -> None:
        self._crew, self._wanted, self._done = crew, wanted, position.done
        self.records = copy.deepcopy(position.tables)
        self._tables = _shards(crew, wanted, self.records)
        self._hot = {
            name: pacing.hot(each.width, each.rows, each.shard_rows)
            for name, each in self._tables.items()
        }
        self._trained: dict[range, shares.Trained] = {}  # by turn
        self._began = time.monotonic()

    def train(self) -> list[loop.Step]:
        """The turns of a worker that goes are shared out again, once the others have handed in.

        No checkpoint can fall in such a repeat. If it would outlast the round, or all the workers
        went, the round is dropped instead, and there are no steps.
        """
        workers, losses = self._crew.workers(), 0
        turns = pacing.turns(self._wanted, self._done.stripes, list(workers.values()))
        self._crew.finishing = True
        try:
            turns = self._share_out(turns, list(workers), is_repeat=False)
        finally:
            self._crew.finishing = False
        if not self._trained:
            return []
        turns_each = math.ceil(len(turns) / len(workers))
        while owed := [turn for turn in turns if turn not in self._trained]:
            losses += 1
            _give_up_after(losses)
            left = list(self._crew.workers())
            if len(owed) > turns_each * len(left):
                return []
            self._share_out(owed, left, is_repeat=True)
        return self._steps(turns, len(workers))

    def _steps(self, turns: list[range], at_once: int) -> list[loop.Step]:
        steps, seconds = [], (time.monotonic() - self._began) / len(turns)
        for start, end in spans(len(turns), at_once):
            trained = [self._trained[turn] for turn in turns[start:end]]
            tokens = sum(each.tokens for each in trained)
            tally = sum((each.tally for each in trained), Tally())
            steps.append(loop.Step(turns[end - 1].stop, tokens, tally, seconds * (end - start)))
        return steps

    def _share_out(self, turns: list[range], workers: list[str], *, is_repeat: bool) -> list[range]:
        """Train them, and bring the shards up to date. Returns those that were begun."""
        journal, state = self._crew.journal, self._crew.journal.state
        terms = shares.Terms(state, self._wanted.phase, self.records, self._hot, turns)
        team, trades = _Team(self._crew, terms, workers), list[ByTable]()
        unsaved = sum(4 * each.rows * each.width for each in self._tables.values())
        for number in itertools.count():
            begun = turns[: (number + 1) * len(workers)]
            is_last = len(begun) == len(turns)
            if is_repeat:  # it cannot end early, as a checkpoint knows of no gaps in the stripes
                journal.due(unsaved)  # or it would count as the checkpoint's time
                self._crew.poll()
            elif not is_last:
                is_last = journal.due(unsaved)
            traded = {name: pacing.traded(hot, number) for name, hot in self._hot.items()}
            offered = team.take_turn(
                number, trades[-1] if trades else {}, {} if is_last else traded
            )
            if not team.taken:
                return begun
            if is_last:
                break
            trades.append(self._trade(offered, traded))
            if is_repeat:
                journal.progress.update("repeating", len(begun) / len(turns))
            else:
                stage = "settling" if self._wanted.phase else "training"
                journal.progress.update(stage, begun[-1].stop / self._wanted.stripes)
        self._bring_home(trades, offered)
        self._trained |= team.by_turn()
        return begun

    def _trade(self, offered: ByTable, traded: Mapping[str, int]) -> ByTable:
        size = sum(patch.size for each in offered.values() for patch in each)
        count = min(math.ceil(size / OWNER_BYTES), max(map(len, offered.values())))
        owned: list[list[changes.HotRange]] = [[] for _ in range(max(1, count))]
        for name, rows in traded.items():
            block, layout = self._hot[name].block, self._tables[name].layout
            cuts = spans(rows, block * math.ceil(rows / block / len(owned)))
            for ranges, span in zip(owned, cuts, strict=False):
                ranges.append(changes.HotRange(name, layout, range(*span), block, offered[name]))
        merged: ByTable = {name: [] for name in traded}
        calls = [self._crew.call(changes.trade, ranges) for ranges in owned if ranges]
        for ranges, written in zip(owned, self._crew.map(calls), strict=False):
            for each, patch in zip(ranges, written, strict=True):
                merged[each.table].append(patch)
        return merged

    def _bring_home(self, trades: list[ByTable], handed_in: ByTable) -> None:
        crew, calls = self._crew, []
        for name, shards in self._tables.items():
            past = [patch for trade in trades for patch in trade[name]]
            for start, end in spans(len(shards), math.ceil(len(shards) / len(crew.workers()))):
                own = range(start, end), [] if start else past, handed_in[name]
                calls.append(crew.call(changes.bring_home, shards, *own))
        written = iter([record for records in crew.map(calls) for record in records])
        for shards in self._tables.values():
            old, new = shards.stored.record["shards"], list(itertools.islice(written, len(shards)))
            shards.switch(new)
            crew.journal.store.replace_files(old, new)
