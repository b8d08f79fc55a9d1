import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

import oocw2v
from helpers import QUICK, cli

KEYS = ["<script>document.title='x'</script>", "</svg><img/src=x>", "a&amp;b", "猫", "oak"]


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
    oocw2v.train(folder / "<b>", [KEYS[1:]] * 99, **QUICK, sample=0).update([KEYS] * 99)
    cli("report", folder / "<b>", folder / "out.html")
    return folder / "out.html"


def check(page):
    assert page.tags.count("svg") == 10 and not {"script", "img", "b"} & set(page.tags)
    assert {*KEYS, "<b>", "Drift in the last update"} <= set(page.texts)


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
    assert "oak" in Page((tmp_path / "out.html").read_text()).texts
