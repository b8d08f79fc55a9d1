import contextlib
import gc
import gzip
import os
import socket
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import dask
import numpy as np
import psutil
import pytest
from distributed import Client

import oocw2v
from cluster import LOOPBACK, STAGES, Killer, local_cluster
from helpers import (
    QUICK,
    THOROUGH,
    bits,
    cli,
    counts_of,
    flags,
    knows_topics,
    last_run,
    random_sentences,
    stopping_after,
    topical_sentences,
    vectors_of,
    write_keys,
)
from measure import sampling
from oocw2v import methods
from oocw2v.backend import Tally
from oocw2v.base import system
from oocw2v.base.arrays import spans
from oocw2v.cli.stopping import STOPPED
from oocw2v.errors import ClusterError
from oocw2v.options import Resources, Settings
from oocw2v.paging.position import Done, Position
from oocw2v.paging.schedule import Layout
from oocw2v.runs.cluster import (
    changes,
    pacing,
    patches,
    reading,
    relay,
    rounds,
    scratch,
    shares,
    worker,
)
from oocw2v.runs.cluster.crew import Crew, Pool
from oocw2v.sources import stretches
from oocw2v.sources.corpus import Corpus
from oocw2v.store import layers
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal
from oocw2v.store.records import Checkpoint
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.tables import Table, empty_table
from systems import KILLED_STATUS, WINE

OPTIONS = QUICK | {"sample": 0}
TOTALS = ("tokens", "trained", "examples", "subsampled")
STORED = ("ledger", "ledger-lookup", "replay")
SOME = ("reading", "merging counts", "encoding", "shuffling", "training", "merging shards")
KILLED_IN = STAGES if THOROUGH else {name: STAGES[name] for name in SOME}


@pytest.fixture(scope="module")
def client():
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "4s"}),  # waited for at the end
        local_cluster(2) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(autouse=True)
def _sparing_the_collector(client):
    """Each task collects garbage. As in conftest.py, it need not walk the libraries' objects."""
    client.run(gc.collect)
    client.run(gc.freeze)


@pytest.fixture(autouse=True)
def _in_few_turns():
    with mock.patch.multiple(pacing, ROUNDS=2, TURNS=8):
        yield


def totals(path):
    return [last_run(path)[name] for name in TOTALS]


@pytest.mark.skipif(WINE, reason="Wine does not tell which process has a socket")
def test_every_listener_is_on_loopback(client):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    found = [each for process in family for each in process.net_connections()]
    assert {each.laddr.ip for each in found if each.status == "LISTEN"} == {LOOPBACK}


def merge_of(work, offered, sums=0):
    rows, zeros = range(len(offered[0])), np.zeros(len(offered[0][0]))
    layout = Layout(zeros, zeros, 1, sums)
    written = [patch_of(work, layout, each) for each in offered]
    return changes.merged([patches.Reader(work, layout, p, rows) for p in written], layout, rows)


def patch_of(work, layout, rows):
    (work / patches.FOLDER).mkdir(exist_ok=True)
    writer = patches.Writer(work, layout)
    writer.add(0, np.array(rows, "f4"))
    return writer.finish()


def test_the_merge_averages_what_agrees_and_adds_up_running_sums(tmp_path):
    offered = [[1, 2, 0], [1, 0, 2], [0, 0, 0]], [[1, 2, 0], [0, 0, 0], [0, 0, 0]]
    expected = np.array([[2, 2, 0], [1, 0, 2], [0, 0, 0]])
    assert merge_of(tmp_path, offered, sums=1) == pytest.approx(expected, abs=1e-5)


def test_agreeing_in_one_direction_does_not_hold_back_the_others(tmp_path):
    offered = np.random.default_rng(0).normal(size=(8, 300, 100))
    offered[:, :, 0] = 20
    merged, added = merge_of(tmp_path, offered), offered.sum(axis=0)
    assert merged[:, 0].mean() == pytest.approx(20, rel=0.05)
    kept = np.vdot(merged[:, 1:], added[:, 1:]) / np.vdot(added[:, 1:], added[:, 1:])
    assert 0.85 < kept <= 1  # one scale for the whole change would keep 0.15


