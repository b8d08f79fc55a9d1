"""SIGKILL training at random moments, and check that every run ends with an unbroken run's bits.

Example: python tools/kill.py corpus.txt --kills 200 -- --min-count 1 --memory 320M
"""

import argparse
import json
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from measure import OOCW2V


def checksums(model: Path) -> list[str]:
    name = json.loads((model / "manifest.json").read_text())["generations"][-1]
    generation = json.loads((model / "generations" / name).read_text())
    shards = [shard for table in generation["tables"].values() for shard in table["shards"]]
    return [file["xxh3"] for file in (generation["vocabulary"], *shards)]


def survive(
    program: list[str], corpus: Path, folder: Path, options: list[str], kills: int, seed: int
) -> Counter[str]:
    """Returns how many kills fell in each stage."""
    model, chance, stages = folder / "killed.model", random.Random(seed), Counter[str]()
    command = [*program, "train", str(model), str(corpus), "--threads=1", *options]

    def run(seconds: float | None) -> tuple[float, str | None]:
        """The time from the first message, which leaves out the imports; the stage if killed."""
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
            first, began = child.stderr.readline(), time.monotonic()
            try:
                child.wait(seconds)
            except subprocess.TimeoutExpired:
                child.kill()
            lines = [first, *child.stderr]
        if child.returncode > 0:
            raise SystemExit(f"a rerun failed:\n{''.join(lines)}")
        stage = [line.split()[0].strip(":") for line in lines if line[:1].isalpha()] or ["ending"]
        return time.monotonic() - began, stage[-1] if child.returncode else None

    run(None)  # warms the JIT cache
    shutil.rmtree(model)
    whole, expected = run(None)[0], checksums(model)
    while stages.total() < kills:
        shutil.rmtree(model)
        while stage := run(chance.uniform(0, whole / 3) if stages.total() < kills else None)[1]:
            stages[stage] += 1
        if checksums(model) != expected:
            raise SystemExit(f"after {stages.total()} kills the vectors differ")
    return stages


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("options", nargs="*", help="for oocw2v train, after --")
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as work:
        found = survive(OOCW2V, args.corpus, Path(work), args.options, args.kills, args.seed)
    print(f"the same bits after {found.total()} kills: {dict(found)}")
