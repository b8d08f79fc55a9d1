"""Give rows to documents, in the order in which their keys first appear."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import Computed, DiskArray, Readable, batches, read_padded
from oocw2v.base.rowset import RowSet
from oocw2v.corpus import admission, ledger
from oocw2v.corpus.chunks import DOCUMENTS, Chunks
from oocw2v.corpus.numbering import Merged
from oocw2v.errors import InputError
from oocw2v.store.journal import Journal
from oocw2v.store.keys import END, key_bounds, pick_keys
from oocw2v.store.records import Segments
from oocw2v.store.scoped import Scoped
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.vocabulary import Vocabulary

TABLE = "documents"
MOST_DOCUMENTS = admission.MOST_ROWS - 1


@dataclass
class Documents:
    documents: int = 0
    document_keys: Segments | None = None


@dataclass
class _Known:
    """New texts under keys that the model has. That may be meant, or a name used twice."""

    texts: int = 0
    first_key: str = ""


@contextlib.contextmanager
def keys_in(model: Snapshot | None) -> Iterator[Vocabulary | None]:
    """The keys of the model's documents, if it has any."""
    if not model or TABLE not in model.generation["tables"]:
        yield None
        return
    with model.facing(TABLE) as documents:
        yield documents.vocabulary


def next_position(model: Snapshot | None) -> int:
    """Where the numbers go on from, for more documents that come without keys."""
    with keys_in(model) as keys:
        if not keys:
            return 0
        last = keys.key(len(keys) - 1)
        is_position = last.isascii() and last.isdecimal() and len(last) < 19
        return max(len(keys), int(last) + 1 if is_position else 0)


def require_first_run(model: Snapshot | None, digest: int) -> None:
    """Positions from 0 name the model's own documents only in the text that it began with."""
    first = next(ledger.each_of(ledger.stored_records(model)), None)
    if first is None or first.digest != digest:
        raise InputError(
            "with --again, only the texts of the first training are known by their positions; "
            "pass ids= for these"
        )


def number_documents(
    journal: Journal, chunks: Chunks, model: Snapshot | None, *, whole: bool
) -> Documents:
    """Save their keys, and fill `chunks.documents.rows`. A key's count is its tokens."""
    documents, scope = chunks.documents, Scoped(journal, DOCUMENTS)
    if documents is None:
        return Documents()

    def run() -> Documents:
        with keys_in(model) as earlier:
            merged = Merged(scope, documents.dictionaries(), earlier, whole=whole)
            had = len(earlier or ())
            order = _first_mentions(scope, documents, merged)
            total = had + len(order)
            if total > MOST_DOCUMENTS:
                raise InputError(f"{total:,} documents are over the limit of {MOST_DOCUMENTS:,}")
            _give_rows(scope, merged, order, had)
            merged.merger.carry_back(merged.index.rows, documents.rows)
            return Documents(total, merged.save(total).vocabulary)

    return scope.stage("numbering", Documents, run)


def _first_mentions(journal: Journal, chunks: Chunks, merged: Merged) -> DiskArray:
    """Where each new key is in the index, in order. The keys themselves go to `merged.keys`."""
    size, known = len(merged.index.counts), merged.lifetime.rows

    def places_of_new(start: int, end: int) -> Array:
        return np.where(read_padded(known, start, end, -1) < 0, np.arange(start, end), -1)

    places = journal.work.array("merge-places", "<i4")
    merged.merger.carry_back(Computed(places.dtype, size, places_of_new), places, "-places")
    journal.once("earlier-keys", merged.list_earlier_keys)
    order, seen, records = journal.work.array("merge-order", "<i4"), RowSet(size), chunks.records()
    seen.add_all(order)
    met, new_chunks = journal.cursor("known", _Known), len(chunks.new())
    for number in journal.steps("first-mentions", len(records), "numbering"):
        keys = chunks.keys.read_bytes(*records["keys"][number].tolist())
        ids = chunks.ids.read(*records["ids"][number].tolist())
        place = places.read(*records["counts"][number].tolist())
        entries = _distinct_in_order(ids)
        entries = entries[(place[entries] >= 0) & ~seen.has(place[entries])]
        seen.add(place)
        order.append(place[entries])
        merged.keys.append(pick_keys(keys, key_bounds(keys), entries))
        old = ids[place[ids] < 0]
        if len(old) and number < new_chunks:
            met.texts += len(old)
            met.first_key = met.first_key or keys.split(END)[old[0]].decode()
    if met.texts:
        journal.progress.say(
            f"texts added to documents that the model has: {met.texts:,} ({met.first_key!r} first)"
        )
    return order


def _distinct_in_order(values: Array) -> Array:
    _, firsts = np.unique(values, return_index=True)
    distinct: Array = values[np.sort(firsts)]
    return distinct


def _give_rows(journal: Journal, merged: Merged, order: Readable, first: int) -> None:
    """The rows from `first` on go to the places in `order`. Other keys keep theirs."""
    size, known = len(merged.index.counts), merged.lifetime.rows
    new = journal.work.array("merge-new-rows", "<i4")
    numbers = Computed(new.dtype, len(order), lambda start, end: first + np.arange(start, end))
    admission.counts_by_row(Scoped(journal, "inverse-"), order, numbers, size, new)

    def join() -> None:
        for start, rows in batches(new):
            old = read_padded(known, start, start + len(rows), -1)
            merged.index.rows.append(np.where(old < 0, rows, old))

    journal.once("rows", join)
