"""GloVe's work: the cells of the co-occurrence matrix, in an order that suits any cache."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from oocw2v.backend import Cells
from oocw2v.base.arrays import Ids, spans
from oocw2v.base.disk import BUFFER, Readable
from oocw2v.base.draws import key_for, permutation
from oocw2v.base.rowset import RowSet
from oocw2v.errors import InputError
from oocw2v.methods.common.method import Outcome, Prepared, rates, slots_below
from oocw2v.methods.common.workload import Outline, Workload
from oocw2v.options import Settings
from oocw2v.paging.schedule import Layout, Loaded, Place, Schedule, Touch
from oocw2v.store import files, layers
from oocw2v.store.journal import Journal
from oocw2v.store.records import TableRecord
from oocw2v.store.tables import Table, empty_table

STRIPE = 2048  # cells
STRETCH = 1 << 15  # cells that are shuffled together
WEIGHT_EXPONENT = 0.75
CELL_GROWTH = 0.8  # the cells grow as this power of the tokens


@dataclass
class _Shuffling:
    hottest: int = 0  # summed over the stretches: the cells of each one's commonest row


class GloveMethod:
    defaults: ClassVar[Mapping[str, Any]] = {"lr": 0.4, "window": 10, "epochs": 15}
    served = "vectors"
    patches = False  # it trains on all the cells, old and new
    kernel = "glove"
    worst_loss = 1e4

    @staticmethod
    def needs(settings: Settings) -> str:
        return GloveMethod.kernel

    @staticmethod
    def tables(settings: Settings) -> Mapping[str, Layout]:
        centre, spread = np.zeros((2, 2 * settings.dim + 4), np.float32)
        centre[:2], spread[4:] = 1, 0.5 / settings.dim
        return {"glove": Layout(centre, spread, 2 * STRIPE, sums=2)}

    @staticmethod
    def workload(settings: Settings, corpus: Outline) -> Workload:
        trials = corpus.tokens / corpus.trial_tokens
        if trials > 1:
            trials **= CELL_GROWTH
        cells, table = corpus.trial_examples / 2 * trials, corpus.words * corpus.row_bytes
        return Workload(
            trials=trials,
            kept=16 * cells + table / 2,
            working=32 * cells,
            preparing=40 * cells,
            moved=table * corpus.words / corpus.cached_rows / 2 * settings.epochs,
        )

    @staticmethod
    def renumbered(
        journal: Journal, settings: Settings, name: str, array: Readable, rows: RowSet
    ) -> Readable:
        from oocw2v.corpus import cooccurrence

        cells = journal.work.array(name, cooccurrence.CELL)
        journal.once(name, lambda: cooccurrence.renumber(journal, array, rows, cells))
        return cells

    def __init__(self, journal: Journal, data: Prepared) -> None:
        from oocw2v.corpus import cooccurrence

        self._journal, self._data, self._settings = journal, data, data.settings
        self.rows: Mapping[str, int] = {"glove": len(data.counts)}
        self.layouts = self.tables(data.settings)
        most = 2**cooccurrence.ROW_BITS
        if len(data.counts) > most:
            raise InputError(f"GloVe takes at most {most:,} keys; pass --max-vocab")
        self._counts = journal.work.array("cooccurrences", cooccurrence.CELL)
        self._pairs = journal.work.array("cell-pairs", ("<i4", (2,)))
        self._goals = journal.work.array("cell-goals", ("<f4", (2,)))
        journal.once("cooccurrences", self._count)
        if not len(self._counts):  # an extract may have left none
            raise InputError(
                "no line has two words that reach --min-count, and the model has no pairs from "
                "earlier text, so there is nothing to learn. Add text, or lower --min-count"
            )
        self.hottest = journal.stage("cells", float, self._shuffle)
        self.stripe_tokens, self.stripe_bytes = STRIPE, 8 * STRIPE
        self.epoch_stripes = -(-len(self._pairs) // STRIPE)
        self.stripes = self.epoch_stripes * self._settings.epochs

    @property
    def phases(self) -> list[Schedule]:
        return [self]

    def _count(self) -> None:
        from oocw2v.corpus import cooccurrence

        journal, stored = self._journal, layers.segments_of(self._data.stored("cooccurrences"))
        earlier = files.open_array(journal.store, stored[0]) if stored else None
        text, window = self._data.unseen_text, self._settings.window
        cooccurrence.count(journal, text, window, earlier, self._counts)
        journal.work.discard("text")

    def _shuffle(self) -> float:
        """Returns the largest share that one row has of a stretch, on average."""
        from oocw2v.corpus import cooccurrence

        settings, cursor = self._settings, self._journal.cursor("cells", _Shuffling)
        for start, end in self._journal.spans("cells", len(self._counts), STRETCH, "shuffling"):
            order = permutation(key_for(settings.seed, "cells", start), end - start)
            cells = self._counts.read(start, end)
            counts, pairs = cells["count"][order], cooccurrence.rows_of(cells).take(order, axis=0)
            weights = np.minimum(1, counts / settings.x_max) ** WEIGHT_EXPONENT
            self._pairs.append(pairs)
            self._goals.append(np.stack([np.log(counts), weights], axis=1))
            cursor.hottest += int(np.bincount(pairs.reshape(-1) % 65521).max())
        return float(min(1, cursor.hottest / len(self._counts)))

    def _cells(self, start: int, end: int) -> tuple[int, int]:
        first = start % self.epoch_stripes * STRIPE  # a page stays in its epoch
        return first, first + (end - start) * STRIPE

    def ids(self, start: int, end: int) -> Mapping[str, Ids]:
        return {"glove": self._pairs.read(*self._cells(start, end))}

    def load(self, start: int, end: int, place: Place) -> Loaded:
        settings, data = self._settings, self._data
        rows = self.ids(start, end)["glove"]
        slots = place("glove", rows)
        frozen = {}
        if settings.freeze_old and data.earlier:
            frozen["glove"] = slots_below(len(data.earlier.vectors), (rows, slots))
        page = Cells(
            pairs=slots,
            goals=self._goals.read(*self._cells(start, end)),
            stripe=STRIPE,
            rates=rates(settings, np.arange(start, end) / self.stripes),
            frozen=frozen,
        )
        passed = [data.tokens * stripe // self.epoch_stripes for stripe in (start, end)]
        return Loaded(page, end, passed[1] - passed[0])

    def first_tables(self) -> dict[str, TableRecord]:
        earlier = self._data.earlier
        return {"glove": copy.deepcopy(earlier.generation["tables"]["glove"])} if earlier else {}

    def last_touches(self, phase: int) -> Mapping[str, Touch]:
        return {}

    def after(self, phase: int, tables: dict[str, TableRecord]) -> dict[str, TableRecord]:
        return tables

    def finish(self, tables: dict[str, TableRecord]) -> Outcome:
        store, dim, earlier = self._journal.store, self._settings.dim, self._data.earlier
        trained = Table(store, tables["glove"])
        served = earlier.vectors if earlier else Table(store, empty_table(dim))
        parts = (trained.read(*span) for span in spans(len(trained), BUFFER // (4 * trained.width)))
        sums = (rows[:, 4::2] + rows[:, 5::2] for rows in parts)
        vectors = served.save_rows(self.served, len(trained), sums)
        counts = layers.save(store, "cooccurrences", self._counts)
        return Outcome(tables | {self.served: vectors}, arrays={"cooccurrences": counts})


METHOD = GloveMethod
