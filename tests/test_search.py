"""The index, narrowed searches and `neighbours`, against plain numpy."""

import contextlib
import itertools
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import oocw2v
from helpers import QUICK, cli, contents, stopping_after, vectors_of
from oocw2v.base.disk import Computed
from oocw2v.search.centres import Centres, placing
from oocw2v.search.index import Index
from oocw2v.search.lists import outlook
from oocw2v.store.records import files_in, indexes_of
from small import small

SIZES = {
    "oocw2v.search.filing.FAN_IN": 3,
    "oocw2v.search.filing.RUN_BYTES": 12_000,
    "oocw2v.search.index.SMALL_BYTES": 0,
    "oocw2v.search.index.START_ROWS": 0,
    "oocw2v.search.index.QUERIES_PER_ROW": 1,
    "oocw2v.search.index.STEP_BYTES": 800,
    "oocw2v.search.joining.BLOCK_BYTES": 200_000,
    "oocw2v.search.joining.LEAST_ROWS": 100,
    "oocw2v.search.joining.LIST_BYTES": 2000,
    "oocw2v.search.trials.KEYS": 100,
    "oocw2v.formats.neighbours.BATCH_BYTES": 500_000,
    "oocw2v.formats.neighbours.STRIDES_AT_ONCE": 3,
}


@pytest.fixture(scope="module", autouse=True)
def _small_sizes():
    """A model of 2,000 keys then takes the paths that one of millions does."""
    with contextlib.ExitStack() as stack:
        for target, value in SIZES.items():
            stack.enter_context(mock.patch(target, value))
        yield


def sessions(count, groups, seed=0):
    """Each draws on the 20 keys of one group."""
    random = np.random.default_rng(seed)
    return [
        [f"g{group}_{int(20 * share**2)}" for share in random.random(10)]
        for group in random.choice(list(groups), count)
    ]


@pytest.fixture(scope="module")
def plain_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("search") / "plain.model"
    with mock.patch("oocw2v.store.tables.SHARD_BYTES", 10_000):
        oocw2v.train(path, sessions(6000, range(100)), **QUICK, sample=0, lr=0.1).close()
    return path


@pytest.fixture(scope="module")
def indexed_path(plain_path, _small_sizes):
    path = shutil.copytree(plain_path, plain_path.with_name("indexed.model"))
    oocw2v.open(path).build_index()
    return path


@pytest.fixture
def plain(plain_path, tmp_path):
    return oocw2v.open(shutil.copytree(plain_path, tmp_path / "plain"))


@pytest.fixture
def indexed(indexed_path, tmp_path):
    return oocw2v.open(shutil.copytree(indexed_path, tmp_path / "indexed"))


def true_scores(model, predict=False):
    """By row and row."""
    vectors = vectors_of(model).astype(np.float64)
    if predict:
        stored = model._open
        counts = stored.vocabulary.counts.read(0, len(model))
        scores = vectors @ stored.table("output").read(0, len(model)).T + 0.75 * np.log(counts)
    else:
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        scores = vectors @ vectors.T
    np.fill_diagonal(scores, -np.inf)
    return scores


def recall(model, lists, predict=False, allowed=None, top=10):
    """Of `lists`, by key. Every score in them must be true, whatever they missed."""
    scores, rows, hits = true_scores(model, predict), dict(zip(model, itertools.count())), 0
    if allowed is not None:
        scores[:, [key not in allowed for key in model]] = -np.inf
    for key, found in lists.items():
        line, given = scores[rows[key]], [score for _, score in found]
        true = line[[rows[other] for other, _ in found]]
        assert len(dict(found)) == top and given == sorted(given, reverse=True)
        assert np.allclose(given, true, atol=2e-5)
        hits += (true >= np.sort(line)[-top] - 1e-6).sum()
    return hits / top / len(lists)


