"""Measure the index beside the exact search and faiss's IVF, and `neighbours` beside exact batches.

Each part runs in a process of its own, whose peak memory is measured from outside. Recall is of
the exact top 10, for keys drawn evenly and for keys drawn as a text would mention them.

Example: python tools/search.py ids.model build queries faiss --memory 384M
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from measure import OOCW2V, evict, measure

TOP = 10
DEPTHS = -0.06, -0.03, 0, 0.03  # added to the one that the index chose
PROBES = 4, 8, 16, 32, 64, 128, 256, 512, 1024


def timed(work: Callable, items: Sequence) -> tuple[list, list[float]]:
    results, seconds = [], []
    for item in items:
        began = time.perf_counter()
        results.append(work(item))
        seconds.append(time.perf_counter() - began)
    return results, seconds


def milliseconds(seconds: list[float]) -> str:
    median, mean = 1e3 * statistics.median(seconds), 1e3 * statistics.mean(seconds)
    return f"{median:.2f} ms (mean {mean:.2f}, slowest {1e3 * max(seconds):.1f})"


def recall(found: Sequence[Sequence], exact: Sequence[Sequence]) -> float:
    hits = [len(set(one) & set(other)) for one, other in zip(found, exact, strict=True)]
    return sum(hits) / sum(map(len, exact))


def opened(args: argparse.Namespace):
    import oocw2v

    return oocw2v.open(args.model, memory=args.memory)


def nearest(model, **options) -> Callable[[str], list[str]]:
    return lambda key: [other for other, _ in model.most_similar(key, topn=TOP, **options)]


def samples(args: argparse.Namespace) -> dict[str, dict[str, list[str]]]:
    """Keys that the index has never been tried on, with their exact neighbours."""
    import numpy as np

    saved = args.folder / f"{args.model.name}.exact.json"
    if not saved.exists():
        model, random = opened(args), np.random.default_rng(0)
        even, frequent = random.random((2, args.queries))
        rows = {"even": len(model) * even, "frequent": (len(model) + 1) ** frequent - 1}
        found = {}
        for name, drawn in rows.items():
            keys = [model.key(int(row)) for row in drawn]
            exact = model.most_similar_batch(keys, TOP, exact=True)
            found[name] = {key: list(dict(near)) for key, near in zip(keys, exact, strict=True)}
        saved.write_text(json.dumps(found))
    return json.loads(saved.read_text())


def command(name: str, args: argparse.Namespace, *arguments: object) -> None:
    run = measure([*OOCW2V, name, args.model, *arguments, "--memory", args.memory])
    times = f"{run.seconds:.0f} s, processor {run.cpu_seconds:.0f} s"
    print(f"{run.output}{name}: {times}, peak {run.peak_mib:.0f} MiB", flush=True)


def build(args: argparse.Namespace) -> None:
    command("index", args)


def queries(args: argparse.Namespace) -> None:
    """The page cache is warm, but at first the open model has checked none of its files."""
    for name, exact in samples(args).items():
        keys = list(exact)
        timed(nearest(opened(args)), keys)
        model = opened(args)
        found, first = timed(nearest(model), keys)
        _, again = timed(nearest(model), keys)
        print(f"{name}: recall {recall(found, exact.values()):.3f} in {milliseconds(first)}")
        print(f"  asked again: {milliseconds(again)}")
    _, seconds = timed(nearest(model, exact=True), keys[:8])
    print(f"exact: {milliseconds(seconds[1:])}")


def cold(args: argparse.Namespace) -> None:
    """The model's files are evicted before each query."""
    for name, exact in samples(args).items():
        model, seconds = opened(args), []
        for key in list(exact)[:31]:
            evict(args.model)
            seconds += timed(nearest(model), [key])[1]
        print(
            f"{name}, cold: the first {1e3 * seconds[0]:.0f} ms, then {milliseconds(seconds[1:])}"
        )


def curve(args: argparse.Namespace) -> None:
    """What `index --recall` would give, without a scan of the table for each point."""
    model = opened(args)
    index = model._searcher.similar._index
    chosen = index._effort
    for name, exact in samples(args).items():
        for turn, added in enumerate([DEPTHS[-1], *DEPTHS]):  # the first checks the files
            index._effort = chosen._replace(depth=chosen.depth + added)
            found, seconds = timed(nearest(model), exact)
            if turn:
                share = recall(found, exact.values())
                print(f"depth {added:+}, {name}: recall {share:.3f} in {milliseconds(seconds)}")


