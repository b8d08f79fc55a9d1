"""Hit rate on a log's last days, after daily updates, after none, and after training anew.

The log is a CSV of user,item,time with ISO dates.

Example: python tools/event_updates.py purchases.csv --updates 30
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import oocw2v

OPTIONS = {"session_field": "user", "field": "item", "time_field": "time", "threads": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--updates", type=int, default=30, help="days, each an update")
    parser.add_argument("--scored", type=int, default=5, help="days after those")
    args = parser.parse_args()
    log = pd.read_csv(args.log, dtype=str, keep_default_na=False)
    with tempfile.TemporaryDirectory() as folder:
        days = []
        for day, events in log.groupby(log["time"].str[:10]):
            days.append(Path(folder, f"{day}.csv"))
            events.to_csv(days[-1], index=False)
        known, later = days[: -args.scored], Path(folder, "later")
        later.mkdir()
        for path in days[-args.scored :]:
            path.rename(later / path.name)

        def show(name: str, model: oocw2v.Model) -> None:
            row = "{hit_rate:.4f} | {mrr:.4f} | {total:,}".format_map(model.evaluate(later))
            print(f"| {name} | {row} |", flush=True)

        print("| Model | Hit rate | MRR | Questions |\n|---|---|---|---|")
        model = oocw2v.train(Path(folder, "daily"), known[: -args.updates], **OPTIONS)
        show("Never updated", model)
        for path in known[-args.updates :]:
            model.update(path, threads=1)
        show("Updated each day", model)
        show("Trained anew", oocw2v.train(Path(folder, "anew"), known, **OPTIONS))


if __name__ == "__main__":
    main()
