"""What released versions stored. Never remake any of it: add a folder for a new format.

Beside each model are its vectors, and those of the generation before, as that version read them.
"""

import importlib
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import oocw2v
from helpers import cli, contents, counts_of, vectors_of
from oocw2v import errors

FOLDER = Path(__file__).parent / "stored"
FIRST, SECOND = [["oak", "elm", "café"]] * 9 + [["yew", "oak"]] * 3, [["fir", "oak"]] * 7
AFTER_FIRST = [("oak", 12), ("café", 9), ("elm", 9)]
AFTER_SECOND = [("oak", 19), ("café", 9), ("elm", 9), ("fir", 7)]
TEXT = [["oak", "elm"], ["fir", "ash", "café"]]  # the corpus of the pickled feeds

# Each was trained on FIRST, or imported, and then updated with SECOND. Its counts after each:
MODELS = {
    "format-1/skipgram": (AFTER_FIRST, AFTER_SECOND),
    "format-1/cbow": (AFTER_FIRST, AFTER_SECOND),
    "format-1/glove": (AFTER_FIRST, AFTER_SECOND),
    "format-1/imported": (
        [("oak", 0), ("café", 0), ("elm", 0)],
        [("oak", 7), ("café", 0), ("elm", 0), ("fir", 7)],
    ),
}
each_model = pytest.mark.parametrize("name", MODELS)


def copied(name, tmp_path):
    return shutil.copytree(FOLDER / name, tmp_path / Path(name).name)


def stored_vectors(name):
    return np.load(FOLDER / f"{name}.npy").tolist()


def shown_by(path):
    with oocw2v.open(path) as model:
        return list(counts_of(model).items()), vectors_of(model).tolist()


def test_every_stored_model_is_tested():
    assert set(FOLDER.glob("*/*.model")) == {FOLDER / f"{name}.model" for name in MODELS}


@each_model
def test_a_stored_model_opens_whole(tmp_path, name):
    path = copied(f"{name}.model", tmp_path)
    before = contents(path)
    assert "2 kept generations" in cli("verify", path).stdout
    assert shown_by(path) == (MODELS[name][1], stored_vectors(name))
    assert "1 key added" in cli("diff", path).stdout and "update" in cli("info", path).stdout
    assert contents(path) == before


@each_model
def test_a_stored_model_rolls_back(tmp_path, name):
    cli("rollback", path := copied(f"{name}.model", tmp_path))
    assert shown_by(path) == (MODELS[name][0], stored_vectors(f"{name}-before"))


@each_model
def test_a_stored_model_updates_and_comes_back(tmp_path, name):
    path, counts = copied(f"{name}.model", tmp_path), dict(MODELS[name][1])
    with oocw2v.open(path) as model:
        assert counts_of(model.update(SECOND)) == counts  # it remembers what it has read
        model.update([["yew", "elm"]] * 5, sample=0, threads=1)
        counts["elm"] += 5
        counts["yew"] = 5 if "imported" in name else 8  # FIRST had 3, too few for a vector
        assert list(counts_of(model).items()) == list(counts.items())
        moved = np.abs(vectors_of(model)[:4] - stored_vectors(name)).max(axis=1)
        assert moved[model.index("elm")] > 0
    assert "2 kept generations" in cli("verify", path).stdout
    cli("rollback", path)
    assert shown_by(path) == (MODELS[name][1], stored_vectors(name))


@each_model
def test_a_stored_model_keeps_its_vectors_through_a_frozen_update(tmp_path, name):
    with oocw2v.open(copied(f"{name}.model", tmp_path)) as model:
        model.update([["ash", "elm"]] * 5, freeze_old=True, threads=1)
        assert model.index("ash") == 4
        assert vectors_of(model)[:4].tolist() == stored_vectors(name)


