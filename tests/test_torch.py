import copy
import pickle
import shutil
from unittest import mock

import numpy as np
import pytest
import torch

import oocw2v
from helpers import cli, vectors_of
from oocw2v.torch import Embedding

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant")


@pytest.fixture
def path(tmp_path, topical_path):
    """With the cache cut to a few rows, a small part of the table."""
    with mock.patch("oocw2v.torch.WORKING_BYTES", (256 << 20) - 200):
        yield shutil.copytree(topical_path, tmp_path / "m")


@pytest.mark.parametrize(
    ("name", "kind"), [("sgd", torch.optim.SGD), ("adagrad", torch.optim.Adagrad)]
)
def test_it_matches_a_sparse_embedding_step_for_step(path, topical, name, kind):
    torch.manual_seed(0)
    ours, start = Embedding(path, optimizer=name, lr=0.1, padding_idx=3), vectors_of(topical)
    theirs = torch.nn.Embedding.from_pretrained(torch.tensor(start), False, 3, sparse=True)
    optimiser = kind(theirs.parameters(), lr=0.1)
    for step in range(40):
        first, second = torch.randint(48, (4, 6)), torch.randint(9, (6,))
        losses = [(table(first) * table(second)).sin().mean() for table in (ours, theirs)]
        torch.testing.assert_close(*losses)
        optimiser.zero_grad()
        sum(losses).backward()
        optimiser.step()
        if step == 20:
            assert (vectors_of(oocw2v.open(path)) == start).all()
            ours.commit()
    ours.commit()
    np.testing.assert_allclose(vectors_of(oocw2v.open(path)), theirs.weight.detach(), atol=1e-5)
    assert "commit" in cli("info", path).stdout and "whole" in cli("verify", path).stdout
    assert "moved" in cli("diff", path).stdout


def test_a_classifier_learns_with_one_table_trained_and_one_frozen(path, topical):
    torch.manual_seed(0)
    trained, frozen = Embedding(path, optimizer="adagrad", lr=0.3), Embedding(topical, freeze=True)
    head, labels = torch.nn.Linear(8, 2), torch.randint(2, (48,))
    optimiser = torch.optim.Adam(head.parameters(), 0.02)
    for _ in range(150):
        ids = torch.randint(48, (16,))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(head(trained(ids) + frozen(ids)), labels[ids]).backward()
        optimiser.step()
    every = torch.arange(48)
    assert (head(trained(every) + frozen(every)).argmax(1) == labels).all()
    assert (frozen(every).numpy() == vectors_of(topical)).all()


def test_a_commit_never_overwrites_an_update(path):
    table = Embedding(path)
    table(torch.tensor([1])).sum().backward()
    oocw2v.open(path).update([["oak", "elm"]] * 9)
    with pytest.raises(oocw2v.Error, match="has been changed"):
        table.commit()
    with pytest.raises(IndexError):
        table(torch.tensor([48]))


def test_copies_are_independent_and_a_pickle_loses_nothing(path):
    table, every = Embedding(path, lr=1, padding_idx=-1), torch.arange(48)
    start = table(every)
    start.sum().backward()
    table.step()
    best = copy.deepcopy(table).requires_grad_(False)
    table(every).sum().backward()
    torch.testing.assert_close(best(every), start - (every < 47)[:, None].float())
    table.step()
    del best
    with pytest.raises(oocw2v.Error, match="commit"):
        pickle.dumps(table)
    table.commit()
    torch.testing.assert_close(pickle.loads(pickle.dumps(table))(every[:47]), start[:47] - 2)
