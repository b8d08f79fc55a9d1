"""What a model has read: known files, logs that grow, and training on the same text again."""

import csv
import gzip
import io
import itertools
import json
import shutil
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oocw2v
from helpers import (
    QUICK,
    bits,
    cli,
    counts_of,
    last_run,
    random_sentences,
    stopping_after,
    vectors_of,
    write_text,
)
from oocw2v.base.disk import Computed
from oocw2v.corpus import ledger
from oocw2v.options import Resources
from oocw2v.store import files, layers, multimap
from oocw2v.store.commit import restate
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Unsaved
from oocw2v.store.records import Checkpoint
from oocw2v.store.snapshot import Snapshot
from small import small

ONE = {"threads": 1, "backend": "numba"}
FLAGS = ["--threads=1", "--backend=numba"]
LINES = random_sentences(1200, 90, length=6)


@pytest.fixture(autouse=True)
def _small():
    with small():
        yield


def tally(*texts):
    return Counter(token for text in texts for sentence in text for token in sentence)


def counted(path):
    with oocw2v.open(path) as model:
        return counts_of(model)


def update(path, corpus, **options):
    oocw2v.open(path).update(corpus, **ONE | {"epochs": 1} | options).close()


def train(path, corpus, **options):
    oocw2v.train(path, corpus, **QUICK | {"epochs": 1} | options).close()
    return path


def arrays_of(path):
    with Snapshot(Store(path)) as model:
        return model.generation["arrays"]


def array_of(path, name):
    arrays = layers.opened(Store(path), arrays_of(path)[name])
    return np.concatenate([each.read(0, len(each)) for each in arrays])


def as_text(lines):
    return "".join(" ".join(line) + "\n" for line in lines).encode()


def as_csv(lines):
    out = io.StringIO()
    rows = [(number, ", ".join(line), "ok") for number, line in enumerate(lines)]
    csv.writer(out).writerows([("id", "text", "state"), *rows])
    return out.getvalue().encode()


def as_jsonl(lines):
    return "".join(json.dumps({"text": " ".join(line)}) + "\n" for line in lines).encode()


def as_lists(lines):
    return "".join(json.dumps({"tokens": line}) + "\n" for line in lines).encode()


FORMATS = {"txt": as_text, "csv": as_csv, "jsonl": as_jsonl, "ndjson": as_lists}
NUMBERS = st.sampled_from([0, 1, 2, 255, 256, 1 << 32, 1 << 63, (1 << 64) - 1]) | st.integers(0, 9)


@settings(max_examples=25)
@given(st.lists(st.tuples(NUMBERS, NUMBERS), max_size=150))
def test_a_multimap_finds_every_value(tmp_path_factory, pairs):
    store, array = Store(tmp_path_factory.mktemp("pairs")), np.array(pairs, multimap.PAIR)
    journal = Unsaved(store, Checkpoint("run", "train", {}), Resources.chosen({}), Control())
    with mock.patch.object(multimap, "PAIRS_AT_ONCE", 40):
        unsorted = Computed(array.dtype, len(array), lambda start, end: array[start:end])
        ordered = multimap.sort(journal, "pairs", unsorted)
    assert ordered.read().tolist() == sorted(set(pairs))
    found = multimap.Multimap([ordered])
    for key in {77, *array["key"].tolist()}:
        assert found.values(key) == sorted({value for each, value in pairs if each == key})


