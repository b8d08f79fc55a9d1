"""Models as released versions stored them. Never remake one: add a folder for a new format."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import oocw2v
from helpers import cli, counts_of, vectors_of

STORED = sorted(Path(__file__).parent.glob("stored/*/*.model"))
FIRST, SECOND = [["oak", "elm", "café"]] * 9 + [["yew", "oak"]] * 3, [["fir", "oak"]] * 7


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_opens_whole(tmp_path, stored):
    """Each was trained on FIRST and updated with SECOND."""
    model = oocw2v.open(path := shutil.copytree(stored, tmp_path / "m"))
    assert "2 kept generations" in cli("verify", path).stdout
    assert list(counts_of(model).items()) == [("oak", 19), ("café", 9), ("elm", 9), ("fir", 7)]
    assert (vectors_of(model) == np.load(stored.with_suffix(".npy"))).all()
    assert "1 key added" in cli("diff", path).stdout
    assert model.update(FIRST).count("oak") == 19
    assert model.update([["yew", "elm"]] * 2).count("yew") == 5


def test_there_are_stored_models():
    assert len(STORED) >= 2
