"""The files given to --keys, --without and --among, as people and programs save them."""

import pytest

import oocw2v
from helpers import QUICK, cli
from oocw2v.query import keylists

KEYS = ["oak", "elm", "word", "item", "tree", "total", "details", "a,b", "1", "2", "5", "7"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("lists") / "m"
    oocw2v.train(path, [KEYS] * 20, **QUICK, sample=0).close()
    return path


def read(path, file):
    with oocw2v.open(path) as model:
        return list(keylists.keys_in(str(file), model._open, 1 << 20))


@pytest.mark.parametrize(
    "text",
    [
        "word,count\noak,5\nelm,7\n",
        '"Item";"Price"\r\n"oak";"1.200,50 €"\r\n;\r\n"elm";"n/a"\r\n',
        "word|seen\noak|2024-01-31\nelm|2024-02-01\n",
        "Details,\nword\tcount\noak\t5\nelm\t7\n",
        "count,word\n5,oak\n7,elm\n",
        ",word,count\n,oak,5\n,elm,7\n",
        ",count\noak,5\nelm,7\n",
        '"","x"\n"1","oak"\n"2","elm"\n',
        "sku,colour\noak,brown\nelm,green\n",
        "oak,n/a\nelm,7\n",
        "oak\tInfinity\nelm\t7\n",
        "oak\t#DIV/0!\nelm\t7\n",
        "oak,item\nelm,word\n",
    ],
)
def test_only_the_keys_of_a_table_are_read(path, saved, caplog, text):
    assert read(path, saved("list", text)) == ["oak", "elm"]
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "item\noak\nelm\n"),
        ("a", "word,kind\noak,x\nelm,y"),
        ("a", "tree,n\noak,1\nelm,2"),
    ],
)
def test_a_header_that_could_be_a_key_is_named(path, saved, caplog, name, text):
    assert read(path, saved(name, text)) == ["oak", "elm"]
    assert "line 1" in caplog.text and "taken for a header" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "keys"),
    [
        ("a.txt", "word\noak\n", ["word", "oak"]),
        ("a.tsv", "word\t5\noak\t7\n", ["word", "oak"]),
        ("a.csv", "item\nitem\noak\n", ["item", "oak"]),
        ("a.csv", "oak\nitem\n", ["oak", "item"]),
        ("a.csv", "a,b\n1,2\n", ["a,b", "1"]),
        ("a.csv", "oak,5\ntotal,7\nTotal,12\n", ["oak", "total", "Total,12"]),
    ],
)
def test_a_key_is_not_taken_for_a_header(path, saved, name, text, keys):
    assert read(path, saved(name, text)) == keys


def test_among_passes_over_a_header(path, saved):
    listed = saved("stock.csv", "item,count\noak,5\nelm,7\n")
    assert set(cli("similar", path, "tree", "--among", listed).stdout.split()[::2]) == {
        "oak",
        "elm",
    }


@pytest.mark.parametrize("text", ["oak,elm,tree", "oak; yew; elm\n", "oak\telm\r\n"])
def test_keys_side_by_side_are_refused(path, saved, text):
    with pytest.raises(oocw2v.Error, match="give one key to a line"):
        read(path, saved("list", text))
    assert read(path, saved("list", "oak,5\n")) == ["oak"]


@pytest.mark.parametrize("data", [bytes(range(256)) * 9, "oak\ncafé\nthé\n".encode("cp1252") * 9])
def test_a_list_that_is_not_utf8_gets_a_cure_that_exists(path, saved, data):
    with pytest.raises(oocw2v.Error, match="save it as UTF-8") as caught:
        read(path, saved("list", data))
    assert "--encoding" not in str(caught.value)