def test_a_small_update_reads_little_of_a_long_ledger(tmp_path):
    path = train(tmp_path / "m", first := write_text(tmp_path / "first", LINES[:20]))
    others = np.zeros(60_000, ledger.RECORD)
    others["digest"], others["stamp"] = np.random.default_rng(0).integers(
        9, 1 << 63, size=(2, 60_000)
    )
    others["run"] = 1
    store, records = Store(path), np.append(array_of(path, "ledger"), others)
    with store.writer(), Snapshot(store) as model:  # as the first release appends
        longer = files.save_array(store, "ledger", records.dtype, len(records), [records])
        restate(model, {"arrays": model.generation["arrays"] | {"ledger": longer}}, "0" * 16)
    with mock.patch.object(ledger, "MOST_UNMEASURED", 5):
        update(path, [["indexed", "once"]])
    update(path, [["merged", "once"]])

    checked, check = Counter(), files.StoredFile.check

    def noting(file, start, end):
        checked[file.path.name] += end - start
        check(file, start, end)

    before = arrays_of(path)
    with mock.patch.object(files.StoredFile, "check", noting):
        update(
            path,
            [
                first,
                shutil.copy(first, tmp_path / "copy"),
                write_text(tmp_path / "new", LINES[20:30]),
            ],
        )
    assert last_run(path)["repeats"] == 2
    for name in ("ledger", ledger.INDEX):
        large = max(layers.segments_of(before[name]), key=lambda record: record["bytes"])
        assert large["bytes"] > 1_000_000 > 50 * checked[large["file"]]
        assert large in arrays_of(path)[name]


def test_the_index_merges_in_tiers_and_by_clean(tmp_path):
    days = [write_text(tmp_path / f"day{day}", LINES[day * 5 :][:5]) for day in range(12)]
    path = train(tmp_path / "m", days[0])
    for day in range(1, len(days)):
        update(path, days[: day + 1])
        assert last_run(path)["repeats"] == day
    assert 1 < len(arrays_of(path)[ledger.INDEX]) <= 4
    pairs = set(array_of(path, ledger.INDEX).tolist())
    cli("clean", path)
    assert json.loads((path / "manifest.json").read_text())["oocw2v_format"] == 1
    assert array_of(path, ledger.INDEX).tolist() == sorted(pairs)
    assert array_of(path, "ledger")["run"].tolist() == list(range(12))
    assert "nothing to do" in cli("update", path, *days).stderr
    assert counted(path) == tally(LINES[:60])


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_log_that_grows_and_is_rotated(tmp_path, suffix):
    log, written = tmp_path / f"app.{suffix}", FORMATS[suffix]
    log.write_bytes(written(LINES[:30]))
    path = train(tmp_path / "m", log)
    log.write_bytes(written(LINES[:31]).rstrip())
    assert "have grown, with their old part skipped: 1" in cli("update", path, log, *FLAGS).stderr
    assert last_run(path)["tokens"] == 6
    log.write_bytes(written(LINES[:120]))
    update(path, log)
    rotated = tmp_path / f"app.1.{suffix}.gz"
    rotated.write_bytes(gzip.compress(written(LINES[:150])))
    log.write_bytes(written(LINES[150:]))
    done = cli(
        "update", path, rotated, log, "--json", "--sample=0", "--replay=0", "--epochs=1", *FLAGS
    )
    assert json.loads(done.stdout)["grown_files"] == 1
    assert last_run(path)["trained"] == 6 * 80
    assert counted(path) == tally(LINES)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_log_that_was_read_in_the_middle_of_its_lines(tmp_path, suffix):
    """Every word counts once. So does the part of one that a reading cut in two."""
    lines = [[f"é{number}x{place}z" for place in range(3)] for number in range(130)]
    log, content = tmp_path / f"app.{suffix}", FORMATS[suffix](lines)
    starts = [len(FORMATS[suffix](lines[:count])) for count in range(60, 130, 9)]
    for number, start in enumerate(starts):
        log.write_bytes(content[: start + 3 * number + 3])
        (update if number else train)(tmp_path / "m", log)
    log.write_bytes(content)
    update(tmp_path / "m", log)
    counts = counted(tmp_path / "m")
    assert {key: counts.pop(key) for key in tally(lines)} == tally(lines)
    assert sum(counts.values()) <= len(starts)


