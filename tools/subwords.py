"""Train with subwords beside fastText, at like settings; print time, peak memory and quality.

Each whole command is timed, from its start until the model is saved. `--scores` is a folder with a
`score.py`, which has `score(words, matrix)`, and a `tasks.py`, which has `rare_words(vector)`.

Example: python tools/subwords.py corpus.txt --threads 2 --scores checks/
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measure import OOCW2V, measure

FASTTEXT = """
import fasttext, json, sys
fasttext.train_unsupervised(sys.argv[1], **json.loads(sys.argv[3])).save_model(sys.argv[2])
"""
SCORE = """
import sys, numpy
sys.path.insert(0, sys.argv[2])
import score, tasks
if sys.argv[1].endswith(".bin"):
    import fasttext
    model = fasttext.load_model(sys.argv[1])
    words = [word for word in model.words if word != "</s>"]
else:
    import oocw2v
    model = oocw2v.open(sys.argv[1])
    words = list(model)
scores = score.score(words, numpy.array([model[word] for word in words]))
print(scores["mean"], "|", tasks.rare_words(model.__getitem__))
"""


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="plain text, tokens separated by spaces")
    parser.add_argument("--method", choices=("skipgram", "cbow"), default="skipgram")
    for name, default in (("threads", 2), ("dim", 100), ("epochs", 5), ("repeats", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--memory", default="1G")
    parser.add_argument("--no-fasttext", action="store_true")
    parser.add_argument("--scores", type=Path)
    parser.add_argument("--work", type=Path, help="where to keep the models meanwhile")
    return parser.parse_args()


def report(args: argparse.Namespace, name: str, command: list[object], model: Path) -> None:
    run = measure(command)
    costs = f"{run.seconds:.1f} | {run.cpu_seconds:.1f} | {run.peak_mib:.0f}"
    quality = "|"
    if args.scores:
        quality = measure([sys.executable, "-c", SCORE, model, args.scores]).output.strip()
    print(f"| {name} | {costs} | {quality} |", flush=True)


def run_fasttext(args: argparse.Namespace, folder: Path) -> None:
    options = {"model": args.method, "dim": args.dim, "epoch": args.epochs, "t": 1e-3}
    options |= {"thread": args.threads, "verbose": 0}
    model = folder / "fasttext.bin"
    command = [sys.executable, "-c", FASTTEXT, args.corpus, model, json.dumps(options)]
    report(args, "fastText", command, model)
    model.unlink()


def run_oocw2v(args: argparse.Namespace, folder: Path) -> None:
    options = [f"--method={args.method}", f"--dim={args.dim}", f"--epochs={args.epochs}"]
    options += [f"--threads={args.threads}", f"--memory={args.memory}", "--subwords=3-6"]
    small = folder / "small.txt"
    small.write_text("oak elm yew fir\n" * 2500)
    measure([*OOCW2V, "train", folder / "compiled", small, *options])
    for seed in range(1, args.repeats + 1):
        model = folder / f"model-{seed}"
        command = [*OOCW2V, "train", model, args.corpus, *options, f"--seed={seed}"]
        report(args, f"oocw2v, seed {seed}", command, model)


def main() -> None:
    args = parse()
    print("| Trainer | Seconds | Processor seconds | Peak MiB | Quality | Rare words |")
    print("|---" * 6 + "|", flush=True)
    with tempfile.TemporaryDirectory(dir=args.work) as folder:
        if not args.no_fasttext:
            run_fasttext(args, Path(folder))
        run_oocw2v(args, Path(folder))


if __name__ == "__main__":
    main()
