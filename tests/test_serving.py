"""Single calls, models that only serve, and the exports that other servers read."""

import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import oocw2v
from helpers import (
    QUICK,
    bits,
    cli,
    counts_of,
    knows_topics,
    stopping_after,
    topical_sentences,
    vectors_of,
)
from oocw2v.base.arrays import unit
from oocw2v.formats import compiled_decimals, decimals
from oocw2v.store.tables import Table
from small import small


def model_of(path, vectors):
    np.save(source := path.with_suffix(".npy"), np.float32(vectors))
    path.with_suffix(".npy.keys.txt").write_text("".join(f"{n}\n" for n in range(len(vectors))))
    return oocw2v.load_vectors(path, source)


def on_disk():
    """Models never fit while this lasts."""
    return mock.patch("oocw2v.query.holding.BYTES_PER_KEY", 1 << 50)


def answers(model):
    vectors, found = model.lookup(["T0_1", "absent", "t3_3"])
    return (
        model["T0_1"].tolist(),
        model[["t1_1", "t0_0"]].tolist(),
        model.rows([[3], [1]]).tolist(),
        (vectors.tolist(), found.tolist()),
        ("t1_1" in model, "absent" in model, 17 in model),
        (model.index("t2_2"), model.key(7), model.count("t2_2")),
        model.similarity("t0_0", "t0_1"),
    )


def test_a_held_model_answers_as_the_disk_does(topical_path):
    with on_disk():
        expected = answers(oocw2v.open(topical_path))
    model = oocw2v.open(topical_path)
    model["t0_0"][:] = model.rows([3])[:] = 0  # they are the caller's own
    with mock.patch.object(Table, "gather", side_effect=AssertionError):
        assert answers(model) == expected
    assert len(pickle.dumps(model)) < 1000
    with pytest.raises(KeyError, match="Did you mean"):
        model["t0_00"]
    model.close()
    with pytest.raises(oocw2v.Error, match="closed"):
        model["t0_0"]


def test_a_large_model_is_held_only_if_it_fits_and_is_in_demand(tmp_path):
    model_of(tmp_path / "m", np.ones((160, 4)))
    with mock.patch("oocw2v.query.holding.SMALL_BYTES", 0):
        model = oocw2v.open(tmp_path / "m")
        held = [model[n].sum() and model._searcher.holder.whole is not None for n in range(12)]
        assert held == [False] * 9 + [True] * 3
    with mock.patch("oocw2v.query.holding.BYTES_PER_KEY", 300_000):  # 46 MiB
        for memory, fits in [("128M", False), ("256M", True)]:
            model = oocw2v.open(tmp_path / "m", memory=memory)
            assert 5 in model and (model._searcher.holder.whole is not None) == fits


def test_look_ups_follow_an_update(topical_path, tmp_path):
    model = oocw2v.open(shutil.copytree(topical_path, tmp_path / "m"))
    assert "t9_0" not in model
    model.update(topical_sentences(30, [0, 9]), threads=1, backend="numba")
    assert np.array_equal(model["t9_0"], model._open.vectors.row(model.index("t9_0")))
    model.rollback()
    assert "t9_0" not in model


@pytest.mark.parametrize("bytes_per_key", [200, 1 << 50])
def test_threads_share_a_model_from_its_first_call(topical_path, bytes_per_key):
    expected = answers(oocw2v.open(topical_path))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with (
            mock.patch("oocw2v.query.holding.BYTES_PER_KEY", bytes_per_key),
            ThreadPoolExecutor(6) as pool,
        ):
            for _ in range(8):
                found = pool.map(answers, [oocw2v.open(topical_path)] * 6)
                assert list(found) == [expected] * 6
    finally:
        sys.setswitchinterval(interval)


def test_similarity_at_the_edges(tmp_path):
    model = model_of(tmp_path / "m", [[0, 0], [9e14, 9e14], [-9e14, -9e14], [0.1, 0.3]])
    assert [model.similarity(1, other) for other in (0, 1, 2)] == pytest.approx([0, 1, -1])
    assert model.similarity(3, 3) <= 1


