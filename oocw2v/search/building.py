"""Making a table's index, and keeping it right as the table changes.

An index is its centres and some layers. The first layer has every row. An update files the rows
that it changed in a new one, and leaves their old entries where they are: a search scores its
answers by the table, so a stale entry costs it only a little time.
"""

import contextlib
import copy
import shutil
from collections.abc import Iterator, Mapping

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import Readable, batches
from oocw2v.base.rowset import RowSet
from oocw2v.options import Resources
from oocw2v.search import centres, filing, lists, trials
from oocw2v.search.centres import Centres
from oocw2v.search.effort import least_effort
from oocw2v.search.index import Index, read_whole
from oocw2v.search.scope import Scope
from oocw2v.search.spaces import Space, space_in, space_of
from oocw2v.store import files, layers
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control, Journal, Unsaved
from oocw2v.store.records import (
    Checkpoint,
    FileRecord,
    IndexLayer,
    IndexRecord,
    Segments,
    TableRecord,
    files_in,
    indexes_of,
)
from oocw2v.store.scoped import Scoped
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.vocabulary import Vocabulary

LISTS_PER_ROOT = 4


def built(
    journal: Journal, space: Space, target: float, present: IndexRecord | None = None
) -> IndexRecord:
    """An index that aims at the `target` recall. A `present` one of one layer lends its files."""
    if present and len(present["layers"]) == 1:
        return _measured(journal, space, present["centres"], present["layers"][0], target)
    everything = Scope(len(space))

    def learn() -> FileRecord:
        count = centres.lists_for(len(space), space.width, LISTS_PER_ROOT)
        return _saved(journal.store, "centres", centres.learn(journal, space, everything, count))

    points = journal.stage("centres", FileRecord, learn)
    journal.work.discard("sample")
    return _measured(journal, space, points, _layer(journal, space, everything, points), target)


def _saved(store: Store, kind: str, array: Array) -> FileRecord:
    dtype = np.dtype((array.dtype, array.shape[1:]))
    return files.save_array(store, f"index-{kind}", dtype, len(array), [array])


def _layer(journal: Journal, space: Space, rows: Readable, points: FileRecord) -> IndexLayer:
    def file() -> IndexLayer:
        store, form = journal.store, filing.CodedEntries(Centres(read_whole(journal.store, points)))
        entries = filing.filed(journal, space, rows, form)
        journal.progress.update("saving", None)
        shells = _saved(store, "shells", lists.counted(filing.parts(journal, entries)))
        saved = layers.save(store, "index-entries", entries)
        return IndexLayer(rows=len(rows), entries=saved, shells=shells)

    layer = journal.stage("layer", IndexLayer, file)
    journal.work.discard("filed")
    return layer


def _measured(
    journal: Journal, space: Space, points: FileRecord, layer: IndexLayer, target: float
) -> IndexRecord:
    def measure() -> IndexRecord:
        store, everything = journal.store, Scope(len(space))
        tried = trials.run_trials(journal, space, everything, everything, trials.TOP)
        with files.open_array(store, layer["entries"]) as entries:
            effort = least_effort(
                target,
                [tried.even, tried.frequent],
                space,
                Centres(read_whole(store, points)),
                read_whole(store, layer["shells"]),
                filing.parts(journal, entries),
            )
        record = IndexRecord(
            centres=points,
            layers=[layer],
            effort=effort._asdict(),
            target=target,
            recall=1,
            share_read=1,
        )
        index, hits, read = Index(store, record, space), 0, 0
        for number, trial in enumerate(tried.unseen):
            journal.progress.update("trying", number / len(tried.unseen))
            found = index.search(trial.query, trials.TOP, [trial.row], everything)
            hits, read = hits + trial.hits(found.rows, found.scores), read + found.read
            journal.poll()
        if tried.unseen:
            record["recall"] = round(hits / sum(len(trial.answers) for trial in tried.unseen), 4)
            record["share_read"] = round(read / len(tried.unseen) / len(space), 6)
        return record

    return journal.stage("measured", IndexRecord, measure)


