"""Patches and segments: whatever the layers, a model reads as the plain one does."""

import itertools
import json
import pickle
import shutil
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oocw2v
from helpers import QUICK, bits, cli, counts_of, random_sentences, stopping_after, vectors_of
from oocw2v.base.disk import Computed, DiskArray, take
from oocw2v.base.rowset import RowSet
from oocw2v.store import files, layers
from oocw2v.store.directory import Store
from oocw2v.store.records import files_in
from oocw2v.store.snapshot import Snapshot
from small import small

ONE = {"threads": 1, "backend": "numba"}
BASE = [[f"w{(7 * i + j) % 1500}" for j in range(10)] for i in range(500)]
PARTS = [[*random_sentences(20, 3000, seed) * 2, [f"late{seed % 7}"]] for seed in range(16)]


def generation_of(path):
    with Snapshot(Store(path)) as model:
        return model.generation


def format_of(path):
    return json.loads((path / "manifest.json").read_text())["oocw2v_format"]


def files_of(path):
    return {each.name: each.stat().st_size for each in (path / "data").iterdir()}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    with small():
        oocw2v.train(
            path := tmp_path_factory.mktemp("base") / "m", BASE, **QUICK | {"min_count": 2}
        )
    return path


@pytest.fixture(scope="module")
def twins(tmp_path_factory, base):
    """The same updates as layers and as rewrites; and the first one's generation after each."""
    folder, generations = tmp_path_factory.mktemp("twins"), []
    layered, plain = (shutil.copytree(base, folder / name) for name in ("layered", "plain"))
    with small():
        for part in PARTS:
            oocw2v.open(layered).update(part, **ONE).close()
            generations.append((generation_of(layered), sum(files_of(layered).values())))
            with mock.patch.object(layers, "FREE_BYTES", 1 << 30):
                oocw2v.open(plain).update(part, **ONE).close()
    return layered, plain, generations


@given(st.sets(st.integers(0, 700)), st.integers(0, 300), st.integers(0, 300))
def test_a_row_set_numbers_its_members(members, start, length):
    rows, ordered = RowSet(701), sorted(members)
    rows.add(np.array([-1, *members, *members], np.int32))
    start = min(start, len(ordered))
    assert len(rows) == len(ordered)
    assert rows.read(start, start + length).tolist() == ordered[start : start + length]
    ranks = [sum(member < row for member in ordered) for row in range(701)]
    assert rows.ranks(np.arange(-1, 701)).tolist() == [-1, *ranks]


@given(st.lists(st.integers(0, 10**7)))
def test_take(positions):
    squares = Computed(np.dtype("<i8"), 10**8, lambda start, end: np.arange(start, end) ** 2)
    positions = np.array(sorted(positions), np.int64)
    assert (take(squares, positions) == positions**2).all()


@pytest.mark.parametrize(
    ("sizes", "count"), [([5], 1), ([5, 21], 1), ([5, 20, 101], 2), ([5, 5, 40, 200], 4)]
)
def test_tiers(sizes, count):
    assert layers.due(sizes) == count


def test_layers_change_no_answer(tmp_path, twins):
    layered, plain, _ = twins
    assert (format_of(layered), format_of(plain)) == (2, 1)
    assert bits(layered) == bits(plain)
    counts = Counter(itertools.chain(*BASE, *itertools.chain(*PARTS)))
    with small(), oocw2v.open(layered) as ours, oocw2v.open(plain) as theirs:
        keys = list(theirs)
        assert counts_of(ours) == {key: count for key, count in counts.items() if count >= 2}
        assert [ours.key(row) for row in range(len(keys))] == keys
        shuffled = np.random.default_rng(0).choice(keys, 900).tolist()
        assert (ours.lookup(shuffled)[0] == theirs.lookup(shuffled)[0]).all()
        for key in keys[::97] + keys[-3:]:
            assert (ours[key] == theirs[key]).all()
            assert ours.most_similar(key) == theirs.most_similar(key)
        assert ours.diff() == theirs.diff()
        assert ours.history[-1]["distinct"] == len(counts)
        batches = [next(iter(each.sequences(PARTS[-1] + BASE)))[0] for each in (ours, theirs)]
        assert np.array_equal(*batches)
        ours.export(tmp_path / "ours.bin"), theirs.export(tmp_path / "theirs.bin")
        assert (tmp_path / "ours.bin").read_bytes() == (tmp_path / "theirs.bin").read_bytes()
    with Snapshot(Store(layered)) as model:
        assert model.vocabulary.keys_by_count() == Counter(counts.values())


