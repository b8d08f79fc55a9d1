"""An update of skip-gram or CBOW: what it replays, and how much of what it learns it keeps."""

import math

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.disk import Computed, Readable, mapped
from oocw2v.corpus.shuffling import shuffle
from oocw2v.methods.common import anchoring, blocks, replay
from oocw2v.methods.common.excerpt import Excerpt
from oocw2v.methods.common.method import Prepared
from oocw2v.store.journal import Journal
from oocw2v.store.snapshot import Snapshot


class Update:
    def __init__(
        self,
        journal: Journal,
        data: Prepared,
        earlier: Snapshot,
        new: Readable,
        positions: int,
        seed: int,
    ) -> None:
        """`new` is the stripes of the new text, which fills so many `positions` of them."""
        self._journal, self._data, self._seed = journal, data, seed
        work, settings = journal.work, data.settings
        self._edge = blocks.margin(settings.window)
        stored = replay.stored(journal.store, data, new.dtype)
        wanted = settings.replay * positions / (blocks.BLOCK * blocks.STRIPE) if len(stored) else 0
        self.replayed = math.ceil(wanted)  # stripes in each epoch
        journal.once("replayed", lambda: self._sample(stored, wanted))

        texts = {"new": new, "old": work.array("replayed", new.dtype)}
        self.excerpt = Excerpt(journal, earlier, len(data.counts), texts)
        self.new, self.old = (work.array(f"small-{name}", new.dtype) for name in texts)
        self._seen_new = self.excerpt.occurrences("new", self.new, self._edge)
        self._seen_old = self.excerpt.occurrences("old", self.old, self._edge)
        self._seen_before = self.excerpt.earlier_counts()

    def _sample(self, stored: Readable, wanted: float) -> None:
        """Other stripes for each epoch. Their blocks are cut short, to give just what is wanted."""
        if not wanted:
            return
        length = self._edge + math.ceil(blocks.BLOCK * wanted / self.replayed)

        def cut(stripes: Array) -> Array:
            stripes[..., length:] = -1
            return stripes

        count = min(len(stored), self.replayed * self._data.settings.epochs)
        sample = mapped(replay.evenly(stored, count, self._seed), cut)
        shuffle(self._journal, "replayed", sample, self._seed)

    def counts(self) -> Readable:
        """How often an epoch meets each row, in new and in replayed text."""
        weight = self.replayed / max(1, len(self.old))

        def read(start: int, end: int) -> Array:
            return np.add(self._seen_new.read(start, end), weight * self._seen_old.read(start, end))

        return Computed(np.dtype(np.float64), len(self.excerpt), read)

    def kept(self, start: int, end: int) -> Array:
        """The share of its move that each of these rows keeps."""
        data, excerpt = self._data, self.excerpt
        new_share = data.tokens / max(1, data.tokens + data.earlier_tokens)
        if excerpt.imported:
            new_share = anchoring.IMPORTED_SHARE
        new, before = self._seen_new.read(start, end), self._seen_before.read(start, end)
        fresh = new / np.maximum(1, new + before)
        fresh[: max(0, excerpt.imported - start)] = 0  # they rest on counts that we never saw
        kept: Array = anchoring.LEAST + anchoring.BY_CORPUS * new_share + anchoring.BY_KEY * fresh
        kept[max(0, excerpt.old - start) :] = 1
        return kept.clip(max=1)
