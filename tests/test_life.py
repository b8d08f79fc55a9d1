"""Whatever befalls a model, and in whatever order, it is the one that this test holds in memory.

Each update is also made, unbroken and as a rewrite, on a plain twin, which gives the vectors to
expect. Keys, counts, commits and extracts are worked out here.
"""

import contextlib
import dataclasses
import itertools
import json
import random
import shutil
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import oocw2v
from helpers import QUICK, THOROUGH, cli, random_sentences, stopping_after, write_text
from oocw2v.store import layers
from oocw2v.store.directory import Store
from oocw2v.store.journal import Journal
from oocw2v.store.records import files_in
from oocw2v.store.snapshot import Snapshot
from oocw2v.torch import Embedding
from small import small
from test_stopping import Killed, failing_at

EXAMPLES, STEPS = 30 if THOROUGH else 2, 10
ONE, MIN_COUNT = {"threads": 1, "backend": "numba"}, 2
# About twice the writes of each kind of work, so that it is killed every other time.
UPDATE_WRITES, MERGE_WRITES, COMMIT_WRITES, EXTRACT_WRITES = 400, 150, 40, 400
FIRST = [[f"w{(7 * i + j) % 400}" for j in range(10)] for i in range(110)]
FIRST += random_sentences(100, 900)


@dataclasses.dataclass(frozen=True)
class State:
    keys: list  # in row order
    counts: Counter  # with a row or not
    tables: dict
    twin: object  # the path of a plain model that has had no mishap

    def after_reading(self, sentences):
        counts = self.counts + Counter(itertools.chain(*sentences))
        new = {key for key, count in counts.items() if count >= MIN_COUNT} - set(self.keys)
        keys = self.keys + sorted(new, key=lambda key: (-counts[key], key))
        return dataclasses.replace(self, keys=keys, counts=counts)


def tables_of(model):
    return {name: model.table(name).read(0, len(model.vectors)) for name in ("input", "output")}


def assert_holds(model, state):
    vocabulary = model.vocabulary
    assert list(itertools.chain(*vocabulary.batches())) == state.keys
    counts = vocabulary.counts.read(0, len(vocabulary))
    assert counts.tolist() == [state.counts[key] for key in state.keys]
    assert vocabulary.keys_by_count() == Counter(state.counts.values())
    rows = np.arange(len(state.keys))[::-7]
    assert [vocabulary.row(state.keys[row]) for row in rows] == rows.tolist()
    for name, values in tables_of(model).items():
        assert values.tobytes() == state.tables[name].tobytes()
        assert (model.table(name).gather(rows) == values[rows]).all()


@contextlib.contextmanager
def killed(chance, writes):
    """As if by SIGKILL at one of the first `writes` (or syncs, or renames), if it has so many."""
    number, every = chance.randrange(writes), chance.choice([3, 11, 10**9])
    due, steps = Journal.due, itertools.count(1)
    often = mock.patch.object(Journal, "due", lambda *each: due(*each) or next(steps) % every == 0)
    with often, failing_at(number, killed=True) as fate, contextlib.suppress(Killed):
        yield fate


def as_rewrites():
    return mock.patch.object(layers, "FREE_BYTES", 1 << 30)


def fine_tune(path, rows):
    """Takes a half from each value of the rows."""
    with oocw2v.open(path) as model:
        table = Embedding(model, lr=0.5)
        table(torch.tensor(rows)).sum().backward()
        table.commit()


