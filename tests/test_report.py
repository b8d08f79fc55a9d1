import itertools
import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import oocw2v
from helpers import QUICK, cli, within
from oocw2v.base.arrays import unit
from oocw2v.report import keymap
from systems import WINDOWS

KEYS = ["<script>document.title='x'</script>", "</svg><img/src=x>", "a&amp;b", "猫", "oak"]

NAME = "&lt;b&gt;" if WINDOWS else "<b>"  # of the model's folder


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        assert not {"src", "href"} & dict(attributes).keys()
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    oocw2v.train(folder / NAME, [KEYS[1:]] * 99, **QUICK, sample=0).update([KEYS] * 99)
    cli("report", folder / NAME, folder / "out.html")
    return folder / "out.html"


def check(page):
    assert page.tags.count("svg") == 10 and not {"script", "img", "b"} & set(page.tags)
    assert {*KEYS, NAME, "Drift in the last update"} <= set(page.texts)


def test_keys_stay_text(report):
    check(Page(report.read_text(encoding="utf-8")))


def test_keys_stay_text_in_a_browser(tmp_path, report):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    options = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    options += [f"--user-data-dir={tmp_path}", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [browser, *options, "--dump-dom", report.as_uri()]
    check(Page(subprocess.check_output(command, encoding="utf-8", timeout=120)))


def test_a_model_of_one_imported_vector(tmp_path):
    (tmp_path / "v.txt").write_text("oak 0.5\n")
    cli("import", tmp_path / "m", tmp_path / "v.txt")
    cli("report", tmp_path / "m", tmp_path / "out.html")
    assert "oak" in Page((tmp_path / "out.html").read_text("utf-8")).texts


def test_the_page_shows_the_settings(tmp_path, topical_text):
    model = oocw2v.train(tmp_path / "m", topical_text, **QUICK, sample=0)
    model.update([["t0_0", "oak"]] * 50, epochs=3, freeze_old=True, threads=1)
    model.report(tmp_path / "out.html")
    texts = set(Page((tmp_path / "out.html").read_text("utf-8")).texts)
    assert {"--method skipgram", "--dim 8", "--sample 0.0", "--replay-store 256MiB"} <= texts
    assert "update --epochs 3 --freeze-old" in texts
    assert not [text for text in texts if "--x-max" in text or "None" in text]


def labels_in(svg):
    """The last two texts are the axes' titles."""
    return [each.text for each in ElementTree.parse(svg).iterfind("{*}text")][:-2]


def test_listed_keys_are_the_ones_shown(tmp_path, topical_path, saved):
    listed = saved("keys.csv", "word,count\nt3_1,5\nT0_0,4\noak,3\nt3_1,2\n")
    for name in ("map.svg", "page.html"):
        done = cli("report", topical_path, tmp_path / name, "--keys", listed, "--json")
        assert json.loads(done.stdout)["missing"] == ["oak,3"] and "left out 1" in done.stderr
    assert labels_in(tmp_path / "map.svg") == ["t3_1", "t0_0"]
    texts = Page((tmp_path / "page.html").read_text("utf-8")).texts
    assert texts.count("t3_1") == 3 and "t5_5" not in texts  # a dot, a label and its neighbours


def test_a_bad_list_of_keys_leaves_no_file(tmp_path, topical, saved):
    listed = saved("keys.svg", "t0_0\n")
    for keys, why in ((["oak"], "none of those keys"), ("t0_0", "takes a list")):
        with pytest.raises(oocw2v.Error, match=why):
            topical.report(tmp_path / "map.svg", keys=keys)
    with pytest.raises(oocw2v.Error, match="list of keys"):
        topical.report(listed, keys=listed)
    assert list(tmp_path.iterdir()) == [listed] and listed.read_text() == "t0_0\n"


@pytest.fixture
def strange(tmp_path):
    keys = ["</text><a>", "&amp;", "$\\frac$", "猫", "مرحبا", "a\x1b\uffff", "\U0010fffd"]
    return oocw2v.train(tmp_path / "m", [keys] * 20, **QUICK, sample=0)


def test_keys_stay_text_in_an_svg(tmp_path, strange):
    strange.report(tmp_path / "map.SVG")
    expected = [key.replace("\x1b\uffff", r"\x1b\uffff") for key in strange]
    assert labels_in(tmp_path / "map.SVG") == expected


def test_a_png_keeps_to_its_budget_and_names_letters_with_no_font(tmp_path, strange, caplog):
    from matplotlib.image import imread

    within(192, "report", tmp_path / "m", tmp_path / "map.png")
    assert "192M" in cli("report", tmp_path / "m", "x.png", "--memory=128M", status=1).stderr
    strange.report(tmp_path / "two.png", keys=["$\\frac$", "\U0010fffd"])
    assert "no font here has their letters: 1" in caplog.text
    inked = [
        imread(tmp_path / name)[:1250, 80:, :3].max(axis=2) < 0.2 for name in ("map.png", "two.png")
    ]
    assert imread(tmp_path / "map.png").shape[:2] == (1350, 1950)
    assert inked[0].sum() > inked[1].sum() > 0


def test_a_png_needs_the_extra(tmp_path, topical, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.font_manager", None)
    with pytest.raises(ImportError, match=r"PNG.*SVG.*oocw2v\[plot\]"):
        topical.report(tmp_path / "map.png")
    assert not list(tmp_path.iterdir())


def test_a_map_keeps_distances_and_labels_every_key_of_a_cluster():
    angles = np.append(np.linspace(0, 0.01, 12), [1, 2.5])
    vectors = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(14)])
    drawn = keymap.laid_out([f"key{n}" for n in range(14)], vectors, (468, 324))
    pairs = list(itertools.combinations(range(14), 2))
    on_paper, true = (
        np.array([np.linalg.norm(points[a] - points[b]) for a, b in pairs])
        for points in (np.array(drawn.dots), unit(vectors))
    )
    assert on_paper / on_paper.max() == pytest.approx(true / true.max(), abs=1e-4)
    assert len({label.at for label in drawn.labels}) == 14
    assert any(label.leader for label in drawn.labels)


def test_a_long_list_is_cut_with_a_warning(tmp_path, topical, monkeypatch, caplog):
    monkeypatch.setattr("oocw2v.report.writing.MOST_KEYS", 5)
    topical.report(tmp_path / "map.svg", keys=topical)
    assert labels_in(tmp_path / "map.svg") == list(topical)[:5] and "room for 5" in caplog.text


def test_long_keys_can_be_told_apart(tmp_path):
    keys = [f"texts/2024/articles/sport/{'x' * 40}/{n}.txt" for n in range(6)]
    model = oocw2v.train(tmp_path / "m", [keys] * 20, **QUICK, sample=0)
    model.report(tmp_path / "map.svg")
    assert {label[-5:] for label in labels_in(tmp_path / "map.svg")} == {key[-5:] for key in keys}
    model.report(tmp_path / "page.html", keys=keys[:1])
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(key in page for key in keys)
