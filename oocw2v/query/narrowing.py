"""From `among`, `limit` and `min_count` to the rows that may be answers."""

import functools
import itertools
import os
import sys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from oocw2v.base.disk import batches
from oocw2v.base.rowset import RowSet
from oocw2v.errors import InputTypeError, SettingsError
from oocw2v.options import checked
from oocw2v.query import keylists
from oocw2v.query.holding import Holder
from oocw2v.query.lookup import Key
from oocw2v.search.scope import Scope
from oocw2v.store.snapshot import Snapshot

Among = Iterable[Key] | os.PathLike[str]
KEYS_AT_ONCE = 1 << 16


class Narrowing(NamedTuple):
    """How a caller wants a search done, as given."""

    among: Among | None = None
    limit: int | None = None
    min_count: int | None = None
    exact: bool = False


class Narrower:
    """Threads may share it."""

    def __init__(self, holder: Holder) -> None:
        self._holder, self._rows = holder, len(holder.model.vectors)
        self._everything = Scope(self._rows)
        self._frequent = functools.lru_cache(1)(functools.partial(_frequent, holder.model))

    def scope(self, narrowing: Narrowing) -> Scope:
        among, limit, min_count, _ = narrowing
        if among is None and limit is None and min_count is None:
            return self._everything
        end = self._rows if limit is None else min(self._rows, checked("limit", limit))
        members = None if min_count is None else self._frequent(checked("min_count", min_count))
        return Scope(end, members if among is None else self._listed(among, members))

    def _listed(self, among: Among, frequent: RowSet | None) -> RowSet:
        """Keys that the model lacks are passed over: a catalogue has items too new for it."""
        if isinstance(among, os.PathLike):
            path = os.path.expanduser(among)  # noqa: PTH111  it must stay a string
            among = keylists.keys_in(path, self._holder.model, sys.maxsize)
        if isinstance(among, str | bytes) or not isinstance(among, Iterable):
            raise InputTypeError(f"among takes a list, as in [{among!r}], or the Path of a file")
        members, found = RowSet(self._rows), map(self._holder.find, among)
        while len(rows := np.fromiter(itertools.islice(found, KEYS_AT_ONCE), np.int64)):
            members.add(rows if frequent is None else rows[frequent.has(rows)])
        return members


def _frequent(model: Snapshot, min_count: int) -> RowSet:
    members = RowSet(len(model.vectors))
    for first, counts in batches(model.vocabulary.counts):
        members.add(first + np.flatnonzero(counts >= min_count))
    if not len(members) and not model.generation["tokens"]:
        raise SettingsError(
            f"{model.store.path} was imported without counts, so --min-count leaves no key. Most "
            "files of vectors begin with the frequent ones: use --limit"
        )
    return members
