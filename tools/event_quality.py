"""Hit rate at 10 on each user's last events: ours, with and without tuning, beside baselines.

The log is a CSV of user,item,time with ISO dates. Tuning never sees the events that are scored.

Example: python tools/event_quality.py purchases.csv --tune 3m --seeds 1 2 3
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from gensim.models import Word2Vec

import oocw2v
from measure import OOCW2V, Measured
from oocw2v.methods import FOR_EVENTS
from oocw2v.options import Settings

COLUMNS = {"session_field": "user", "field": "item", "time_field": "time"}
TOP = 10
FOR_TEXT = {name: getattr(Settings(), name) for name in FOR_EVENTS}

Questions = list[tuple[str, str]]
Ranking = Callable[[str], list]  # of (item, score), best first


def split(log: pd.DataFrame, last: int) -> tuple[pd.DataFrame, Questions]:
    """The log without each user's `last` events, or third; and (item before, item held out)."""
    log = log.sort_values("time", kind="stable")
    users = log.groupby("user")["item"]
    is_held = users.cumcount(ascending=False) < (users.transform("size") // 3).clip(upper=last)
    return log[~is_held], list(zip(users.shift()[is_held], log["item"][is_held], strict=True))


def hit_rate(questions: Questions, ranking: Ranking) -> float:
    def offered(item: str) -> list[str]:
        try:
            return [other for other, _ in ranking(item) if other != item][:TOP]
        except KeyError:
            return []

    offers = {item: offered(item) for item in {item for item, _ in questions}}
    return statistics.fmean(answer in offers[item] for item, answer in questions)


def baselines(log: pd.DataFrame) -> dict[str, Ranking]:
    sessions = log.groupby("user")["item"].agg(list).tolist()
    popular, near = Counter(log["item"]).most_common(TOP + 1), defaultdict(Counter)
    for items in sessions:
        for distance in (1, 2, 3):
            for first, second in zip(items, items[distance:], strict=False):
                near[first][second] += 1
                near[second][first] += 1
    return {
        "Most popular": lambda _: popular,
        "Counting within 3 events": lambda item: near[item].most_common(TOP + 1),
        "gensim's skip-gram, cosine": Word2Vec(sessions, sg=1, workers=1).wv.most_similar,
    }


def measured(command: list[str]) -> Measured:
    """Through a small process, since a child of this one would inherit its peak."""
    script = Path(__file__).with_name("measure.py")
    return Measured(**json.loads(subprocess.check_output([sys.executable, script, *command])))


def show(name: str, rates: list[float], note: object = "") -> None:
    each = ", ".join(f"{rate:.4f}" for rate in rates)
    print(f"| {name} | {statistics.fmean(rates):.4f} | {each} | {note} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--keep", type=float, default=1, help="a share of the events, at random")
    parser.add_argument("--last", type=int, default=1, help="events to hold out of each user's")
    parser.add_argument("--tune", metavar="TIME", help="how long to tune for each seed")
    parser.add_argument("--only-tuned", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--memory", default="448M", help="for tuning")
    args = parser.parse_args()
    whole = pd.read_csv(args.log, dtype=str, keep_default_na=False)
    log, questions = split(whole.sample(frac=args.keep, random_state=0).sort_index(), args.last)
    print(f"{len(log):,} events, {len(questions):,} questions\n")
    print("| Ranking | Hit rate | By seed | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        log.to_csv(path, index=False)

        def trained(seed: int, options: dict) -> oocw2v.Model:
            chosen = options | {"seed": seed, "threads": args.threads}
            return oocw2v.train(tempfile.mkdtemp(dir=folder), path, **chosen)

        if not args.only_tuned:
            for name, ranking in baselines(log).items():
                show(name, [hit_rate(questions, ranking)])
            models = [trained(seed, COLUMNS | FOR_TEXT) for seed in args.seeds]
            show("`predict`, as for text", [hit_rate(questions, model.predict) for model in models])
            models = [trained(seed, COLUMNS) for seed in args.seeds]
            show("`similar`", [hit_rate(questions, model.most_similar) for model in models])
            show("`predict`", [hit_rate(questions, model.predict) for model in models])
        rates = []
        for seed in args.seeds if args.tune else ():
            given = COLUMNS | {"max_time": args.tune, "seed": seed}
            given |= {"threads": args.threads, "memory": args.memory}
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
            run = measured([*OOCW2V, "tune", str(path), *flags, f"--scratch={folder}", "--json"])
            found = json.loads(run.output)
            print(*found["trials"], sep="\n", file=sys.stderr)
            rates.append(hit_rate(questions, trained(seed, found["options"]).predict))
            cost = f"{len(found['trials'])} trials, {run.seconds:.0f} s, {run.peak_mib:.0f} MiB"
            chosen = found["command"].partition("--time-field time ")[2]
            show(f"Tuned, seed {seed}", rates[-1:], f"{cost}: {chosen}")
        if rates:
            show("`predict`, tuned", rates)


if __name__ == "__main__":
    main()