@pytest.mark.parametrize(
    ("tokenizer", "before", "after", "counts"),
    [
        ("words", "oak,elm", ",yew", {"oak": 1, "elm": 1, "yew": 1}),
        ("words", "oak,el", "m,yew", {"oak": 1, "el": 1, "elm": 1, "yew": 1}),
        ("words", "oak 山川", "elm", {"oak": 1, "山": 1, "川": 1, "elm": 1}),
        ("whitespace", "oak elm", ",yew", {"oak": 1, "elm": 1, "elm,yew": 1}),
        ("words", "oak elm\n", "oak yew\n", {"oak": 2, "elm": 1, "yew": 1}),
    ],
)
def test_where_the_new_part_begins(tmp_path, tokenizer, before, after, counts):
    (log := tmp_path / "log").write_text(before, encoding="utf-8")
    train(tmp_path / "m", log, tokenizer=tokenizer)
    log.write_text(before + after, encoding="utf-8")
    update(tmp_path / "m", log)
    assert counted(tmp_path / "m") == counts


@pytest.mark.parametrize(
    "edited",
    [
        [["edit"], *LINES[1:90]],
        [*LINES[:50], ["edit"], *LINES[51:90]],
        [*LINES[:59], [*LINES[59], "edit"], *LINES[60:90]],
        LINES[:55],
    ],
)
def test_an_edited_file_counts_as_new(tmp_path, edited):
    path = train(tmp_path / "m", write_text(tmp_path / "log", LINES[:60]))
    update(path, write_text(tmp_path / "log", edited))
    assert counted(path) == tally(LINES[:60], edited)


def test_texts_that_only_begin_alike_count_in_full(tmp_path):
    (tmp_path / "a").write_text("good day")
    (tmp_path / "b").write_text("good day sir")
    path = train(tmp_path / "m", tmp_path / "a")
    for corpus in (tmp_path / "b", [["oak", "elm"]], [["oak", "elm"]] * 2):
        update(path, corpus)
    assert counted(path) == {"good": 2, "day": 2, "sir": 1, "oak": 3, "elm": 3}


def test_a_log_that_grows_on_standard_input(tmp_path):
    path = train(tmp_path / "m", write_text(tmp_path / "log", LINES[:60]))
    for count in (130, 200):
        cli("update", path, "-", *FLAGS, input=as_text(LINES[:count]).decode())
    assert counted(path) == tally(LINES)


def test_the_growth_of_a_log_that_has_no_index(tmp_path):
    """As in the first release's models."""
    path = train(tmp_path / "m", log := write_text(tmp_path / "log", LINES[:60]))
    store = Store(path)
    with store.writer(), Snapshot(store) as model:
        arrays = {name: model.generation["arrays"][name] for name in ("ledger", "replay")}
        restate(model, {"arrays": arrays}, "0" * 16)
    assert "nothing to do" in cli("update", path, log).stderr
    update(path, [["oak", "elm"]])
    update(path, write_text(log, LINES[:100]))
    assert counted(path) == tally(LINES[:100], [["oak", "elm"]])


@pytest.mark.parametrize("again", [False, True])
def test_a_stopped_update_of_grown_and_known_files(tmp_path, again):
    log, known = write_text(tmp_path / "log", LINES[:40]), write_text(tmp_path / "b", LINES[90:130])
    straight = train(tmp_path / "straight", [log, known])
    stopped = shutil.copytree(straight, tmp_path / "stopped")
    corpus = [write_text(log, LINES[:90]), known, write_text(tmp_path / "c", LINES[130:140])]
    update(straight, corpus, again=again)
    with stopping_after(1):
        update(stopped, corpus, again=again)
    other = cli("update", stopped, *corpus, "--epochs=1", *["--again"] * (not again), status=1)
    assert "unfinished update with" in other.stderr
    for stops in itertools.count():
        if not Store(stopped).checkpoint():
            break
        with stopping_after(1 if stops < 25 else 10):
            oocw2v.resume(stopped, **ONE).close()
    assert stops > 25
    assert bits(stopped) == bits(straight)
    assert counted(stopped) == tally(LINES[:140])
    assert last_run(stopped)["again"] == 6 * 80 * again
    for name in ("ledger", ledger.INDEX, "replay"):
        assert (array_of(stopped, name) == array_of(straight, name)).all()


