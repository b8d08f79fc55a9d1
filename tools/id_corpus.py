"""Write a corpus of numeric IDs, with a Zipf or a flat distribution and planted groups.

Every ID below --keys occurs at least once. The keys g0_0 to g49_7 form 50 groups whose members
share lines only with each other. The exact counts of the IDs go beside it, in OUT.counts.npy.

Example: python tools/id_corpus.py ids.txt --keys 6e6 --tokens 35e6
"""

import argparse
import math
from pathlib import Path

import numpy as np

LINE, GROUPS, MEMBERS = 20, 50, 8
LINES_AT_ONCE = 50_000
PLANTED_LINES = 10_000


def write(path: Path, keys: int, tokens: int, *, flat: bool = False, seed: int = 0) -> np.ndarray:
    random, counts = np.random.default_rng(seed), np.zeros(keys, np.int64)
    batches = -(-tokens // (LINE * LINES_AT_ONCE))
    # Multiplying by a number prime to `keys` scatters the ranks, so that IDs tell nothing.
    step = next(n for n in range(int(keys * 0.618) + 1, 2 * keys + 2) if math.gcd(n, keys) == 1)
    with path.open("w") as file:
        for batch in range(batches):
            once = np.arange(batch, keys, batches)
            uniform = random.random(tokens // batches // LINE * LINE - len(once))
            ranks = uniform * keys if flat else (keys + 1.0) ** uniform - 1
            ids = random.permutation(np.append(once, ranks.astype(np.int64))) * step % keys
            np.add.at(counts, ids, 1)
            lines = [" ".join(map(str, line)) for line in ids.reshape(-1, LINE).tolist()]
            for group in random.integers(GROUPS, size=min(PLANTED_LINES, tokens // 200) // batches):
                lines.append(" ".join(f"g{group}_{m}" for m in random.integers(MEMBERS, size=10)))
            file.writelines(f"{lines[i]}\n" for i in random.permutation(len(lines)))
    return counts


def groups_learnt(model) -> float:
    """The share of planted keys whose nearest neighbours are exactly the rest of their group."""
    keys = [f"g{group}_{member}" for group in range(GROUPS) for member in range(MEMBERS)]
    found = model.most_similar_batch(keys, topn=MEMBERS - 1)
    hits = [
        all(near.split("_")[0] == key.split("_")[0] for near, _ in best)
        for key, best in zip(keys, found, strict=True)
    ]
    return sum(hits) / len(hits)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--keys", type=float, required=True)
    parser.add_argument("--tokens", type=float, required=True, help="more than --keys")
    parser.add_argument("--flat", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    exact = write(args.out, int(args.keys), int(args.tokens), flat=args.flat, seed=args.seed)
    np.save(f"{args.out}.counts.npy", exact)
