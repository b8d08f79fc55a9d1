"""Measure single calls beside gensim, models that only serve, and text export beside binary.

Example: python tools/serving.py news.model calls compact text
"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import OOCW2V, measure

ROUNDS = 7


def in_turn(label: str, works: dict[str, Callable[[], object]], calls: int) -> None:
    """The median time of a call. Processor time would count BLAS's threads as they wait."""
    seconds = {name: [] for name in works}
    for _ in range(ROUNDS):
        for name, work in works.items():
            began = time.perf_counter()
            work()
            seconds[name].append((time.perf_counter() - began) / calls)
    medians = (f"{name} {statistics.median(each) * 1e6:.2f} µs" for name, each in seconds.items())
    print(f"{label}: {', '.join(medians)}", flush=True)


def calls(args: argparse.Namespace, folder: Path) -> None:
    import numpy as np
    from gensim.models import KeyedVectors

    import oocw2v

    with oocw2v.open(args.model) as whole:
        whole.extract(folder / "small", limit=args.keys).close()
    began = time.perf_counter()
    model = oocw2v.open(folder / "small", memory=args.memory)
    model[model.key(0)]
    print(f"{len(model):,} keys: open and a first look-up, {time.perf_counter() - began:.3f} s")
    peer = KeyedVectors(model.dim)
    peer.add_vectors(list(model), model.rows(np.arange(len(model))))
    keys = [model.key(row) for row in np.random.default_rng(0).integers(len(model), size=10_000)]
    pairs = list(zip(keys, reversed(keys), strict=True))
    for label, work, count in [
        ("m[key]", lambda m: [m[key] is None for key in keys], len(keys)),
        ("key in m", lambda m: [key in m for key in keys], len(keys)),
        ("similarity", lambda m: [m.similarity(*pair) for pair in pairs], len(pairs)),
        ("most_similar", lambda m: [m.most_similar(key) for key in keys[:50]], 50),
    ]:
        works = {"oocw2v": model, "gensim": peer}
        in_turn(label, {name: lambda m=m, work=work: work(m) for name, m in works.items()}, count)


def compact(args: argparse.Namespace, folder: Path) -> None:
    import numpy as np

    import oocw2v

    model = oocw2v.open(args.model)
    keys = [model.key(row) for row in np.random.default_rng(0).integers(len(model), size=1000)]
    exact = model.most_similar_batch(keys, exact=True)
    floats = 4 * len(model) * model.dim
    for dtype in ("float16", "int8"):
        served = model.extract(folder / dtype, dtype=dtype)
        found = served.most_similar_batch(keys, exact=True)
        pairs = zip(exact, found, strict=True)
        kept = statistics.mean(len(dict(one).keys() & dict(other)) / 10 for one, other in pairs)
        files = (folder / dtype / "data").iterdir()
        table = sum(file.stat().st_size for file in files if "vocabulary" not in file.name)
        print(
            f"{dtype}: the table is {table / floats:.3f} of the float32 vectors, and the whole "
            f"model {served.info()['bytes'] / floats:.3f}; it keeps {kept:.1%} of the top 10"
        )


def text(args: argparse.Namespace, folder: Path) -> None:
    runs, memory = {"bin": [], "txt": []}, f"--memory={args.memory or '256M'}"
    for _ in range(3):
        for format, each in runs.items():
            out = folder / f"out.{format}"
            out.unlink(missing_ok=True)
            each.append(measure([*OOCW2V, "export", args.model, out, memory]))
    for format, each in runs.items():
        seconds = statistics.median(run.seconds for run in each)
        cpu_seconds = statistics.median(run.cpu_seconds for run in each)
        peak = max(run.peak_mib for run in each)
        print(f"export {format}: {seconds:.1f} s, processor {cpu_seconds:.1f} s, {peak:.0f} MiB")
    read_back(args.model, folder / "out.txt")


def read_back(path: str, exported: Path) -> None:
    import numpy as np

    import oocw2v

    with oocw2v.open(path) as model, exported.open("rb", 1 << 20) as file:
        lines = itertools.islice(file, 1, None, 1000)
        values = np.array([line.split()[1:] for line in lines], float).astype(np.float32)
        stored = model.rows(np.arange(0, len(model), 1000))
    changed = np.count_nonzero(values.view(np.int32) != stored.view(np.int32))
    print(f"of the {stored.size:,} values in every 1,000th line, {changed:,} read back changed")


def main() -> None:
    parts = {part.__name__: part for part in (text, calls, compact)}  # text needs a small parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--keys", type=int, default=50_000, help="for single calls")
    parser.add_argument("--memory", help="for single calls, and for exports, which default to 256M")
    args = parser.parse_args()
    for name, part in parts.items():
        if name in args.parts:
            with tempfile.TemporaryDirectory(dir=Path(args.model).parent) as folder:
                part(args, Path(folder))


if __name__ == "__main__":
    main()
