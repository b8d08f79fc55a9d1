"""Every file, changed, cut or removed: each command gives the right answer or names the damage."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import oocw2v
from helpers import QUICK, bits, cli, flags, random_sentences, stopping_after, write_text
from oocw2v.base.disk import DiskArray
from oocw2v.store.directory import Store
from oocw2v.store.journal import Journal
from oocw2v.store.overlay import Overlay
from oocw2v.store.snapshot import Snapshot
from small import small

ONE = {"threads": 1, "backend": "numba"}
FIRST = random_sentences(900, 300)
SECOND, THIRD = (random_sentences(100, 400, seed) for seed in (1, 2))


def changed(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


HARMS = [changed, cut, Path.unlink]


@contextlib.contextmanager
def few_files(slots=0, *, layers=True):
    """Some of them large enough to have their blocks' checksums in a side file."""
    with (
        small(slots),
        mock.patch("oocw2v.store.tables.SHARD_BYTES", 8000),
        mock.patch("oocw2v.store.files.SMALL", 5000),
        mock.patch("oocw2v.store.layers.FREE_BYTES", 0 if layers else 1 << 30),
    ):
        yield


def files_under(model):
    found = sorted(path for path in model.rglob("*") if path.is_file() and path.stat().st_size)
    return [path.relative_to(model) for path in found]


def copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target)


def refused(file, command, *arguments, **options):
    """Whether the library call behind a command fails. If so, it must name the file as damaged."""
    try:
        command(*arguments, **options)
    except oocw2v.Error as error:
        message = str(error)
        assert file.name in message and ("damaged" in message or "missing" in message), message
        return True
    return False


def exported(model):
    out = model._store.root.with_name("out.bin")
    model.export(out)
    return out.read_bytes()


READERS = [
    oocw2v.Model.info,
    oocw2v.Model.diff,
    exported,
    lambda model: model.most_similar("w20", topn=300),
    lambda model: [model.count(key) for key in list(model)[::9]],
    lambda model: model.lookup(["w20", "w399", "nothing"])[0].tolist(),
]


def lazily(path):
    return oocw2v.open(path, lazy=True)


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "layered"])
def finished(request, tmp_path_factory):
    """A model of two generations; the bits of each, and of one more update."""
    folder = tmp_path_factory.mktemp("finished")
    path, third = folder / "whole", write_text(folder / "third.txt", THIRD)
    with few_files(layers=request.param):
        model = oocw2v.train(path, FIRST, **QUICK)
        states = [bits(path)]
        model.update(SECOND, **ONE).close()
        states.append(bits(path))
        oocw2v.open(copy(path, folder / "next")).update(third, **ONE)
        states.append(bits(folder / "next"))
    assert list(path.glob("data/*.sums"))
    return path, third, states, request.param


@pytest.mark.parametrize("harm", HARMS)
def test_a_finished_model(tmp_path, finished, harm):
    whole, third, (older, present, updated), layers = finished
    model = tmp_path / "m"

    def same_answer(reader, right):
        assert reader(lazily(model)) == right

    def same_update():
        lazily(model).update(third, **ONE)
        assert bits(model) == updated

    with few_files(layers=layers):
        answers = [(reader, reader(lazily(copy(whole, model)))) for reader in READERS]
        for file in files_under(whole):
            harm(copy(whole, model) / file)
            assert refused(file, lazily(model).verify)
            for reader, right in answers:
                refused(file, same_answer, reader, right)
            refused(file, same_update)

            harm(copy(whole, model) / file)
            if not refused(file, lazily(model).clean):
                assert bits(model) == present and lazily(model).verify()
            elif not refused(file, lazily(model).rollback):
                assert bits(model) == older
            else:  # then both generations need the file, and no good one was there to keep
                name = file.name.removesuffix(".sums")
                uses = [name in each.read_text() for each in whole.glob("generations/*")]
                assert all(uses) or name == "manifest.json"


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """An update as it was stopped in each of three stages, and the bits before and after it."""
    folder = tmp_path_factory.mktemp("stopped")
    path, text = folder / "m", write_text(folder / "text", SECOND[:7])
    stops = {}
    with few_files(2):
        oocw2v.train(path, FIRST, **QUICK).close()
        before = bits(path)
        while not stops or Store(path).checkpoint():
            with stopping_after(2):
                oocw2v.open(path).update(text, **ONE, epochs=1)
            state = Store(path).checkpoint()
            stage = state and (state.stage, "text" in state.results)
            if stage and stage not in stops and "merged" in state.results:
                stops[stage] = shutil.copytree(path, folder / f"stop{len(stops)}")
            stops.setdefault(None, None)
    del stops[None]
    assert len(stops) == 3
    return list(stops.values()), before, bits(path)


@pytest.mark.parametrize("harm", HARMS)
def test_a_stopped_run(tmp_path, stopped, harm):
    stops, before, after = stopped
    model, refusals = tmp_path / "m", 0
    with few_files(2):
        for whole in stops:
            generation = next(whole.glob("generations/*")).read_text()
            for file in files_under(whole):
                if file.parts[0] not in ("work", "data") or file.name in generation:
                    continue
                harm(copy(whole, model) / file)
                refused(file, lazily(model).info)
                noticed = refused(file, lazily(model).verify)
                if refused(file, oocw2v.resume, model, **ONE):
                    assert noticed
                    refusals += 1
                    refused(file, lazily(model).clean)
                    lazily(model).clean(unfinished=True)
                    assert bits(model) == before
                else:
                    assert bits(model) == after, file
    assert refusals > 20