def recall_by_index(model, keys=None, predict=False, allowed=None, **options):
    search = model.predict if predict else model.most_similar
    keys = keys or list(model)[:: len(model) // 60]
    with mock.patch.object(Index, "search", autospec=True, side_effect=Index.search) as used:
        lists = {key: search(key, **options) for key in keys}
    assert used.call_count == len(keys)
    return recall(model, lists, predict, allowed, options.get("topn", 10))


def index_files(model, table="input"):
    return list(files_in(indexes_of(model._open.generation)[table]))


def index_bits(model):
    return [each["xxh3"] for table in ("input", "output") for each in index_files(model, table)]


def test_the_index_has_the_recall_that_it_reports(indexed):
    for table, figures in indexed.info()["indexes"].items():
        seen = recall_by_index(indexed, list(indexed)[::7], predict=table == "output")
        assert seen > 0.95 and seen == pytest.approx(figures["recall"], abs=0.03)
        assert figures["share_read"] < 0.3
    assert recall_by_index(indexed, topn=1) > 0.9 < recall_by_index(indexed, topn=150)
    keys = list(indexed)[:20]
    assert indexed.most_similar_batch(keys) == [indexed.most_similar(key) for key in keys]


def test_a_scan_is_used_where_it_is_quicker(indexed):
    with mock.patch.object(Index, "search", side_effect=AssertionError):
        assert len(indexed.most_similar("g3_3", among=list(indexed)[:50])) == 10
        with mock.patch("oocw2v.search.index.SMALL_BYTES", 4 * len(indexed) * indexed.dim):
            assert indexed.most_similar("g3_3") == indexed.most_similar("g3_3", exact=True)


def test_centres_in_groups_place_points_nearly_as_well_as_all_of_them():
    random = np.random.default_rng(0)
    points = random.normal(size=(20_000, 3)).astype(np.float32)
    every, stored = (
        Centres(points[:600]),
        Computed(np.dtype("3f4"), 20_000, lambda a, b: points[a:b]),
    )
    with mock.patch("oocw2v.search.centres.TRIED_BYTES", 24_000):
        place = placing(every, stored, np.asarray)
    assert place != every.nearest and (place(points) == every.nearest(points)).mean() > 0.98


def test_ruling_out_lists_loses_no_shell(indexed):
    update(indexed, sessions(100, [0, 200]))
    for finder in (indexed._searcher.similar, indexed._searcher.predicting):
        index, space = finder._index, finder.space
        effort = index._effort._replace(lean=0.1)
        for query in space.queries(np.arange(0, len(space), 100)):
            seen = outlook(space, index._centres, query)
            ceilings = index._shells.ceilings(seen, effort)
            bar = np.sort(ceilings[np.isfinite(ceilings)])[-20]
            kept = index._peaks.shells_in(index._peaks.heights(seen, effort) >= bar)
            assert {*np.flatnonzero(ceilings >= bar)} <= {*kept, *index._always}
            assert len(kept) < len(ceilings) / 2


def test_exact_does_without_the_index(indexed, plain):
    with mock.patch.object(Index, "search", side_effect=AssertionError):
        assert indexed.most_similar("g3_3", exact=True) == plain.most_similar("g3_3")
        assert indexed.predict("g3_3", exact=True) == plain.predict("g3_3")
        assert indexed.most_similar_batch(["g3_3"], exact=True) == [plain.most_similar("g3_3")]
        printed = cli("similar", indexed._store.path, "g3_3", "--exact").stdout
        assert printed == cli("similar", plain._store.path, "g3_3").stdout
        indexed.drop_index()
        assert indexed.most_similar("g3_3") == plain.most_similar("g3_3")
    assert not list(indexed._store.data.glob("index-*")) and "indexes" not in indexed.info()


def test_memory_a_scan_and_the_index_give_the_same_bits(indexed):
    assert indexed.build_index(recall=1)["recall"] > 0.99
    for key in list(indexed)[:30]:
        held = indexed.most_similar(key, exact=True)
        with mock.patch("oocw2v.query.search.MOST_IN_MEMORY", 0):
            assert indexed.most_similar(key, exact=True) == held
        assert indexed.most_similar(key)[:3] == held[:3]


def test_another_recall_keeps_the_files(indexed):
    before, usual = index_files(indexed), indexed.info()["indexes"]["input"]
    surer = indexed.build_index(recall=1)["indexes"]["input"]
    assert surer["share_read"] > usual["share_read"] and index_files(indexed) == before
    stored = contents(indexed._store.path)
    again = cli("index", indexed._store.path)
    assert "already indexed" in again.stderr and "of the top 10" in again.stdout
    assert contents(indexed._store.path) == stored
    with pytest.raises(oocw2v.Error, match="recall"):
        indexed.build_index(recall=95)
    assert "192M" in cli("index", indexed._store.path, "--memory", "100M", status=1).stderr


def test_building_stops_and_resumes_to_the_same_bits(plain, indexed):
    path, stops = plain._store.path, 0
    while "indexes" not in plain.info():
        with stopping_after(9):
            oocw2v.resume(path) if stops % 2 else plain.build_index()
        stops += 1
        assert plain.verify()["whole"]
    assert stops > 5 and index_bits(plain.reload()) == index_bits(indexed)
    assert plain.info()["indexes"] == indexed.info()["indexes"] and plain.info()["finished"]


def test_unfinished_runs(plain):
    with stopping_after(3):
        plain.build_index()
    assert "unfinished index; carry on" in cli("info", plain._store.path).stdout
    with stopping_after(3):
        plain.update(sessions(50, [200]))  # which takes an unfinished index's place
    assert plain.info()["unfinished"]["kind"] == "update"
    assert "unfinished update" in cli("index", plain._store.path, status=1).stderr


def update(model, text):
    """As a patch, and with no old text, so that few rows change."""
    with mock.patch.multiple("oocw2v.store.layers", FREE_BYTES=0, BYTES_PER_TOKEN=0):
        return model.update(text, replay=0, threads=1)


def test_it_follows_updates_rollbacks_and_clean(indexed):
    first = index_files(indexed)
    before = {key: indexed.most_similar(key) for key in list(indexed)[:20]}
    for group in (200, 201, 202):
        moved = [[f"g{group - 200}_19", *line] for line in sessions(100, [group], seed=group)]
        update(indexed, moved)
        changed = [key for key in indexed if key.startswith((f"g{group}_", f"g{group - 200}_"))]
        for predict in (False, True):
            assert recall_by_index(indexed, changed, predict) > 0.93
            assert recall_by_index(indexed, None, predict) > 0.93
        assert indexed.info()["indexes"]["input"]["layers"] == 2
        if group == 200:
            indexed.rollback()
            assert {key: indexed.most_similar(key) for key in before} == before
    indexed.clean()
    assert recall_by_index(indexed, changed) > 0.93 and indexed.verify()["whole"]
    assert all(each in index_files(indexed) for each in first)
    assert indexed.build_index()["indexes"]["input"]["layers"] == 1


def test_it_follows_counts_that_change_while_vectors_are_frozen(indexed):
    """A count is part of what `predict` ranks."""
    with mock.patch.multiple("oocw2v.store.layers", FREE_BYTES=0, BYTES_PER_TOKEN=0):
        indexed.update([["g7_19"] * 50] * 2000 + [["g7_19", "new"]], replay=0, freeze_old=True)
    assert recall_by_index(indexed, None, predict=True) > 0.93
    keys = [key for key in list(indexed)[::5] if "g7_19" in dict(indexed.predict(key, exact=True))]
    assert keys and np.mean(["g7_19" in dict(indexed.predict(key)) for key in keys]) > 0.9


def test_a_stopped_update_keeps_the_index(indexed, indexed_path, tmp_path):
    text, other = sessions(30, [200]), oocw2v.open(shutil.copytree(indexed_path, tmp_path / "o"))
    while len(indexed.reload().history) == 1:
        with stopping_after(4):
            update(indexed, text)
    assert index_bits(indexed) == index_bits(update(other, text))


def test_an_update_of_most_rows_files_them_anew(indexed):
    centres = index_files(indexed)[0]
    indexed.update(sessions(3000, range(150), seed=1))
    assert centres not in index_files(indexed) and recall_by_index(indexed) > 0.93


def test_an_index_built_after_an_update_survives_its_rollback(plain):
    keys = list(plain)
    update(plain, [["g0_19", *line] for line in sessions(100, [200])]).build_index()
    centres = index_files(plain)[0]
    plain.rollback()
    assert list(plain) == keys and centres in index_files(plain)
    assert recall_by_index(plain, ["g0_19", *keys[::40]]) > 0.93 and plain.verify()["whole"]
    assert not plain._store.work.exists()


def test_it_follows_a_pytorch_commit(indexed):
    torch = pytest.importorskip("torch")
    from oocw2v.torch import Embedding

    table = Embedding(indexed, freeze=False, optimizer="sgd", lr=0.5)
    old_neighbour = indexed.most_similar("g1_1")[0][0]
    moved = table(torch.tensor([indexed.index("g1_1")]))
    ((moved - torch.tensor(indexed["g2_2"])) ** 2).sum().backward()
    with mock.patch("oocw2v.store.layers.FREE_BYTES", 0):
        table.commit()
    assert indexed.reload().most_similar("g2_2")[0] == ("g1_1", pytest.approx(1))
    assert "g1_1" not in dict(indexed.most_similar(old_neighbour))
    assert recall_by_index(indexed) > 0.93 and indexed.info()["indexes"]["input"]["layers"] == 2


@pytest.mark.parametrize("lost", [False, True])
def test_a_damaged_index_is_named_and_harms_no_vector(indexed, plain, lost):
    path, file = indexed._store.path, indexed._store.data / index_files(indexed)[1]["file"]
    if lost:
        file.unlink()
    else:
        *kept, last = file.read_bytes()
        file.write_bytes(bytes([*kept, last ^ 1]))
    for command in (["verify", path], ["similar", path, "g3_3"]):
        message = cli(*command, status=1).stderr
        assert file.name in message and "`oocw2v index" in message
    assert indexed.reload().most_similar("g3_3", exact=True) == plain.most_similar("g3_3")
    indexed.clean()
    indexed.build_index()
    assert indexed.verify()["whole"] and recall_by_index(indexed) > 0.93


def test_an_update_drops_a_damaged_index(indexed, caplog):
    (indexed._store.data / index_files(indexed)[0]["file"]).unlink()
    update(indexed, sessions(30, [200]))
    assert "index was damaged" in caplog.text and list(indexed.info()["indexes"]) == ["output"]


def test_an_index_that_the_first_release_copied_is_ignored(indexed):
    generation = indexed._open.generation
    assert not indexes_of(generation | {"history": generation["history"] * 2})
    assert "features" not in generation


def test_copies_threads_and_pickles(indexed, tmp_path):
    keys = list(indexed)[:40]
    fresh = pickle.loads(pickle.dumps(indexed))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fresh.most_similar, keys)) == list(map(indexed.most_similar, keys))
    served = indexed.extract(tmp_path / "int8", dtype="int8", limit=1500)
    assert "indexes" not in served.info()
    assert list(served.build_index()["indexes"]) == ["input"] and recall_by_index(served) > 0.93