def test_a_patch_is_close_to_its_changes_and_notices_damage(tmp_path):
    layout, found = Layout(np.zeros(50), np.zeros(50), 1), np.zeros((9, 50), "f4")
    change = np.random.default_rng(0).normal(size=(9, 50)) * np.logspace(-12, 4, 9)[:, None]
    patch = patch_of(tmp_path, layout, change)
    patches.Reader(tmp_path, layout, patch, range(9)).add_to(0, found)
    assert (np.linalg.norm(found - change, axis=1) < 0.01 * np.linalg.norm(change, axis=1)).all()
    with (tmp_path / patches.FOLDER / patch.file).open("r+b") as file:
        file.write(b"\1")
    with pytest.raises(oocw2v.Error, match="not as a worker wrote it"):
        patches.Reader(tmp_path, layout, patch, range(9)).add_to(0, found)


@pytest.mark.parametrize("text", [b"ab\ncd\r\n\n\nlong line here\nx", b"one line", b"\n\na\n"])
def test_stretches_share_out_the_lines_wherever_they_are_cut(saved, text):
    (file,) = Corpus(saved("text", text), Settings())
    for size in range(1, len(text) + 1):
        cut = [list(stretches.pieces(file, *span))[:-1] for span in spans(len(text), size)]
        found = [b"".join(piece.data for piece in pieces) for pieces in cut]
        assert b"".join(found) == text
        assert all(each.endswith(b"\n") for each in list(filter(None, found))[:-1])


def reading_of(path):
    """All that the reading and the encoding decide. The replay is a sample of the encoded text."""
    with Snapshot(Store(path)) as model, oocw2v.open(path) as opened:
        arrays, run = model.generation["arrays"], model.generation["history"][-1]
        stored = [layers.opened(model.store, arrays[name]) for name in STORED]
        facts = [run[name] for name in ("notes", "sources", "repeats", "grown", "read_as", *TOTALS)]
        contents = [b"".join(each.read().tobytes() for each in parts) for parts in stored]
        return list(counts_of(opened).items()), facts, contents


@mock.patch.object(reading, "LEAST_BYTES", 9000)
def test_workers_read_what_one_machine_does(tmp_path, client, saved, monkeypatch):
    lines = [" ".join(each).encode() for each in random_sentences(12_000, 3000)]
    large = b"\xef\xbb\xbf" + b"\r\n".join([*lines[:400], b"caf\xe9 bad", *lines[400:900]])
    files = {"a.txt": lines[900], "b-large.txt": large, "c.txt": lines[900], "z-empty.txt": b""}
    files["d.txt.gz"] = gzip.compress(b"\n".join(lines[900:1000]))
    files["e.jsonl"] = b"".join(b'{"text": "%b"}\n' % line for line in lines[1000:1100])
    for name, data in files.items():
        saved(f"corpus/{name}", data)
    monkeypatch.chdir(tmp_path)  # where the workers are not
    options, places = QUICK | {"min_count": 2, "epochs": 1}, {"alone": None, "spread": client}
    with mock.patch.object(Pool, "submit", side_effect=AssertionError("the client read")):
        for name, where in places.items():
            oocw2v.train(name, "corpus", **options, cluster=where).close()
        assert reading_of("spread") == reading_of("alone")
        saved("corpus/b-large.txt", large + b"\n".join([b" more", *lines[1100:]]))
        saved("corpus/f-copy.txt", large)
        for name, where in places.items():
            oocw2v.open(name).update("corpus", cluster=where).close()
    assert last_run("spread")["grown"] == 1 and reading_of("spread") == reading_of("alone")


@mock.patch.object(reading, "LEAST_BYTES", 100)
def test_the_client_reads_what_the_workers_cannot_see(tmp_path, client, topical_text, saved):
    hidden, options = saved("hidden.txt", "oak ash elm\n" * 9), QUICK | {"epochs": 1}
    corpus = [saved("seen.txt", "elm fir\n" * 9), hidden, saved("last.txt", "fir yew")]
    elsewhere = {str(hidden): str(tmp_path / "nowhere")}
    with mock.patch.object(reading, "absolute", lambda path: elsewhere.get(path, path)):
        model = oocw2v.train(tmp_path / "m", corpus, **options, cluster=client)
    assert counts_of(model) == {"elm": 18, "fir": 10, "ash": 9, "oak": 9, "yew": 1}
    assert last_run(tmp_path / "m")["sources"] == 3