@pytest.mark.parametrize("name", ["chunk-ids", "blocks", "noise", "cell-pairs"])
@pytest.mark.parametrize("filler", [b"\x7f", b"\x80"])
def test_no_kernel_indexes_by_a_number_that_changed_under_a_live_run(tmp_path, name, filler):
    path, due = tmp_path / "m", Journal.due

    def spoiling(journal, *size):
        file = path / "work" / name
        if file.exists():
            file.write_bytes(filler * file.stat().st_size)
        return due(journal, *size)

    method = "glove" if name == "cell-pairs" else "skipgram"
    with mock.patch.object(Journal, "due", spoiling), pytest.raises(oocw2v.Error, match="damaged"):
        oocw2v.train(path, FIRST, **QUICK, method=method)


@pytest.mark.parametrize("stored", ["skipgram.model", "glove.model"])
def test_a_changed_letter_in_a_generation_that_has_no_checksum(tmp_path, stored):
    """The first release wrote none, so these are noticed by what they contradict."""
    path = copy(Path(__file__).parent / "stored/format-1" / stored, tmp_path / "m")
    file = path / "generations" / Store(path).generations()[-1]
    text = file.read_text()
    for word in ("dim", "rows", "shards", "vocabulary", "xxh3", "kind", "words", "tables"):
        file.write_text(text.replace(f'"{word}"', f'"{word[:-1]}_"', 1))
        for command in ("verify", "info", "clean"):
            message = cli(command, path, status=1).stderr
            assert file.name in message and "rollback" in message
    cli("rollback", path)
    cli("verify", path)


def test_a_later_feature_asks_for_an_upgrade(tmp_path, topical_path):
    store = Store(copy(topical_path, tmp_path / "m"))
    with store.writer():
        generation = store.generation(store.generations()[-1])
        generation["settings"] = generation["settings"] | {"colour": "blue"}
        store.publish([], {"0" * 16 + ".json": generation | {"features": ["colour"]}})
    for command in ("info", "verify", "clean"):
        message = cli(command, store.path, status=1).stderr
        assert "uses colour" in message and "upgrade" in message and "damaged" not in message


def change_row(path, row, value):
    overlay = Overlay(Snapshot(Store(path)), 0, 1 << 20, path)
    overlay.write(np.array([row]), np.full((1, 8), value, np.float32))
    overlay.publish("00" * 8)


@pytest.mark.parametrize("layers", [False, True])
@pytest.mark.parametrize("row", [0, 250])
def test_a_commit_never_signs_damage_as_good(tmp_path, layers, row):
    with few_files(layers=layers):
        oocw2v.train(path := tmp_path / "m", FIRST, **QUICK).close()
        changed(shard := next(path.glob("data/input-00000-*.npy")))
        for value in (1, 2):
            with contextlib.suppress(oocw2v.Error):
                change_row(path, min(row, len(oocw2v.open(path)) - 1), value)
        assert shard.name in cli("verify", path, status=1).stderr


@pytest.mark.parametrize("value", [1e30, np.nan, -np.inf])
def test_a_commit_has_the_limit_that_training_has(tmp_path, topical_path, value):
    before = bits(path := copy(topical_path, tmp_path / "m"))
    with pytest.raises(oocw2v.Error, match=r"not finite, or are beyond 1e\+15"):
        change_row(path, 3, value)
    assert bits(path) == before and not (path / "work").exists()


def test_one_bad_block_spoils_only_the_rows_in_it(tmp_path):
    keys = [f"k{number}" for number in range(20_000)]
    oocw2v.train(path := tmp_path / "m", [keys], **QUICK | {"epochs": 1}).close()
    good, shard = oocw2v.open(path).rows([0, 19_999]), next(path.glob("data/input-*.npy"))
    with DiskArray(shard, "<f4", offset=128, write=True) as values:
        values.write(8 * 10_000, np.array([np.nan]))
    model = oocw2v.open(path)
    assert (model.rows([0, 19_999]) == good).all()
    for ask in (lambda: model.rows([10_000]), lambda: model.most_similar("k0")):
        with pytest.raises(oocw2v.Error, match=f"{shard.name} is damaged"):
            ask()


@pytest.mark.parametrize("how", ["signal", "raised"])
def test_an_interrupt_in_python_keeps_the_work(tmp_path, request, how):
    # A job in the background begins with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def corpus(interrupted):
        for number, sentence in enumerate(FIRST):
            if interrupted and number == 60 and how == "raised":
                raise KeyboardInterrupt
            if interrupted and number == 60:
                signal.raise_signal(signal.SIGINT)
            yield sentence

    with small():
        with pytest.raises(KeyboardInterrupt):
            oocw2v.train(path := tmp_path / "m", corpus(True), **QUICK)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        saved = json.loads((path / "work/checkpoint.json").read_text())
        assert saved["cursors"]["reading"]["tokens"] > 0
        oocw2v.train(path, corpus(False), **QUICK)
        oocw2v.train(tmp_path / "whole", corpus(False), **QUICK)
    assert bits(path) == bits(tmp_path / "whole")


def test_a_run_that_trains_nothing_names_the_cause(tmp_path):
    text = write_text(tmp_path / "text", [["oak", "elm"]])
    assert "--sample 0" in cli("train", tmp_path / "m", text, *flags(epochs=1)).stderr
