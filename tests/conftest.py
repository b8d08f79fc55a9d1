import functools
import gc
import itertools
import os
import sys
from importlib import metadata
from unittest import mock

import pytest
import typer.main
from hypothesis import HealthCheck, settings

import oocw2v
from helpers import QUICK, THOROUGH, topical_sentences, write_text

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200 if THOROUGH else 15,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep on one worker each file whose tests share something slow to make."""
    for item in items:
        if item.path.stem in (
            "test_backends",
            "test_cluster",
            "test_cuda",
            "test_memory",
            "test_damage",
            "test_documents",
            "test_embedding",
            "test_layers",
        ):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_collection_finish():
    """Training collects garbage to measure its memory. Spare it PyTorch's and Dask's objects."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """In this process only. It is test_power.py that can tell whether a sync is missing."""
    with mock.patch.object(os, "fsync", os.fstat):
        yield


@pytest.fixture(scope="session", autouse=True)
def _starting_up_once():
    """Listing the plugins and building the parser take a third of a small run or command."""
    plugins_on = functools.cache(lambda _path, **wanted: metadata.entry_points(**wanted))
    with (
        mock.patch("oocw2v.backend.entry_points", lambda **by: plugins_on(tuple(sys.path), **by)),
        mock.patch.object(typer.main, "get_command", functools.cache(typer.main.get_command)),
    ):
        yield


@pytest.fixture
def fresh(tmp_path):
    """A new path at each call, for tests that hypothesis runs many times."""
    numbers = itertools.count()
    return lambda suffix="": tmp_path / f"{next(numbers)}{suffix}"


@pytest.fixture(scope="session")
def topical_text(tmp_path_factory):
    return write_text(tmp_path_factory.mktemp("text") / "topics.txt", topical_sentences(3000))


@pytest.fixture(scope="session")
def topical_path(tmp_path_factory, topical_text):
    """A trained model that tests must not change."""
    path = tmp_path_factory.mktemp("trained") / "topics.model"
    oocw2v.train(path, topical_text, **QUICK, sample=0).close()
    return path


@pytest.fixture
def topical(topical_path):
    with oocw2v.open(topical_path) as model:
        yield model


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file of that name, and gives its path."""

    def save(name, data):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return save
