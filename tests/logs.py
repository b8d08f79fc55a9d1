"""Logs of events for the tests, and the sessions that the product finds in them."""

import csv
import json
from unittest import mock

import numpy as np

from oocw2v import methods
from oocw2v.corpus.events import sessions
from oocw2v.sources.corpus import Corpus
from oocw2v.sources.rules import BREAK, GAP

HEADER = ("user", "item", "time")
COLUMNS = {"session_field": "user", "field": "item", "time_field": "time"}
COLUMN_FLAGS = ["--session-field=user", "--field=item", "--time-field=time"]
NOON = 1_704_110_400  # on 1 January 2024


def shopping(users, seed=0, first_user=0, aisles=range(20), length=8):
    """Shuffled rows. A user keeps to one aisle of five items, such as a3_0 to a3_4."""
    random, rows = np.random.default_rng(seed), []
    for user in range(first_user, first_user + users):
        aisle, shelves = random.choice(aisles), np.cumsum(random.integers(1, 5, size=length)) % 5
        for shelf in shelves:
            rows.append((f"u{user}", f"a{aisle}_{shelf}", NOON + len(rows)))
    return [rows[at] for at in random.permutation(len(rows))]


def write_log(path, rows, header=HEADER):
    """In the format of the extension."""
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return path
    records = [dict(zip(header, row, strict=True)) for row in rows]
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path, row_group_size=50)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    else:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def grouped(rows):
    """What `sessions_in` should give, by Python's stable sort."""
    found = {}
    for user, item, _ in sorted(rows, key=lambda row: row[2]):
        found.setdefault(user, []).append(item)
    return sorted(found.values())


def read_log(paths, **options):
    """The sessions, sorted, and the warnings."""
    corpus = Corpus(paths, methods.new_settings(COLUMNS | options))
    text = b"".join(piece.data for piece in sessions.pieces_of(corpus))
    found = [[item.decode() for item in each.split(GAP)[:-1]] for each in text.split(BREAK)[:-1]]
    return sorted(found), corpus.notes.lines()


def sessions_in(paths, **options):
    found, warnings = read_log(paths, **options)
    assert not warnings
    return found


def short_runs():
    """A few hundred events then take several levels of merging."""
    return mock.patch.multiple(
        "oocw2v.corpus.events.sorting", FAN_IN=3, FEWEST_AT_ONCE=16, MOST_AT_ONCE=16
    )
