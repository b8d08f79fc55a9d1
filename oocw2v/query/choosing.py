"""From the keys that a user lists to those that `extract` keeps."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator

import numpy as np

from oocw2v.base.progress import Progress
from oocw2v.corpus.subset import Choice
from oocw2v.errors import InputError, InputTypeError
from oocw2v.query import keylists, lookup
from oocw2v.store.snapshot import Snapshot

Listed = Iterable[lookup.Key] | os.PathLike[str]
KEYS_AT_ONCE = 1024
SHOWN = 10  # of the keys that are not found


def choose(
    model: Snapshot,
    keys: Listed | None,
    without: Listed | None,
    limit: int | None,
    progress: Progress,
) -> Choice:
    """The first `limit` rows, of `keys` or of all, that are not among `without`."""
    choice, missing = Choice(model.vocabulary), list[str]()

    def note_missing(key: str) -> None:
        choice.missing += 1
        if len(missing) < SHOWN:
            missing.append(f"{key!r:.80}")

    if keys is None:
        choice.rows.add_below(len(model.vectors))
    for batch in _batches(model, keys, "keys"):
        rows = np.array([lookup.find(model, key) for key in batch])
        choice.rows.add(rows)
        for key in itertools.compress(batch, rows < 0):
            note_missing(key)
    for batch in _batches(model, without, "without"):
        rows = np.array([lookup.find(model, key) for key in batch])
        choice.rows.discard(rows)
        for key in itertools.compress(batch, rows < 0):
            if not _forget(model, choice, key):
                note_missing(key)
    if limit is not None:
        choice.rows.keep_first(limit)

    if not len(choice.rows):
        raise InputError(f"that choice leaves none of the keys of {model.store.path} to extract")
    if missing:
        shown = ", ".join(missing) + (", ..." if choice.missing > SHOWN else "")
        progress.warn(f"keys not found in the model: {choice.missing:,} ({shown})")
    return choice


def _batches(model: Snapshot, listed: Listed | None, name: str) -> Iterator[list[str]]:
    if listed is None:
        return
    if isinstance(listed, os.PathLike):
        # Lines that are no key are only counted, so there may be any number of them.
        listed = keylists.keys_in(os.fspath(listed), model, sys.maxsize, required=name == "keys")
    if isinstance(listed, str) or not isinstance(listed, Iterable):
        raise InputTypeError(f"{name} takes a list, as in [{listed!r}], or the Path of a file")
    keys = map(lookup.as_key, listed)
    while batch := list(itertools.islice(keys, KEYS_AT_ONCE)):
        yield batch


def _forget(model: Snapshot, choice: Choice, key: str) -> bool:
    """Drop the count of a key that has no row. False if it has no count either."""
    vocabulary = model.vocabulary
    if not vocabulary.count(key):
        key = lookup.respelt(model, key)
    if not vocabulary.count(key):
        return False
    for segment, forgotten in zip(vocabulary.segments, choice.forgotten, strict=True):
        forgotten.add(segment.positions([key.encode()]))
    return True
