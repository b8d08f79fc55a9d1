import itertools
import json
import shutil
from collections import Counter
from unittest import mock

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oocw2v
from helpers import (
    QUICK,
    THOROUGH,
    bits,
    cli,
    contents,
    counts_of,
    knows_topics,
    last_run,
    random_sentences,
    stopping_after,
    topical_sentences,
    vectors_of,
    write_text,
)
from oocw2v import methods
from oocw2v.corpus import rare
from oocw2v.formats.importing import import_vectors
from oocw2v.store import files
from oocw2v.store.commit import commit
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control
from oocw2v.store.snapshot import Snapshot
from small import small

ONE = {"threads": 1, "backend": "numba"}


@pytest.fixture
def model(tmp_path, topical_path):
    with oocw2v.open(shutil.copytree(topical_path, tmp_path / "m")) as opened:
        yield opened


@given(st.lists(st.integers(0, 60), max_size=4), st.integers(1, 4), st.integers(0, 99))
def test_any_split_counts_like_one_pass_and_keeps_its_rows(fresh, cuts, min_count, seed):
    corpus = [["a"] * 9, *random_sentences(600, 300, seed)]
    edges = [0, *sorted(cut + 1 for cut in cuts), len(corpus)]
    first, *later = (corpus[start:stop] for start, stop in itertools.pairwise(edges))
    with small(page_stripes=99):
        model = oocw2v.train(fresh(), first, **QUICK | {"min_count": min_count})
        for part in later:
            before = list(model)
            assert list(model.update(part, **ONE))[: len(before)] == before
    counts = Counter(itertools.chain(*corpus))
    assert counts_of(model) == {key: n for key, n in counts.items() if n >= min_count}


def test_counts_under_the_threshold_add_up(tmp_path):
    model = oocw2v.train(tmp_path / "m", [["oak", "elm"]] * 9, **QUICK | {"min_count": 5})
    for number, admitted in enumerate((False, True, True)):
        assert ("yew" in model.update([["yew", f"once{number}"]] * 3)) == admitted
    assert model.count("yew") == 9
    with pytest.raises(KeyError, match="seen 3 times; min_count is 5"):
        model["once1"]


def test_a_count_of_three_billion(tmp_path):
    oocw2v.train(path := tmp_path / "m", [["oak", "elm"]] * 9, **QUICK).close()
    store = Store(path)
    with store.writer(), Snapshot(store) as first:
        edited = shutil.copy(next(path.glob("data/*.h5")), store.new_file("vocabulary", ".h5"))
        with h5py.File(edited, "r+") as file:
            file["counts"][0] = file["index/counts"][0] = 3_000_000_000
        run, vocabulary = first.generation["history"][0], files.record_of(store, edited)
        commit(store, first, run, tables={}, vectors="input", vocabulary=vocabulary)
    model = oocw2v.open(path).update([["elm", "oak", "elm"]] * 9)
    assert counts_of(model) == {"elm": 3_000_000_018, "oak": 18}
    assert np.isfinite(vectors_of(model)).all()


@pytest.mark.parametrize("method", methods.names())
def test_new_topics_are_learnt_and_old_ones_kept(tmp_path, method):
    options = QUICK | {"method": method, "sample": 0, "epochs": 5 if method != "glove" else 50}
    old, new = topical_sentences(2000, range(4)), topical_sentences(2000, (4, 5))
    # GloVe learns nothing from pairs that never occur, so some lines mix the topics.
    mixed = [
        np.random.default_rng(0).choice(np.ravel(part), (300, 10)).tolist()
        for part in (old, old + new)
    ]
    model = oocw2v.train(tmp_path / "m", old + mixed[0], **options)
    assert knows_topics(model, range(4))
    assert knows_topics(model.update(new + mixed[1], **ONE))