def test_documents(tmp_path):
    model = oocw2v.train(tmp_path / "m", sessions(1500, range(50)), **QUICK, method="doc2vec")
    facts = json.loads(cli("index", tmp_path / "m", "--documents", "--json").stdout)
    assert list(facts["indexes"]) == ["documents"] and facts["recall"] > 0.93
    assert set(model.build_index()["indexes"]) == {"input", "documents", "output"}
    update(model, sessions(40, [200]))
    assert recall_by_index(model.documents, [str(n) for n in range(1480, 1540)]) > 0.9
    cli("neighbours", tmp_path / "m", tmp_path / "out.tsv", "--documents")
    assert recall(model.documents, lists_in(tmp_path / "out.tsv")) > 0.93
    cli("index", tmp_path / "m", "--documents", "--drop")
    assert set(model.info()["indexes"]) == {"input", "output"}


def imported(folder, vectors, keys=None):
    np.save(folder / "v.npy", np.array(vectors, np.float32))
    keys = keys or [f"k{n}" for n in range(len(vectors))]
    (folder / "v.npy.keys.txt").write_text("".join(f"{key}\n" for key in keys))
    return oocw2v.load_vectors(folder / "m", folder / "v.npy", overwrite=True)


@pytest.mark.parametrize(
    "vectors", [[[1, 2]], [[0, 0]] * 300, [[1, 2]] * 300, [[1e14, 0], [0, 0], [1e-12, 1e-12]] * 100]
)
def test_degenerate_vectors(tmp_path, vectors):
    model = imported(tmp_path, vectors)
    exact = model.most_similar(np.ones(2))
    assert model.build_index()["recall"] == 1
    with mock.patch("oocw2v.search.index.pays", return_value=True):
        assert model.most_similar(np.ones(2)) == exact
    nonzero = np.any(vectors, axis=1).sum()
    assert model.neighbours(tmp_path / "out")["lines"] == nonzero * min(10, len(vectors) - 1)


