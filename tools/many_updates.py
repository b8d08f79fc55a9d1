"""After many small updates: the model's size and speed against its merged form, and its quality.

Example: python tools/many_updates.py --old a.txt --new b.txt --evaluate men.tsv --parts 365
"""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import oocw2v
from updates import agreement, in_parts, quality, run


def size_of(model: Path) -> int:
    return sum(file.stat().st_size for file in model.rglob("*") if file.is_file())


def compare_reading(layered: Path, merged: Path) -> None:
    models = oocw2v.open(layered), oocw2v.open(merged)
    keys = random.Random(0).sample(list(models[0]), 2000)
    tasks = {
        "model[key]": lambda model: [model[key] for key in keys],
        "lookup of 2,000": lambda model: model.lookup(keys),
        "unknown keys": lambda model: [f"{key}?" in model for key in keys],
        "most_similar": lambda model: [model.most_similar(key) for key in keys[:20]],
    }
    for name, task in tasks.items():
        ratios = []
        for _ in range(9):
            seconds = []
            for model in models:
                began = time.perf_counter()
                task(model)
                seconds.append(time.perf_counter() - began)
            ratios.append(seconds[0] / seconds[1])
        print(f"{name}: {statistics.median(ratios):.2f} times as slow as merged")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("old", "new", "evaluate"):
        parser.add_argument(f"--{name}", type=Path, nargs="+", required=True)
    parser.add_argument("--parts", type=int, default=365)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        path, whole, merged = (Path(work, name) for name in ("model", "whole", "merged"))
        run("train", path, *args.old, f"--seed={args.seed}")
        run("train", whole, *args.old, *args.new, f"--seed={args.seed}")
        model = oocw2v.open(path)
        keys, sizes, seconds = list(model), [], []
        before = quality(path, keys, args.evaluate)
        for files in in_parts(args.new, args.parts, Path(work)):
            began = time.monotonic()
            model.update(files)
            seconds.append(time.monotonic() - began)
            sizes.append(size_of(path))
        run("clean", shutil.copytree(path, merged))
        print(f"an update: median {statistics.median(seconds):.2f} s, most {max(seconds):.2f} s")
        last, most = sizes[-1] / size_of(merged), max(sizes) / size_of(merged)
        print(f"size against merged: {last:.2f} at the end, at most {most:.2f} on the way")
        compare_reading(path, merged)
        after, retrained = (quality(each, keys, args.evaluate) for each in (path, whole))
        print(f"old words: before {before:.4f}, updated {after:.4f}, retrained {retrained:.4f}")
        print(f"new words' neighbours shared with retraining: {agreement(path, whole, keys)}")


if __name__ == "__main__":
    main()