def test_layers_stay_few_and_the_generations_share_them(twins):
    _, _, generations = twins
    tables = [generation["tables"]["input"] for generation, _ in generations]
    assert max(len(table["patches"]) for table in tables) <= 4
    assert any(len(table["patches"]) > 2 for table in tables)
    assert tables[0]["base"] != tables[-1]["base"]
    for generation, on_disk in generations:
        assert "shards" not in generation["tables"]["input"]
        whole = {record["file"]: record["bytes"] for record in files_in(generation)}
        tables = sum(record["bytes"] for record in files_in(generation["tables"]))
        others = sum(whole.values()) - tables + 2 * 20_000  # and the segments of the one before
        assert on_disk < sum(whole.values()) + others


def test_a_small_update_neither_reads_nor_writes_the_whole_of_anything(tmp_path):
    keys = [f"key{number}" for number in range(120_000)]
    path, lines = tmp_path / "m", [keys[at : at + 10] for at in range(0, len(keys), 10)]
    oocw2v.train(path, lines, **QUICK | {"epochs": 1}).close()
    before, read = files_of(path), Counter()

    def counting(real):
        def read_some(array, *arguments):
            result = real(array, *arguments)
            read[array.path.name] += arguments[0].nbytes if result is None else len(result)
            return result

        return read_some

    with (
        mock.patch.object(DiskArray, "read_into", counting(DiskArray.read_into)),
        mock.patch.object(DiskArray, "read_bytes", counting(DiskArray.read_bytes)),
        mock.patch.object(files, "checksum", wraps=files.checksum) as hashed,
    ):
        oocw2v.open(path).update([["key7", "oak", "key90000", "elm"]] * 9, **ONE).close()
    after = files_of(path)
    assert before.items() <= after.items()
    assert sum(after.values()) < 1.02 * sum(before.values())
    large = {name: size for name, size in before.items() if size > files.SMALL}
    assert len(large) == 4 and all(read[name] < size / 3 for name, size in large.items())
    assert not {call.args[0].name for call in hashed.call_args_list} & large.keys()


def test_clean_merges_through_stops_and_keeps_pickles(tmp_path, twins):
    layered, plain, _ = twins
    model = oocw2v.open(path := shutil.copytree(layered, tmp_path / "m"))
    pickled, vectors = pickle.dumps(model), vectors_of(model)
    for stops in itertools.count():
        with small(), stopping_after(25):
            model.clean()
            break
        assert model.info()["unfinished"]["kind"] == "merge" and stops < 99
    assert stops > 2 and format_of(path) == 1 and bits(path) == bits(plain)
    assert set(files_of(path)) == {record["file"] for record in files_in(generation_of(path))}
    assert (vectors_of(pickle.loads(pickled)) == vectors).all()
    with small():
        other = shutil.copytree(plain, tmp_path / "other")
        for each in (path, other):
            oocw2v.open(each).update([["w1", "oak"]] * 9, **ONE)
    assert bits(path) == bits(other)


def test_rollback_returns_to_the_same_bits_whatever_was_merged(tmp_path, base):
    path = shutil.copytree(base, tmp_path / "m")
    with small():
        for part in PARTS[:4]:
            before, pickled = bits(path), pickle.dumps(oocw2v.open(path))
            oocw2v.open(path).update(part, **ONE).close()
            after = bits(path)
            pickle.loads(pickled).close()
            cli("rollback", path)
            assert bits(path) == before != after
            oocw2v.open(path).update(part, **ONE).close()
            assert bits(path) == after
        oocw2v.open(path).update(PARTS[5], **ONE).close()
    with pytest.raises(oocw2v.Error, match=r"updated since this was pickled.*extract"):
        pickle.loads(pickled)


