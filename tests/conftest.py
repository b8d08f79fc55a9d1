import itertools

import pytest
from hypothesis import HealthCheck, settings

import oocw2v
from helpers import QUICK, topical_sentences, write_text

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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
