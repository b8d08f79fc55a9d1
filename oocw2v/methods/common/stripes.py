"""The work of skip-gram and CBOW: stripes of shuffled text, each with its pool of negatives."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from oocw2v.backend import Windows
from oocw2v.base.arrays import Array, Ids
from oocw2v.base.disk import Readable, chained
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


def layouts(settings: Settings, cuts: int = 1) -> Mapping[str, Layout]:
    zeros = np.zeros(settings.dim, np.float32)
    positions = blocks.STRIPE * (blocks.BLOCK // cuts + 2 * blocks.margin(settings.window))
    return {
        "input": Layout(zeros, zeros + 1 / settings.dim, positions),
        "output": Layout(zeros, zeros, positions + POOL // cuts * settings.negative),
    }


def plain_kernel(settings: Settings) -> str:
    """What a back end calls the training of the words alone."""
    return "cbow" if settings.method in ("cbow", "doc2vec-dm") else "skipgram"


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
        self._streams, self._first, self._second = streams, streams[0], streams[-1]
        self._shares = self._first.share, sum(stream.share for stream in streams[1:])
        self._frozen, self._frozen_at_first = frozen, {"input": warm_up or 0}
        self._warms_up = warm_up is not None
        self.kernel, self.window = plain_kernel(settings), settings.window
        self.rows: Mapping[str, int] = dict.fromkeys(layouts(settings), rows)
        self.worst_loss = 3 * (1 + settings.negative) * math.log(2)  # of zero vectors, thrice
        self.hottest = found.hottest
        self.cut_up(1)

    def cut_up(self, cuts: int) -> None:
        """From now on take each stored stripe as so many smaller ones, a divisor of POOL."""
        self.cuts, self.layouts = cuts, layouts(self._settings, cuts)
        self.stripe_tokens = blocks.BLOCK * blocks.STRIPE // cuts
        self.stripe_bytes = 4 * sum(layout.stripe_rows for layout in self.layouts.values())
        self.epoch_stripes = max(1, cuts * sum(self._shares))
        all_epochs = cuts * sum(self._shares) * self._settings.epochs
        self._warm_up = all_epochs if self._warms_up else 0
        self.stripes = self._warm_up + all_epochs

    @property
    def stored(self) -> Readable:
        """The streams' stored stripes, one after another."""
        return chained([stream.text.array for stream in self._streams])

    def _covering(self, start: int, end: int) -> tuple[tuple[int, int], slice]:
        """The span of uncut stripes that holds these, and which of their pieces these are."""
        skipped = start % self.cuts
        return (start // self.cuts, -(-end // self.cuts)), slice(skipped, skipped + end - start)

    def places(self, start: int, end: int) -> Array:
        """Where these stripes are among the `stored` ones, once those are cut up."""
        span, pieces = self._covering(start, end)
        first, second = self._first.text, self._second.text
        whole = interleave(first.places(0), second.places(len(first)), self._shares, *span)
        places: Array = self.cuts * whole[:, None] + np.arange(self.cuts)
        return places.reshape(-1)[pieces]

    def read(self, start: int, end: int) -> tuple[Ids, Ids]:
        """The blocks and the pools of these stripes."""
        span, pieces = self._covering(start, end)
        text = interleave(self._first.text, self._second.text, self._shares, *span)
        pools = interleave(self._first.noise, self._second.noise, self._shares, *span)
        text = blocks.cut_up(text, self._settings.window, self.cuts)[pieces]
        pools = pools.reshape(-1, pools.shape[1] // self.cuts)[pieces]
        return text.reshape(-1, text.shape[-1]), pools

    def ids(self, start: int, end: int) -> Mapping[str, Ids]:
        return rows_in(*self.read(start, end))

    def load(self, start: int, end: int, place: Place) -> Loaded:
        page, tokens = self.windows(start, *self.read(start, end), place)
        return Loaded(page, end, tokens)

    def windows(self, start: int, text: Ids, pools: Ids, place: Place) -> tuple[Windows, int]:
        """The page of what `read` gave from `start` on, and its tokens."""
        edge, stripe, end = blocks.margin(self._settings.window), blocks.STRIPE, start + len(pools)
        contexts, centres = place("input", text), place("output", text)
        negatives = place("output", pools)
        numbers = np.arange(start * stripe, end * stripe)  # of the blocks
        done = np.maximum(0, (numbers / stripe - self._warm_up) / (self.stripes - self._warm_up))
        keys = draw(draw(self._seed, numbers >> 30), numbers & (1 << 30) - 1)

        span, pieces = self._covering(start, end)
        is_second = np.repeat(from_second(self._shares, *span), self.cuts)[pieces]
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
        return page, int(np.count_nonzero(text[:, edge:-edge] >= 0))


def rows_in(text: Ids, pools: Ids) -> dict[str, Ids]:
    return {"input": text, "output": np.concatenate([text, pools], axis=None)}


class Extended:
    """A schedule of the same stripes that trains one more table."""

    def __init__(
        self, stripes: Stripes, kernel: str, table: str, layout: Layout, rows: int
    ) -> None:
        self._stripes, self.kernel = stripes, kernel
        self.rows: Mapping[str, int] = {**stripes.rows, table: rows}
        self.layouts: Mapping[str, Layout] = {**stripes.layouts, table: layout}
        self.stripes, self.epoch_stripes = stripes.stripes, stripes.epoch_stripes
        self.stripe_tokens = stripes.stripe_tokens
        self.stripe_bytes = stripes.stripe_bytes + 4 * layout.stripe_rows
        self.hottest, self.worst_loss = stripes.hottest, stripes.worst_loss
