import copy
import io
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import psutil
import pytest
import torch

import oocw2v
from helpers import QUICK, cli, topical_sentences, vectors_of
from oocw2v.torch import Embedding
from systems import WINE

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


EVERY = torch.arange(48)
OPTIMISERS = {"sgd": torch.optim.SGD, "adagrad": torch.optim.Adagrad}


def weights(table):
    with torch.no_grad():
        return table(EVERY)


def reference_for(table, **options):
    return torch.nn.Embedding.from_pretrained(weights(table), freeze=False, **options)


@pytest.mark.parametrize("name", OPTIMISERS)
@pytest.mark.parametrize(
    ("stepper", "cycles"), [("table", [4, 100, 1, 3]), ("another optimiser", [8, 12, 1, 4])]
)
def test_gradients_accumulate_until_a_step(path, name, stepper, cycles):
    torch.manual_seed(0)
    ours = Embedding(path, optimizer=name, lr=0.1)
    theirs = reference_for(ours)
    optimiser = OPTIMISERS[name](theirs.parameters(), lr=0.1)
    for passes in cycles:
        for ids in torch.randint(48, (passes, 6)):
            for table in (ours, theirs):
                (table(ids).sin().sum() / passes).backward()
        if stepper == "table":
            ours.step()
        optimiser.step()
        optimiser.zero_grad()
        torch.testing.assert_close(weights(ours), weights(theirs))


def test_a_program_that_steps_nothing_still_learns(path):
    table = Embedding(path, lr=0.05)
    start = weights(table)
    table(EVERY).sum().backward()
    torch.testing.assert_close(weights(table), start - 0.05)
    for _ in range(120):
        (table(EVERY) - 1).square().sum().backward()
    torch.testing.assert_close(weights(table), torch.ones(48, 8), atol=1e-3, rtol=0)


def test_zero_grad_drops_what_has_accumulated(path):
    table = Embedding(path)
    start = weights(table)
    for _ in range(2):
        table(EVERY).sum().backward()
    table.zero_grad()
    table.step()
    assert torch.equal(weights(table), start)


@pytest.mark.parametrize("padding", [0, -2, np.int64(-2), torch.tensor(5)])
def test_the_padding_row_is_as_in_a_pretrained_embedding(path, padding):
    ours = Embedding(path, optimizer="adagrad", lr=0.1, eps=0, padding_idx=padding)
    theirs = reference_for(ours, padding_idx=int(padding))
    assert ours.padding_idx == theirs.padding_idx
    ours(torch.tensor([ours.padding_idx])).sum().backward()
    ours.commit()
    assert len(oocw2v.open(path).info()["history"]) == 1
    for table in (ours, theirs):
        table(EVERY).sum().backward()
    torch.optim.Adagrad(theirs.parameters(), lr=0.1).step()
    torch.testing.assert_close(weights(ours), weights(theirs))


@pytest.mark.parametrize("padding", [48, -49])
def test_a_padding_row_outside_the_table_is_refused(path, padding):
    with pytest.raises(IndexError, match=f"no row {padding}"):
        Embedding(path, padding_idx=padding)


def network(path):
    return torch.nn.Sequential(Embedding(path, lr=0.1), torch.nn.Linear(8, 2))


def train_once(net):
    net(EVERY).square().mean().backward()
    torch.optim.SGD(net.parameters(), lr=0.1).step()