def faiss_build(args: argparse.Namespace) -> None:
    """IVF with exact vectors in RAM, and as many lists as the index has."""
    import faiss
    import numpy as np

    from oocw2v.search.building import LISTS_PER_ROOT
    from oocw2v.search.centres import lists_for

    def points(rows):
        vectors = model.rows(rows)
        faiss.normalize_L2(vectors)
        return vectors

    model, began = opened(args), time.process_time()
    lists = lists_for(len(model), model.dim, LISTS_PER_ROOT)
    # On unit vectors, distance ranks as the cosine does.
    index = faiss.index_factory(model.dim, f"IVF{lists},Flat", faiss.METRIC_L2)
    index.train(points(np.linspace(0, len(model) - 1, 40 * lists).astype(int)))
    for start in range(0, len(model), 1 << 16):
        index.add(points(np.arange(start, min(len(model), start + (1 << 16)))))
    print(f"faiss: {lists} lists, built in {time.process_time() - began:.0f} s of processor")
    faiss.write_index(index, str(args.folder / f"{args.model.name}.faiss"))


def faiss_queries(args: argparse.Namespace) -> None:
    import faiss

    model = opened(args)
    index = faiss.read_index(str(args.folder / f"{args.model.name}.faiss"))
    for name, exact in samples(args).items():
        rows, vectors = model.index(list(exact)), model[list(exact)]
        faiss.normalize_L2(vectors)
        answers = [model.index(keys) for keys in exact.values()]
        for index.nprobe in PROBES:
            found, seconds = timed(lambda query: index.search(query[None], TOP + 1)[1][0], vectors)
            others = [near[near != row][:TOP] for row, near in zip(rows, found, strict=True)]
            share = recall(others, answers)
            print(f"nprobe {index.nprobe}, {name}: recall {share:.3f} in {milliseconds(seconds)}")
            if share > 0.97:
                break


def neighbours(args: argparse.Namespace) -> None:
    command("neighbours", args, args.folder / "neighbours.tsv", "--json")


def batches(args: argparse.Namespace) -> None:
    """Times exact batches of some keys, and judges by them the file that `neighbours` wrote."""
    import numpy as np

    model = opened(args)
    rows = np.random.default_rng(0).choice(len(model), min(len(model), 3000), replace=False)
    groups = [[model.key(row) for row in group] for group in np.array_split(rows, 3)]
    exact, seconds = timed(lambda keys: model.most_similar_batch(keys, TOP, exact=True), groups)
    found = {key: [] for keys in groups for key in keys}
    with (args.folder / "neighbours.tsv").open() as lines:
        for key, neighbour, _ in (line.split("\t") for line in lines):
            found.get(key, []).append(neighbour)
    share = recall(found.values(), [dict(near) for group in exact for near in group])
    whole = statistics.median(seconds) * len(model) / len(groups[0])
    print(f"recall {share:.3f}; exact batches of every key would take {whole:.0f} s")


STEPS = {
    "build": [build],
    "queries": [queries],
    "cold": [cold],
    "curve": [curve],
    "faiss": [faiss_build, faiss_queries],
    "neighbours": [neighbours, batches],
}


def main() -> None:
    steps = {step.__name__: [step] for each in STEPS.values() for step in each} | STEPS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("parts", nargs="+", choices=list(steps))
    parser.add_argument("--memory", default="384M")
    parser.add_argument("--queries", type=int, default=300, help="in each sample")
    parser.add_argument("--folder", type=Path, help="to keep exact answers and faiss's index in")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        steps[args.parts[0]][0](args)
        return
    with tempfile.TemporaryDirectory(dir=args.model.parent) as folder:
        args.folder = args.folder or Path(folder)
        options = ["--memory", args.memory, "--queries", args.queries, "--folder", args.folder]
        for step in (step for part in args.parts for step in steps[part]):
            if step in (build, neighbours):  # which measure a command
                step(args)
                continue
            run = measure(
                [sys.executable, __file__, args.model, step.__name__, "--child", *options]
            )
            print(f"{run.output}  peak {run.peak_mib:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