def test_a_lower_min_count_admits_keys_from_every_segment(tmp_path, base):
    model = oocw2v.open(shutil.copytree(base, tmp_path / "m"))
    with small():
        model.update([["w1", "oak", "w2"]], **ONE).update([["w1", "elm", "w3"]], **ONE)
        assert "oak" not in model
        model.update([["w1", "w4"]], min_count=1, **ONE)
    assert model.count("oak") == model.count("elm") == 1 and model["oak"].any()


@pytest.mark.parametrize("tokens", [400, 3000, 20_000])
def test_an_update_of_any_size_has_its_share_of_replay(tmp_path, topical_path, tokens):
    model = oocw2v.open(shutil.copytree(topical_path, tmp_path / "m"))
    run = model.update(random_sentences(tokens, 50), epochs=3, **ONE).history[-1]
    assert run["replayed"] == pytest.approx(0.25 * 3 * tokens, rel=0.2)


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
def test_a_model_of_the_first_release_takes_a_patch_as_it_is(tmp_path, method):
    stored = Path(__file__).parent / f"stored/format-1/{method}.model"
    path = shutil.copytree(stored, tmp_path / "m")
    before, shards = bits(path), {each["file"] for each in files_in(generation_of(path)["tables"])}
    with (
        mock.patch.multiple(layers, FREE_BYTES=0, BYTES_PER_TOKEN=0),
        mock.patch.object(files, "SMALL", 100),
    ):
        assert "yew" in oocw2v.open(path).update([["yew", "oak"]] * 9, threads=1, backend="numpy")
    tables = generation_of(path)["tables"]
    assert {
        shard["file"] for table in tables.values() for shard in table["base"]["shards"]
    } == shards
    assert all("sums" in record for record in files_in(tables)) and format_of(path) == 2
    cli("verify", path)
    cli("rollback", path)
    assert bits(path) == before and format_of(path) == 1


def test_an_update_that_admits_no_key(tmp_path, base):
    model = oocw2v.open(shutil.copytree(base, tmp_path / "m"))
    keys = list(model)
    with small():
        model.update([["w1", "w2", "oak"]], **ONE).update([["elm"]], **ONE)
    assert list(model) == keys and model.key(len(keys) - 1) == keys[-1]
    model.export(tmp_path / "out.txt")
    assert len((tmp_path / "out.txt").read_text().splitlines()) == 1 + len(keys)


def test_a_small_update_spares_the_last_good_generation(tmp_path, base):
    path = shutil.copytree(base, tmp_path / "m")
    with small():
        model = oocw2v.open(path).update([["w1", "w2"]] * 2, replay=0, **ONE)
        (patch,) = generation_of(path)["tables"]["input"]["patches"]
        shard = path / "data" / patch["values"]["shards"][0]["file"]
        shard.write_bytes(shard.read_bytes()[:-4] + bytes(4))
        with pytest.raises(oocw2v.Error, match=f"{shard.name}.*rollback"):
            model.update([["w700", "w800"]] * 2, replay=0, **ONE)
    model.clean(unfinished=True)
    model.rollback()
    assert bits(path) == bits(base)


def test_an_open_model_can_be_pickled_whatever_follows(tmp_path, twins):
    layered, _, _ = twins
    held = oocw2v.open(path := shutil.copytree(layered, tmp_path / "m"))
    with small():
        held.clean()
        for part in PARTS[:2]:
            oocw2v.open(path).update([*part, ["oak"]], **ONE).close()
    assert (vectors_of(pickle.loads(pickle.dumps(held))) == vectors_of(held)).all()


def test_a_merge_that_the_disk_cannot_hold_is_put_off(tmp_path, base, caplog):
    path = shutil.copytree(base, tmp_path / "m")
    with small(), mock.patch("oocw2v.store.merging.free_bytes", lambda _: 99):
        model = oocw2v.open(path).update(BASE[:100], **ONE).update(PARTS[0], **ONE)
        assert "left unmerged" in caplog.text
        model.clean()
    table, first = generation_of(path)["tables"]["input"], generation_of(base)["tables"]["input"]
    assert table["base"] == first and len(table["patches"]) == 2