def saved(net):
    file = io.BytesIO()
    torch.save(net.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def test_a_state_loads_only_beside_its_own_vectors(path, topical_path):
    net = network(path)
    untrained = saved(net)
    network(topical_path).load_state_dict(untrained)
    train_once(net)
    earlier = saved(net)
    train_once(net)
    uncommitted = saved(net)
    copy.deepcopy(net).load_state_dict(uncommitted)
    for other, state in [(network(path), uncommitted), (net, earlier), (net, untrained)]:
        with pytest.raises(RuntimeError, match="saved with other vectors"):
            copy.deepcopy(other).load_state_dict(state)

    net[0].commit()
    for state in (uncommitted, saved(net)):
        again = network(path)
        again.load_state_dict(state)
        assert torch.equal(again(EVERY), net(EVERY))
    for state in (untrained, earlier):
        with pytest.raises(RuntimeError, match="saved with other vectors"):
            network(path).load_state_dict(state, strict=False)

    oocw2v.open(path).update([["t0_0", "t1_0"]] * 9, threads=1, sample=0)
    for state in (uncommitted, saved(net)):
        with pytest.raises(RuntimeError, match="saved with other vectors"):
            network(path).load_state_dict(state)


def test_a_state_without_the_identity_loads_with_a_warning(path):
    net, state = network(path), saved(network(path))
    del state["0.identity"]
    with mock.patch("oocw2v.base.progress.Progress.warn") as warn:
        net.load_state_dict(state)
    assert "unchecked" in warn.call_args.args[0]
    assert torch.equal(net[1].weight, state["1.weight"])


@pytest.mark.parametrize(
    ("stepper", "scale"),
    [("nothing", 2.0**10), ("nothing", 2.0**22), ("step", 2.0**22), ("scaler", 2.0**10)],
)
def test_mixed_precision_follows_an_embedding(path, stepper, scale):
    torch.manual_seed(0)
    ours, head = Embedding(path, lr=1), torch.nn.Linear(8, 2)
    theirs, start = reference_for(ours), weights(ours)
    batches, scales = torch.randint(48, (16, 2, 6)), []
    for table in (ours, theirs):
        net = torch.nn.Sequential(table, copy.deepcopy(head))
        groups = [{"params": table.parameters(), "lr": 1}, {"params": net[1].parameters()}]
        optimiser = torch.optim.SGD(groups, lr=0.1)
        scaler = torch.amp.GradScaler("cpu", scale, growth_interval=4)
        for halves in batches:
            optimiser.zero_grad()
            for ids in halves:
                with torch.autocast("cpu", torch.float16):
                    loss = net(ids).float().square().mean()
                scaler.scale(loss).backward()
            scaler.step(optimiser)
            if table is ours and stepper == "scaler":
                scaler.step(table)
            scaler.update()
            if table is ours and stepper == "step":
                table.step()
        scales.append(scaler.get_scale())
    assert scales[0] == scales[1] < 2.0**22
    assert (weights(ours) - start).abs().max() > 0.01
    torch.testing.assert_close(weights(ours), weights(theirs), atol=1e-4, rtol=0)


def test_an_overflow_in_the_table_alone_lowers_the_scale(path):
    table, scaler = Embedding(path, lr=1).half(), torch.amp.GradScaler("cpu", 2.0**17)
    start = weights(copy.deepcopy(table).float())
    for _ in range(3):
        scaler.scale(table(EVERY).float().sum()).backward()
        scaler.step(table)
        scaler.update()
    assert scaler.get_scale() == 2.0**15
    table(EVERY).sum().backward()  # with no scaler
    table.step()
    torch.testing.assert_close(weights(table.float()), start - 2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_it_follows_its_network_to_another_dtype(path, topical, dtype):
    net = network(path).to(dtype).to("cpu")
    start = torch.tensor(vectors_of(topical))
    assert torch.equal(weights(net[0]), start.to(dtype))
    assert net(EVERY).dtype == pickle.loads(pickle.dumps(net))(EVERY).dtype == dtype
    net[0](EVERY).sum().backward()
    net[0].commit()
    torch.testing.assert_close(torch.tensor(vectors_of(oocw2v.open(path))), start - 0.1)


def test_a_compiled_network_trains_it(path):
    plain = network(path)
    traced = copy.deepcopy(plain)
    for net in (plain, torch.compile(traced, backend="eager")):
        train_once(net)
        train_once(net)
    torch.testing.assert_close(weights(traced[0]), weights(plain[0]))


def test_the_replicas_of_data_parallel_train_the_one_table(path):
    """DataParallel needs GPUs; this takes its steps, with a thread for each replica."""
    table = Embedding(path, lr=1)
    start, other = weights(table), torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=1)
    with ThreadPoolExecutor(4) as threads:
        for _ in range(5):
            replicas = [table._replicate_for_data_parallel() for _ in range(4)]
            torch.cat(list(threads.map(lambda each: each(EVERY), replicas))).sum().backward()
            other.step()
    torch.testing.assert_close(weights(table), start - 20)


RANK = """
import sys, torch, oocw2v
from oocw2v.torch import Embedding
model, meeting, rank = sys.argv[1:]
store = torch.distributed.FileStore(meeting, 2)
torch.distributed.init_process_group("gloo", store=store, rank=int(rank), world_size=2)
table, head = Embedding(model, freeze=True), torch.nn.Linear(8, 2)
net = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(table, head))
ids = torch.tensor([int(rank)])
net(ids).sum().backward()
torch.testing.assert_close(head.weight.grad[0], table(torch.arange(2)).mean(0))
table.requires_grad_()
try:
    net(ids)
except oocw2v.Error as error:
    print(error)
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


@pytest.mark.skipif(WINE, reason="under Wine, PyTorch's own ranks hang at their first barrier")
def test_distributed_ranks_share_a_frozen_table_and_are_refused_a_trained_one(path, tmp_path):
    interfaces = psutil.net_if_addrs().items()
    loopback = next(name for name, own in interfaces if "127.0.0.1" in [a.address for a in own])
    env = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    command = [sys.executable, "-c", RANK, path, tmp_path / "meeting"]
    ranks = [
        subprocess.Popen([*command, rank], env=env, stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        for rank in ranks:
            assert "each rank would learn other vectors" in rank.communicate(timeout=240)[0]
            assert rank.returncode == 0
    finally:
        for rank in ranks:
            rank.kill()


def test_documents_are_a_table_too(tmp_path):
    texts = topical_sentences(20)
    model = oocw2v.train(tmp_path / "m", texts, **QUICK, method="doc2vec")
    words, documents = vectors_of(model), vectors_of(model.documents)
    table = Embedding(model.documents, lr=1)
    assert table.num_embeddings == len(texts)
    for _ in range(2):
        table(torch.tensor([3])).sum().backward()
        table.commit()
        documents[3] -= 1
    assert np.array_equal(vectors_of(model.reload().documents), documents)
    assert np.array_equal(vectors_of(model), words) and model.documents.key(3) == "3"
