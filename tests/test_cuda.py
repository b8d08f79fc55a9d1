import dataclasses
import functools
import itertools
import shutil
import sys
from unittest import mock

import numpy as np
import pytest

import oocw2v
from emulator import emulated
from helpers import (
    QUICK,
    bits,
    knows_topics,
    last_run,
    random_sentences,
    stopping_after,
    topical_sentences,
    vectors_of,
)
from oocw2v import conformance
from oocw2v.backend import BackendError
from oocw2v_cupy import RESERVE, CupyBackend, sources
from small import small

CHECKS = conformance.checks(CupyBackend.methods)
BY_NAME = {str(check): check for check in CHECKS}
GPU = QUICK | {"backend": "cupy"}
needs_gxx = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


@pytest.fixture(scope="module")
def card():
    try:
        return CupyBackend()
    except BackendError:
        pytest.skip("needs an NVIDIA card")


@pytest.mark.parametrize("check", CHECKS, ids=str)
def test_conformance_on_a_card(card, check):
    check(card)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("method", sorted(CupyBackend.methods))
def test_nvrtc_compiles_every_kernel(method, architecture):
    pytest.importorskip("cupy")
    from cupy_backends.cuda.libs import nvrtc

    for sizes in ((128, 5, 5), (333, 25, 15)):
        task = conformance.Example(method, *sizes).make()[0]
        program = nvrtc.createProgram(sources.source(task), "kernels.cu", [], [])
        try:
            nvrtc.compileProgram(program, [f"-arch={architecture}", "--std=c++17"])
        finally:
            assert not nvrtc.getProgramLog(program).strip("\0")
        assert b"train_" in nvrtc.getCUBIN(program)


def test_the_stand_in_has_only_names_that_cupy_has():
    cupy = pytest.importorskip("cupy")
    with emulated() as (stand_in, _):
        pass

    def compare(ours, theirs):
        for name, value in vars(ours).items():
            assert hasattr(theirs, name), name
            if type(value) is type(ours):
                compare(value, getattr(theirs, name))

    compare(stand_in, cupy)


@needs_gxx
@pytest.mark.parametrize("check", CHECKS, ids=str)
def test_conformance_on_fibres(check):
    shorter = dataclasses.replace(check.example, length=min(40, check.example.length))
    check = dataclasses.replace(check, example=shorter)  # the fibres are slow
    for backwards in (False, True) if check.name in ("plain", "short") else (False,):
        with emulated(backwards=backwards):
            check(CupyBackend())


@needs_gxx
@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        ("skipgram-short", "__syncwarp();  // every lane", "//"),
        ("skipgram-short", "ring + j % RING * ENTRY;", "ring + (j + 1) % RING * ENTRY;"),
        ("cbow-short", "drawn + k", "drawn + k + 1"),
        ("skipgram-subwords-short", " * gains[bag]", ""),
        ("skipgram-subwords-short", "1.0f - taken / (end - start + 1)", "1.0f"),
        ("doc2vec-short", "document.add(hidden);", ";"),
        ("glove-short", "i != j && ", "i < j && "),
        ("glove-short", "pair < PAIRS) atomicAdd", "pair < DIM) atomicAdd"),
    ],
)
def test_a_broken_kernel_is_caught(check, right, wrong):
    with emulated(edit=lambda code: code.replace(right, wrong)), pytest.raises(AssertionError):
        BY_NAME[check](CupyBackend())


@needs_gxx
@pytest.mark.parametrize("kernel", sorted(CupyBackend.methods))
def test_paging_through_the_adapter_and_moving_between_back_ends(tmp_path, kernel):
    method = kernel.removesuffix("-subwords")
    learning = {"method": method, "subwords": None if method == kernel else (3, 4)}

    def train(name, **options):
        chosen = GPU | learning | {"sample": 0, "lr": 0.02} | options
        return oocw2v.train(tmp_path / name, random_sentences(400, 300), **chosen)

    with emulated(), mock.patch("oocw2v_cupy.session.WARPS_PER_PROCESSOR", 1):
        for name, slots in (("whole", 0), ("paged", 2)):
            with small(slots):
                train(name)
        assert bits(tmp_path / "paged") == bits(tmp_path / "whole")
        for stops in itertools.count():
            with small(3), stopping_after(5 if method == kernel else 25):
                moved = train("moved", backend=("cupy", "numba")[stops % 2])
                break
            assert stops < 999
        assert stops > 5
        with small():
            start, expected = (
                train("start", backend="numba", lr=1e-9),
                train("cpu", backend="numba"),
            )
    change = np.linalg.norm(vectors_of(expected) - vectors_of(start))
    assert np.linalg.norm(vectors_of(moved) - vectors_of(expected)) < 0.3 * change


@needs_gxx
def test_device_memory_decides_between_resident_and_paged(tmp_path):
    opened, real = [], CupyBackend.open
    corpus = [[f"w{i}"] for i in range(150_000)] + [["oak", "elm"]]
    with (
        emulated(),
        mock.patch("oocw2v_cupy.transfers.PINNED_BYTES", 1 << 20),
        mock.patch.object(CupyBackend, "open", lambda *a: opened.append(a[1]) or real(*a)),
        pytest.raises(oocw2v.Stopped),
        mock.patch("oocw2v.runs.loop.train", side_effect=oocw2v.Stopped),
    ):
        oocw2v.train(tmp_path / "m", corpus, **GPU, device_memory="4M")
    assert (
        1 << 20
        < sum(4 * slots * (width + 1) for slots, width in opened[-1].shapes.values())
        < 4 << 20
    )


@needs_gxx
def test_auto_takes_the_gpu_only_if_it_matches_the_reference(tmp_path):
    options = QUICK | {"backend": "auto", "sample": 0, "lr": 0.1}
    broken = functools.partial(emulated, edit=lambda code: code.replace("-used", "used"))
    for expected, machine in (("cupy", emulated), ("numba", broken)):
        with machine():
            model = oocw2v.train(tmp_path / expected, topical_sentences(80, range(2)), **options)
        assert last_run(tmp_path / expected)["backend"] == expected and knows_topics(
            model, range(2)
        )


def test_a_named_back_end_says_what_is_missing_before_reading(tmp_path):
    def refused(words, **options):
        with pytest.raises(BackendError, match=words):
            oocw2v.train(tmp_path / "m", map(pytest.fail, "read"), **GPU, **options)

    with emulated() as (cupy, nvrtc):
        refused("too little device memory.*at least", device_memory="100K")
        cupy.cuda.runtime.memGetInfo = lambda: (RESERVE, 1 << 30)
        refused("too little device memory")
        nvrtc.getVersion = mock.Mock(side_effect=RuntimeError("libnvrtc.so.12"))
        refused("needs NVRTC.*pip install")
        cupy.cuda.runtime.getDeviceCount = mock.Mock(side_effect=RuntimeError("too old"))
        refused("NVIDIA driver.*too old")
        sys.modules["cupy"] = None
        refused(r"needs CuPy.*oocw2v\[cuda12\]")