class Life(RuleBasedStateMachine):
    def __init__(self, fresh, first, seen):
        super().__init__()
        self.fresh, self.first, self.seen = fresh, first, seen

    @initialize(seed=st.integers())
    def train(self, seed):
        """Hypothesis draws only a seed for sizes and kills, as it would make them all small."""
        self.chance = random.Random(seed)
        self.path = shutil.copytree(self.first, self.fresh())
        with Snapshot(Store(self.path)) as model:
            empty = State([], Counter(), tables_of(model), self.first)
        self.now, self.before = empty.after_reading(FIRST), None
        self.pending = None  # an unfinished update, and what it will lead to
        self.updates = itertools.count()
        self.update()

    @property
    def model(self):
        return oocw2v.open(self.path, lazy=True)

    def unfinished(self):
        state = Store(self.path).checkpoint()
        return state and state.kind

    def attempt(self, work, outcome, fate):
        """Whether it got as far as its generation."""
        runs = len(self.model.info()["history"])
        with fate as kill, self.model as model:
            work(model)
        done = len(self.model.info()["history"]) > runs
        assert done or kill["struck"]
        if done:
            self.now, self.before, self.pending = outcome, self.now, None
        return done

    @rule()
    def update(self):
        """An unfinished one is first run again, resumed or given up."""
        for _ in range(self.chance.randint(1, 3)):
            while self.pending:
                self.carry_on()
            sentences = random_sentences(
                self.chance.choice([10, 20, 200]), 900, self.chance.randrange(99)
            )
            sentences.append([f"day{next(self.updates)}", "w1"])
            text = write_text(self.fresh(".txt"), sentences)
            options = ONE | {"replay": self.chance.choice([0, 0.25])}
            self.pending = (
                lambda model, text=text, options=options: model.update(text, **options),
                self.unbroken_update(sentences, text, options),
            )
            if not self.attempt(*self.pending, killed(self.chance, UPDATE_WRITES)):
                self.seen["killed update"] += 1
            self.is_as_expected()

    def unbroken_update(self, sentences, text, options):
        now, twin = self.now, shutil.copytree(self.now.twin, self.fresh())
        with as_rewrites(), oocw2v.open(twin) as model:
            tables = tables_of(model.update(text, **options)._open)
        if not options["replay"]:
            others = np.flatnonzero(~np.isin(now.keys, list(itertools.chain(*sentences))))
            assert all((tables[name][others] == now.tables[name][others]).all() for name in tables)
        return dataclasses.replace(now.after_reading(sentences), tables=tables, twin=twin)

    @precondition(lambda self: self.pending or self.unfinished())
    @rule()
    def carry_on(self):
        kind, way = (
            self.unfinished(),
            self.chance.choice(["resume", "resume", "again", "again", "drop"]),
        )
        if way == "drop":
            self.model.clean(unfinished=True)
            self.pending = None
        elif kind == "merge":
            with killed(self.chance, MERGE_WRITES) as kill, self.model as model:
                if way == "resume":
                    oocw2v.resume(model)
                else:
                    model.clean()
            assert kill["struck"] or not self.unfinished()
        elif kind and way == "resume":
            fate = killed(self.chance, UPDATE_WRITES)
            self.attempt(lambda model: oocw2v.resume(model, **ONE), self.pending[1], fate)
        else:
            self.attempt(*self.pending, killed(self.chance, UPDATE_WRITES))
        self.seen[f"{way} {kind}"] += 1

    @precondition(lambda self: self.before)
    @rule()
    def rollback(self):
        if self.unfinished():
            with pytest.raises(oocw2v.Error, match="unfinished"):
                self.model.rollback()
            return
        self.model.rollback()
        self.now, self.before, self.pending = self.before, None, None
        self.seen["rollback"] += 1

    @precondition(lambda self: self.before or self.unfinished())
    @rule()
    def clean(self):
        with killed(self.chance, MERGE_WRITES) as kill:
            self.model.clean()
        if self.model.info()["generations"] == 1:
            self.before = None
        if self.unfinished() == "merge" and self.chance.random() < 0.7:
            self.is_as_expected()
            self.carry_on()
        if kill["struck"] or self.unfinished() == "update":
            return
        assert not self.before and not self.unfinished()
        assert json.loads((self.path / "manifest.json").read_text())["oocw2v_format"] == 1
        with Snapshot(Store(self.path)) as model:
            needed = {record["file"] for record in files_in(model.generation)}
        assert {file.name for file in self.path.glob("data/*")} == needed

    @rule()
    def commit_from_pytorch(self):
        rows = self.chance.sample(range(len(self.now.keys)), self.chance.choice([1, 10, 40, 150]))
        if self.unfinished():
            with pytest.raises(oocw2v.Error, match="unfinished run"):
                fine_tune(self.path, rows)
            return
        tables = self.now.tables | {"input": self.now.tables["input"].copy()}
        tables["input"][rows] -= np.float32(0.5)
        twin = shutil.copytree(self.now.twin, self.fresh())
        with as_rewrites():
            fine_tune(twin, rows)
        outcome = dataclasses.replace(self.now, tables=tables, twin=twin)
        fate = killed(self.chance, COMMIT_WRITES)
        self.seen["commit"] += self.attempt(lambda _: fine_tune(self.path, rows), outcome, fate)

    @precondition(lambda self: self.before)
    @rule()
    def extract(self):
        """The extract is the model from here on."""
        now, path, twin = self.now, self.fresh(), self.fresh()
        without = self.chance.sample(sorted(now.counts), self.chance.choice([0, 1, 12]))
        keys = [key for key in now.keys if key not in without][
            : len(now.keys) - self.chance.choice([0, 5])
        ]
        choice = {"without": without, "limit": len(keys)}
        with killed(self.chance, EXTRACT_WRITES), self.model as model:
            model.extract(path, **choice)
        if not Store(path).exists() or not Store(path).generations():
            with self.model as model:
                model.extract(path, **choice)
        oocw2v.open(now.twin).extract(twin, **choice).close()
        gone = {*without, *now.keys} - set(keys)
        counts = Counter({key: count for key, count in now.counts.items() if key not in gone})
        rows = [now.keys.index(key) for key in keys]
        tables = {name: values[rows] for name, values in now.tables.items()}
        self.is_as_expected()
        for file in filter(Path.is_file, self.path.rglob("*")):  # a killed run has some open
            file.unlink()
        self.path, self.now = path, State(keys, counts, tables, twin)
        self.before = self.pending = None
        self.seen["extract"] += 1

    @invariant()
    def is_as_expected(self):
        states = [state for state in (self.now, self.before) if state]
        assert self.model.verify()["generations"] == len(states)
        for back, state in enumerate(states):
            with Snapshot(Store(self.path), back) as model:
                assert_holds(model, state)
                self.seen["layers"] += "patches" in model.generation.get("features", ())


