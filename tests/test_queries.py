import json
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from gensim.models import KeyedVectors

import oocw2v
from helpers import QUICK, cli, random_sentences, vectors_of
from small import small


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """A model of many shards with keys in both cases, and the same vectors in gensim."""
    path, corpus = tmp_path_factory.mktemp("queries") / "m", random_sentences(9000, 700)
    with small():
        model = oocw2v.train(path, corpus + [[*map(str.upper, s)] for s in corpus[:40]], **QUICK)
    peer = KeyedVectors(model.dim)
    peer.add_vectors(list(model), vectors_of(model))
    return model, peer, path


def test_look_ups(topical):
    assert topical.key(row := topical.index("t2_3")) == "t2_3" and topical.count("t2_3") > 0
    assert (topical["T2_3"] == topical.rows([[0, row]])[0, 1]).all()
    vectors, found = topical.lookup(["t2_3", "oak", ""])
    assert found.tolist() == [True, False, False] and not vectors[1:].any()
    assert topical.rows([]).shape == (0, 8) and topical.lookup([])[0].shape == (0, 8)
    for call, kind, words in (
        (lambda: topical[17], KeyError, "rows"),
        (lambda: topical[1.5], TypeError, "string or an integer"),
        (lambda: topical["t2_33"], KeyError, "never seen. Did you mean 't2_3'"),
        (lambda: topical.rows([48]), IndexError, "0 to 47"),
        (lambda: topical.rows(["t2_3"]), TypeError, "lookup"),
    ):
        with pytest.raises(kind, match=words) as raised:
            call()
        assert isinstance(raised.value, oocw2v.Error)


def test_integers_and_lists_are_keys(tmp_path):
    model = oocw2v.train(tmp_path / "m", [[17, 0, "oak"], [17, -3]] * 20, **QUICK)
    rows = [model.index(key) for key in ("17", "0", "-3")]
    assert 17 in model and np.int16(0) in model and 1 not in model
    for keys in ([17, "0", -3], np.array([17, 0, -3]), (17, 0, -3)):
        assert model.index(keys).tolist() == rows
        assert (model[keys] == model.rows(rows)).all()
        assert (model.lookup(keys)[0] == model.rows(rows)).all()
        assert model.most_similar(keys) == model.most_similar(["17", "0", "-3"])
    assert (model[0] == model["0"]).all() and model.count(17) == 40
    assert model.similarity(17, 0) == model.similarity("17", "0")
    assert model.export(tmp_path / "v.txt", keys=[17, 5]) == ["5"]
    with pytest.raises(KeyError, match="'elm'"):
        model.index(["oak", "elm"])


def test_a_batch_may_pass_over_unknown_keys(topical):
    queries = ["t0_0", "oak", ["t1_1", "elm"]]
    with pytest.raises(KeyError, match="'oak'"):
        topical.most_similar_batch(queries)
    first, second, third = topical.most_similar_batch(queries, unknown="skip")
    assert second == []
    assert dict(first) == pytest.approx(dict(topical.most_similar("t0_0")), abs=1e-5)
    assert dict(third) == pytest.approx(dict(topical.most_similar("t1_1")), abs=1e-5)


def test_nothing_is_near_zero(tmp_path):
    (tmp_path / "v.txt").write_text("pad 0.0 0.0\noak 0.1 0.7\nelm 0.3 2.1\nfir 0.9 0.2\n")
    model = oocw2v.load_vectors(tmp_path / "m", tmp_path / "v.txt")
    for positive, negative, why in (
        ("pad", (), "'pad' is zero"),
        (np.zeros(2), (), "is zero"),
        ("oak", "oak", "cancel"),
        ("oak", "elm", "cancel"),
        (["oak", "fir"], ["elm", "fir"], "cancel"),
    ):
        with pytest.raises(ValueError, match=why):
            model.most_similar(positive, negative)
    assert model.most_similar_batch(["pad"], unknown="skip") == [[]]
    for scale in (1e-200, 1e100):
        assert model.most_similar(scale * np.array([9, 2]))[0] == ("fir", pytest.approx(1))
    assert "is zero" in cli("similar", tmp_path / "m", "pad", status=1).stderr


def test_look_ups_cross_the_cached_pages_of_the_index(both):
    with mock.patch("oocw2v.store.keys._PAGE", 3), oocw2v.open(both[2]) as model:
        assert [model.key(model.index(key)) for key in model] == both[1].index_to_key


def test_neighbours_equal_gensims(both):
    model, peer, path = both
    for query in ((["w3"], []), (["w9", "w40"], ["w2"]), ([model["w5"]], [])):
        ours, theirs = model.most_similar(*query, topn=15), peer.most_similar(*query, topn=15)
        assert dict(ours) == pytest.approx(dict(theirs), abs=1e-5)
    assert model.similarity("w3", "w9") == pytest.approx(peer.similarity("w3", "w9"), abs=1e-6)
    assert len(model.most_similar("w3", topn=10**9)) == len(model) - 1
    for key, found in zip(model, model.most_similar_batch(list(model), topn=3), strict=True):
        assert [c for _, c in found] == pytest.approx(
            [c for _, c in peer.most_similar(key, topn=3)], abs=1e-5
        )
    printed = cli("similar", path, "w9", "w40", "--minus", "w2", "--top", 3).stdout
    assert printed.split()[::2] == [key for key, _ in model.most_similar(["w9", "w40"], "w2", 3)]