@pytest.mark.parametrize("predict", [False, True])
def test_narrowed_searches(indexed, predict):
    model = update(indexed, sessions(100, [200]))  # the frequent keys are no longer the first
    search, keys = model.predict if predict else model.most_similar, list(model)
    frequent = {key for key in keys if model.count(key) >= 15}
    for options, allowed in [
        ({"limit": 1600}, set(keys[:1600])),
        ({"min_count": 15}, frequent),
        ({"among": [*keys[::9], "unknown"]}, set(keys[::9])),
        ({"among": keys[::3], "limit": 900, "min_count": 15}, frequent & set(keys[:900:3])),
    ]:
        for exact, least in ((True, 1), (False, 0.93)):
            lists = {key: search(key, exact=exact, **options) for key in keys[::150]}
            assert recall(model, lists, predict, allowed) >= least
    assert recall_by_index(model, None, predict, set(keys[:1900]), limit=1900) > 0.93
    assert search("g1_1", among=[]) == [] == search("g1_1", min_count=10**6)
    assert [key for key, _ in search("g1_1", among=["g1_1", "g1_2", "g1_2"])] == ["g1_2"]


def test_narrowing_from_the_command_line(plain, saved, tmp_path):
    path, listed = plain._store.path, saved("keys.csv", "\ufeffitem\r\ng5_1\r\ng1_2\r\n")
    for command in ("similar", "predict"):
        assert cli(command, path, "g1_1", "--among", listed).stdout.split()[::2] == ["g1_2", "g5_1"]
        found = cli(command, path, "g1_1", "--limit", 50, "--min-count", 140, "--top", 99).stdout
        assert set(found.split()[::2]) == {k for k in list(plain)[:50] if plain.count(k) >= 140}
    assert "no line" in cli("similar", path, "g1_1", "--among", saved("x", "x"), status=1).stderr
    with pytest.raises(TypeError, match="takes a list"):
        plain.most_similar("g1_1", among="g1_2")
    with pytest.raises(oocw2v.Error, match="without counts"):
        imported(tmp_path, np.eye(3)).most_similar("k0", min_count=5)


