"""A vocabulary of some of another's keys, in the same order, that has no trace of the rest."""

from dataclasses import dataclass

import numpy as np
import xxhash

from oocw2v.base.arrays import Array
from oocw2v.base.disk import Computed, DiskArray, Readable, batches
from oocw2v.base.rowset import RowSet
from oocw2v.base.workspace import Workspace
from oocw2v.corpus.merging import Dictionary, Merger
from oocw2v.store.journal import Journal
from oocw2v.store.keys import key_batches, key_bounds, pick_keys
from oocw2v.store.records import FileRecord
from oocw2v.store.segment import Index, save_vocabulary
from oocw2v.store.vocabulary import Vocabulary

BATCH_BYTES = 1 << 19  # of keys
NO_ROW, FORGOTTEN = -1, -2  # in an index's rows


class Choice:
    """The rows to keep, and the keys without a row whose counts are to go."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.rows = RowSet(len(vocabulary))
        # For each segment, positions in its index.
        self.forgotten = [RowSet(len(each.index.rows)) for each in vocabulary.segments]
        self.missing = 0  # keys that were named and not found

    def digest(self) -> str:
        digest = xxhash.xxh3_64()
        for members in (self.rows, *self.forgotten):
            digest.update(len(members).to_bytes(8))
            for _, part in batches(members, 1 << 20):
                digest.update(part.data)
        return digest.hexdigest()

    def save(self, work: Workspace) -> None:
        for number, members in enumerate((self.rows, *self.forgotten)):
            out = work.array(f"choice-{number}", "<i4")
            for _, part in batches(members, 1 << 20):
                out.append(part)

    @classmethod
    def saved(cls, work: Workspace, vocabulary: Vocabulary) -> "Choice":
        choice = cls(vocabulary)
        for number, members in enumerate((choice.rows, *choice.forgotten)):
            members.add_all(work.array(f"choice-{number}", "<i4"))
        return choice


@dataclass
class Subset:
    vocabulary: FileRecord
    distinct: int  # keys, with a row or not
    share_kept: float  # of the occurrences of the keys that had rows


@dataclass
class _ByRow:
    segment: int = 0
    done: int = 0  # bytes of its keys
    rows: int = 0
    seen: int = 0  # occurrences of those rows' keys
    kept: int = 0


@dataclass
class _ByKey:
    done: int = 0  # bytes of the keys
    entries: int = 0


def subset_of(
    journal: Journal, vocabulary: Vocabulary, choice: Choice, min_count: int | None
) -> Subset:
    """`min_count` is that of the model's last run. With None, no key without a row is kept."""
    work = journal.work
    keys, counts = work.array("subset-keys", "u1"), work.array("subset-counts", "<i8")
    share_kept = _copy_by_row(journal, vocabulary, choice.rows, keys, counts)
    index = _copy_index(journal, vocabulary, choice, min_count)
    subset = Subset(
        save_vocabulary(journal.store, work, keys, counts, index), len(index.rows), share_kept
    )
    work.discard("subset-")
    work.discard("merge-")
    return subset


def _copy_by_row(
    journal: Journal, vocabulary: Vocabulary, chosen: RowSet, out: DiskArray, out_counts: DiskArray
) -> float:
    """Returns the chosen rows' share of the counts."""
    cursor = journal.cursor("by-row", _ByRow)
    for segment in vocabulary.segments[cursor.segment :]:
        for keys in key_batches(segment.keys.blob, BATCH_BYTES, cursor.done):
            bounds = key_bounds(keys)
            end = cursor.rows + len(bounds) - 1
            counts = vocabulary.counts.read(cursor.rows, end)
            kept = np.flatnonzero(chosen.has(np.arange(cursor.rows, end)))
            out.append(pick_keys(keys, bounds, kept))
            out_counts.append(counts[kept])
            cursor.seen += int(counts.sum())
            cursor.kept += int(counts[kept].sum())
            cursor.done, cursor.rows = cursor.done + len(keys), end
            journal.progress.update("choosing", end / len(vocabulary))
            journal.tick()
        cursor.segment, cursor.done = cursor.segment + 1, 0
    return cursor.kept / cursor.seen if cursor.seen else 1.0


def _copy_index(
    journal: Journal, vocabulary: Vocabulary, choice: Choice, min_count: int | None
) -> Index:
    work, cursor = journal.work, journal.cursor("by-key", _ByKey)
    all_keys, all_counts, all_rows = _whole_index(journal, vocabulary, choice)
    out = Index(
        work.array("subset-index-keys", "u1"),
        work.array("subset-index-counts", "<i8"),
        work.array("subset-index-rows", "<i4"),
    )
    for keys in key_batches(all_keys, BATCH_BYTES, cursor.done):
        bounds = key_bounds(keys)
        end = cursor.entries + len(bounds) - 1
        counts, rows = all_counts.read(cursor.entries, end), all_rows.read(cursor.entries, end)
        waiting = rows == NO_ROW
        if min_count is None:
            waiting[:] = False
        elif len(choice.rows) < len(vocabulary):
            # Only --max-vocab kept the others out. With rows to spare, an update would have to
            # admit them, though it had no text to learn them from.
            waiting &= counts < min_count
        kept = np.flatnonzero(waiting | choice.rows.has(rows))
        out.keys.append(pick_keys(keys, bounds, kept))
        out.counts.append(counts[kept])
        out.rows.append(choice.rows.ranks(rows[kept]))
        cursor.done, cursor.entries = cursor.done + len(keys), end
        journal.progress.update("indexing", cursor.done / len(all_keys))
        journal.tick()
    return out


def _whole_index(
    journal: Journal, vocabulary: Vocabulary, choice: Choice
) -> tuple[DiskArray, Readable, Readable]:
    """The keys, counts and rows of all the segments together."""
    indexes = [segment.index for segment in vocabulary.segments]
    rows = [_marked(each.rows, gone) for each, gone in zip(indexes, choice.forgotten, strict=True)]
    if len(indexes) == 1:
        return indexes[0].keys, indexes[0].counts, rows[0]
    inputs = [
        Dictionary(index.keys, index.counts, marked, 0, len(index.keys), 0)
        for index, marked in zip(indexes, rows, strict=True)
    ]
    return Merger(journal, inputs, None).index


def _marked(rows: DiskArray, forgotten: RowSet) -> Readable:
    def read(start: int, end: int) -> Array:
        return np.where(forgotten.has(np.arange(start, end)), FORGOTTEN, rows.read(start, end))

    return Computed(rows.dtype, len(rows), read)
