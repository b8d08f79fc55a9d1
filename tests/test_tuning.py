import json
import math
import shlex
import sys
from collections import Counter
from unittest import mock

import pytest

import oocw2v
from helpers import bits, cli, stopping_after
from logs import COLUMN_FLAGS, COLUMNS, grouped, shopping, write_log
from oocw2v import methods
from oocw2v.errors import DivergedError
from oocw2v.query import held_out
from oocw2v.sources.events import log as log_reader
from oocw2v.tuning.bench import Bench
from oocw2v.tuning.judging import Judge
from oocw2v.tuning.space import Space, Trial

# Other values of the first two would each compile a kernel.
FIXED = {"dim": 8, "negative": 5, "threads": 1, "backend": "numba"}
FIXED_FLAGS = [f"--{name}={value}" for name, value in FIXED.items()]
ROWS = shopping(150)


def trials(count):
    return mock.patch("oocw2v.tuning.tuner.MOST_TRIALS", count)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "my log.csv", ROWS)


@pytest.fixture
def ratings(saved):
    pairs = [(a, b) for a in range(6) for b in range(6)]
    return saved("ratings.tsv", "".join(f"t{a}_0\tt{b}_1\t{int(a == b)}\n" for a, b in pairs))


def test_it_reads_once_improves_on_the_defaults_and_prints_the_command(
    log, tmp_path, cache, monkeypatch
):
    with trials(10), mock.patch.object(log_reader, "batches", wraps=log_reader.batches) as reads:
        done = cli("tune", log, *COLUMN_FLAGS, *FIXED_FLAGS, "--window=2", "--json")
    found = json.loads(done.stdout)
    scores = [trial["score"] for trial in found["trials"]]
    assert reads.call_count == 1 and "trial 10: " in done.stderr
    assert found["default_score"] == scores[0] < found["score"] == max(filter(None, scores))
    assert len({str(trial["options"]) for trial in found["trials"]}) == 10
    assert not any("window" in trial["options"] for trial in found["trials"])
    assert sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) < 5000

    # On Windows it is for cmd, where a backslash is only a backslash.
    words = shlex.split(found["command"].replace("\\", "/").replace("MODEL", "typed"))
    monkeypatch.chdir(tmp_path)
    cli(*words[1:], "--threads=1")
    oocw2v.train(tmp_path / "called", log, **found["options"], threads=1).close()
    assert bits(tmp_path / "typed") == bits(tmp_path / "called")


def test_held_out_events_end_their_sessions_and_are_not_trained_on(tmp_path):
    rows = [(user, f"{user}.{at}", at) for user in range(100) for at in range(10)]
    seen = {}

    def score(_, model, held):
        seen["keys"] = {key for batch in model.vocabulary.batches() for key in batch}
        seen["steps"] = list(held_out.steps([held.read_bytes()], 1))
        return 0.5

    with trials(1), mock.patch.object(Judge, "score", score):
        oocw2v.tune(write_log(tmp_path / "log.csv", rows), **COLUMNS, **FIXED, min_count=1)
    assert sorted(seen["steps"]) == sorted((b"%d.8" % n, b"%d.9" % n) for n in range(100))
    assert seen["keys"] == {item for session in grouped(rows) for item in session[:-1]}


def test_a_score_is_that_of_a_real_training(log, tmp_path):
    later = write_log(tmp_path / "later.csv", shopping(50, seed=1))
    with trials(3):
        found = oocw2v.tune(log, evaluate=later, **COLUMNS, **FIXED)
    for number, trial in enumerate(found["trials"]):
        options = COLUMNS | FIXED | trial["options"]
        with oocw2v.train(tmp_path / str(number), log, **options) as model:
            assert model.evaluate(later)["hit_rate"] == trial["score"]


@pytest.mark.parametrize("method", ["skipgram", "glove"])
def test_text_is_scored_by_sets(topical_text, ratings, tmp_path, method):
    with trials(3):
        found = oocw2v.tune(topical_text, evaluate=[ratings], method=method, epochs=2, **FIXED)
    with oocw2v.train(tmp_path / "m", topical_text, **found["options"], threads=1) as model:
        assert model.evaluate(ratings)["spearman"] == found["score"] > 0


def test_a_stopped_search_goes_on_as_if_unbroken(log, tmp_path):
    def outcomes(**options):
        found = oocw2v.tune(log, **COLUMNS, **FIXED, **options)["trials"]
        return [(trial["options"], trial["score"]) for trial in found]

    train, calls = Bench.train, Counter()

    def interrupted(bench, choice):
        calls["trials"] += 1
        bench._job.control.stop_reason = "a test" * (calls["trials"] == 3)
        return train(bench, choice)

    with trials(4):
        unbroken = outcomes(scratch=tmp_path / "elsewhere")
    with stopping_after(2):  # while it reads
        outcomes()
    stopped = pytest.raises(oocw2v.Stopped, match=r"run the same call again.*so far: window=")
    with mock.patch.object(Bench, "train", interrupted), stopped:
        outcomes()
    with trials(2), mock.patch.object(log_reader, "batches", side_effect=AssertionError):
        assert outcomes() == unbroken
    write_log(log, ROWS[1:])
    with trials(1):
        assert len(outcomes()) == 1


def test_a_trial_that_diverges_does_not_end_the_search(log):
    with trials(3), mock.patch.object(Judge, "score", side_effect=[0.1, DivergedError(), 0.2]):
        found = oocw2v.tune(log, **COLUMNS, **FIXED)
    assert [trial["score"] for trial in found["trials"]] == [0.1, None, 0.2]


def test_a_trial_that_was_given_too_few_epochs_for_the_range_still_counts():
    space = Space(methods.new_settings({"method": "glove"}), (), is_log=False)
    tried = [Trial(space.defaults | {"epochs": 2, "window": n}, n / 10) for n in range(2, 9)]
    assert space.next(tried, math.inf) not in [None, *(trial.options for trial in tried)]


def test_too_little_time_for_one_trial_is_a_stop(log):
    done = cli("tune", log, *COLUMN_FLAGS, *FIXED_FLAGS, "--max-time=0.1s", status=75)
    assert "before the first trial ended" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs something to score by"),
        (COLUMNS | {"method": "glove"}, "needs negative sampling"),
        (COLUMNS | {"cluster": "any"}, "does not use cluster"),
        (COLUMNS | {"memory": "200M"}, "too small to tune"),
        (COLUMNS | {"session_gap": 0.5}, "no session of two events"),
        (COLUMNS | {"evaluate": "missing.csv"}, "missing.csv"),
    ],
)
def test_what_cannot_be_tuned_is_refused_and_leaves_nothing(log, cache, options, message):
    with pytest.raises(oocw2v.Error, match=message):
        oocw2v.tune(log, **options)
    assert not list(cache.glob("*/*"))


def test_the_extra_is_named_when_optuna_is_missing(log):
    with mock.patch.dict(sys.modules, optuna=None):
        assert "oocw2v[tune]" in cli("tune", log, *COLUMN_FLAGS, status=(1, 2)).stderr