def test_a_life(fresh):
    seen = Counter()
    with small(), mock.patch("gc.collect"):
        oocw2v.train(first := fresh(), FIRST, **QUICK | {"min_count": MIN_COUNT}).close()
        # Hypothesis leaves some rules out of each example, so this one life has them all.
        life = Life(fresh, first, seen)
        life.train(seed=0)
        for step in (life.commit_from_pytorch, life.rollback, life.extract, life.clean):
            while life.unfinished() or not life.before:
                life.update()
            step()
            life.is_as_expected()
        run_state_machine_as_test(
            lambda: Life(fresh, first, seen),
            # A smaller seed is no simpler, so there is nothing to shrink.
            settings=settings(
                max_examples=EXAMPLES, stateful_step_count=STEPS, phases=[Phase.generate]
            ),
        )
    print(seen)
    assert all(seen[each] for each in ("layers", "killed update", "rollback", "extract"))


def test_the_command_resumes_a_merge_after_a_commit(tmp_path):
    """A commit's entry in the history has nothing for a summary of training."""
    with small():
        oocw2v.train(path := tmp_path / "m", FIRST, **QUICK).close()
        fine_tune(path, [1])
        with stopping_after(2):
            oocw2v.open(path).clean()
        assert "merged" in cli("resume", path).stderr
