"""Training on a log, updating with the next one, and scoring held-out events."""

import json
import math
import random
import shutil
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import oocw2v
from helpers import QUICK, bits, cli, counts_of, flags, last_run, stopping_after
from logs import COLUMN_FLAGS, COLUMNS, grouped, shopping, short_runs, write_log
from oocw2v import methods
from oocw2v.errors import InputError, SettingsError
from oocw2v.options import Settings
from small import small

OPTIONS = QUICK | COLUMNS | {"negative": 5}
MONDAY = shopping(600)
TUESDAY = shopping(300, seed=1, first_user=500, aisles=range(15, 22))
FEW = shopping(25)


def counted(*days):
    return Counter(item for rows in days for _, item, _ in rows)


def knows_aisles(model, aisles):
    found = {aisle: model.predict([f"a{aisle}_0"], topn=4) for aisle in aisles}
    return all(key.startswith(f"a{aisle}_") for aisle in aisles for key, _ in found[aisle])


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A model that tests must not change, with its log beside it."""
    folder = tmp_path_factory.mktemp("shop")
    log = write_log(folder / "monday.csv", MONDAY)
    oocw2v.train(folder / "model", log, **OPTIONS | {"epochs": 10}).close()
    return folder / "model"


@pytest.fixture
def copy(shop, tmp_path):
    return shutil.copytree(shop, tmp_path / "copy")


def test_a_log_gives_exact_counts_and_good_predictions(shop):
    with oocw2v.open(shop) as model:
        assert counts_of(model) == counted(MONDAY) and knows_aisles(model, range(20))
        assert model.settings.sample == methods.FOR_EVENTS["sample"] != Settings().sample


def test_predictions_follow_their_formula(shop, tmp_path):
    with oocw2v.open(shop) as model:
        keys, asked = list(model), ["a1_0", "a2_3"]
        outputs = model._open.table("output").read(0, len(keys))
        scores = outputs @ np.mean([model[key] for key in asked], axis=0)
        scores += [model.settings.ns_exponent * math.log(model.count(key)) for key in keys]
        wanted = [(keys[at], scores[at]) for at in np.argsort(-scores) if keys[at] not in asked]
        assert model.predict(asked) == [(key, pytest.approx(s, abs=1e-4)) for key, s in wanted[:10]]
    printed = json.loads(cli("predict", shop, *asked, "--top=3", "--json").stdout)["predicted"]
    assert [each["key"] for each in printed] == [key for key, _ in wanted[:3]]


def test_any_order_of_rows_and_files_gives_the_same_model(shop, tmp_path):
    rows = random.Random(0).sample(MONDAY, len(MONDAY))
    names = ["c.parquet", "a.jsonl", "b.csv"]
    files = [write_log(tmp_path / name, rows[at::3]) for at, name in enumerate(names)]
    with short_runs():
        oocw2v.train(tmp_path / "m", files, **OPTIONS | {"epochs": 10}).close()
    assert bits(tmp_path / "m") == bits(shop)


def test_nor_does_the_order_change_an_update(shop, tmp_path):
    shuffled = random.Random(0).sample(TUESDAY, len(TUESDAY))
    for name, parts in (("one", [TUESDAY]), ("two", [shuffled[700:], shuffled[:700]])):
        files = [write_log(tmp_path / f"{name}{n}.csv", rows) for n, rows in enumerate(parts)]
        with oocw2v.open(shutil.copytree(shop, tmp_path / name)) as model:
            model.update(files, threads=1)
    assert bits(tmp_path / "one") == bits(tmp_path / "two") != bits(shop)


def test_a_session_may_be_longer_than_every_buffer(tmp_path):
    rows = [("robot", f"i{n * n % 23}", n) for n in range(1000)]
    with small(), short_runs():
        oocw2v.train(tmp_path / "m", write_log(tmp_path / "log.csv", rows[::-1]), **OPTIONS).close()
        same = methods.FOR_EVENTS | QUICK | {"negative": 5}
        oocw2v.train(tmp_path / "whole", grouped(rows), **same).close()
    assert bits(tmp_path / "m") == bits(tmp_path / "whole")


def test_stops_change_no_bit_and_count_nothing_twice(tmp_path):
    first = [write_log(tmp_path / f"{n}.csv", [*FEW[n::2], ("u", "", 1)]) for n in range(2)]
    grown = [*FEW[::2], ("u", "", 1), *shopping(8, seed=1)]
    for name, every in (("unbroken", 10**9), ("stopped", 3)):
        write_log(first[0], [*FEW[::2], ("u", "", 1)])
        path = tmp_path / name
        with small(), short_runs():
            with stopping_after(every):
                oocw2v.train(path, first, **OPTIONS, session_gap=60)
            stops = _finish(path, every)
            assert last_run(path)["notes"][0].startswith("events with an empty cell skipped: 2")
            write_log(first[0], grown)
            with stopping_after(every):
                oocw2v.open(path).update(first, threads=1, again=True)
            _finish(path, every)
    assert stops > 5 and bits(tmp_path / "stopped") == bits(tmp_path / "unbroken")
    assert counts_of(oocw2v.open(path)) == counted(FEW, shopping(8, seed=1))


def _finish(path, steps):
    """Returns how often it was resumed."""
    for stops in range(1000):
        if oocw2v.open(path, lazy=True).info()["finished"]:
            return stops
        with stopping_after(steps):
            oocw2v.resume(path, threads=1, backend="numba")
    raise AssertionError("it gets no further")


def test_a_log_of_lone_events_is_refused_in_its_own_terms(tmp_path):
    with pytest.raises(InputError, match="no session has two items"):
        oocw2v.train(tmp_path / "m", write_log(tmp_path / "a.csv", FEW), **OPTIONS, session_gap=0.5)


def test_a_stopped_run_notices_that_its_log_has_changed(tmp_path):
    log = write_log(tmp_path / "log.csv", FEW)
    with small(), short_runs():
        with stopping_after(3):
            oocw2v.train(tmp_path / "m", log, **OPTIONS)
        write_log(log, FEW[1:])
        with pytest.raises(oocw2v.Error, match="is not what it read"):
            oocw2v.resume(tmp_path / "m")


def test_an_update_takes_the_next_log_by_the_same_fields(copy, tmp_path):
    cli("update", copy, write_log(tmp_path / "tuesday.jsonl", TUESDAY), "--threads=1")
    with oocw2v.open(copy) as model:
        assert counts_of(model) == counted(MONDAY, TUESDAY) and knows_aisles(model, range(22))


def test_events_that_the_model_has_are_not_counted_again(copy, tmp_path):
    with oocw2v.open(copy) as model:
        model.update(write_log(tmp_path / "same.parquet", MONDAY[::-1]))
        assert len(model.history) == 1
        model.update(write_log(tmp_path / "grown.csv", MONDAY + FEW))
        assert counts_of(model) == counted(MONDAY, FEW) and model.history[-1]["grown"] == 1


def test_an_update_may_also_be_whole_sessions(copy, saved):
    with oocw2v.open(copy) as model:
        model.update([["a1_0", "New Item"]])
        model.update(saved("baskets.csv", "a1_0,New Item,a1_1\n"), format="baskets")
        assert model.count("New Item") == 2
        with pytest.raises(InputError, match='pass format="text"'):
            model.update(saved("lines.txt", "a1_0 a1_1\n"))


def test_a_day_that_could_be_a_month_is_read_as_the_model_s_log_was(tmp_path):
    january = write_log(tmp_path / "a.csv", [(*row[:2], "31/01/2024") for row in FEW])
    rows = [("u", "b", "01/02/2024"), ("u", "a", "02/01/2024")]
    with oocw2v.train(tmp_path / "m", january, **OPTIONS) as model:
        model.update(february := write_log(tmp_path / "b.csv", rows))
        assert model.history[-1]["read_as"][-1].startswith("read as dates with the day first")
        assert model.evaluate(february)["known"] == 1
        assert len(next(iter(model.pairs(february)))[0]) == 2


@pytest.mark.parametrize("method", ["cbow", "glove"])
def test_the_other_methods_take_logs(shop, tmp_path, method):
    options = OPTIONS | {"method": method, "epochs": 30}
    ratings = tmp_path / "ratings.tsv"
    ratings.write_text("a1_0\ta1_1\t9\na1_0\ta2_1\t1\n")
    with oocw2v.train(tmp_path / "m", shop.parent / "monday.csv", **options) as model:
        model.update(tuesday := write_log(tmp_path / "tuesday.csv", TUESDAY))
        assert counts_of(model) == counted(MONDAY, TUESDAY)
        assert model.evaluate(ratings)["spearman"] == pytest.approx(1)
        if method == "cbow":
            assert knows_aisles(model, range(20))
            return
        for call in (lambda: model.predict("a1_0"), lambda: model.evaluate(tuesday)):
            with pytest.raises(SettingsError, match="GloVe has none"):
                call()


def test_plan_and_pairs_take_logs(shop):
    log = shop.parent / "monday.csv"
    facts = json.loads(cli("plan", log, *COLUMN_FLAGS, *flags(negative=5), "--json").stdout)
    assert (facts["tokens"], facts["words"]) == (len(MONDAY), 100)
    with oocw2v.open(shop) as model:
        aisles = np.array([key.split("_")[0] for key in model])
        centres, contexts, _ = next(iter(model.pairs(log)))
        assert len(centres) == 1024 and (aisles[centres] == aisles[contexts]).all()


def test_evaluate_agrees_with_predict_and_with_counting(shop, tmp_path):
    draw = random.Random(0).choice
    items = [*counted(MONDAY), "unknown"]
    rows = [(user, draw([item, item, draw(items)]), time) for user, item, time in FEW]
    steps = [pair for session in grouped(rows) for pair in pairwise(session)]
    log = write_log(tmp_path / "held-out.csv", rows)
    with oocw2v.open(shop) as model:
        result = model.evaluate(log)
        rankings = {
            "": lambda item: [key for key, _ in model.predict(item)] if item in model else [],
            "popular_": lambda item: [key for key in model if key != item][:10],
        }
        for prefix, ranking in rankings.items():
            ranks = [1 + ranking(a).index(b) for a, b in steps if b in ranking(a)]
            assert result[f"{prefix}hit_rate"] == pytest.approx(len(ranks) / len(steps))
            assert result[f"{prefix}mrr"] == pytest.approx(sum(1 / r for r in ranks) / len(steps))
        assert result["known"] == sum(a in model and b in model for a, b in steps) < result["total"]
    assert result["hit_rate"] > 2 * result["popular_hit_rate"] > 0
    assert f"hit rate {result['hit_rate']:.4f}" in cli("evaluate", shop, log).stdout


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("user,item,time\nu,a1_0,1\nv,a1_1,2\n", {}, "no session of two events"),
        ("who,what,when\nu,a1_0,1\nu,a1_1,2\n", {}, "has no field 'user'"),
        ("a1_0 a1_1 3\n", {"format": "text"}, "format is for a log"),
    ],
)
def test_evaluate_says_why_a_file_gives_no_questions(shop, saved, data, options, message):
    with oocw2v.open(shop) as model, pytest.raises(oocw2v.Error, match=message):
        model.evaluate(saved("held-out.csv", data), **options)


def test_a_model_of_sentences_can_be_scored_on_events(topical, tmp_path):
    rows = [("u", "t1_0", 1), ("u", "t1_1", 2), ("u", "unknown", 3)]
    assert topical.evaluate(write_log(tmp_path / "log.csv", rows), **COLUMNS)["hit_rate"] == 0.5
