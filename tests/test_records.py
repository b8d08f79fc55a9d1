import json

import pandas
import pytest

import oocw2v
from helpers import QUICK, counts_of
from oocw2v.options import Settings
from oocw2v.sources.corpus import Corpus, paths_of
from small import small


def records(given, tokenizer=None, **options):
    corpus = Corpus(given, Settings().changed(options), tokenizer)
    return [(record.key.rpartition("/")[2], record.content) for record in corpus.records()]


def test_a_record_of_a_file_is_keyed_by_its_line(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"oak\r\n\r\nelm")
    (tmp_path / "b.csv").write_bytes(b'id,text\n1,"oak\nelm"\n2,yew\n')
    (tmp_path / "c.jsonl").write_text('{"text": "oak"}\n\n{"text": ["elm"]}\n')
    (tmp_path / "d.json").write_text(json.dumps([{"text": "oak"}, {"text": "elm"}], indent=1))
    assert records(tmp_path) == [
        ("a.txt:1", b"oak"),
        ("a.txt:3", b"elm"),
        ("b.csv:2", b"oak\nelm"),
        ("b.csv:4", b"yew"),
        ("c.jsonl:1", b"oak"),
        ("c.jsonl:3", ["elm"]),
        ("d.json:2", b"oak"),
        ("d.json:5", b"elm"),
    ]


def test_the_parts_of_a_long_line_share_its_key(tmp_path):
    (tmp_path / "a").write_text("oak\n" + "elm " * 200 + "\nyew\n")
    with small():
        first, *parts, last = records(tmp_path)
    assert (first, last) == (("a:1", b"oak"), ("a:3", b"yew"))
    assert len(parts) > 1 and {key for key, _ in parts} == {"a:2"}


def test_a_sampled_or_split_record_keeps_its_position():
    found = records((f"{number} oak" for number in range(99)), str.split, sample_docs=0.2)
    assert 5 < len(found) < 40 and all(tokens == [key, "oak"] for key, tokens in found)


def test_a_data_frame(tmp_path):
    frame = pandas.DataFrame({"id": [1, 2, 3], "text": ["The oak.", None, "The elm!"]})
    for options in ({}, {"tokenizer": "words"}):
        with pytest.raises(TypeError, match="pass one column"):
            oocw2v.train(tmp_path / "m", frame, **QUICK, **options)
    with pytest.raises(TypeError, match='tokenizer="words"'):
        oocw2v.train(tmp_path / "m", frame.text, **QUICK)
    model = oocw2v.train(tmp_path / "m", frame.text, **QUICK, tokenizer="words")
    assert counts_of(model) == {"the": 2, "oak": 1, "elm": 1}
    assert records(frame.text.astype("string"), "words")[1] == ("1", b"")


@pytest.mark.parametrize("name", ["corpus", "my notes.txt", "my data/*", "данные/а"])
def test_a_missing_path_is_not_taken_for_a_text(name):
    assert paths_of([name]) == [name]
    assert paths_of([name, "Some text."]) is paths_of(["小猫在窗边睡觉"]) is None


@pytest.mark.parametrize(
    ("name", "written", "hashed"),
    [
        ("a.txt", b"\xef\xbb\xbfOak,  elm\r\n\r\nyew", b"Oak,  elm\r\n\r\nyew\n"),
        ("a.csv", b'id,text\r\n1, "Oak\r\nelm"\r\n\r\n2,\r\n3,yew', b"Oak\r\nelm\n\nyew\n"),
        ("a.jsonl", b'{"a": {"b": "an oak"}}\n' * 2 + b'{"a": null}\n', b"an oak\nan oak\n"),
        ("a.json", b'[{"text": ["Oak", 7]}, {"text": null}]', b"Oak\xff7\xff\xfe\n"),
    ],
)
def test_the_ledger_sees_the_bytes_that_the_first_release_hashed(saved, name, written, hashed):
    (source,) = Corpus(saved(name, written), Settings())
    assert b"".join(piece.data for piece in source.pieces()) == hashed
