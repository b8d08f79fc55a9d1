"""Time look-ups, searches, exports and feeds on a stored model, beside gensim with it all in RAM.

Example: python tools/queries.py ids.txt.model --corpus ids.txt --memory 256M
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measure import OOCW2V, measure


def timed(label: str, work, repeats: int = 1):
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    print(f"{label}: {statistics.median(seconds):.3f} s")
    return result


def look_ups(path: str, memory: str, _: str) -> None:
    import numpy as np

    import oocw2v

    with oocw2v.open(path) as model:
        keys = [
            model.key(row) for row in np.random.default_rng(0).integers(len(model), size=10_000)
        ]
    timed("open and a first look-up", lambda: oocw2v.open(path, memory=memory)[keys[0]])
    model = oocw2v.open(path, memory=memory)
    timed("10,000 random keys", lambda: model.lookup(keys), 5)
    timed("first most_similar", lambda: model.most_similar(keys[0]))


def gensim(path: str, memory: str, _: str) -> None:
    import numpy as np
    from gensim.models import KeyedVectors

    import oocw2v

    model = oocw2v.open(path)
    peer = KeyedVectors(model.dim)
    peer.add_vectors(list(model), model.rows(np.arange(len(model))))
    timed("gensim's first most_similar", lambda: peer.most_similar(model.key(9)))
    (ours := oocw2v.open(path, memory=memory)).most_similar(model.key(9))

    def seconds(searcher) -> float:
        time.sleep(0.2)  # BLAS's threads spin for a while after a search
        began = time.perf_counter()
        searcher.most_similar(model.key(9))
        return time.perf_counter() - began

    turns = np.median([(seconds(ours), seconds(peer)) for _ in range(21)], axis=0)
    print("later most_similar, in turn: {:.3f} s, and gensim's {:.3f} s".format(*turns))


def pairs(path: str, memory: str, corpus: str) -> None:
    import oocw2v

    feed, began = oocw2v.open(path, memory=memory).pairs(corpus), time.perf_counter()
    count = sum(len(centres) for centres, _, _ in feed)
    print(
        f"pairs: {count / 1e6:.0f}M at {count / (time.perf_counter() - began) / 1e6:.1f}M a second"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--corpus", default="", help="to draw pairs from")
    parser.add_argument("--memory", default="256M")
    parser.add_argument("--export", nargs="*", default=[], help="formats to write")
    args = parser.parse_args()
    for part in ["look_ups", "gensim", *["pairs"] * bool(args.corpus)]:
        run = measure(
            [sys.executable, __file__, "--part", part, args.model, args.memory, args.corpus]
        )
        print(f"{run.output}  peak {run.peak_mib:.0f} MiB", flush=True)
    for format in args.export:
        with tempfile.TemporaryDirectory(dir=Path(args.model).parent) as folder:
            run = measure(
                [*OOCW2V, "export", args.model, f"{folder}/out.{format}", "--memory", args.memory]
            )
        print(f"export {format}: {run.seconds:.1f} s, peak {run.peak_mib:.0f} MiB", flush=True)


if __name__ == "__main__":
    globals()[sys.argv[2]](*sys.argv[3:]) if sys.argv[1:2] == ["--part"] else main()
