import gzip
import json
import resource

import h5py
import numpy as np
import pytest
import safetensors.numpy
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st

import oocw2v
from helpers import QUICK, cli, vectors_of
from oocw2v.formats.importing import import_vectors
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control
from small import small


@pytest.fixture
def imported(fresh):
    def run(data, **options):
        (file := fresh(".txt")).write_bytes(data)
        try:
            import_vectors(Store(path := fresh()), file, Control(), **options)
        except oocw2v.Error:
            assert not path.exists()
            raise
        model = oocw2v.open(path)
        return {key: model[key].tolist() for key in model}

    return run


def binary(key, *values):
    return key + b" " + np.array(values, "<f4").tobytes()


OAK_ELM = {"oak": [1, 2], "elm": [0.5, -3]}
TEXT = "2 2\noak 1 2\nelm .5 -3e0\n"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (TEXT.encode(), OAK_ELM),
        (TEXT.replace("\n", " \r\n").encode("utf-8-sig") + b"\r\n", OAK_ELM),
        (TEXT.replace("\n", "\r").encode("utf-16"), OAK_ELM),
        (gzip.compress(TEXT[4:].encode(), mtime=0), OAK_ELM),
        (b"oak\t1\t2\nelm 0,5 -3,0", OAK_ELM),
        (b"2 2\n" + binary(b"oak", 1, 2) + binary(b"elm", 0.5, -3), OAK_ELM),
        (b"2 2\n" + binary(b"oak", 1, 2) + b"\n" + binary(b"elm", 0.5, -3) + b"\n\n", OAK_ELM),
        (b"word\t0\t1\t2\n oak\t1.0\t2.0\t3.0\n", {"oak": [1, 2, 3]}),
        (b"1 2\nred oak 1 2\n", {"red oak": [1, 2]}),
        (b"7 1 2\n007 3 4\n", {"7": [1, 2], "007": [3, 4]}),
        (b"3 2\noak 1 2\noak 9 9\nelm .5 -3\n", OAK_ELM),
        (b"na\xc3 1 2\nna\xc4 3 4\n", {"na\\xc3": [1, 2], "na\\xc4": [3, 4]}),
        ("a\xa0b 1 2\n\x85 3 4\n".encode(), {"a\xa0b": [1, 2], "\x85": [3, 4]}),
    ],
)
def test_files_that_are_read(imported, data, expected):
    assert list(imported(data).items()) == list(expected.items())


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"3 2\noak 1 2\n", "promises 3 rows and the file has 1"),
        (b"1 2\noak 1 2\nelm 1 2\n", "promises 1 rows and the file has 2"),
        (b"900000000 300\noak" + b" 1" * 300, "900000000 rows and the file has 1"),
        (b"2 2\n" + binary(b"oak", 1, 2) + b"elm \0\0", "row 2 of the 2"),
        (b"2 2\n" + binary(b"red oak", 1, 2) + b"\n" + binary(b"elm", 1, 2), "row 2.*a space"),
        (b"oak, 0.1, 0.2, 0.3\n", "not commas"),
        (b"0.1 0.2 0.3\n-0.4 0.5 0.6\n", "begin with its key"),
        (b"ash 1.0 2.0\nfir 1.0 2.0\nelm 0.3 0.4yew 0.1 0.2\n", "line 3"),
        (b"2 3\noak 1 2 3\nelm 7\n", "line 3"),
        (b"oak 1 2\nyew 1 2\nelm 1.0 2.0 3.0\n", "line 3"),
        (b"oak 1 2\nelm nan 2\n", "line 2"),
        (b"1 2\n3 4\n", "line 2"),
        (b"", "0 vectors"),
        (b"Once upon a time\n", "is it a vector file"),
        (b"<!DOCTYPE html><html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "fastText"),
    ],
)
def test_files_that_are_refused(imported, data, words):
    with pytest.raises(oocw2v.Error, match=words):
        imported(data)


def test_limit(imported):
    assert imported(TEXT.encode(), limit=1) == {"oak": [1, 2]}


