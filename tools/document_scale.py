"""Train doc2vec on many short documents, update it and search it, each within one budget.

Every document has words of one topic, which its key begins with, so the answers can be checked.

Example: python tools/document_scale.py FOLDER --documents 1e7 --memory 512M
"""

import argparse
import resource
import sys
from pathlib import Path

from measure import OOCW2V, measure

TOPICS, WORDS_OF_A_TOPIC, LENGTH = 1000, 50, 8
AT_ONCE = 100_000


def write(path: str, first: int, count: int) -> None:
    """Runs in a process of its own, to keep the measuring one small."""
    import numpy as np

    random = np.random.default_rng(first)
    words = np.array([f"w{number}" for number in range(TOPICS * WORDS_OF_A_TOPIC)], object)
    with Path(path).open("w") as file:
        for start in range(first, first + count, AT_ONCE):
            numbers = np.arange(start, min(start + AT_ONCE, first + count))
            within = random.integers(WORDS_OF_A_TOPIC, size=(len(numbers), LENGTH))
            texts = words[numbers[:, None] % TOPICS * WORDS_OF_A_TOPIC + within].tolist()
            file.writelines(
                f'{{"id": "{key_of(number)}", "text": "{" ".join(text)}"}}\n'
                for number, text in zip(numbers.tolist(), texts, strict=True)
            )


def key_of(number: int) -> str:
    return f"{number % TOPICS}/{number}"


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def step(name: str, arguments: list[object], memory: str, topic: int | None = None) -> None:
    before = processor_seconds()
    run = measure([*OOCW2V, *arguments, f"--memory={memory}"])
    costs = f"{run.seconds:.1f} | {processor_seconds() - before:.1f} | {run.peak_mib:.0f}"
    right = sum(line.startswith(f"{topic}/") for line in run.output.splitlines())
    print(f"| {name} | {costs} | {'' if topic is None else f'{right} of 10'} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the corpus and the model; both are kept")
    parser.add_argument("--documents", type=float, default=1e7)
    parser.add_argument("--added", type=float, default=1e5, help="by the update")
    parser.add_argument("--method", default="doc2vec")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--memory", default="512M")
    args = parser.parse_args()
    count, added = int(args.documents), int(args.added)
    old, new, model = (args.folder / name for name in ("old.jsonl", "new.jsonl", "model"))
    args.folder.mkdir(exist_ok=True)
    for path, *span in ((old, 0, count), (new, count, added)):
        if not path.exists():
            measure([sys.executable, __file__, "--write", path, *span])

    print("| Step | Seconds | Processor seconds | Peak MiB | Answers on the topic |")
    print("|---" * 5 + "|", flush=True)
    options = [f"--method={args.method}", f"--epochs={args.epochs}", "--id-field=id"]
    step("train", ["train", model, old, *options], args.memory)
    step("update", ["update", model, new], args.memory)
    search, last = ["similar", model, "--documents"], count + added - 1
    step("search by an old key", [*search, key_of(7)], args.memory, 7)
    step("search by a new key", [*search, key_of(last)], args.memory, last % TOPICS)
    step("search by a text", [*search, " ".join(f"w{n}" for n in range(LENGTH))], args.memory, 0)


if __name__ == "__main__":
    write(sys.argv[2], *map(int, sys.argv[3:])) if sys.argv[1:2] == ["--write"] else main()
