"""Train on local Dask clusters of one-thread workers, all bound to 127.0.0.1, and compare.

Every process is measured from outside. With --kills, a worker is killed in each stage and the
client once, and the model is checked against one machine's counts.

Example: python tools/cluster.py corpus.txt --workers 0 2 8 --seeds 3 -- --epochs 10
Example: python tools/cluster.py corpus.txt --workers 3 --kills -- --epochs 1 --memory 400M
"""

import argparse
import contextlib
import json
import logging
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import dask
import psutil
from distributed import Client, LocalCluster, SchedulerPlugin, WorkerPlugin

from measure import OOCW2V, measure

LOOPBACK = "127.0.0.1"
# A task of each stage, by its function and how many of those come before it.
STAGES = {
    "reading": ("_count", 1),
    "joining": ("_copy", 0),
    "merging counts": ("carry_on", 0),
    "encoding": ("_encode", 0),
    "shuffling": ("carry_on, once encoded", 0),
    "training": ("take_turn", 6),
    "trading": ("trade", 8),
    "merging shards": ("bring_home", 4),
}


# Or else idle workers would add to the CPU time, and make the client's share look smaller.
QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "1s",
    "distributed.deploy.lost-worker-timeout": "10m",  # a killed one may be slow to start again
}


@contextlib.contextmanager
def local_cluster(workers: int, **options) -> Iterator[LocalCluster]:
    """Dask's defaults would listen on every interface, and look up a route to a public address."""
    with (
        dask.config.set(QUIET),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host=LOOPBACK,
            protocol="tcp://",
            dashboard_address=f"{LOOPBACK}:0",
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
    ):
        yield cluster


def processes(cluster) -> dict[str, psutil.Process]:
    """The workers, by address."""
    found = {}
    for nanny in list(cluster.workers.values()):
        with contextlib.suppress(psutil.Error):
            if nanny.pid:
                found[nanny.worker_address] = psutil.Process(nanny.pid)
    return found


class Killer(SchedulerPlugin):
    """Kills the worker that is given one of these tasks, so many seconds later."""

    name = "killer"

    def __init__(self, cluster, stages: dict[str, tuple[str, int]], seconds: float) -> None:
        self._cluster, self._seconds = cluster, seconds
        self._stages = {task: stage for stage, task in stages.items()}
        self._seen, self.killed = Counter(), []
        cluster.scheduler.add_plugin(self)

    def transition(self, key, start, finish, *_, **__) -> None:
        if finish != "processing":
            return
        function = key.partition("-")[0]
        if function == "carry_on" and self._seen["_encode"]:
            function += ", once encoded"
        stage = self._stages.get((function, self._seen[function]))
        self._seen[function] += 1
        if stage:
            address = self._cluster.scheduler.tasks[key].processing_on.address
            threading.Timer(self._seconds, processes(self._cluster)[address].kill).start()
            self.killed.append(stage)


class Meter(WorkerPlugin):
    """By function, what a worker's tasks use."""

    name = "meter"

    def setup(self, worker) -> None:
        self.used, self._before = defaultdict(Counter), Counter()

    def transition(self, key, start, finish, **_) -> None:
        if finish == "executing":
            self._before = usage(psutil.Process())
        elif start == "executing":
            self.used[key.partition("-")[0]].update(usage(psutil.Process()) - self._before, tasks=1)


def usage(process: psutil.Process) -> Counter:
    io, cpu = process.io_counters(), process.cpu_times()
    return Counter(read=io.read_chars, written=io.write_chars, cpu=cpu.user + cpu.system)


def print_tasks(client, runs: int) -> None:
    total = defaultdict(Counter)
    for used in client.run(lambda dask_worker: dask_worker.plugins["meter"].used).values():
        for function, each in used.items():
            total[function].update(each)
    for function, each in total.items():
        tasks, cpu, written, read = (each[n] / runs for n in ("tasks", "cpu", "written", "read"))
        print(
            f"| {tasks:.0f} {function} | | {cpu:.2f} | | {written / 1e9:.2f} | {read / 1e9:.2f} |"
        )


@contextlib.contextmanager
def watching(cluster) -> Iterator[Counter]:
    """What the workers use meanwhile."""
    used, done = Counter(), threading.Event()
    first: dict[int, Counter] = {}
    last: dict[int, Counter] = {}

    def sample() -> None:
        for process in processes(cluster).values() if cluster else ():
            with contextlib.suppress(psutil.Error), process.oneshot():
                last[process.pid] = usage(process)
                first.setdefault(process.pid, last[process.pid])
                used["peak"] = max(used["peak"], peak_bytes(process.pid))

    def keep_sampling() -> None:
        while not done.wait(1):
            sample()

    sample()
    thread = threading.Thread(target=keep_sampling)
    thread.start()
    try:
        yield used
    finally:
        done.set()
        thread.join()
        sample()
        for pid in first:
            used.update(last[pid] - first[pid])


