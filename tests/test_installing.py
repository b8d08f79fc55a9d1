import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from helpers import cli, flags, within

ROOT = Path(__file__).parent.parent
PLUGIN = """
from oocw2v_numpy import NumpyBackend

class Toy(NumpyBackend):
    methods = frozenset({"skipgram"})

class Old(Toy):
    api = 0
"""


def install(what, target):
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, what], check=True)
    return os.environ | {"PYTHONPATH": str(target)}


def test_a_separately_installed_plugin_is_found_and_trains(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/toy.py").write_text(PLUGIN)
    (tmp_path / "toy/pyproject.toml").write_text("""
        build-system = {requires = ["hatchling"], build-backend = "hatchling.build"}
        project.name = "toy"
        project.version = "1"
        project.entry-points."oocw2v.backends" = {toy = "toy:Toy", old = "toy:Old"}
        tool.hatch.build.include = ["toy.py"]
    """)
    process = {"env": install(tmp_path / "toy", tmp_path / "site"), "input": "oak elm\n" * 20}
    command = ["train", tmp_path / "m", "-", *flags(backend="toy"), "--json"]
    assert "cannot train cbow" in cli(*command, "--method=cbow", status=1, **process).stderr
    assert json.loads(cli(*command, **process).stdout)["backend"] == "toy"
    found = {line.split()[0]: line for line in cli("doctor", **process).stdout.splitlines()}
    assert "tokens/s" in found["toy"] and "tokens/s" in found["numba"] and "API 0" in found["old"]


@pytest.mark.skipif(not (ROOT / "pyproject.toml").exists(), reason="needs the source tree")
def test_a_wheel_trains_where_no_cache_can_be_written(tmp_path, topical_text):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    wheel = next(tmp_path.glob("*.whl"))
    assert "oocw2v_cupy/windows.cu" in zipfile.ZipFile(wheel).namelist()
    env = install(wheel, site := tmp_path / "site")
    # Permissions do not stop root, but a file where a folder belongs does.
    for cache in list(site.rglob("__pycache__")):
        shutil.rmtree(cache)
        cache.touch()
    env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(wheel / "nowhere"))
    where = [sys.executable, "-c", "import oocw2v; print(oocw2v.__file__)"]
    assert str(site) in subprocess.check_output(where, env=env, cwd=tmp_path, text=True)
    within(256, "train", "m", topical_text, *flags(), env=env, cwd=tmp_path)  # compiling it all
    assert not list(tmp_path.rglob("*.nbi"))
