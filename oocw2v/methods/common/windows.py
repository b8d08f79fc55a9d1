"""The work of skip-gram and CBOW: stripes of shuffled text, each with its pool of negatives."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from oocw2v.backend import Windows
from oocw2v.base.arrays import Array, Ids
from oocw2v.base.disk import Readable
from oocw2v.base.draws import draw, key_for
from oocw2v.corpus.shuffling import Cycle, interleave, shuffle
from oocw2v.methods.common import frequencies, replay
from oocw2v.methods.common.anchoring import anchored
from oocw2v.methods.common.blocks import BLOCK, STRIPE, blocks_of, in_stripes, margin
from oocw2v.methods.common.method import Outcome, Prepared, rates, slots_below
from oocw2v.methods.common.updating import Update
from oocw2v.methods.common.workload import Outline, Workload
from oocw2v.options import Settings
from oocw2v.paging.schedule import Layout, Loaded, Place
from oocw2v.store.journal import Journal
from oocw2v.store.records import Segments, TableRecord

POOL = 256  # entries for each negative of a window, so that each serves about 16 windows
NOISE_PER_ROW = 8  # a longer tape than this, and than one epoch's, is played again instead


class WindowMethod:
    defaults: ClassVar[Mapping[str, Any]] = {}
    served = "input"
    patches = True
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
        self.stripe_bytes = 4 * sum(layout.stripe_rows for layout in self.layouts.values())
        self.worst_loss = 3 * (1 + settings.negative) * math.log(2)  # of zero vectors, thrice

        positions = journal.stage("blocks", int, self._shuffle_text)
        blocks = journal.work.array("blocks", ("<i4", (BLOCK + 2 * margin(settings.window),)))
        new = in_stripes(blocks, STRIPE)
        self._arrays = journal.stage("replay", dict, lambda: self._save_replay(new))
        self._update = update = data.earlier and Update(
            journal, data, data.earlier, new, positions, self._seed
        )
        self._new = Cycle(update.new if update else new, self._seed, "text")
        self._old = Cycle(update.old, self._seed, "replay") if update else self._new
        self._shares = len(self._new), update.replayed if update else 0
        counts = update.counts() if update else data.counts
        self.rows = dict.fromkeys(self.layouts, len(counts))

        # An import's first output table is all a guess. It is trained while the inputs stand still.
        guessed = data.earlier and "output" not in data.earlier.generation["tables"]
        self.epoch_stripes = max(1, sum(self._shares))
        self._warm_up = sum(self._shares) * settings.epochs if guessed else 0
        self.stripes = self._warm_up + sum(self._shares) * settings.epochs

        self._frequencies = frequencies.survey(counts, settings.sample, settings.ns_exponent)
        self.hottest = self._frequencies.hottest
        journal.once("noise", lambda: self._shuffle_noise(counts))
        noise = in_stripes(journal.work.array("noise", "<i4"), POOL * settings.negative)
        self._noise = Cycle(noise, self._seed, "noise")

    def _shuffle_text(self) -> int:
        """Returns the text's length."""
        text = self._data.text
        shuffle(self._journal, "blocks", blocks_of(text, self._settings.window), self._seed)
        if self._data.positions_again:
            unseen = blocks_of(self._data.unseen_text, self._settings.window)
            shuffle(self._journal, "unseen-blocks", unseen, self._seed)
        self._journal.work.discard("text")
        return len(text)

    def _save_replay(self, new: Readable) -> dict[str, Segments]:
        if self._data.positions_again:
            block = np.dtype((new.dtype.base, new.dtype.shape[1:]))
            new = in_stripes(self._journal.work.array("unseen-blocks", block), STRIPE)
        return {"replay": replay.save(self._journal.store, self._data, new, self.stripe_tokens)}

    def _shuffle_noise(self, counts: Readable) -> None:
        journal, pool = self._journal, POOL * self._settings.negative
        pools = min(self.stripes, max(self.epoch_stripes, -(-NOISE_PER_ROW * len(counts) // pool)))
        ordered = journal.work.array("ordered-noise", "<i4")
        exponent, weight = self._settings.ns_exponent, self._frequencies.total_weight
        frequencies.write_noise(journal, counts, exponent, weight, pools * pool, ordered)
        shuffle(journal, "noise", ordered, self._seed)
        journal.work.discard("ordered-noise")

    def _read(self, start: int, end: int) -> tuple[Ids, Ids]:
        text = interleave(self._new, self._old, self._shares, start, end)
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
        old = self._update.excerpt.old if self._update else 0
        if settings.freeze_old or start < self._warm_up:
            frozen["input"] = slots_below(old, (text, contexts))
        if settings.freeze_old and not self._warm_up:
            frozen["output"] = slots_below(old, (text, centres), (pools, negatives))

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

    def first_tables(self) -> dict[str, TableRecord]:
        if not self._update:
            return {}
        excerpt, seed = self._update.excerpt, self._settings.seed
        return {name: excerpt.table(name, layout, seed) for name, layout in self.layouts.items()}

    def finish(self, tables: dict[str, TableRecord]) -> Outcome:
        update = self._update
        if not update:
            return Outcome(tables, arrays=self._arrays)
        before, after = self.first_tables()["input"], tables["input"]
        tables = tables | {"input": anchored(self._journal, "input", before, after, update.kept)}
        patches = {name: update.excerpt.patch(table) for name, table in tables.items()}
        return Outcome(patches=patches, arrays=self._arrays)