@given(st.lists(st.text("abé猫_", min_size=1, max_size=4), min_size=1, max_size=400))
def test_many_rows_with_repeats(imported, keys):
    expected = {}
    for number, key in enumerate(keys):
        expected.setdefault(key, [number] * 9)
    with small():
        found = imported("".join(f"{key}{f' {n}' * 9}\n" for n, key in enumerate(keys)).encode())
    assert list(found.items()) == list(expected.items())


def by_gensim(path, **options):
    vectors = KeyedVectors.load_word2vec_format(path, **options)
    return vectors.index_to_key, vectors.vectors


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def by_h5py(path):
    with h5py.File(path) as file:
        return list(file["keys"].asstr()), file["vectors"][:]


READERS = {
    "txt": by_gensim,
    "vec": by_gensim,
    "bin": lambda path: by_gensim(path, binary=True),
    "glove": lambda path: by_gensim(path, no_header=True),
    "npy": lambda path: (lines(path.with_name(f"{path.name}.keys.txt")), np.load(path)),
    "h5": by_h5py,
    "safetensors": lambda path: (
        lines(path.with_name(f"{path.name}.keys.txt")),
        safetensors.numpy.load_file(path)["vectors"],
    ),
    "projector": lambda path: (
        lines(path / "metadata.tsv"),
        np.loadtxt(path / "vectors.tsv", "f4"),
    ),
}


@pytest.mark.parametrize("format", READERS)
def test_each_export_with_its_real_reader(tmp_path, topical, format):
    path, keys = tmp_path / f"out.{format}", list(topical)
    topical.export(path)
    assert (found := READERS[format](path))[0] == keys and (found[1] == vectors_of(topical)).all()
    assert topical.export(path, keys=["T3_1", "oak", "t0_2", "t3_1", "t1_1"], limit=2) == ["oak"]
    assert (found := READERS[format](path))[0] == ["t3_1", "t0_2"]
    assert (found[1] == topical.lookup(found[0])[0]).all()
    if format != "bin":
        topical.export(path, dtype="float16", limit=5)
        assert (READERS[format](path)[1].astype("f2") == vectors_of(topical)[:5].astype("f2")).all()


@pytest.mark.parametrize("format", ["txt", "bin", "glove"])
def test_export_then_import_keeps_every_bit(tmp_path, topical, format):
    topical.export(tmp_path / "out", format)
    assert (
        json.loads(cli("import", tmp_path / "m", tmp_path / "out", "--json").stdout)["words"] == 48
    )
    assert (vectors_of(oocw2v.open(tmp_path / "m")) == vectors_of(topical)).all()


def test_keys_that_a_format_cannot_hold(tmp_path):
    keys = ["50%", "a\nb", "red oak", "猫"]
    model = oocw2v.train(tmp_path / "m", [keys] * 9, **QUICK)
    for format in ("txt", "bin", "npy", "projector"):
        with pytest.raises(oocw2v.Error, match="escape=True"):
            model.export(tmp_path / "out", format)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and "m" not in path.parts]
    model.export(tmp_path / "out.txt", escape=True)
    assert by_gensim(tmp_path / "out.txt")[0] == ["50%25", "a%0Ab", "red%20oak", "猫"]
    model.export(tmp_path / "out.h5")
    assert by_h5py(tmp_path / "out.h5")[0] == keys


@pytest.mark.parametrize(("name", "limit"), [("a.txt", 999), ("a.npy", 999), ("a.h5", 5000)])
def test_a_failed_export_leaves_the_old_file(tmp_path, topical_path, name, limit):
    (out := tmp_path / name).write_text("old")

    def restrict():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    assert "too large" in cli("export", topical_path, out, status=1, preexec_fn=restrict).stderr
    assert list(tmp_path.iterdir()) == [out] and out.read_text() == "old"


def test_a_list_of_keys_as_programs_save_it(tmp_path, topical_path):
    (keys := tmp_path / "keys").write_text('t1_1 \r\nt0_0\t9\r\n"t2_2"\r\noak', encoding="utf-16")
    done = cli("export", topical_path, "-", "--keys", keys)
    assert done.stdout.split()[2::9] == ["t1_1", "t0_0", "t2_2"] and "'oak'" in done.stderr
    keys.write_text("oak")
    assert "no line" in cli("export", topical_path, "-", "--keys", keys, status=1).stderr