@pytest.mark.parametrize("method", methods.names())
def test_a_stopped_update_leaves_the_old_model_and_ends_with_the_same_bits(tmp_path, method):
    old, new = random_sentences(500, 400), random_sentences(400, 900, seed=1)
    with small():
        oocw2v.train(tmp_path / "a", old, **QUICK, method=method)
        before = bits(path := shutil.copytree(tmp_path / "a", tmp_path / "b"))
        oocw2v.open(tmp_path / "a").update(new, **ONE)
    for stops in itertools.count():
        with small(2 + stops // 3 % 2), stopping_after(3 if THOROUGH else 13):
            oocw2v.open(path).update(new, **ONE)
            break
        assert bits(path) == before and stops < 999
    assert stops > 5 and bits(path) == bits(tmp_path / "a")


@pytest.mark.parametrize("method", methods.names())
@pytest.mark.parametrize("slots", [0, 2])
def test_freeze_old_moves_only_new_rows_and_shares_files(tmp_path, method, slots):
    with small(slots):
        model = oocw2v.train(tmp_path / "m", random_sentences(900, 400), **QUICK, method=method)
        before, shards = vectors_of(model), set(tmp_path.glob("m/data/*-?????-*.npy"))
        idle = oocw2v.open(shutil.copytree(tmp_path / "m", tmp_path / "idle"))
        idle.update(new := random_sentences(900, 900, seed=1), lr=1e-9, **ONE)
        model.update(new, freeze_old=True, sample=0, **ONE)
    assert (vectors_of(model)[: len(before)] == before).all()
    assert np.abs(vectors_of(model) - vectors_of(idle))[len(before) :].max() > 1e-3
    cli("clean", tmp_path / "m")
    assert len(shards & set(tmp_path.glob("m/data/*"))) >= len(shards) - 2 > 0


def test_repeated_empty_and_known_data(tmp_path, model, topical_text):
    path, new = tmp_path / "m", write_text(tmp_path / "new", topical_sentences(50, seed=1))
    assert "48 words, 0 of them new" in cli("update", path, new).stderr
    before = contents(path)
    for again in (new, shutil.copy(new, tmp_path / "copy"), topical_text):
        assert "has this data already" in cli("update", path, again).stderr
    assert "holds no words" in cli("update", path, write_text(tmp_path / "empty", [])).stderr
    assert "cannot change --dim" in cli("update", path, new, "--dim=9", status=1).stderr
    assert contents(path) == before
    with mock.patch("oocw2v.corpus.reading.CHUNK_BYTES", 400):
        shutil.copy(topical_text, tmp_path / "copy")
        model.update([tmp_path / "copy", write_text(tmp_path / "more", [["oak", "elm"]]), new])
    assert bits(path)[1] == 30_502


def test_replay_and_its_store(tmp_path, model):
    new = topical_sentences(2000, seed=1)
    model.update(new, replay=2, replay_store="40K")
    run = last_run(tmp_path / "m")
    assert run["replayed"] == pytest.approx(2 * 20_000 * len(run["losses"]), rel=0.2)
    cli("clean", tmp_path / "m")
    assert 0 < next(tmp_path.glob("m/data/replay*")).stat().st_size <= 41_000
    model.update(new[1:], replay=0)
    assert last_run(tmp_path / "m")["replayed"] == 0


def test_diff_and_rollback(tmp_path, model):
    path, before = tmp_path / "m", bits(tmp_path / "m")
    assert "no generation before" in cli("diff", path, status=1).stderr
    new = [["t0_0", "t5_1", "t5_2", "oak", "t5_3"]] * 3000
    model.update(new, replay=0, lr=0.05)
    facts = json.loads(cli("diff", path, "--json").stdout)
    assert [each["key"] for each in facts["added_keys"]] == ["oak"]
    moved = {each["key"]: each for each in facts["moved_keys"]}
    assert moved.keys() == set(new[0]) - {"oak"} and moved["t0_0"]["before"][0].startswith("t0")
    assert "before:" in cli("diff", path).stdout and "update" in cli("info", path).stdout
    cli("rollback", path)
    assert bits(path) == before
    assert "oak" in oocw2v.open(path).update(new)


def test_imported_vectors_are_fine_tuned_not_wrecked(tmp_path, topical):
    topical.export(tmp_path / "v.bin")
    cli("import", tmp_path / "m", tmp_path / "v.bin")
    model = oocw2v.open(tmp_path / "m")
    assert model.count("t0_0") == 0
    model.update(topical_sentences(500, (0, 1, 6), seed=1), sample=0, **ONE)
    assert knows_topics(model) and model.count("t0_0") > 0 and "t6_0" in model
    for key in topical:
        assert np.linalg.norm(model[key] - topical[key]) < 0.3 * np.linalg.norm(topical[key])


def imported(path, vectors):
    lines = (
        f"w{row} {' '.join(map(str, values))}\n" for row, values in enumerate(vectors.tolist())
    )
    (file := path.with_suffix(".txt")).write_text("".join(lines))
    import_vectors(Store(path), file, Control(), format="glove")
    return oocw2v.open(path)


def test_a_new_key_learns_from_imported_contexts_that_it_meets_once(tmp_path):
    random = np.random.default_rng(0)
    vectors = np.repeat(np.eye(8), 200, axis=0) + random.normal(0, 0.1, (1600, 8))
    text = [[f"w{row}", f"new{row // 200}"] for row in random.permutation(1600)[:80]]
    model = imported(tmp_path / "m", vectors).update(text, sample=0, epochs=1, min_count=1, **ONE)
    assert [model[f"new{topic}"].argmax() for topic in range(8)] == list(range(8))


@pytest.mark.parametrize("kind", ["zero", "same", "opposed", "long", "short"])
def test_an_import_updates_to_the_same_bits_through_stops(tmp_path, kind):
    noise = np.random.default_rng(0).normal(size=(300, 8))
    vectors = {"zero": 0 * noise, "same": 0 * noise + 1, "long": 2 * noise, "short": noise / 1e6}
    vectors = vectors.get(kind, np.sign(noise[:, :1]) * np.ones(8))
    text = random_sentences(300, 400)
    with small():
        imported(tmp_path / "whole", vectors).update(text, min_count=1, epochs=2, **ONE)
    with small(2):
        model = imported(tmp_path / "m", vectors)
        while len(model) == 300:
            with stopping_after(3 if THOROUGH else 29):
                model.update(text, min_count=1, epochs=2, **ONE)
    assert bits(tmp_path / "m") == bits(tmp_path / "whole")


def test_an_emptied_replay_store_fills_with_each_stripe_once(tmp_path, model):
    model.update(topical_sentences(50, seed=1), replay_store=0)
    model.update(topical_sentences(5, seed=2))
    assert max(path.stat().st_size for path in tmp_path.glob("m/data/replay*")) < 20_000


def test_files_of_the_users_in_the_model_are_left_alone(tmp_path, model):
    (tmp_path / "m/data/notes").mkdir()
    assert "oak" in model.update(text := write_text(tmp_path / "m/data/new.txt", [["oak", "elm"]]))
    cli("clean", tmp_path / "m")
    assert text.exists()


def test_silent_damage_never_costs_the_whole_generation(tmp_path, model):
    path, old = tmp_path / "m", next(tmp_path.glob("m/data/input-*"))
    model.update(topical_sentences(50, seed=1))
    new = (set(path.glob("data/input-*")) - {old}).pop()
    text = write_text(tmp_path / "text", [["oak", "elm"]])
    for shard, command in ((old, ["rollback"]), (new, ["clean"]), (new, ["update", text])):
        shard.write_bytes((whole := shard.read_bytes())[:-8] + bytes(8))
        assert "checksum" in cli(command[0], path, *command[1:], status=1).stderr
        shard.write_bytes(whole)
    assert "2 kept" in cli("verify", path).stdout


def test_failed_replacements_keep_what_was_there(tmp_path, model, topical_text):
    with pytest.raises(oocw2v.Error, match="diverged"):
        oocw2v.train(
            path := tmp_path / "m",
            topical_text,
            **QUICK,
            lr=1e5,
            overwrite=True,
            checkpoint_every=0,
        )
    with pytest.raises(oocw2v.Error, match="overwrite=True"):
        oocw2v.train(path, [["a", "b"]], **QUICK)
    with stopping_after(4):
        model.update([["oak", "elm"]] * 9)
    (tmp_path / "v.txt").write_text("oak 1 2\nelm 1 2\nyew 1\n")
    cli("import", path, tmp_path / "v.txt", "--overwrite", status=1)
    assert "2 of them new" in cli("resume", path).stderr


@pytest.mark.parametrize(("store", "recalled"), [("1M", True), (0, False)])
def test_a_new_key_is_also_learnt_from_its_occurrences_before_it_had_a_row(
    tmp_path, store, recalled
):
    lines = topical_sentences(3000)
    for topic in range(6):  # seen four times among its topic, and then once on its own
        for line in topical_sentences(4, [topic], seed=topic):
            lines.append([*line[:5], f"rare{topic}", *line[5:]])
    options = QUICK | {"min_count": 5, "sample": 0, "replay_store": store}
    model = oocw2v.train(tmp_path / "m", [["alone"], *lines], **options)
    model.update([[f"rare{topic}"] for topic in range(6)], **ONE)
    nearest = [model.most_similar(f"rare{topic}", topn=1)[0][0][:2] for topic in range(6)]
    assert (nearest == [f"t{topic}" for topic in range(6)]) == recalled
    assert bool(list(tmp_path.glob("m/data/rare-*"))) == recalled


def test_the_rare_contexts_are_those_in_the_text(tmp_path):
    lines = [["a", "b", "x", "c"], ["y", "z"], ["w", "a", "b"], ["c", "v"]]
    oocw2v.train(path := tmp_path / "m", lines, **QUICK | {"min_count": 2}).close()
    with Snapshot(Store(path)) as model:
        keys, contexts = (
            files.open_array(model.store, model.generation["arrays"][name]).read()
            for name in (rare.KEYS, rare.CONTEXTS)
        )
    assert keys.tolist() == rare.hashes([b"x", b"w", b"v"]).tolist()
    a, b, c = range(3)
    assert contexts[:, 6:10].tolist() == [[a, b, c, -1], [c, -1, a, b], [-1, c, -1, -1]]
