"""Check .bin files against fastText in both directions, and time a large one.

Examples: python tools/fasttext_files.py agree articles.txt /tmp
          python tools/fasttext_files.py large /tmp --words 2e6 --buckets 2e6 --dim 300
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

from measure import OOCW2V, measure

UNSEEN = [
    "oakenshield",
    "unfriendliest",
    "café",
    "naïveté",
    "straße",
    "東京",
    "自然语言",
    "🌳",
    "q",
]
LETTERS = [*"abcdefghijklmnopqrstuvwxyz", "é", "ü", "東", "京"]


def largest_difference(ours, theirs, words: list[str]) -> float:
    return max(float(abs(ours[word] - theirs.get_word_vector(word)).max()) for word in words)


def agree(args: argparse.Namespace, folder: Path) -> None:
    import fasttext

    import oocw2v

    def compare(label: str, ours, theirs) -> None:
        known = list(ours)
        foreign = [word for word in known if not word.isascii()]
        for kind, words in [("known", known), ("not ASCII", foreign), ("unseen", UNSEEN)]:
            worst = largest_difference(ours, theirs, words)
            print(f"{label}, {len(words):,} {kind}: differ by at most {worst:.1e}")

    text = folder / "text.txt"
    text.write_bytes(Path(args.corpus).read_bytes() + "\nun résumé de 北京 日本語".encode() * 20)
    theirs = fasttext.train_unsupervised(str(text), epoch=1, bucket=200_000, thread=1, verbose=0)
    theirs.save_model(str(folder / "theirs.bin"))
    compare("imported", oocw2v.load_vectors(folder / "in", folder / "theirs.bin"), theirs)
    ours = oocw2v.train(folder / "out", text, subwords=(3, 6), buckets=200_000, threads=1)
    ours.export(folder / "ours.bin", "fasttext")
    compare("exported", ours, fasttext.load_model(str(folder / "ours.bin")))


def generate(path: str, words: str, buckets: str, dim: str) -> None:
    """Random rows, and words of 4 to 12 random letters, which share few n-grams."""
    import numpy as np

    from oocw2v.formats.fasttext import layout
    from oocw2v.options import Settings

    random, count = np.random.default_rng(0), int(words)
    settings = Settings(dim=int(dim), subwords=(3, 6), buckets=int(buckets))
    keys = {"</s>": None}
    while len(keys) < count:
        for letters in random.choice(LETTERS, (min(count - len(keys), 50_000), 12)).tolist():
            keys["".join(letters[: 4 + len(keys) % 9])] = None
    with Path(path).open("wb") as file:
        file.write(layout.HEADER.pack(*layout.header_for(settings, count, 0, with_ngrams=True)))
        for rank, key in enumerate(keys, 1):
            file.write(key.encode() + b"\0" + layout.ENTRY.pack(5 * count // rank, 0))
        for rows in (count + settings.buckets, count):
            file.write(layout.SHAPE.pack(False, rows, settings.dim))
            for start in range(0, rows, 10_000):
                values = random.random((min(10_000, rows - start), settings.dim), np.float32)
                file.write((values - 0.5).data)


def look_up(model: str, memory: str) -> None:
    import oocw2v

    ours = oocw2v.open(model, memory=memory)
    known = [ours.key(row) for row in range(0, len(ours), len(ours) // 1000 + 1)]
    medians = []
    for words in (known, [f"{word}-x" for word in known]):
        ours[words]  # the first read of a row also checks it
        seconds = [timeit.timeit(lambda word=word: ours[word], number=1) for word in words]
        medians.append(statistics.median(seconds) * 1e6)
    print("a known word takes {:.0f} µs, and an unseen one {:.0f}".format(*medians))


def check(model: str, path: str) -> None:
    import fasttext

    import oocw2v

    ours = oocw2v.open(model, memory="128M")
    words = [*UNSEEN, *map(ours.key, range(0, len(ours), len(ours) // 2000 + 1))]
    worst = largest_difference(ours, fasttext.load_model(path), words)
    print(f"fastText differs by at most {worst:.1e} on {len(words):,} words")


def large(args: argparse.Namespace, folder: Path) -> None:
    def timed(label: str, *command: object) -> None:
        run = measure(list(command), env={"NUMBA_CACHE_DIR": str(folder / label)})  # a cold one
        cost = f"{run.seconds:.1f} s, processor {run.cpu_seconds:.1f} s, {run.peak_mib:.0f} MiB"
        print(f"{label}: {cost};", *run.output.splitlines()[-1:], flush=True)

    file, model, memory = folder / "large.bin", folder / "model", f"--memory={args.memory}"
    part = [sys.executable, __file__, "--part"]
    sizes = (str(int(size)) for size in (args.words, args.buckets, args.dim))
    subprocess.run([*part, "generate", file, *sizes], check=True)
    print(f"the file has {file.stat().st_size / 1e9:.1f} GB", flush=True)
    timed("import", *OOCW2V, "import", model, file, memory)
    timed("similar, of an unseen word", *OOCW2V, "similar", model, UNSEEN[0], memory)
    timed("look-ups", *part, "look_up", model, args.memory)
    timed("fastText, on the file", *part, "check", model, file)
    file.unlink()
    timed("export", *OOCW2V, "export", model, file, "--format=fasttext", memory)
    timed("fastText, on the export", *part, "check", model, file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    both, one = parts.add_parser("agree"), parts.add_parser("large")
    both.add_argument("corpus")
    for each in (both, one):
        each.add_argument("folder", help="for the files, which are deleted afterwards")
    for name, default in [("--words", 2e6), ("--buckets", 2e6), ("--dim", 300)]:
        one.add_argument(name, type=float, default=default)
    one.add_argument("--memory", default="384M")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        globals()[args.part](args, Path(folder))


if __name__ == "__main__":
    globals()[sys.argv[2]](*sys.argv[3:]) if sys.argv[1:2] == ["--part"] else main()
