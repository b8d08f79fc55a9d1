"""Time the same small update on models of several sizes, in turn.

The models are trained for one epoch, and the update for three.

Example: python tools/update_cost.py /scratch --keys 3e5 3e6 --memory 512M
"""

import argparse
import os
import shutil
import statistics
import sys
from pathlib import Path

from measure import OOCW2V, Measured, evict, measure

ID_CORPUS = [sys.executable, Path(__file__).with_name("id_corpus.py")]


def make_model(folder: Path, keys: int, dim: int) -> Path:
    """Kept for the next run."""
    model, corpus = folder / f"{keys}-{dim}.model", folder / "ids.txt"
    if not model.exists():
        measure([*ID_CORPUS, corpus, f"--keys={keys}", f"--tokens={2 * keys}"])
        measure([*OOCW2V, "train", model, corpus, f"--dim={dim}", "--min-count=1", "--epochs=1"])
        for file in folder.glob("ids.txt*"):
            file.unlink()
    return model


def make_update(folder: Path, known: int, size: int) -> Path:
    """Zipf IDs that every model has, and whose rows lie all over a large one; 2% are new keys."""
    import numpy as np

    random, path = np.random.default_rng(1), folder / "update.txt"
    ranks = (known ** random.random((size // 100, 20))).astype(np.int64)
    keys = (ranks * 7919 % known).astype(str).astype(object)
    new = random.random(keys.shape) < 0.02
    keys[new] = [f"new{number}" for number in random.integers(1000, size=new.sum())]
    text = "".join(" ".join(line) + "\n" for line in keys)
    path.write_text(text[: text.index("\n", size) + 1])
    return path


def update_once(model: Path, text: Path, memory: str, *, cold: bool) -> Measured:
    """On a copy made of hard links, which is safe because no file is ever changed in place."""
    copy = shutil.copytree(model, model.with_suffix(".copy"), copy_function=os.link)
    os.sync()
    if cold:
        evict(copy)
    try:
        return measure([*OOCW2V, "update", copy, text, f"--memory={memory}", "--epochs=3"])
    finally:
        shutil.rmtree(copy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the models, which are left there")
    parser.add_argument("--keys", type=float, nargs="+", required=True)
    parser.add_argument("--dim", type=int, default=100)
    parser.add_argument("--bytes", type=int, default=1_000_000, help="of the update")
    parser.add_argument("--memory", default="512M")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    models = {int(keys): make_model(args.folder, int(keys), args.dim) for keys in args.keys}
    text = make_update(args.folder, min(models), args.bytes)
    print("| Keys | Model, MB | Page cache | Median seconds | Range | Written, MB | Peak MiB |")
    print("|---" * 7 + "|")
    for cold in (False, True):
        runs = {keys: [] for keys in models}
        for _ in range(args.repeats + 1):
            for keys, model in models.items():
                runs[keys].append(update_once(model, text, args.memory, cold=cold))
        for keys, (_warming, *timed) in runs.items():
            size = sum(file.stat().st_size for file in models[keys].rglob("*"))
            seconds = [run.seconds for run in timed]
            print(
                f"| {keys:,} | {size / 1e6:,.0f} | {'cold' if cold else 'warm'} "
                f"| {statistics.median(seconds):.1f} | {min(seconds):.1f} to {max(seconds):.1f} "
                f"| {max(run.written for run in timed) / 1e6:.0f} "
                f"| {max(run.peak_mib for run in timed):.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