def is_whole(store: Store, record: IndexRecord) -> bool:
    return not any(files.damage(store, each, thorough=True) for each in files_in(record))


def followed(
    journal: Journal, earlier: Snapshot, changed: Mapping[str, TableRecord], vocabulary: Segments
) -> dict[str, IndexRecord]:
    """The indexes of `earlier`, made right for a next generation with these tables and keys."""
    store, indexes = journal.store, indexes_of(earlier.generation)
    if not indexes:
        return {}
    tables = {**earlier.generation["tables"], **changed}
    with contextlib.closing(Vocabulary(store, vocabulary)) as keys:
        for name in [name for name in indexes if name in changed]:
            record = indexes.pop(name)
            if _can_follow(store, record):
                space = space_of(store, tables, name, keys, earlier.settings)
                indexes[name] = _followed(journal, name, space, record, changed[name])
            else:
                journal.progress.warn(
                    f"the index was damaged, and is dropped; `oocw2v index {store.path}` mends that"
                )
    return indexes


def followed_at_once(
    earlier: Snapshot, changed: Mapping[str, TableRecord]
) -> dict[str, IndexRecord]:
    """The same for a change that adds no key, and keeps no checkpoint."""
    if not indexes_of(earlier.generation):
        return {}
    with aside(earlier.store) as journal:
        return followed(journal, earlier, changed, earlier.generation["vocabulary"])


def carried_back(journal: Journal, later: Snapshot, model: Snapshot) -> dict[str, IndexRecord]:
    """The indexes of `later`, made right for the generation before it."""
    indexes, tables = {}, later.generation["tables"]
    for name, record in indexes_of(later.generation).items():
        if name in model.generation["tables"] and _can_follow(journal.store, record):
            indexes[name] = _followed(journal, name, space_in(model, name), record, tables[name])
    return indexes


def _can_follow(store: Store, record: IndexRecord) -> bool:
    """Reading the first layer too would cost more than the update."""
    read = files_in([record["centres"], *record["layers"][1:]])
    damage = [files.damage(store, each, thorough=True) for each in read]
    return not any([*damage, *(files.damage(store, each) for each in files_in(record))])


def _followed(
    journal: Journal, name: str, space: Space, record: IndexRecord, later: TableRecord
) -> IndexRecord:
    """Of two generations, the `later` has in its newest patch the rows in which they differ."""
    journal, patches = Scoped(journal, f"index-{name}-"), later.get("patches")
    if not patches:
        return built(journal, space, record["target"])
    with files.open_array(journal.store, patches[0]["rows"]) as numbers:
        sizes = [len(numbers), *(layer["rows"] for layer in reversed(record["layers"]))]
        kept = len(sizes) - layers.due(sizes)
        if not kept:  # so much has moved that the centres should too
            return built(journal, space, record["target"])
        rows = RowSet(len(space))
        for part in _parts(journal.store, numbers, record["layers"][kept:]):
            rows.add(part[part < len(space)])
    layer = _layer(journal, space, rows, record["centres"])
    return record | {"layers": [*record["layers"][:kept], layer]}


def _parts(store: Store, changed: Readable, merged: list[IndexLayer]) -> Iterator[Array]:
    for _, rows in batches(changed, 1 << 20):
        yield rows
    for layer in merged:
        with files.open_array(store, layer["entries"]) as entries:
            for _, part in batches(entries):
                yield part["row"]


@contextlib.contextmanager
def aside(store: Store) -> Iterator[Journal]:
    """For a writer that keeps no checkpoint. Its working files must not pass for a run's."""
    staging = copy.copy(store)
    staging.work = store.work / "index"
    journal = Unsaved(staging, Checkpoint("", "index", {}), Resources.chosen({}), Control())
    try:
        with contextlib.closing(journal.work):
            yield journal
    finally:
        shutil.rmtree(staging.work, ignore_errors=True)