@mock.patch.object(reading, "LEAST_BYTES", 9000)
def test_bad_input_gets_the_message_of_one_machine(tmp_path, client, saved):
    text = saved("old.txt", b"fine\n" * 3000 + b"caf\xe9 cr\xe8me\n" * 3000)
    with pytest.raises(oocw2v.Error, match="line 3001: not UTF-8, like 3,000"):
        oocw2v.train(tmp_path / "m", text, **QUICK, cluster=client)
    assert not (tmp_path / "m").exists()


@contextlib.contextmanager
def on_workers(client, patches_of):
    """Each worker has the patches that this function makes there."""

    def start(dask_worker):
        dask_worker.patched = contextlib.ExitStack()
        for patch in patches_of():
            dask_worker.patched.enter_context(patch)

    client.run(start)
    try:
        yield
    finally:
        client.run(lambda dask_worker: dask_worker.patched.close())


@mock.patch.object(reading, "LEAST_BYTES", 300)
def test_a_file_that_grows_while_it_is_hashed_loses_no_count(tmp_path, client, saved):
    text, options = saved("text.txt", "oak ash elm\n" * 100), QUICK | {"epochs": 1}

    def growing():
        take_in = reading.Reader.take_in

        def grow_and_take_in(*arguments):
            with text.open("ab") as file:
                file.write(b"fir yew\n" * 50)
            take_in(*arguments)

        return [mock.patch.object(reading.Reader, "take_in", grow_and_take_in)]

    def hashing_last(crew, calls):
        return reversed([crew.result(crew.submit(call)) for call in reversed(list(calls))])

    with on_workers(client, growing), mock.patch.object(Crew, "map", hashing_last):
        model = oocw2v.train(tmp_path / "m", text, **options, cluster=client)
    assert counts_of(model.update(text)).get("fir") == 50


def receipts_of(path):
    return {each.name: each.read_bytes() for each in path.glob("work/parts/*.json")}


@mock.patch.object(reading, "LEAST_BYTES", 300)
def test_a_cluster_that_fails_in_the_first_wave_keeps_what_it_read(tmp_path, client, saved):
    path, text = tmp_path / "m", saved("text.txt", "oak ash elm\n" * 100)
    with (
        mock.patch.object(reading.parts, "join", side_effect=ClusterError("failed")),
        pytest.raises(ClusterError),
    ):
        oocw2v.train(path, text, **QUICK, cluster=client)
    assert len(receipts_of(path)) == 5 and Store(path).checkpoint()


@mock.patch.object(reading, "LEAST_BYTES", 300)
def test_max_time_stops_a_wave_once_it_has_got_further(tmp_path, client, saved):
    path, text, found = tmp_path / "m", saved("text.txt", "oak ash elm\n" * 100), []

    def one_by_one(crew, calls):
        return (crew.result(crew.submit(call)) for call in calls)

    for _ in range(3):
        with mock.patch.object(Crew, "map", one_by_one), pytest.raises(oocw2v.Stopped):
            oocw2v.train(path, text, **QUICK, cluster=client, max_time=0.01)
        found.append(len(receipts_of(path)))
    assert found == [1, 2, 3]
    assert counts_of(oocw2v.train(path, text, **QUICK, cluster=client))["oak"] == 100


def test_tasks_that_run_twice_change_no_bit(tmp_path, client, topical_text):
    submit = Crew.submit

    def twice(crew, call, address=None):
        return submit(crew, call if address else lambda: (call(), call())[1], address)

    oocw2v.train(tmp_path / "once", topical_text, **OPTIONS, cluster=client)
    with mock.patch.object(Crew, "submit", twice):
        oocw2v.train(tmp_path / "twice", topical_text, **OPTIONS, cluster=client)
    assert bits(tmp_path / "twice") == bits(tmp_path / "once")


def test_a_run_that_is_stopped_at_every_step_gets_to_its_end(tmp_path, client, topical_text):
    path, options = tmp_path / "m", OPTIONS | {"epochs": 1, "checkpoint_every": 0}
    model, stops = None, -1
    while model is None:
        stops += 1
        with stopping_after(2):
            model = oocw2v.train(path, topical_text, **options, cluster=client)
    oocw2v.train(tmp_path / "alone", topical_text, **options)
    assert stops > 5 and reading_of(path) == reading_of(tmp_path / "alone") and len(model) == 48