def lists_in(path):
    lists = {}
    for key, neighbour, score in (line.split("\t") for line in path.read_text().splitlines()):
        lists.setdefault(key, []).append((neighbour, float(score)))
    return lists


@pytest.mark.parametrize("predict", [False, True])
def test_neighbours(plain, tmp_path, predict):
    model, out = update(plain, sessions(100, [200])), tmp_path / "out.tsv"
    facts = model.neighbours(out, predict=predict)
    seen = recall(model, lists_in(out), predict)
    assert seen > 0.95 and seen == pytest.approx(facts["recall"], abs=0.03) and not facts["exact"]
    assert list(lists_in(out)) == list(model) and facts["lines"] == 10 * len(model)
    model.neighbours(tmp_path / "out.parquet", predict=predict)
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert list(table) == ["key", "neighbour", "score" if predict else "cosine"]
    layout = {"sep": "\t", "lineterminator": "\n", "float_format": "%.6f"}
    assert table.to_csv(header=False, index=False, **layout).encode() == out.read_bytes()
    assert model.neighbours(out, 3, predict=predict, exact=True)["exact"]
    assert recall(model, lists_in(out), predict, top=3) == 1
    assert {path.name for path in tmp_path.iterdir()} == {"plain", "out.tsv", "out.parquet"}


def test_narrowed_neighbours(plain, tmp_path, saved):
    keys, out = list(plain), tmp_path / "out"
    listed = saved("among", "\n".join(keys[::2]))
    cli("neighbours", plain._store.path, out, "--among", listed, "--limit", 1500)
    assert list(lists_in(out)) == keys[:1500]
    assert recall(plain, lists_in(out), allowed=set(keys[:1500:2])) > 0.93


def test_neighbours_stop_and_resume_to_the_same_bytes(plain, tmp_path):
    plain.neighbours(tmp_path / "whole")
    with stopping_after(20):
        plain.neighbours(tmp_path / "out", top=3)  # other work, which must not be carried on
    stops = 0
    while not (tmp_path / "out").exists():
        stops += 1
        with stopping_after(5):  # the least budget has room for only one thread
            plain.neighbours(tmp_path / "out", memory="192M" if stops % 2 else "1G")
    assert stops > 5 and (tmp_path / "out").read_bytes() == (tmp_path / "whole").read_bytes()


def test_neighbours_keep_each_key_in_its_column(tmp_path):
    with small():
        oocw2v.train(tmp_path / "m", [["a\tb", "é\nd"]] * 20, **QUICK)
    done = cli("neighbours", tmp_path / "m", "-", "--json")
    pairs = {tuple(line.split("\t")[:2]) for line in done.stdout.splitlines()}
    assert pairs == {(r"a\tb", r"é\nd"), (r"é\nd", r"a\tb")}
    assert json.loads(done.stderr.splitlines()[-1])["lines"] == 2


def test_neighbours_refuse_before_they_work(topical_path, topical_text, tmp_path, saved):
    listed = saved("keys", "t0_0\n")
    for arguments, reason in [
        ([topical_text], "trained on"),
        ([topical_path / "out"], "inside the model"),
        ([tmp_path], "a folder"),
        ([tmp_path / "no/out"], "no folder"),
        ([tmp_path / "out.gz"], "compressed"),
        ([tmp_path / "out.CSV"], "tabs"),
        ([listed, "--among", listed], "list of keys"),
        ([tmp_path / "out", "--min-count", 10**9], "none of the keys"),
        ([tmp_path / "out", "--format", "csv"], "tsv"),
    ]:
        assert reason in cli("neighbours", topical_path, *arguments, status=(1, 2)).stderr
    assert list(tmp_path.iterdir()) == [listed]
