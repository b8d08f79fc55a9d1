"""Train on a corpus from id_corpus.py at each budget; check the counts and the planted groups.

Example: python tools/scale.py ids.txt --memory 512M --memory 16G
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

from measure import OOCW2V, measure


def check(model_path: str, counts_path: str) -> None:
    """Runs in a process of its own, to keep the measuring one small."""
    import subprocess

    import numpy as np

    import oocw2v
    from id_corpus import groups_learnt

    expected = np.load(counts_path)
    found = np.zeros_like(expected)
    with subprocess.Popen([*OOCW2V, "vocab", model_path], stdout=subprocess.PIPE) as vocab:
        for key, count in map(bytes.split, vocab.stdout):
            if key.isdigit():
                found[int(key)] = int(count)
    exact = "yes" if np.array_equal(found, expected) else "NO"
    print(f"{exact} | {groups_learnt(oocw2v.open(model_path)):.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--memory", action="append", required=True)
    parser.add_argument("--dim", type=int, default=100)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--evict", action="store_true", help="keep dropping the page cache")
    parser.add_argument("--keep", action="store_true", help="leave the last model in CORPUS.model")
    args = parser.parse_args()
    model = Path(f"{args.corpus}.model")
    print("| Budget | Seconds | Peak MiB | Pages | Bytes written a token | Exact counts | Groups |")
    print("|---" * 7 + "|")
    for memory in args.memory:
        shutil.rmtree(model, ignore_errors=True)
        options = [f"--memory={memory}", f"--dim={args.dim}", f"--epochs={args.epochs}"]
        command = [*OOCW2V, "train", model, args.corpus, *options, "--min-count=1", "--json"]
        run = measure(command, evicting=model if args.evict else None)
        facts = json.loads(run.output)
        checked = measure([sys.executable, __file__, "--check", model, f"{args.corpus}.counts.npy"])
        print(
            f"| {memory} | {run.seconds:.1f} | {run.peak_mib:.0f} | {facts['pages']} "
            f"| {run.written / facts['tokens'] / args.epochs:.0f} | {checked.output.strip()} |",
            flush=True,
        )
    if not args.keep:
        shutil.rmtree(model)


if __name__ == "__main__":
    check(*sys.argv[2:]) if sys.argv[1:2] == ["--check"] else main()