def test_a_failure_leaves_no_task_or_share_behind(tmp_path, client, topical_text):
    with (
        mock.patch.object(rounds._Round, "_trade", side_effect=KeyError),
        pytest.raises(KeyError) as kept,
    ):
        oocw2v.train(tmp_path / "m", topical_text, **OPTIONS, cluster=client)
    deadline = time.monotonic() + 30
    while client.cluster.scheduler.tasks or any(client.run(lambda: len(shares._shares)).values()):
        assert time.monotonic() < deadline and kept.traceback
        time.sleep(0.05)


def test_without_workers_it_says_so_and_stops_when_told(tmp_path, topical_text):
    with local_cluster(0) as empty:
        where = flags(cluster=empty.scheduler_address, max_time=1.5)
        done = cli("train", tmp_path / "m", topical_text, *where, status=STOPPED)
    assert "no worker; waiting" in done.stderr and "by --max-time" in done.stderr
    assert len(oocw2v.train(tmp_path / "m", topical_text, **QUICK)) == 48


@pytest.mark.parametrize(
    ("method", "more"),
    [
        *((name, {}) for name in methods.names()),
        ("skipgram", {"subwords": (3, 4)}),
        ("skipgram", {"hs": True}),
    ],
)
def test_train_and_update_do_the_work_of_one_machine(tmp_path, client, topical_text, method, more):
    new = topical_sentences(2000, (5, 6), seed=1)
    options = OPTIONS | {"method": method, **more}
    models = [
        oocw2v.train(tmp_path / name, topical_text, **options, cluster=where)
        for name, where in (("alone", None), ("spread", client))
    ]
    assert totals(tmp_path / "spread") == totals(tmp_path / "alone")
    assert (
        last_run(tmp_path / "spread")["losses"][-1]
        < 1.2 * last_run(tmp_path / "alone")["losses"][-1]
    )
    alone, spread = models[0].update(new), models[1].update(new, cluster=client)
    assert list(counts_of(spread).items()) == list(counts_of(alone).items())
    assert totals(tmp_path / "spread") == totals(tmp_path / "alone")
    assert method == "glove" or knows_topics(spread, range(7))
    assert "whole" in cli("verify", tmp_path / "spread").stdout


def test_a_log_gives_the_items_of_one_machine(tmp_path, client, saved):
    events = (
        f"{user},{item},{at}"
        for user, items in enumerate(topical_sentences(300))
        for at, item in enumerate(items)
    )
    log = saved("log.csv", "\n".join(["user,item,time", *events]))
    options = OPTIONS | {"field": "item", "session_field": "user", "time_field": "time"}
    for name, where in (("alone", None), ("spread", client)):
        oocw2v.train(tmp_path / name, log, **options, cluster=where).close()
    assert reading_of(tmp_path / "spread") == reading_of(tmp_path / "alone")


def test_plan_asks_the_scheduler_for_its_workers(client, topical_text):
    assert oocw2v.plan(topical_text, **OPTIONS, cluster=client)["cluster"]["workers"] == 2


def test_phrases_are_those_of_one_machine(tmp_path, client, topical_text):
    options = OPTIONS | {"epochs": 1, "phrases": 1, "phrase_threshold": 0.08}
    alone = oocw2v.train(tmp_path / "alone", topical_text, **options)
    spread = oocw2v.train(tmp_path / "spread", topical_text, **options, cluster=client)
    assert spread.history[0]["joined"] and counts_of(spread) == counts_of(alone)


class Watched(NamedTuple):
    bits: object
    peak_mib: float  # of the larger worker
    paged: bool