def test_a_stopped_update_is_finished_or_refused_without_loss(tmp_path):
    """It was trained on FIRST, and stopped in the last epoch of SECOND."""
    path = copied("format-1/stopped-update", tmp_path)
    last_generation = AFTER_FIRST, stored_vectors("format-1/stopped-update")
    assert shown_by(path) == last_generation
    cli("info", path)
    before = contents(path)
    done = cli("resume", path, status=(0, 1))
    if done.returncode:
        assert done.stderr.count("\n") == 1 and "--unfinished" in done.stderr
        assert contents(path) == before
        cli("clean", path, "--unfinished")
        assert shown_by(path) == last_generation
        oocw2v.open(path).update(SECOND).close()
    assert shown_by(path)[0] == AFTER_SECOND and not (path / "work").exists()
    assert "2 kept generations" in cli("verify", path).stdout
    cli("rollback", path)
    assert shown_by(path) == last_generation


def test_a_stopped_update_can_be_dropped(tmp_path):
    cli("clean", path := copied("format-1/stopped-update", tmp_path), "--unfinished")
    assert shown_by(path) == (AFTER_FIRST, stored_vectors("format-1/stopped-update"))
    assert not (path / "work").exists() and len(list(path.glob("data/input-*"))) == 1


@pytest.fixture
def unpickle(tmp_path):
    """The pickles name skipgram.model. Their paths are persistent ids, so that it can move."""
    copied("format-1/skipgram.model", tmp_path)

    class Relocating(pickle.Unpickler):
        def persistent_load(self, relative):
            return tmp_path / relative

    def load(name):
        with (FOLDER / "pickles-0.1.0" / f"{name}.pickle").open("rb") as file:
            return Relocating(file).load()

    return load


def as_lists(feed):
    return [[array.tolist() for array in batch] for batch in feed]


def test_a_pickled_model(unpickle):
    model, vectors = unpickle("model"), stored_vectors("format-1/skipgram")
    assert isinstance(model, oocw2v.Model) and vectors_of(model).tolist() == vectors
    assert {key for key, _ in model.most_similar("oak")} == {"café", "elm", "fir"}
    assert pickle.loads(pickle.dumps(model))["elm"].tolist() == vectors[2]
    with pytest.raises(oocw2v.Error, match='memory="200M" is too small'):  # it has kept its budget
        model.update(TEXT)


def test_pickled_pairs(unpickle):
    batches = as_lists(unpickle("pairs"))
    found = [
        pair for centres, contexts, _ in batches for pair in zip(centres, contexts, strict=True)
    ]
    assert sorted(found) == [(0, 2), (1, 3), (2, 0), (3, 1)]
    assert [np.shape(negatives) for _, _, negatives in batches] == [(3, 2), (1, 2)]
    made_now = unpickle("model").pairs(TEXT, 3, negative=2, shrink_windows=False)
    made_now.set_epoch(1)
    assert batches == as_lists(made_now)


def test_pickled_sequences(unpickle):
    (oak, cafe, elm, fir), zero = stored_vectors("format-1/skipgram"), [0] * 8
    vectors = [[oak, elm, zero], [fir, zero, cafe]]
    assert as_lists(unpickle("sequences")) == [[vectors, [2, 3], [7, 9]]]


def test_a_pickled_torch_embedding(tmp_path, unpickle):
    """Its learning rate is 0.5, and row 1 is padding."""
    torch = pytest.importorskip("torch")
    table, vectors = unpickle("embedding"), np.float32(stored_vectors("format-1/skipgram"))
    found = table(torch.tensor([1, 2]))
    assert found.tolist() == vectors[1:3].tolist()
    found.sum().backward()
    table.commit()
    vectors[2] -= 0.5
    assert shown_by(tmp_path / "skipgram.model") == (AFTER_SECOND, vectors.tolist())


def test_pickled_errors(unpickle):
    loaded = unpickle("errors")
    assert len({type(error) for error in loaded}) == 15
    for error in loaded:
        assert isinstance(error, oocw2v.Error) and str(error) == "what went wrong"
        assert type(error) is getattr(errors, type(error).__name__)


def test_every_released_module_still_imports():
    pytest.importorskip("torch")
    for name in (FOLDER / "modules-0.1.0.txt").read_text().split():
        module = importlib.import_module(name)
        assert module is importlib.import_module(module.__name__), f"{name} was loaded twice"
