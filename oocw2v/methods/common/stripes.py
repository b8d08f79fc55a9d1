"""The work of skip-gram and CBOW: stripes of shuffled text, each with its pool of negatives."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from oocw2v.backend import Windows
from oocw2v.base.arrays import Array, Ids
from oocw2v.base.disk import Readable
from oocw2v.base.draws import draw
from oocw2v.corpus.shuffling import Cycle, from_second, interleave, shuffle
from oocw2v.methods.common import blocks, frequencies
from oocw2v.methods.common.frequencies import Frequencies
from oocw2v.methods.common.method import rates, slots_below
from oocw2v.options import Settings
from oocw2v.paging.schedule import Layout, Loaded, Place
from oocw2v.store.journal import Journal

POOL = 256  # entries for each negative of a window, so that each serves about 16 windows
NOISE_PER_ROW = 8  # a longer tape than this, and than one epoch's, is played again instead


def layouts(settings: Settings) -> Mapping[str, Layout]:
    zeros = np.zeros(settings.dim, np.float32)
    positions = blocks.STRIPE * (blocks.BLOCK + 2 * blocks.margin(settings.window))
    return {
        "input": Layout(zeros, zeros + 1 / settings.dim, positions),
        "output": Layout(zeros, zeros, positions + POOL * settings.negative),
    }


class Noise(NamedTuple):
    """Each row is drawn in proportion to its count to this power."""

    counts: Readable
    exponent: float
    total_weight: float


def noise_tape(
    journal: Journal, name: str, noise: Noise, settings: Settings, stripes: int, seed: int
) -> Cycle:
    """Shuffled pools, for a text of so many stripes in each epoch."""
    work, pool = journal.work, POOL * settings.negative
    enough = max(stripes, -(-NOISE_PER_ROW * len(noise.counts) // pool))
    pools = min(enough, stripes * settings.epochs)

    def write() -> None:
        if pools:
            ordered = work.array(f"ordered-{name}", "<i4")
            frequencies.write_noise(journal, *noise, pools * pool, ordered)
            shuffle(journal, name, ordered, seed)
            work.discard(f"ordered-{name}")

    journal.once(name, write)
    return Cycle(blocks.in_stripes(work.array(name, "<i4"), pool), seed, name)


class Stream(NamedTuple):
    text: Cycle
    noise: Cycle
    share: int  # stripes in each epoch
    gain: float = 1  # multiplies the learning rate


class Stripes:
    """A schedule of one stream, or of two that are evenly mixed."""

    def __init__(
        self,
        settings: Settings,
        seed: int,
        rows: int,
        streams: Sequence[Stream],
        found: Frequencies,
        *,
        frozen: Mapping[str, int] = {},
        warm_up: int | None = None,
    ) -> None:
        """`frozen` has, by table, how many rows from the first on must not change.

        With `warm_up`, all the epochs are first trained at the full rate while that many input
        rows stand still.
        """
        self._settings, self._seed, self._frequencies = settings, seed, found
        self._first, self._second = streams[0], streams[-1]
        self._shares = self._first.share, sum(stream.share for stream in streams[1:])
        self._frozen, self._frozen_at_first = frozen, {"input": warm_up or 0}
        self.layouts = layouts(settings)
        self.rows: Mapping[str, int] = dict.fromkeys(self.layouts, rows)
        self.stripe_tokens = blocks.BLOCK * blocks.STRIPE
        self.stripe_bytes = 4 * sum(layout.stripe_rows for layout in self.layouts.values())
        self.worst_loss = 3 * (1 + settings.negative) * math.log(2)  # of zero vectors, thrice
        self.hottest = found.hottest
        self.epoch_stripes = max(1, sum(self._shares))
        self._warm_up = 0 if warm_up is None else sum(self._shares) * settings.epochs
        self.stripes = self._warm_up + sum(self._shares) * settings.epochs

    def _read(self, start: int, end: int) -> tuple[Ids, Ids]:
        text = interleave(self._first.text, self._second.text, self._shares, start, end)
        pools = interleave(self._first.noise, self._second.noise, self._shares, start, end)
        return text.reshape(-1, text.shape[-1]), pools

    def ids(self, start: int, end: int) -> Mapping[str, Ids]:
        text, pools = self._read(start, end)
        return {"input": text, "output": np.concatenate([text, pools], axis=None)}

    def load(self, start: int, end: int, place: Place) -> Loaded:
        edge, stripe = blocks.margin(self._settings.window), blocks.STRIPE
        text, pools = self._read(start, end)
        contexts, centres = place("input", text), place("output", text)
        negatives = place("output", pools)
        numbers = np.arange(start * stripe, end * stripe)  # of the blocks
        done = np.maximum(0, (numbers / stripe - self._warm_up) / (self.stripes - self._warm_up))
        keys = draw(draw(self._seed, numbers >> 30), numbers & (1 << 30) - 1)

        is_second = from_second(self._shares, start, end)
        gains = np.where(is_second, self._second.gain, self._first.gain).astype(np.float32)

        hot = place("input", self._frequencies.hot_rows)
        keep = np.ones(hot.max(initial=0) + 1, np.float32)
        keep[hot[hot >= 0]] = self._frequencies.chances[hot >= 0]

        placed = {"input": [(text, contexts)], "output": [(text, centres), (pools, negatives)]}
        still = self._frozen_at_first if start < self._warm_up else self._frozen
        frozen: dict[str, Array] = {
            table: slots_below(rows, *placed[table]) for table, rows in still.items()
        }
        page = Windows(
            contexts=contexts,
            centres=centres,
            margin=edge,
            pools=negatives,
            stripe=stripe,
            keys=keys.astype(np.uint32),
            rates=rates(self._settings, done) * np.repeat(gains, stripe),
            keep=keep,
            frozen=frozen,
        )
        return Loaded(page, end, int(np.count_nonzero(text[:, edge:-edge] >= 0)))