@pytest.fixture(scope="module")
def by_budget(tmp_path_factory, client):
    """One run at two budgets. Its tables take 256 MiB, beside all that a worker has loaded."""
    folder, workers = tmp_path_factory.mktemp("budgets"), client.run(os.getpid).values()
    text = write_keys(folder / "text", 300_000)
    options = OPTIONS | {"dim": 100, "window": 5, "epochs": 1, "cluster": client}

    def limit(size, dask_worker):
        dask_worker.memory_manager.memory_limit = size

    def watch(memory, most):
        path, scratch, paged = folder / str(memory), folder / f"scratch-{memory}", False
        client.run(limit, most)
        with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
            samples = [stack.enter_context(sampling(pid)) for pid in workers]
            run = pool.submit(oocw2v.train, path, text, **options, memory=memory, scratch=scratch)
            while not wait([run], timeout=0.05).done:
                paged = paged or any(files for _, _, files in os.walk(scratch))
            run.result().close()
        return Watched(bits(path), max(map(max, samples)), paged)

    with mock.patch.multiple(pacing, ROUNDS=2, TURNS=6):
        return watch(None, 550e6), watch("2G", 4e9)


def test_workers_page_only_when_they_must_and_change_no_bit(by_budget):
    tight, ample = by_budget
    assert tight.paged and not ample.paged and tight.bits == ample.bits


def test_workers_page_within_a_budget_that_fits_their_limit(by_budget):
    tight, ample = by_budget
    assert tight.paged and tight.peak_mib <= 0.7 * 550e6 / 2**20 < ample.peak_mib


def test_a_share_that_pages_in_many_rounds_changes_no_bit(tmp_path, client, saved):
    """Some keys come all through the text. The rest lie together, so a round misses most shards."""
    lines = (f"a{n % 1000} b{n:05} c{n:05}" for n in range(20_000))
    text, options = saved("text.txt", "\n".join(lines)), OPTIONS | {"epochs": 1}

    def in_small_shards():
        hot = {"HOT_BYTES": 3200, "BLOCK_BYTES": 800}
        return [
            mock.patch("oocw2v.store.tables.SHARD_BYTES", 16_000),
            mock.patch.multiple(pacing, **hot),
        ]

    def in_rounds_of_a_page():
        def divide(schedule, *_):
            rows = {name: each.stripe_rows for name, each in schedule.layouts.items()}
            return worker.Sizes({name: 2 * rows[name] for name in rows}, 1, rows)

        return [
            *in_small_shards(),
            mock.patch("oocw2v.paging.sizing.divide", divide),
            mock.patch("oocw2v.paging.planner.MOST_PAGES", 1),
        ]

    for name, patches_of in (("held", in_small_shards), ("paged", in_rounds_of_a_page)):
        small_shards, few_hot_rows = in_small_shards()
        with small_shards, few_hot_rows, on_workers(client, patches_of):
            oocw2v.train(tmp_path / name, text, **options, cluster=client).close()
    assert bits(tmp_path / "paged") == bits(tmp_path / "held")


def test_a_share_keeps_little_for_the_shards_that_it_has_read(tmp_path):
    store, record, zeros = Store(tmp_path), empty_table(1024), np.zeros(1024, "f4")
    rows = record["shard_rows"]
    store.data.mkdir()
    shard = Table(store, record).save_shard("input", 0, np.zeros((rows, 1024), "f4"))
    record |= {"rows": 2000 * rows, "shards": [shard | {"file": str(n)} for n in range(2000)]}
    schedule = SimpleNamespace(
        rows={"input": 2000 * rows}, layouts={"input": Layout(zeros, zeros, 1)}
    )
    table = shares._Recording(store, "input", record, schedule, 1)
    file = shares.files.DiskArray(store.data / shard["file"], np.uint8)
    with file, mock.patch.object(shares.files, "DiskArray", lambda *_: file):
        tracemalloc.start()
        for number in range(2000):
            table.stored.open_shard(number)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert held < 2 << 20


def worker_with(folder, memory, limit, **options):
    dask_worker = mock.Mock(local_directory=str(folder))
    dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit = 1, limit
    resources = Resources.chosen({"memory": memory, "backend": "numba"})
    with (
        mock.patch.object(worker, "_check"),
        mock.patch.object(system, "share_one_heap"),
        mock.patch.object(worker.distributed, "get_worker", lambda: dask_worker),
    ):
        settings = methods.new_settings(options, "words")
        return worker.Worker(worker.Order(folder, "run", settings, resources, ""))


