import contextlib
import functools
import gc
import itertools
import os
from unittest import mock

import pytest
import typer.main
from hypothesis import HealthCheck, settings

import oocw2v
from helpers import QUICK, THOROUGH, topical_sentences, write_text
from systems import WINDOWS, windows_rules

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200 if THOROUGH else 15,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# Each file stays on one worker, and the slow ones go first, so that the workers end together.
# test_backends compiles most of the kernels, while the other worker has files that need few.
SLOW_FILES = [
    *("backends", "damage", "stopping", "cuda", "memory", "cluster", "subwords", "training"),
    *("updating", "docs", "installing", "large_answers", "compile_cache", "search", "torch"),
    *("feeds", "reading_limits", "ledger", "power", "life", "corpora", "counting", "vector_files"),
]


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def pytest_configure():
    os.environ.pop("PYTHONUNBUFFERED", None)  # a child's output must be buffered, as a user's is
    gc.set_threshold(100_000)  # as the command line does; compiling takes a third less time


def pytest_runtest_logstart():
    """Training collects garbage to measure its memory. Spare it the libraries' and compiler's."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """In this process only. It is test_power.py that can tell whether a sync is missing."""
    with mock.patch.object(os, "fsync", os.fstat):
        yield


@pytest.fixture(scope="session", autouse=True)
def _starting_up_once():
    """Building the parser takes much of a small command."""
    with mock.patch.object(typer.main, "get_command", functools.cache(typer.main.get_command)):
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_leniency_under_wine():
    with windows_rules() if WINDOWS else contextlib.nullcontext():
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
