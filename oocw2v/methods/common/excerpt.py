"""The rows that an update touches, numbered from 0: a small model for the ordinary loop to train.

Its trained shards, with the rows' own numbers beside them, are the update's patch.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oocw2v.base.arrays import Floats, spans
from oocw2v.base.disk import BUFFER, DiskArray, Readable, batches
from oocw2v.base.rowset import RowSet
from oocw2v.base.workspace import refuse_strays
from oocw2v.methods.common.output_guess import guesser
from oocw2v.paging.schedule import Layout
from oocw2v.store import files, layers
from oocw2v.store.journal import Journal
from oocw2v.store.merging import gathered, write_table
from oocw2v.store.patches import SortedRows
from oocw2v.store.records import FileRecord, PatchRecord, TableRecord
from oocw2v.store.snapshot import Snapshot
from oocw2v.store.vocabulary import Vocabulary

ROWS_AT_ONCE = 1 << 21


@dataclass
class _Chosen:
    rows: FileRecord


class Excerpt:
    def __init__(
        self, journal: Journal, earlier: Snapshot, words: int, texts: Mapping[str, Readable]
    ) -> None:
        """It has the rows in `texts`, and the new ones, up to `words`.

        Each text is written again in the excerpt's numbers, to the work array "small-" + name.
        """
        self._journal, self._earlier, self._words = journal, earlier, words
        self._record = journal.stage("touched", _Chosen, lambda: self._choose(texts)).rows
        self.rows = files.open_array(journal.store, self._record)
        journal.once("renumbered", lambda: self._renumber(texts))
        imported = earlier.imported_rows
        # The rows of imported vectors come first, then the other old ones, then the new.
        self.imported, self.old = SortedRows(self.rows).between(imported, len(earlier.vectors))

    def __len__(self) -> int:
        return len(self.rows)

    def _choose(self, texts: Mapping[str, Readable]) -> _Chosen:
        rows, old = RowSet(self._words), len(self._earlier.vectors)
        for text in texts.values():
            for _, part in batches(text, BUFFER // 4):
                refuse_strays(np.maximum(part, 0), 0, self._words, self._journal.store.work)
                rows.add(part)
                self._journal.poll()
        for start, end in spans(self._words - old, ROWS_AT_ONCE):
            rows.add(np.arange(old + start, old + end))
        return _Chosen(layers.save(self._journal.store, "rows", rows))

    def _renumber(self, texts: Mapping[str, Readable]) -> None:
        rows = RowSet(self._words)
        rows.add_all(self.rows)
        for name, text in texts.items():
            out = self._journal.work.array(f"small-{name}", text.dtype)
            step = max(1, BUFFER // 4 // text.dtype.itemsize)
            for start, end in self._journal.spans(f"small-{name}", len(text), step, "renumbering"):
                part = text.read(start, end)
                ranks = rows.ranks(np.maximum(part, -1))
                out.append(np.where(part < 0, part, ranks))  # an end may name its document

    def occurrences(self, name: str, blocks: Readable, edge: int) -> DiskArray:
        """By row, how often it is in these renumbered blocks, their margins apart."""
        out = self._journal.work.array(f"seen-{name}", "<i8")
        for low, high in self._journal.spans(f"seen-{name}", len(self), ROWS_AT_ONCE, "counting"):
            counts = np.zeros(high - low, np.int64)
            for _, part in batches(blocks):
                rows = part[..., edge:-edge]
                np.add.at(counts, rows[(low <= rows) & (rows < high)] - low, 1)
            out.append(counts)
        return out

    def counts_in(self, vocabulary: Vocabulary) -> DiskArray:
        out = self._journal.work.array("seen-ever", "<i8")
        for start, end in self._journal.spans("seen-ever", len(self), 1 << 18, "counting"):
            out.append(vocabulary.counts_of(self.rows.read(start, end)))
        return out

    def table(self, name: str, layout: Layout, seed: int) -> TableRecord:
        """The excerpt of a table, with first values for the new rows."""
        from oocw2v.paging.shards import first_values  # brings in the compiler

        earlier = self._earlier
        stored = earlier.table(name) if name in earlier.generation["tables"] else None
        guess = guesser(earlier.vectors) if name == "output" and earlier.imported else None

        def values(start: int, end: int) -> Floats:
            rows, old = self.rows.read(start, end), max(0, self.old - start)
            out = np.zeros((len(rows), layout.width), np.float32)
            if stored:
                gathered(stored, rows[:old], out[:old])
            first_values(layout, name, seed, rows[old:], out[old:])
            if guess:  # imported keys have no output until an update first touches them
                missing = np.flatnonzero(~out[: max(0, self.imported - start)].any(axis=1))
                for low, high in spans(len(missing), earlier.vectors.batch):
                    out[missing[low:high]] = guess(earlier.vectors.gather(rows[missing[low:high]]))
            return out

        return write_table(
            self._journal, "gathering", f"{name}-patch", layout.width, len(self), values
        )

    def patch(self, trained: TableRecord) -> PatchRecord:
        return PatchRecord(rows=self._record, values=trained)
