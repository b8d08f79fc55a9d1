"""Train on generated logs of shuffled events, each with a tenth as many items; check the counts.

Example: python tools/event_scale.py scratch/ --events 10000000 --events 100000000
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

from measure import OOCW2V, measure

WARM_UP = 10_000  # events, so that no later figure includes compiling
SESSION = 20  # events
STRIDE = 2_654_435_761  # a prime, so that its multiples visit every event once
COLUMNS = ["--session-field=user", "--field=item", "--time-field=time"]
ROW = b"u000000000,i000000000,2024-01-01 00:00:00\n"


def write(path: str, size: str) -> None:
    """Runs in a process of its own, to keep the measuring one small."""
    import numpy as np

    events, random = int(size), np.random.default_rng(0)
    items = events // 10
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("wb") as file:
        file.write(b"user,item,time\n")
        for start in range(0, events, 1 << 16):
            numbers = np.arange(start, min(events, start + (1 << 16))) * STRIDE % events
            user, place = np.divmod(numbers, SESSION)
            popular = (items ** random.random(len(numbers))).astype(np.int64) - 1  # Zipf's law
            item = np.where(numbers % 10 == 0, numbers // 10, popular)  # so that each one occurs
            text = np.tile(np.frombuffer(ROW, np.uint8), (len(numbers), 1))
            cells = (user, 10, 9), (item, 21, 9), (1 + user % 28, 32, 2), (place, 38, 2)
            for values, end, digits in cells:
                rest = values.astype(np.uint32)
                for at in range(end - 1, end - 1 - digits, -1):
                    text[:, at], rest = 48 + rest - rest // 10 * 10, rest // 10
            file.write(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, action="append", required=True)
    parser.add_argument("--memory", default="512M")
    parser.add_argument("--dim", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=1)
    args = parser.parse_args()
    print("| Events | Items | Seconds | CPU seconds | Peak MiB | All counted |")
    print("|---" * 6 + "|")
    for events in [WARM_UP, *args.events]:
        log, model = args.folder / f"events-{events}.csv", args.folder / "events.model"
        if not log.exists():
            measure([sys.executable, __file__, "--write", log, events])
        shutil.rmtree(model, ignore_errors=True)
        options = [f"--memory={args.memory}", f"--dim={args.dim}", f"--epochs={args.epochs}"]
        run = measure([*OOCW2V, "train", model, log, *COLUMNS, *options, "--min-count=1", "--json"])
        facts = json.loads(run.output)
        is_whole = facts["tokens"] == events and facts["words"] == events // 10
        print(
            f"| {events:,} | {facts['words']:,} | {run.seconds:.0f} | {run.cpu_seconds:.0f} "
            f"| {run.peak_mib:.0f} | {'yes' if is_whole else 'NO'} |",
            flush=True,
        )
        shutil.rmtree(model)


if __name__ == "__main__":
    write(*sys.argv[2:]) if sys.argv[1:2] == ["--write"] else main()