@pytest.mark.parametrize("method", ["skipgram", "glove"])
def test_again_trains_and_counts_nothing(tmp_path, method):
    text = write_text(tmp_path / "text", LINES[:100])
    path = train(tmp_path / "m", text, method=method, min_count=3, sample=0)
    kept = {name: array_of(path, name) for name in arrays_of(path)}
    with oocw2v.open(path) as before:
        assert "pass --again" in cli("update", path, text).stderr
        cli("update", path, text, "--again", *FLAGS)
        update(path, shutil.copy(text, tmp_path / "copy"), again=True)
        with oocw2v.open(path) as after:
            assert counts_of(after) == counts_of(before)
            assert after.info()["tokens"] == 600
            assert (vectors_of(after) != vectors_of(before)).any(axis=1).all()
    run = last_run(path)
    assert (run["tokens"], run["under_min_count"], run["again"]) == (0, 0, 600)
    assert all(np.array_equal(array_of(path, name), array) for name, array in kept.items())
    assert "nothing to do" in cli("update", path, text).stderr


@pytest.mark.parametrize(("method", "kept"), [("skipgram", "replay"), ("glove", "cooccurrences")])
def test_again_counts_new_sources_as_usual(tmp_path, method, kept):
    known, new = write_text(tmp_path / "a", LINES[:60]), write_text(tmp_path / "b", LINES[60:100])
    mixed = train(tmp_path / "mixed", known, method=method, min_count=3)
    usual = shutil.copytree(mixed, tmp_path / "usual")
    update(mixed, [known, new], again=True)
    update(usual, new)
    assert counted(mixed) == counted(usual)
    assert (array_of(mixed, "ledger") == array_of(usual, "ledger")).all()
    assert sorted(array_of(mixed, kept).ravel().tolist()) == sorted(
        array_of(usual, kept).ravel().tolist()
    )
    assert last_run(mixed)["under_min_count"] == last_run(usual)["under_min_count"]


def test_train_does_not_take_again(tmp_path):
    with pytest.raises(TypeError, match="no option 'again'"):
        train(tmp_path / "m", LINES, again=True)


@pytest.mark.parametrize("inherited", [False, True])
def test_freeze_old_holds_for_one_update_and_can_be_turned_off(tmp_path, inherited):
    path = train(tmp_path / "m", LINES[:50], freeze_old=inherited, sample=0)
    choices = [(["--freeze-old"], True), ([], inherited), (["--no-freeze-old"], False)]
    for number, (flags, frozen) in enumerate([*choices, ([], inherited)], 5):
        text = write_text(tmp_path / "new", LINES[number * 10 :][:10])
        with oocw2v.open(path) as before:
            cli("update", path, text, *flags, *FLAGS)
            with oocw2v.open(path) as after:
                assert (vectors_of(after)[: len(before)] == vectors_of(before)).all() == frozen
    update(path, LINES[100:110], freeze_old=False)
    assert last_run(path)["settings"]["freeze_old"] is False


def test_a_folder_that_is_mostly_known(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    for number in range(5):
        write_text(folder / f"{number}.txt", LINES[number * 10 :][:10])
    path = train(tmp_path / "m", folder)
    Path(folder / "0.txt").rename(folder / "renamed.txt")
    write_text(folder / "new.txt", LINES[50:60])
    for skipped in (5, 6):
        done = cli("update", path, folder, "--json", *FLAGS)
        assert f"the model has already, skipped: {skipped} of 6" in done.stderr
        assert json.loads(done.stdout)["skipped_files"] == skipped
    assert counted(path) == tally(LINES[:60])


def test_only_the_first_update_of_imported_vectors_warms_up(tmp_path):
    cli("export", train(tmp_path / "m", LINES), tmp_path / "vectors.txt")
    cli("import", path := tmp_path / "imported", tmp_path / "vectors.txt")
    passes = []
    for part in (LINES[:40], LINES[40:80]):
        update(path, part, epochs=2)
        passes.append(len(last_run(path)["losses"]))
    assert passes == [4, 2]
