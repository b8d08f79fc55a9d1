"""Compare updating with training from nothing: quality on old and new words, and time.

Example: python tools/updates.py --old a.txt b.txt --new c.txt --evaluate men.tsv analogy.txt
"""

import argparse
import itertools
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np

import oocw2v
from measure import OOCW2V, measure

ANALOGY_WORDS = 30_000


def run(*arguments: object) -> float:
    return measure([*OOCW2V, *arguments]).seconds


def quality(path: Path, keys: list[str], sets: list[Path]) -> float:
    """On just these keys, in this order, so that every model answers the same questions."""
    with oocw2v.open(path) as model:
        model.export(subset := path.with_name("subset.bin"), keys=keys)
    run("import", scored := path.with_name("subset"), subset, "--overwrite")
    with oocw2v.open(scored) as model:
        results = [
            model.evaluate(each, limit=ANALOGY_WORDS if "analog" in each.name else len(keys))
            for each in sets
        ]
    return statistics.mean(each.get("spearman", each.get("accuracy")) for each in results)


def agreement(path: Path, reference: Path, old: list[str]) -> str:
    """How many of a new key's 10 nearest old keys are also among the reference's 10."""
    with oocw2v.open(path) as ours, oocw2v.open(reference) as theirs:
        known = set(old)
        new = [key for key in ours if key not in known][::4]
        nearest = []
        for model in (ours, theirs):
            table = model.lookup(old)[0]
            scores = model.lookup(new)[0] @ (table / np.linalg.norm(table, axis=1)[:, None]).T
            nearest.append(np.argpartition(-scores, 10, axis=1)[:, :10].tolist())
    return f"{statistics.mean(len(set(a) & set(b)) for a, b in zip(*nearest, strict=True)):.2f}"


def in_parts(files: list[Path], parts: int, folder: Path) -> list[list[Path]]:
    if parts == 1:
        return [files]
    lines = list(
        itertools.chain.from_iterable(file.read_bytes().splitlines(True) for file in files)
    )
    for part in range(parts):
        chosen = lines[part * len(lines) // parts : (part + 1) * len(lines) // parts]
        (folder / f"{part}.txt").write_bytes(b"".join(chosen))
    return [[folder / f"{part}.txt"] for part in range(parts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("old", "new", "evaluate"):
        parser.add_argument(f"--{name}", type=Path, nargs="+", required=True)
    parser.add_argument("--parts", type=int, default=1, help="successive updates to cut --new into")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--imported", action="store_true", help="export and import before updating")
    parser.add_argument("options", nargs="*", help="for oocw2v update, after --")
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as work:
        model, whole, other = (Path(work, name) for name in ("model", "whole", "other"))
        run("train", model, *args.old, f"--seed={args.seed}")
        keys = list(oocw2v.open(model))
        before = quality(model, keys, args.evaluate)
        if args.imported:
            shutil.rmtree(model)
            Path(work, "subset").rename(model)
        retraining = run("train", whole, *args.old, *args.new, f"--seed={args.seed}")
        updating = sum(
            run("update", model, *files, *args.options)
            for files in in_parts(args.new, args.parts, Path(work))
        )
        run("train", other, *args.old, *args.new, f"--seed={args.seed + 1}")
        after, retrained = (quality(path, keys, args.evaluate) for path in (model, whole))
        print(f"old words: before {before:.4f}, updated {after:.4f}, retrained {retrained:.4f}")
        print(f"time: {updating:.1f} s against {retraining:.1f} s, {updating / retraining:.0%}")
        shared = (agreement(path, whole, keys) for path in (model, other))
        print(
            "new words' neighbours shared with retraining: {} of 10; another seed: {}".format(
                *shared
            )
        )


if __name__ == "__main__":
    main()