def test_a_worker_leaves_room_for_dask_and_keeps_under_its_limit(tmp_path):
    assert worker_with(tmp_path, "320M", 0).budget.total == 320 << 20
    with pytest.raises(oocw2v.Error, match="the least that works is 384M"):
        worker_with(tmp_path, "320M", 0, subwords=(3, 6), hs=True)
    budget = worker_with(tmp_path, None, 500 << 20).budget
    with pytest.raises(ClusterError, match=r"too small to read Parquet.*at least 549 MiB"):
        budget.require(reading.LEAST_FOR_PARQUET, "to read Parquet")
    assert budget.total <= 350 << 20


def test_a_worker_pages_where_dask_cleans_up(tmp_path):
    assert worker_with(tmp_path, "1G", 0).scratch == tmp_path


def test_only_a_killed_workers_scratch_is_deleted(tmp_path):
    def left_by(machine):
        with (
            mock.patch.object(scratch, "_remove"),
            mock.patch("platform.node", lambda: machine),
            scratch.folder_in(tmp_path) as folder,
        ):
            (folder / "inbox").touch()
        return folder

    dead, elsewhere = left_by("here"), left_by("there")
    with mock.patch("platform.node", lambda: "here"):
        with mock.patch("portalocker.lock"), scratch.folder_in(tmp_path):
            assert dead.exists()  # with no locks, it may be alive
        with scratch.folder_in(tmp_path) as alive, scratch.folder_in(tmp_path):
            assert alive.exists() and not dead.exists()
    assert list(tmp_path.iterdir()) == [elsewhere.parent]


class Dwindling(Crew):
    """Eight pretend workers. In the sixth turn some go, and two turns later a signal comes."""

    def __init__(self, folder, left):
        state = Checkpoint("run", "train", methods.new_settings({}, "words").unfinished())
        super().__init__(None, Journal(Store(folder), state, Resources.chosen({}), Control()))
        self.journal.store.write_checkpoint = self.write_checkpoint
        self.journal.cursor("training-0", Position).done = Done(stripes=10**6)
        self.left, self.turns, self.saved, self.signal_after = left, 0, [], 8

    def write_checkpoint(self, state):
        self.saved.append((self.turns, state.cursors["training-0"].done.stripes > 10**6))

    def workers(self):
        return dict.fromkeys("abcdefgh" if self.turns < 6 else self.left, 1)

    def submit(self, call, address=None):
        return call

    def results(self, futures):
        self.turns += 1
        if self.turns == self.signal_after:
            self.journal.control.stop_reason = "a signal"
        return {each: shares.Trained(1, Tally(), {}) for each in futures if each in self.workers()}

    def train(self):
        with mock.patch.multiple(rounds._Round, _trade=mock.Mock(), _bring_home=mock.Mock()):
            rounds.train(self, relay.ToTrain(0, {}, {}, 10**9, 2 * 10**8, 4096, 9))


@pytest.mark.parametrize(
    ("left", "saved"),
    [
        ("z", [(6, False), (9, True)]),  # a new round, which ends early
        ("abcdefg", [(9, False)]),  # the repeat is dropped
    ],
)
def test_a_run_that_has_lost_workers_stops_when_told(tmp_path, left, saved):
    crew = Dwindling(tmp_path, left)
    with pytest.raises(oocw2v.Stopped):
        crew.train()
    assert crew.saved == saved


def test_a_repeat_never_outlasts_its_round(tmp_path):
    crew = Dwindling(tmp_path, "a")
    crew.signal_after = pacing.MOST_TURNS + 1
    with pytest.raises(oocw2v.Stopped):
        crew.train()
    assert crew.saved == [(pacing.MOST_TURNS, False), (pacing.MOST_TURNS + 2, True)]


def test_rounds_that_are_always_lost_end_the_run(tmp_path):
    crew = Dwindling(tmp_path, "")
    crew.results = lambda _: {}
    with pytest.raises(ClusterError, match="workers keep going"):
        crew.train()


