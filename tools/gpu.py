"""On a machine with an NVIDIA card: check the cupy back end's conformance, quality and speed.

Without a corpus it makes one of IDs, and quality is the share of planted groups that are learnt.

Example: python tools/gpu.py --corpus corpus.txt --evaluate men.tsv analogy.txt
"""

import argparse
import itertools
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import id_corpus
import oocw2v
from oocw2v import backend, conformance
from oocw2v.store.directory import Store
from oocw2v.store.snapshot import Snapshot


def conforms(name: str) -> bool:
    engine, failed = backend.load(name, None), 0
    for check in (checks := conformance.checks(engine.methods)):
        try:
            check(engine)
        except conformance.Mismatch as error:
            print(f"FAILED {check}: {error}")
            failed += 1
    print(f"conformance: {len(checks) - failed} of {len(checks)} checks pass\n", flush=True)
    return not failed


def row(args: argparse.Namespace, path: Path, **options: object) -> int:
    """Trains once and prints the figures; returns the bytes of the tables."""
    began = time.monotonic()
    with oocw2v.train(path, args.corpus, **options) as model, Snapshot(Store(path)) as stored:
        seconds, run = time.monotonic() - began, stored.generation["history"][-1]
        scores = [
            each.get("spearman", each.get("accuracy"))
            for each in map(model.evaluate, args.evaluate)
        ]
        quality = statistics.mean(
            scores or [id_corpus.groups_learnt(model) if "g0_0" in model else 0]
        )
        size = 8 * len(model) * model.dim
    shutil.rmtree(path)
    speed = statistics.harmonic_mean([point[2] for point in run["curve"]]) / 1e6
    shown = [options.get(name, "all") for name in ("backend", "method", "dim", "device_memory")]
    print(
        "|",
        " | ".join(map(str, shown)),
        f"| {speed:.1f} | {seconds:.1f} | {quality:.3f} |",
        flush=True,
    )
    return size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--evaluate", nargs="*", default=[], help="sets whose mean is the quality")
    parser.add_argument("--backend", default="cupy")
    args = parser.parse_args()
    passed = conforms(args.backend)
    with tempfile.TemporaryDirectory() as folder:
        if not args.corpus:
            args.corpus = Path(folder, "ids.txt")
            id_corpus.write(args.corpus, 200_000, 12_000_000)
        path = Path(folder, "model")
        print(
            "| Back end | Method | Dim | Device memory | M tokens/s | Seconds | Quality |\n"
            + "|---" * 7
            + "|"
        )
        for method, name in itertools.product(
            ("skipgram", "cbow", "glove"), ("numba", args.backend)
        ):
            row(args, path, backend=name, method=method, dim=100)
        for dim in (100, 128, 300):
            options = {"backend": args.backend, "method": "skipgram", "dim": dim}
            size = row(args, path, **options)
            row(args, path, **options, device_memory=f"{max(size // 2 >> 20, dim // 5)}M")
    sys.exit(not passed)


if __name__ == "__main__":
    try:
        main()
    except oocw2v.Error as error:
        sys.exit(f"error: {error}")
