"""Train doc2vec beside gensim's at like settings; print time, quality and the speed of inference.

The corpus is JSON Lines with a `text` of tokens separated by spaces, and for `--scores` whatever
else that needs: it is a folder with a `tasks.py`, which has `accuracy(records, vectors)`. Each
whole command is timed, from its start until the model is saved.

Example: python tools/documents.py posts.jsonl --method doc2vec-dm --scores checks/
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from measure import OOCW2V, Measured, measure

GENSIM = """
import json, sys
from gensim.models.doc2vec import Doc2Vec, TaggedLineDocument
text, model, options, source = sys.argv[1:]
corpus = {"corpus_file": text} if source == "file" else {"documents": [*TaggedLineDocument(text)]}
Doc2Vec(**corpus, **json.loads(options)).save(model)
"""
INFERRED = 1000  # of the documents, evenly spaced


def judge(path: str, corpus: str, scores: str) -> None:
    """Runs in a process of its own, to keep the measuring one small. Both infer on one thread."""
    import numpy as np

    records = [json.loads(line) for line in Path(corpus).read_text().splitlines()]
    chosen = np.linspace(0, len(records) - 1, INFERRED).astype(int)
    texts = [records[row]["text"].split() for row in chosen]
    if path.endswith(".gensim"):
        from gensim.models.doc2vec import Doc2Vec

        peer = Doc2Vec.load(path)
        trained = peer.dv.vectors

        def infer(texts):
            return np.array([peer.infer_vector(text) for text in texts])
    else:
        import oocw2v

        model = oocw2v.open(path)
        trained = model.documents.rows(np.arange(len(records)))

        def infer(texts):
            return model.embed(texts, threads=1)

    rates = []
    for _ in range(3):  # the first may compile
        began = time.perf_counter()
        inferred = infer(texts)
        rates.append(len(texts) / (time.perf_counter() - began))
    cosines = inferred @ (trained / np.linalg.norm(trained, axis=1, keepdims=True)).T
    closer = (cosines > cosines[np.arange(len(chosen)), chosen, None]).sum(axis=1)
    found = np.mean((closer < 3) & inferred.any(axis=1))
    accuracy = ""
    if scores:
        sys.path.insert(0, scores)
        import tasks

        accuracy = tasks.accuracy(records, trained)
    print(f"{accuracy} | {np.median(rates):.0f} | {found:.1%}")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--method", choices=("doc2vec", "doc2vec-dm"), default="doc2vec")
    for name, default in (("threads", 2), ("dim", 100), ("epochs", 10), ("repeats", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument(
        "--gensim", nargs="*", choices=("file", "lists"), default=["file"], help="what it reads"
    )
    parser.add_argument("--scores", default="")
    parser.add_argument("--work", type=Path, help="where to keep the models meanwhile")
    return parser.parse_args()


def report(args: argparse.Namespace, name: str, run: Measured, model: Path) -> None:
    judged = measure([sys.executable, __file__, "--judge", model, args.corpus, args.scores])
    costs = f"{run.seconds:.1f} | {run.peak_mib:.0f}"
    print(f"| {name} | {costs} | {judged.output.strip()} |", flush=True)


def run_oocw2v(args: argparse.Namespace, text: Path) -> None:
    options = [f"--method={args.method}", f"--dim={args.dim}", f"--epochs={args.epochs}"]
    options += [f"--threads={args.threads}", "--backend=numba", "--tokenizer=whitespace"]
    small, model = text.with_name("small.txt"), text.with_name("model")
    small.write_text("oak elm yew fir\n" * 2500)
    runs = [
        measure([*OOCW2V, "train", model, corpus, *options, f"--seed={seed}", "--overwrite"])
        for seed, corpus in enumerate([small, *[text] * args.repeats])  # the first one compiles
    ]
    report(args, "oocw2v", sorted(runs[1:])[args.repeats // 2], model)


def run_gensim(args: argparse.Namespace, text: Path, source: str) -> None:
    options = {"vector_size": args.dim, "epochs": args.epochs, "workers": args.threads}
    options |= {"dm": 0, "dbow_words": 1} if args.method == "doc2vec" else {"dm": 1, "dm_mean": 1}
    model = text.with_suffix(".gensim")
    run = measure([sys.executable, "-c", GENSIM, text, model, json.dumps(options), source])
    report(args, f"gensim, from {source}", run, model)


def main() -> None:
    args = parse()
    print("| Trainer | Seconds | Peak MiB | Accuracy | Inferred a second | In their own top 3 |")
    print("|---" * 6 + "|", flush=True)
    with tempfile.TemporaryDirectory(dir=args.work) as folder:
        text = Path(folder, "documents.txt")
        with args.corpus.open() as records, text.open("w") as lines:
            lines.writelines(f"{json.loads(record)['text']}\n" for record in records)
        run_oocw2v(args, text)
        for source in args.gensim:
            run_gensim(args, text, source)


if __name__ == "__main__":
    judge(*sys.argv[2:]) if sys.argv[1:2] == ["--judge"] else main()
