import contextlib
import hashlib
import itertools
import subprocess
import sys
from unittest import mock

import numpy as np

import oocw2v
from oocw2v.store.directory import Store
from oocw2v.store.journal import Journal
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.status import describe
from oocw2v.store.tables import Table

# One shape for most tests, because each shape compiles a kernel.
QUICK = {"dim": 8, "window": 2, "min_count": 1, "epochs": 2, "threads": 1, "backend": "numba"}


def flags(**options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in (QUICK | options).items()]


def cli(*arguments, status=0, **process):
    done = subprocess.run(
        [sys.executable, "-m", "oocw2v", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        **process,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def random_sentences(tokens, keys, seed=0, length=10):
    ids = (keys ** np.random.default_rng(seed).random((tokens // length, length)) ** 0.5).astype(
        int
    )
    return [[f"w{each}" for each in row] for row in ids.tolist()]


def topical_sentences(count, topics=range(6), seed=0):
    """Each sentence draws on the eight keys of one topic, such as t3_0 to t3_7."""
    random = np.random.default_rng(seed)
    return [
        [f"t{topic}_{member}" for member in random.integers(8, size=10)]
        for topic in random.choice(list(topics), count)
    ]


def knows_topics(model, topics=range(6)):
    return all(
        near.startswith(f"t{topic}_")
        for topic in topics
        for near, _ in model.most_similar(f"t{topic}_0", topn=7)
    )


def write_text(path, sentences):
    path.write_text("".join(" ".join(sentence) + "\n" for sentence in sentences), encoding="utf-8")
    return path


def counts_of(model):
    return {key: model.count(key) for key in model}


def vectors_of(model):
    return model.rows(np.arange(len(model)))


def bits(path):
    """Everything that training decides."""
    with Snapshot(Store(path)) as model:
        tables = [Table(model.store, record) for record in model.generation["tables"].values()]
        vocabulary = model.vocabulary
        arrays = [table.read(0, len(table)) for table in tables]
        arrays += [vocabulary.counts.read(), vocabulary.keys.blob.read()]
        return [hashlib.sha1(array).hexdigest() for array in arrays], model.generation["tokens"]


def last_run(path):
    return describe(Store(path))["history"][-1]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def stopping_after(steps):
    """As if a signal came after so many steps."""
    due, count = Journal.due, itertools.count(1)

    def counting(self, *size):
        self._stopping = self._stopping or "a test" * (next(count) >= steps)
        return due(self, *size)

    with mock.patch.object(Journal, "due", counting), contextlib.suppress(oocw2v.Stopped):
        yield