def test_every_way_of_gathering_gives_the_same_rows(tmp_path):
    random = np.random.default_rng(0)
    model = model_of(tmp_path / "m", random.normal(size=(4000, 300)))
    for served in (model, model.extract(tmp_path / "n", dtype="int8")):
        whole, table = vectors_of(served), served._open.table("input")
        for count in [1, 30, 40, 300, 3000, 300, 40, 30, 0]:  # unchecked at first, then checked
            rows = random.integers(4000, size=count)
            assert np.array_equal(table.gather(rows), whole[rows])
        assert np.array_equal(table.mapped(0), whole)


@pytest.mark.parametrize(("dtype", "error"), [("float16", 0.001), ("int8", 0.01)])
def test_a_model_for_serving(topical, tmp_path, dtype, error):
    printed = cli("extract", topical._store.path, tmp_path / "m", "--dtype", dtype, "--json")
    assert json.loads(printed.stdout)["history"][-1]["dtype"] == dtype
    model, exact = oocw2v.open(tmp_path / "m"), vectors_of(topical)
    assert counts_of(model) == counts_of(topical) and knows_topics(model)
    assert model["t0_0"].dtype == np.float32
    assert np.abs(vectors_of(model) - exact).max() < error * np.abs(exact).max()
    generation = model._open.generation
    assert (list(generation["tables"]), generation["arrays"]) == (["input"], {})
    assert generation["features"] == ["compact"]

    with pytest.raises(oocw2v.Error, match=f"extracted in {dtype} for serving"):
        model.update([["t0_0", "t0_1"]])
    with pytest.raises(oocw2v.Error, match="lacks what a float32 model has"):
        model.extract(tmp_path / "n", dtype="float32")
    assert model.extract(tmp_path / "n", limit=9).history[-1]["dtype"] == dtype
    model.clean()
    model.export(tmp_path / "v.npy")
    assert model.verify()["whole"] and np.array_equal(np.load(tmp_path / "v.npy"), model[model])


def test_int8_keeps_the_neighbours_of_rows_that_point_one_way(tmp_path):
    random = np.random.default_rng(0)
    vectors = random.normal(size=100) + 0.05 * random.normal(size=(3000, 100))
    vectors[-1] = 0
    model = model_of(tmp_path / "m", vectors)
    served = model.extract(tmp_path / "n", dtype=np.int8)
    exact, found = (each.most_similar_batch(range(100)) for each in (model, served))
    shared = [
        dict(one).keys() & dict(other).keys() for one, other in zip(exact, found, strict=True)
    ]
    assert sum(map(len, shared)) >= 950 and not served[2999].any()
    [shard] = (tmp_path / "n" / "data").glob("input-*.npy")
    assert shard.stat().st_size < 0.27 * 4 * vectors.size


def test_what_serving_refuses(topical, tmp_path):
    with pytest.raises(oocw2v.Error, match="too large for float16"):
        model_of(tmp_path / "m", [[1e6]]).extract(tmp_path / "n", dtype="float16")
    with pytest.raises(oocw2v.Error, match="float16"):
        topical.extract(tmp_path / "n", dtype="int4")
    assert not (tmp_path / "n").exists()
    torch = pytest.importorskip("torch")
    from oocw2v.torch import Embedding

    served, rows = topical.extract(tmp_path / "n", dtype="int8"), torch.tensor([2, 5])
    assert np.array_equal(Embedding(served, freeze=True)(rows), served.rows(rows))
    with pytest.raises(oocw2v.Error, match="freeze=True"):
        Embedding(served)(rows)


