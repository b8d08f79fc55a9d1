"""The library's public names, and that each gives what its command prints."""

import inspect
import json
import pickle
import pydoc
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import oocw2v
from helpers import QUICK, bits, cli, flags, stopping_after, topical_sentences, vectors_of
from oocw2v.options import OPTIONS

ROOT = Path(oocw2v.__file__).parent.parent
TYPED_USE = """
import oocw2v
model = oocw2v.train("m", "a.txt", epochs=3, memory="1G", tokenizer=str.split)
row: int = model.index("oak")
oocw2v.train("m", "a.txt", epohcs=3)
oocw2v.train("m", "a.txt", epochs="three")
model.update("b.txt", epohcs=3)
model.pairs("b.txt", epochs=3)
model.sequences("b.txt", window=3)
oocw2v.resume("m", dim=3)
oocw2v.plan("a.txt", epohcs=3)
"""


def printed(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)


@pytest.fixture
def updated(tmp_path, topical_path):
    model = oocw2v.open(shutil.copytree(topical_path, tmp_path / "m"))
    return model.update(topical_sentences(300, [5, 6]), threads=1), tmp_path / "m"


TYPED = [f"oocw2v/{name}.py" for name in ("__init__", "keywords", "model", "options", "vectors")]


def test_mypy_rejects_a_wrong_option(tmp_path):
    (tmp_path / "use.py").write_text(TYPED_USE)
    command = [sys.executable, "-m", "mypy", "--follow-imports=skip", *TYPED, tmp_path / "use.py"]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    faults = [line for line in lines if "use.py" in line and ": error:" in line]
    assert [int(line.split(".py:")[1].split(":")[0]) for line in faults] == list(range(5, 12)), (
        lines
    )
    assert 'did you mean "epochs"' in faults[0]
    assert (ROOT / "oocw2v/py.typed").exists()


def test_help_lists_the_options():
    for function in (oocw2v.train, oocw2v.Model.update):
        assert OPTIONS.keys() <= inspect.signature(function).parameters.keys()
        assert "epochs: Passes over the data." in pydoc.render_doc(function)
    for function, has, lacks in (
        (oocw2v.resume, "max_time", "dim"),
        (oocw2v.plan, "dim", "max_time"),
        (oocw2v.Model.pairs, "window", "epochs"),
        (oocw2v.Model.sequences, "field", "window"),
    ):
        names = inspect.signature(function).parameters
        assert has in names and lacks not in names


def test_every_public_name_has_a_docstring():
    named = {name: getattr(oocw2v, name) for name in oocw2v.__all__}
    for name, member in inspect.getmembers(oocw2v.Model):
        if not name.startswith("_"):
            named[f"Model.{name}"] = member
    assert len(named) > 25
    assert not [name for name, member in named.items() if not member.__doc__]


def test_the_version():
    assert cli("--version").stdout == f"oocw2v {oocw2v.__version__}\n"


def test_settings_and_history(updated):
    model, path = updated
    facts = printed("info", path)
    assert model.settings == facts["settings"] == pickle.loads(pickle.dumps(model.settings))
    assert model.settings.window == model.settings["window"] == 2
    assert not hasattr(model.settings, "windo")
    assert model.history == facts["history"]
    first, second = model.history
    assert (first["kind"], second["kind"]) == ("train", "update")
    assert len(first["losses"]) == 2 and first["losses"][1] < first["losses"][0]
    first["losses"].clear()
    assert model.history == facts["history"]


def test_methods_return_what_commands_print(tmp_path, updated):
    model, path = updated
    assert model.info() == printed("info", path)
    assert model.verify() == printed("verify", path) == {"whole": True, "generations": 2}
    assert model.diff(3) == printed("diff", path, "--top", 3)
    assert model.report(tmp_path / "a.html") == printed("report", path, tmp_path / "a.html")
    twin = shutil.copytree(path, tmp_path / "twin")
    assert oocw2v.open(twin).clean() == printed("clean", shutil.copytree(path, tmp_path / "other"))
    assert oocw2v.open(twin).info()["generations"] == 1
    assert len(model) == 56
    assert model.rollback() == printed("info", path)
    assert len(model) == 48


def test_reload_shows_anothers_work(updated):
    model, path = updated
    cli("rollback", path)
    assert "t6_0" in model and "t6_0" not in model.reload()


def test_a_model_that_does_not_open_can_be_mended(updated):
    model, path = updated
    model.close()
    max(path.glob("data/input-*"), key=lambda file: file.stat().st_size).unlink()
    with pytest.raises(oocw2v.Error, match="damaged"):
        oocw2v.open(path)
    model = oocw2v.open(path, lazy=True)
    with pytest.raises(oocw2v.Error, match="damaged"):
        model.verify()
    assert model.rollback()["words"] == len(model) == 48


def test_resume(tmp_path, topical_text, topical_path):
    with stopping_after(12):
        oocw2v.train(tmp_path / "m", topical_text, **QUICK, sample=0)
    assert not oocw2v.open(tmp_path / "m", lazy=True).info()["finished"]
    with pytest.raises(TypeError, match="no option 'dim'"):
        oocw2v.resume(tmp_path / "m", dim=3)
    model = oocw2v.resume(tmp_path / "m", threads=1)
    assert bits(tmp_path / "m") == bits(topical_path)
    assert oocw2v.resume(model) is model


def test_plan(topical_text):
    ours, theirs = oocw2v.plan(topical_text, **QUICK), printed("plan", topical_text, *flags())
    assert ours.keys() == theirs.keys() and ours["min_counts"] == theirs["min_counts"]
    assert (ours["tokens"], ours["words"]) == (30_000, 48)
    with pytest.raises(TypeError, match="did you mean epochs"):
        oocw2v.plan(topical_text, epohcs=3)
    with pytest.raises(TypeError, match="takes paths"):
        oocw2v.plan([["oak", "elm"]])
    assert oocw2v.plan(topical_text, **QUICK, tokenizer=lambda text: text.split("_"))["words"] > 48


def test_load_vectors(tmp_path, topical):
    topical.export(tmp_path / "v.bin")
    model = oocw2v.load_vectors(tmp_path / "m", tmp_path / "v.bin", limit=9)
    assert list(model) == list(topical)[:9]
    assert (vectors_of(model) == vectors_of(topical)[:9]).all()
    assert [(run["kind"], run["losses"]) for run in model.history] == [("import", [])]
