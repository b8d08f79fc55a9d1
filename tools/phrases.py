"""Time one phrase pass beside gensim's Phrases, and compare their keys and counts.

Our time is what --phrases 1 adds to a whole, short training. gensim's is for sentences that are in
memory already. With --copies, the pass is also run on that many copies of the text, each with
words of its own, so that the distinct pairs grow as much as the text does.

Example: python tools/phrases.py corpus.txt --memory 384M --copies 10
"""

import argparse
import json
import resource
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from measure import OOCW2V, measure

THRESHOLD = 10
SHORT = ["--dim=8", "--window=2", "--epochs=1", "--tokenizer=whitespace", "--overwrite"]
GENSIM = """
import collections, json, sys, time
from gensim.models.phrases import Phrases
sentences = [line.split() for line in open(sys.argv[1], encoding="utf-8")]
clocks = [(time.monotonic(), time.process_time())]
phrases = Phrases(sentences)
clocks.append((time.monotonic(), time.process_time()))
counts = collections.Counter(key for sentence in sentences for key in phrases[sentence])
clocks.append((time.monotonic(), time.process_time()))
json.dump({key: n for key, n in counts.items() if n >= 5}, open(sys.argv[2], "w"))
print(json.dumps([[now - then for now, then in zip(each, clocks[0])] for each in clocks[1:]]))
"""
# Apart from this process, whose size every later one would start from.
COMPARE = """
import json, sys, oocw2v
expected, marks = json.load(open(sys.argv[2])), sys.argv[3:] or [""]
with oocw2v.open(sys.argv[1]) as model:
    same = len(model) == len(expected) * len(marks) and all(
        model.count(key.replace("_", mark + "_") + mark) == count
        for mark in {marks[0], marks[-1]}
        for key, count in expected.items()
    )
    print(f"{len(model):,} keys, {model.history[0]['phrases']:,} phrases;", end=" ")
print("the keys and counts", "are" if same else "ARE NOT", "gensim's")
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def train(args: argparse.Namespace, model: Path, corpus: Path, *options: str) -> Cost:
    limits = [f"--threads={args.threads}", f"--memory={args.memory}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run = measure([*OOCW2V, "train", model, corpus, *SHORT, *limits, *options])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(run.seconds, cpu, run.peak_mib)


def one_round(args: argparse.Namespace, model: Path, expected: Path) -> list[Cost]:
    """Ours without phrases and with them; then gensim's counting, and all its work."""
    ours = [train(args, model, args.corpus, f"--phrases={passes}") for passes in (0, 1)]
    peer = measure([sys.executable, "-c", GENSIM, args.corpus, expected])
    return ours + [Cost(*clocks, peer.peak_mib) for clocks in json.loads(peer.output)]


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def show(name: str, cost: Cost) -> None:
    print(
        f"| {name} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.peak_mib:.0f} |",
        flush=True,
    )


def write_copies(corpus: Path, out: Path, marks: list[str]) -> None:
    with out.open("w", encoding="utf-8") as file:
        for mark in marks:
            with corpus.open(encoding="utf-8") as lines:
                for line in lines:
                    file.write(f"{mark} ".join([*line.replace("_", f"{mark}_").split(), "\n"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="plain text, tokens separated by spaces")
    parser.add_argument("--memory", default="384M")
    for name, default in (("threads", 2), ("repeats", 3), ("copies", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--work", type=Path, help="where to keep the models meanwhile")
    args = parser.parse_args()
    print("| | Seconds | CPU seconds | Peak MiB |\n" + "|---" * 4 + "|")
    with tempfile.TemporaryDirectory(dir=args.work) as folder:
        model, text, expected = (Path(folder, name) for name in ("model", "text", "counts.json"))
        text.write_text("oak elm yew fir\n" * 2500)
        train(args, model, text, "--phrases=1")  # warms the JIT cache
        runs = [one_round(args, model, expected) for _ in range(args.repeats)]
        plain, phrased, counting, joining = (median(each) for each in zip(*runs, strict=True))
        show("oocw2v, whole command without phrases", plain)
        show("oocw2v, whole command with one pass", phrased)
        added = phrased.seconds - plain.seconds, phrased.cpu_seconds - plain.cpu_seconds
        show("The difference", Cost(*added, phrased.peak_mib))
        show("gensim, counting", counting)
        show("gensim, counting and joining", joining)
        notes = f"{joining.seconds / added[0]:.1f} times as fast\n"
        notes += measure([sys.executable, "-c", COMPARE, model, expected]).output
        if args.copies > 1:
            marks = [f"#{number}" for number in range(args.copies)]
            write_copies(args.corpus, text, marks)
            # Every score grows with the distinct pairs, so this finds the same phrases in each.
            options = "--phrases=1", f"--phrase-threshold={THRESHOLD * args.copies}"
            show(f"oocw2v, {args.copies} copies", train(args, model, text, *options))
            notes += measure([sys.executable, "-c", COMPARE, model, expected, *marks]).output
    print(f"\n{notes}", end="")


if __name__ == "__main__":
    main()