def test_an_extract_for_serving_stops_and_resumes(tmp_path):
    with small():
        model = model_of(tmp_path / "m", np.random.default_rng(0).normal(size=(400, 8)))
        model.extract(tmp_path / "whole", dtype="int8")
        with stopping_after(6):
            model.extract(tmp_path / "n", dtype="int8")
        assert not oocw2v.open(tmp_path / "n", lazy=True).info()["finished"]
        oocw2v.resume(tmp_path / "n")
    assert bits(tmp_path / "n") == bits(tmp_path / "whole")


def test_serving_subwords_loads_no_compiler(tmp_path):
    sentences = [*topical_sentences(50), ["rare", "t0_0"]]
    model = oocw2v.train(tmp_path / "m", sentences, **QUICK | {"min_count": 2}, subwords=(3, 4))
    served = model.extract(tmp_path / "n", dtype="int8")
    assert served.info()["bytes"] < 100_000  # of two million buckets, it has the trained ones
    assert np.allclose(served["t0_9"], model["t0_9"], atol=0.01 * np.abs(model["t0_9"]).max())
    with pytest.raises(KeyError, match="left out when the model was extracted"):
        served.count("rare")
    program = (
        f"import sys, oocw2v; m = oocw2v.open({str(tmp_path / 'n')!r}); m['t0_9']; 'a' in m;"
        "m.similarity('t0_0', 'new'); m.most_similar('new'); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_text_loses_no_bit():
    any_bits = np.random.default_rng(0).integers(2**32, size=60_000, dtype=np.uint32)
    powers = np.float32([float(f"1e{power}") for power in range(-45, 39)]).view(np.int32)
    near_powers = (powers[:, None] + np.arange(-120, 120, dtype=np.int32)).clip(min=0)
    every_half = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for values in (any_bits.view(np.float32), near_powers.view(np.float32), every_half):
        finite = values[np.isfinite(values)]
        rows = finite[: len(finite) // 7 * 7].reshape(-1, 7)
        lines = decimals.lines(rows)
        assert lines == decimals.lines(rows, compiled_decimals.spelt)
        read = np.array([bytes(line[1:]).split(b" ") for line in lines], float)
        assert read.astype(values.dtype).tobytes() == rows.tobytes()
    plain = np.float32([[0, -0.0, 1, -0.5, 0.001953125, 12.5, 2**-20]])
    assert decimals.lines(plain) == [b" 0 -0 1 -0.5 0.001953125 1.25e+01 9.53674316e-07"]
    with pytest.raises(oocw2v.Error, match="NaN"):
        decimals.lines(np.float32([[np.inf]]), compiled_decimals.spelt)


@pytest.mark.parametrize("worth", [0, 1 << 26])
def test_text_keeps_its_order_over_many_batches(topical, tmp_path, worth):
    sizes = {"FLOATS_AT_ONCE": 24, "FLOATS_WORTH_COMPILING": worth}
    with mock.patch.multiple("oocw2v.formats.selection", **sizes):
        topical.export(tmp_path / "v.txt")
    back = oocw2v.load_vectors(tmp_path / "m", tmp_path / "v.txt")
    assert list(back) == list(topical) and np.array_equal(vectors_of(back), vectors_of(topical))


def test_unit_length(tmp_path):
    model = model_of(tmp_path / "m", [[3, 4], [0, 0], [1e-30, 0], [9e14, 0]])
    cli("export", model._store.path, tmp_path / "v.npy", "--unit", "--dtype=float16")
    assert np.allclose(np.load(tmp_path / "v.npy"), [[0.6, 0.8], [0, 0], [1, 0], [1, 0]], atol=1e-3)


def test_the_output_table(topical, tmp_path):
    cli("export", topical._store.path, tmp_path / "v.npy", "--table", "output")
    output = topical._open.table("output").read(0, len(topical))
    assert np.array_equal(np.load(tmp_path / "v.npy"), output)
    topical.export(tmp_path / "v.npy", table="output", keys=["t3_3"], unit=True)
    assert np.allclose(np.load(tmp_path / "v.npy"), unit(output[topical.index(["t3_3"])]))
    with pytest.raises(oocw2v.Error, match="takes input, output"):
        topical.export(tmp_path / "v.npy", table="ngrams")


def test_gloves_vectors_are_its_two_tables_added(tmp_path):
    model = oocw2v.train(tmp_path / "m", topical_sentences(50), **QUICK, method="glove")
    for table in ("input", "output"):
        model.export(tmp_path / f"{table}.npy", table=table)
    words, contexts = np.load(tmp_path / "input.npy"), np.load(tmp_path / "output.npy")
    assert np.array_equal(words + contexts, vectors_of(model)) and (words != contexts).all()


def test_parquet_goes_to_pandas_and_back(topical, tmp_path):
    path = tmp_path / "v.parquet"
    with (
        mock.patch("oocw2v.formats.selection.FLOATS_AT_ONCE", 80),
        mock.patch("oocw2v.formats.parquet.GROUP_BYTES", 700),
    ):
        topical.export(path)
    table = pd.read_parquet(path)
    assert list(table["key"]) == list(topical)
    assert np.array_equal(np.stack(table["vector"]), vectors_of(topical))
    back = oocw2v.load_vectors(tmp_path / "m", path)
    assert list(back) == list(topical) and np.array_equal(vectors_of(back), vectors_of(topical))
    with pytest.raises(oocw2v.Error, match="more vectors"):
        back.export(path, limit=3)
    back.export(path, dtype="float16")
    halved = vectors_of(oocw2v.load_vectors(tmp_path / "n", path))
    assert np.array_equal(halved, vectors_of(topical).astype(np.float16))


def test_a_folder_of_parts_is_refused(tmp_path):
    with pytest.raises(oocw2v.Error, match="join any parts"):
        oocw2v.load_vectors(tmp_path / "m", tmp_path)


def test_parquet_as_others_save_it(fresh):
    vectors, keys = np.float32([[1, 2], [0.5, -3], [4, 0]]), ["7", "30", "12"]
    wide = pd.DataFrame(vectors, keys, ["x", "y"])
    for table in (
        wide,
        wide.set_axis([7, 30, 12]),
        wide.astype(float).reset_index(names="Word").assign(count=9, note="n"),
        pd.DataFrame({"sku": pd.Categorical(keys), "embedding": vectors.tolist(), "norm": 1.0}),
        pd.DataFrame({"id": [7, 30, 12], "count": 9, "features": list(vectors)}, [5, 1, 9]),
        pd.DataFrame({"key": [None, *keys], "Vector": [None, *vectors], "old": [[0.5]] * 4}),
        wide.set_axis(["0", "1"], axis=1).astype({"1": int}),
    ):
        table.to_parquet(path := fresh(".parquet"))
        model = oocw2v.load_vectors(fresh(), path)
        assert list(model) == keys and np.array_equal(vectors_of(model), vectors)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"key": ["a", "b"], "vector": [[1.0, 2.0], [1.0]]}, "row 2: expected 2 numbers"),
        ({"key": ["a", "b"], "vector": [[1.0], None]}, "row 2: expected 1 numbers"),
        ({"key": ["a", "b"], "x": [1.0, None]}, "row 2: a value is NaN"),
        ({"a": ["a"], "b": ["b"], "x": [1.0]}, "several columns that may be the keys"),
        ({"a": ["a"], "x": [[1.0]], "y": [[1.0]]}, "several columns of vectors"),
        ({"id": [1], "text": ["b"], "x": [1.0]}, "several columns that may be the keys"),
        ({"key": ["a"], "vector": [[[1.0]]]}, "plain lists"),
        ({"x": [1.0]}, "no column of keys"),
        ({"text": ["Once upon a time"]}, "no column of floats"),
    ],
)
def test_parquet_that_is_refused(fresh, columns, words):
    pd.DataFrame(columns).to_parquet(path := fresh(".parquet"))
    with pytest.raises(oocw2v.Error, match=words):
        oocw2v.load_vectors(fresh(), path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(oocw2v.Error, match="damaged"):
        oocw2v.load_vectors(fresh(), path)