def peak_bytes(pid: int) -> int:
    """Over the process's life, as Linux keeps it; 0 once it has gone."""
    with contextlib.suppress(OSError, IndexError):
        return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return 0


def train(model: Path, corpus: Path, cluster, options: list[str]) -> list[object]:
    where = f"--cluster={cluster.scheduler_address}" if cluster else "--threads=1"
    return [*OOCW2V, "train", model, corpus, where, *options]


def warm_up(args, folder: Path, cluster) -> None:
    """So that the figures leave out the workers' imports and the compiling."""
    with args.corpus.open("rb") as corpus:
        (folder / "start.txt").write_bytes(b"".join(corpus.readlines(1 << 20)))
    options = [*args.options, "--epochs=1", "--min-count=1"]
    measure(train(folder / "warm", folder / "start.txt", cluster, options))


def compare(args, folder: Path, cluster) -> list[str]:
    """The median of each figure over the seeds, and the mean of their scores."""
    model, out, rows, scores = folder / "model", folder / "vectors.bin", [], []
    for seed in range(1, args.seeds + 1):
        with watching(cluster) as used:
            run = measure(train(model, args.corpus, cluster, [*args.options, f"--seed={seed}"]))
        cpu = run.cpu_seconds + used["cpu"]
        traffic = (run.written + used["written"]) / 1e9, used["read"] / 1e9
        peak = used["peak"] / 2**20 or run.peak_mib
        rows.append([run.seconds, cpu, 100 * run.cpu_seconds / cpu, *traffic, peak])
        if args.score:
            measure([*OOCW2V, "export", model, out])
            scores.append(json.loads(measure([sys.executable, args.score, out]).output)["mean"])
        shutil.rmtree(model)
    figures = [f"{statistics.median(column):.2f}" for column in zip(*rows, strict=True)]
    return [*figures, f"{statistics.mean(scores):.4f} {scores}" if scores else ""]


def survive_kills(args, folder: Path, cluster) -> str:
    import oocw2v

    killer, model = Killer(cluster, STAGES, 0.1), folder / "model"
    command = train(model, args.corpus, cluster, args.options)
    with watching(cluster) as used:
        with subprocess.Popen(map(str, command), stderr=subprocess.DEVNULL) as client:
            while len(killer.killed) < len(STAGES) and client.poll() is None:
                time.sleep(0.1)
            time.sleep(3)
            assert client.poll() is None, f"it ended with {client.returncode}: {killer.killed}"
            client.kill()
        measure(command)
    measure([*OOCW2V, "verify", model])
    measure(train(folder / "alone", args.corpus, None, args.options))
    with oocw2v.open(model) as spread, oocw2v.open(folder / "alone") as alone:
        assert [(key, spread.count(key)) for key in spread] == [(k, alone.count(k)) for k in alone]
        assert spread.history[0]["examples"] == alone.history[0]["examples"]
        losses = [each.history[0]["losses"][-1] for each in (spread, alone)]
    return (
        f"Killed a worker in {', '.join(killer.killed)}, and then the client. The model is whole, "
        f"with the counts and examples of one machine. Loss {losses[0]:.3f} against "
        f"{losses[1]:.3f}; the largest worker took {used['peak'] / 2**20:.0f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 1, 2], help="0 is no cluster")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--score", help="a script that takes a .bin file and prints JSON's mean")
    parser.add_argument("--limit", default="auto", help="Dask's memory limit for each worker")
    parser.add_argument("--tasks", action="store_true", help="also a row for each kind of task")
    parser.add_argument("--kills", action="store_true")
    parser.add_argument("options", nargs="*", help="for oocw2v train, after --")
    args = parser.parse_intermixed_args()
    if not args.kills:
        print("| Workers | Seconds | CPU seconds | Client's % | GB written | GB read ", end="")
        print("| Peak MiB | Quality |\n|---|---|---|---|---|---|---|---|")
    for workers in args.workers:
        with contextlib.ExitStack() as stack:
            folder, cluster = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
            if workers:
                cluster = stack.enter_context(local_cluster(workers, memory_limit=args.limit))
            if args.kills:
                print(survive_kills(args, folder, cluster))
                continue
            warm_up(args, folder, cluster)
            if cluster and args.tasks:
                client = stack.enter_context(Client(cluster))
                client.register_plugin(Meter())
                stack.callback(print_tasks, client, args.seeds)
            print(f"| {workers} | {' | '.join(compare(args, folder, cluster))} |", flush=True)


if __name__ == "__main__":
    main()