def test_ties_go_to_the_earlier_row_across_threads(tmp_path, both):
    model = both[0]
    (tmp_path / "v.txt").write_text("".join(f"k{n} 0.5 0.0 0.0 0.0\n" for n in range(700)))
    with small():
        alike = oocw2v.load_vectors(tmp_path / "m", tmp_path / "v.txt")
    with mock.patch("oocw2v.search.scanning.ROWS_AT_ONCE", 100):
        assert [key for key, _ in alike.most_similar(np.ones(4), topn=200)] == list(alike)[:200]
        alone, batch = model.most_similar("w3"), model.most_similar_batch(["w3", "w4"])[0]
    assert dict(alone) == pytest.approx(dict(batch), abs=1e-5)


def test_evaluation_equals_gensims(tmp_path, both):
    model, peer, path = both
    random = np.random.default_rng(0)
    words = [[f"W{n}" for n in row] for row in random.integers(2, 750, (300, 3))]
    rated = "".join(f"{a}\t{b}\t{random.integers(9)}\n" for a, b, _ in words)
    (pairs := tmp_path / "pairs.tsv").write_text(f"# a comment\n{rated}")
    lines = [": one"]
    for a, b, c in ([word.lower() for word in row] for row in words):
        known = all(word in model for word in (a, b, c))
        answer = model.most_similar([b, c], a, 2)[random.integers(2)][0] if known else "w1"
        lines.append(f"{a} {b} {c} {answer}")
    (questions := tmp_path / "questions.txt").write_text("\n".join(lines))
    rating, analogy = json.loads(cli("evaluate", path, pairs, questions, "--json").stdout)[
        "results"
    ]
    pearson, spearman, missing = peer.evaluate_word_pairs(pairs)
    found = rating["pearson"], rating["spearman"], 100 - 100 * rating["coverage"]
    assert found == pytest.approx((pearson[0], spearman[0], missing), abs=1e-4)
    assert 0.2 < analogy["accuracy"] == peer.evaluate_word_analogies(questions)[0]
    pairs.write_text("first,second,score\r\n" + rated.replace("\t", ","), encoding="utf-16")
    assert model.evaluate(pairs) == rating
    rows = (line.split("\t") for line in rated.splitlines())
    pairs.write_text(
        "Ratings\n,a,b,score,sd\n"
        + "".join(f'{n},{a},{b},"{c},0",1\n' for n, (a, b, c) in enumerate(rows))
    )
    assert model.evaluate(pairs) == rating
    pairs.write_text(f"{rated}oak\n")
    assert "line 301" in cli("evaluate", path, pairs, status=1).stderr


def test_a_long_ranking_comes_in_pages(tmp_path, both):
    (tmp_path / "v.txt").write_text("".join(f"k{n} {n % 3}.5 1.0\n" for n in range(300)))
    with small():
        tied = oocw2v.load_vectors(tmp_path / "m", tmp_path / "v.txt")
    for model in (both[0], tied):
        whole = model.most_similar(model.key(7), topn=10**9)
        size = model._searcher.spare_bytes // 37
        with (
            mock.patch("oocw2v.search.scanning.BYTES_PER_RESULT", size),
            mock.patch("oocw2v.query.search.MOST_IN_MEMORY", 0),
        ):
            assert model.most_similar(model.key(7), topn=10**9) == whole
            assert model.most_similar(model.key(7), topn=100) == whole[:100]


def test_sets_as_spreadsheets_save_them(tmp_path, topical):
    path = tmp_path / "set"
    rows = [f"t{n}_0,t{n}_1,t{5 - n}_2,t{5 - n}_{3 + n % 4}" for n in range(6)]
    path.write_text("\n".join(rows).replace(",", " "))
    expected = topical.evaluate(path)
    assert expected["known"] == 6
    for lines in (
        ["sep=,", "Analogies,,,", *rows, ",,,"],
        [f"{n},{row}" for n, row in enumerate(rows)],
        [f"trees,{row}," for row in rows],
        [f"{row},checked".replace(",", "; ") for row in rows],
    ):
        path.write_text("\r\n".join(lines), encoding="utf-8-sig")
        assert topical.evaluate(path) == expected
    for rating in ("", "NaN", "#DIV/0!"):
        path.write_text(f"a,b,score\nt0_0,t0_1,{rating}\nt0_0,t0_2,1\nt0_0,t1_2,2\nt0_1,t1_2,2\n")
        with pytest.raises(oocw2v.Error, match="line 2"):
            topical.evaluate(path)


def test_evaluating_a_folder(tmp_path, topical, topical_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "README").write_text("These are some sets, which we made.\n")
    assert "holds no similarity" in cli("evaluate", topical_path, tmp_path, status=1).stderr
    (pairs := tmp_path / "a.tsv").write_text("t0_0\tt0_1\t9\nt0_0\tt1_1\t1\n")
    (analogies := tmp_path / "more/b.txt").write_text(": one\nt0_0 t0_1 t1_0 t1_1\n")
    expected = {"results": [topical.evaluate(pairs), topical.evaluate(analogies)]}
    done = cli("evaluate", topical_path, tmp_path, "--json")
    assert topical.evaluate(tmp_path) == json.loads(done.stdout) == expected


def test_threads_and_processes_share_a_model(both):
    model, keys = both[0], list(both[0])
    with ThreadPoolExecutor(4) as threads:
        assert (np.array([*threads.map(model.__getitem__, keys)]) == vectors_of(model)).all()
    with multiprocessing.get_context("spawn").Pool(1) as processes:
        assert processes.map(model.index, keys) == list(range(len(keys)))
    assert list(pickle.loads(pickle.dumps(model))) == keys


def test_queries_import_nothing_heavy(topical_path):
    script = f"""
import sys, oocw2v, oocw2v.cli
oocw2v.open({str(topical_path)!r}).most_similar("t0_0")
print(*{{"numba", "torch", "dask", "distributed", "pyarrow", "cupy"}} & set(sys.modules))
"""
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()