def test_a_run_moves_between_a_cluster_and_one_machine(tmp_path, client, topical_text):
    path, options = tmp_path / "m", OPTIONS | {"epochs": 30}
    with stopping_after(25):
        oocw2v.train(path, topical_text, **options)
    command = ["resume", path, "--cluster", client.scheduler.address, "--checkpoint-every=0"]
    with subprocess.Popen(
        [sys.executable, "-m", "oocw2v", *command], stderr=subprocess.PIPE
    ) as child:
        next(line for line in child.stderr if b"training" in line)
        time.sleep(0.3)
        child.kill()
    assert child.returncode == KILLED_STATUS
    model = oocw2v.train(path, topical_text, **options)
    oocw2v.train(tmp_path / "alone", topical_text, **options)
    assert totals(path) == totals(tmp_path / "alone") and knows_topics(model)
    assert np.isfinite(vectors_of(model)).all()


def test_an_unreachable_scheduler(tmp_path, topical_text):
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{deaf.getsockname()[1]}"
        done = cli("train", tmp_path / "m", topical_text, *flags(cluster=address), status=1)
    assert done.stderr.count("\n") == 1 and address in done.stderr and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("target", "other"),
    [
        ("worker.fingerprint", lambda: "0"),
        ("crew.metadata", SimpleNamespace(version=lambda _: str(os.getpid()))),
    ],
    ids=["source", "package"],
)
def test_another_version_is_refused_before_reading(tmp_path, client, target, other):
    with (
        mock.patch(f"oocw2v.runs.cluster.{target}", other),
        pytest.raises(oocw2v.Error, match=r"version.*same one"),
    ):
        oocw2v.train(tmp_path / "m", map(pytest.fail, "read"), **OPTIONS, cluster=client)


def test_documents_are_trained_and_added(client, tmp_path):
    old, new = topical_sentences(3000), topical_sentences(300, seed=1)
    options = OPTIONS | {"method": "doc2vec", "epochs": 4}
    model = oocw2v.train(tmp_path / "m", old, cluster=client, **options)
    documents, topics = model.update(new, cluster=client).documents, [s[0][:2] for s in old + new]
    assert len(documents) == len(topics)
    for row in range(0, len(topics), 100):
        assert {topics[int(key)] for key, _ in documents.most_similar(str(row))} == {topics[row]}


def test_killed_workers_lose_nothing_and_count_nothing_twice(tmp_path, client, topical_text):
    """One goes in each stage. This comes late, as new workers start cold."""
    options, killer = OPTIONS | {"epochs": 4}, Killer(client.cluster, KILLED_IN, 0.01)
    with mock.patch.object(reading, "LEAST_BYTES", 50_000):
        model = oocw2v.train(tmp_path / "m", topical_text, **options, cluster=client)
    oocw2v.train(tmp_path / "alone", topical_text, **options)
    assert set(killer.killed) == set(KILLED_IN) and knows_topics(model)
    assert reading_of(tmp_path / "m") == reading_of(tmp_path / "alone")


def test_all_workers_may_be_replaced_by_more(tmp_path, client, topical_text):
    cluster, trade, teams = client.cluster, rounds._Round._trade, []
    client.wait_for_workers(2)  # one that was killed may not be back yet

    def replace_and_trade(self, offered, traded):
        teams.append(len(offered["input"]))
        if len(teams) == 1:
            cluster.scale(0)
            cluster.sync(cluster._correct_state)
            cluster.scale(3)
            client.wait_for_workers(3)
        return trade(self, offered, traded)

    with mock.patch.object(rounds._Round, "_trade", replace_and_trade):
        model = oocw2v.train(tmp_path / "m", topical_text, **OPTIONS, cluster=client)
    oocw2v.train(tmp_path / "alone", topical_text, **OPTIONS)
    assert (teams[0], teams[-1]) == (2, 3) and knows_topics(model)
    assert totals(tmp_path / "m") == totals(tmp_path / "alone")


def test_losing_the_scheduler_loses_a_round_at_most(tmp_path, client, topical_text):
    """This comes last."""
    path, trade = tmp_path / "m", rounds._Round._trade

    def trade_or_lose(*arguments):
        if Store(path).checkpoint().trained:
            client.cluster.sync(client.cluster.scheduler.close)
        return trade(*arguments)

    with (
        mock.patch.object(rounds._Round, "_trade", trade_or_lose),
        pytest.raises(oocw2v.Error, match="the cluster failed"),
    ):
        oocw2v.train(path, topical_text, **OPTIONS, cluster=client.scheduler.address)
    assert Store(path).checkpoint().trained > 0
    assert knows_topics(oocw2v.train(path, topical_text, **OPTIONS))
