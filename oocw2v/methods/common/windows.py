"""The work of skip-gram and CBOW: stripes of shuffled text, each with its pool of negatives."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from oocw2v.backend import Windows
from oocw2v.base.arrays import Array, Ids
from oocw2v.base.disk import Computed, Readable, read_padded
from oocw2v.base.draws import draw, key_for
from oocw2v.corpus.shuffling import Cycle, interleave, shuffle
from oocw2v.methods.common import frequencies
from oocw2v.methods.common.anchoring import anchor
from oocw2v.methods.common.blocks import BLOCK, STRIPE, blocks_of, in_stripes, margin, save_replay
from oocw2v.methods.common.method import Prepared, rates
from oocw2v.methods.common.output_guess import guess_outputs
from oocw2v.methods.common.workload import Outline, Workload
from oocw2v.options import Settings
from oocw2v.paging.schedule import Layout, Loaded, Place
from oocw2v.store import files
from oocw2v.store.journal import Journal
from oocw2v.store.records import FileRecord, TableRecord

POOL = 256  # entries for each negative of a window, so that each serves about 16 windows
NOISE_PER_ROW = 8  # a longer tape than this, and than one epoch's, is played again instead


class WindowMethod:
    defaults: ClassVar[Mapping[str, Any]] = {}
    served = "input"
    stripe_tokens = BLOCK * STRIPE

    @staticmethod
    def tables(settings: Settings) -> Mapping[str, Layout]:
        zeros = np.zeros(settings.dim, np.float32)
        positions = STRIPE * (BLOCK + 2 * margin(settings.window))
        return {
            "input": Layout(zeros, zeros + 1 / settings.dim, positions),
            "output": Layout(zeros, zeros, positions + POOL * settings.negative),
        }

    @staticmethod
    def workload(settings: Settings, corpus: Outline) -> Workload:
        noise = POOL * settings.negative / (BLOCK * STRIPE)  # entries for each token
        epoch = noise * corpus.tokens
        tape = min(settings.epochs * epoch, max(epoch, NOISE_PER_ROW * corpus.words))
        blocks = 4.4 * corpus.tokens  # with their margins and the sentences' ends
        half = corpus.cached_rows / 2
        misses = 2 * corpus.missed(half, 1) + noise * corpus.missed(half, settings.ns_exponent)
        return Workload(
            trials=corpus.tokens / corpus.trial_tokens,
            kept=min(settings.replay_store, blocks),
            working=blocks + 4 * tape,
            preparing=2 * (blocks + 4 * tape),
            moved=misses * corpus.tokens * settings.epochs * corpus.row_bytes / 2,
        )

    def __init__(self, journal: Journal, data: Prepared) -> None:
        self._journal, self._data, self._settings = journal, data, data.settings
        settings, self._seed = data.settings, key_for(data.settings.seed, data.number)
        self.layouts = self.tables(settings)
        self.rows = dict.fromkeys(self.layouts, len(data.counts))
        self.stripe_bytes = 4 * sum(layout.stripe_rows for layout in self.layouts.values())
        self.worst_loss = 3 * (1 + settings.negative) * math.log(2)  # of zero vectors, thrice

        journal.once("blocks", self._shuffle_text)
        blocks = journal.work.array("blocks", ("<i4", (BLOCK + 2 * margin(settings.window),)))
        self._new = Cycle(in_stripes(blocks, STRIPE), self._seed, "text")
        stored = data.stored("replay")
        self._old = stored and Cycle(files.open_array(journal.store, stored), self._seed, "replay")
        replayed = round(settings.replay * len(self._new)) if self._old else 0
        self._shares = len(self._new), replayed

        # Imported vectors' output table is a guess. It is trained first, while they stand still.
        imported = data.earlier and data.earlier.imported
        self.epoch_stripes = max(1, sum(self._shares))
        self._warm_up = sum(self._shares) * settings.epochs if imported else 0
        self.stripes = self._warm_up + sum(self._shares) * settings.epochs

        counts = self._mixed_counts()
        self._frequencies = frequencies.survey(counts, settings.sample, settings.ns_exponent)
        self.hottest = self._frequencies.hottest
        journal.once("noise", lambda: self._shuffle_noise(counts))
        noise = in_stripes(journal.work.array("noise", "<i4"), POOL * settings.negative)
        self._noise = Cycle(noise, self._seed, "noise")

    def _shuffle_text(self) -> None:
        blocks = blocks_of(self._data.text, self._settings.window)
        shuffle(self._journal, "blocks", blocks, self._seed)
        self._journal.work.discard("text")

    def _mixed_counts(self) -> Readable:
        """How often an epoch meets each row, in new and in replayed text."""
        data, (new, replayed) = self._data, self._shares
        if not data.earlier:
            return data.counts
        old = data.earlier.vocabulary.counts
        weight = data.tokens * replayed / max(1, new) / max(1, frequencies.total(old))

        def read(start: int, end: int) -> Array:
            unplayed = (1 - weight) * read_padded(old, start, end, 0)
            return np.subtract(data.counts.read(start, end), unplayed)

        return Computed(np.dtype(np.float64), len(data.counts), read)

    def _shuffle_noise(self, counts: Readable) -> None:
        journal, pool = self._journal, POOL * self._settings.negative
        pools = min(self.stripes, max(self.epoch_stripes, -(-NOISE_PER_ROW * len(counts) // pool)))
        ordered = journal.work.array("ordered-noise", "<i4")
        exponent, weight = self._settings.ns_exponent, self._frequencies.total_weight
        frequencies.write_noise(journal, counts, exponent, weight, pools * pool, ordered)
        shuffle(journal, "noise", ordered, self._seed)
        journal.work.discard("ordered-noise")

    def _read(self, start: int, end: int) -> tuple[Ids, Ids]:
        text = interleave(self._new, self._old or self._new, self._shares, start, end)
        return text.reshape(-1, text.shape[-1]), self._noise.read(start, end)

    def ids(self, start: int, end: int) -> Mapping[str, Ids]:
        text, pools = self._read(start, end)
        return {"input": text, "output": np.concatenate([text, pools], axis=None)}

    def load(self, start: int, end: int, place: Place) -> Loaded:
        settings, edge = self._settings, margin(self._settings.window)
        text, pools = self._read(start, end)
        contexts, centres = place("input", text), place("output", text)
        negatives = place("output", pools)
        blocks = np.arange(start * STRIPE, end * STRIPE)
        done = np.maximum(0, (blocks / STRIPE - self._warm_up) / (self.stripes - self._warm_up))
        keys = draw(draw(self._seed, blocks >> 30), blocks & (1 << 30) - 1)

        hot = place("input", self._frequencies.hot_rows)
        keep = np.ones(hot.max(initial=0) + 1, np.float32)
        keep[hot[hot >= 0]] = self._frequencies.chances[hot >= 0]

        frozen: dict[str, Array] = {}
        if settings.freeze_old or start < self._warm_up:
            frozen |= self._data.old_slots("input", (text, contexts))
        if settings.freeze_old and not self._warm_up:
            frozen |= self._data.old_slots("output", (text, centres), (pools, negatives))

        page = Windows(
            contexts=contexts,
            centres=centres,
            margin=edge,
            pools=negatives,
            stripe=STRIPE,
            keys=keys.astype(np.uint32),
            rates=rates(settings, done),
            keep=keep,
            frozen=frozen,
        )
        return Loaded(page, end, int(np.count_nonzero(text[:, edge:-edge] >= 0)))

    def begin(self, tables: dict[str, TableRecord]) -> None:
        earlier = self._data.earlier
        if earlier and "output" not in earlier.generation["tables"]:
            guess_outputs(self._journal, earlier.vectors, tables["output"])

    def finish(self, tables: dict[str, TableRecord]) -> dict[str, FileRecord]:
        data = self._data
        if not len(self._new):
            return {}
        anchor(self._journal, data, self.served, tables[self.served])
        store, cap = self._journal.store, self._settings.replay_store
        return {"replay": save_replay(store, self._new, self._old, data.new_share, cap)}
