"""Train on local Dask clusters of one-thread workers, all bound to 127.0.0.1, and compare.

Example: python tools/cluster.py corpus.txt --workers 1 2 -- --epochs 10
"""

import argparse
import contextlib
import json
import logging
import shutil
import sys
import tempfile
from pathlib import Path

from measure import OOCW2V, measure

LOOPBACK = "127.0.0.1"


def local_cluster(workers: int):
    """Dask's defaults would listen on every interface, and look up a route to a public address."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host=LOOPBACK,
        protocol="tcp://",
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 1, 2], help="0 is no cluster")
    parser.add_argument("--score", help="a script that takes a .bin file and prints JSON's mean")
    parser.add_argument("options", nargs="*", help="for oocw2v train, after --")
    args = parser.parse_intermixed_args()
    print("| Workers | Seconds | Merges | Quality |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        model, out = Path(folder, "model"), Path(folder, "vectors.bin")
        for workers in args.workers:
            with local_cluster(workers) if workers else contextlib.nullcontext() as cluster:
                where = f"--cluster={cluster.scheduler_address}" if workers else "--threads=1"
                run = measure(
                    [*OOCW2V, "train", model, args.corpus, where, *args.options, "--json"]
                )
            measure([*OOCW2V, "export", model, out])
            shutil.rmtree(model)
            scored = args.score and json.loads(measure([sys.executable, args.score, out]).output)
            merges = json.loads(run.output)["pages"] if workers else ""
            quality = scored["mean"] if scored else ""
            print(f"| {workers} | {run.seconds:.1f} | {merges} | {quality} |", flush=True)


if __name__ == "__main__":
    main()
