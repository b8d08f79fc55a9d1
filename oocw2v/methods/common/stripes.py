"""The work of skip-gram and CBOW: stripes of shuffled text, each with its pool of negatives."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oocw2v.backend import Rare, Windows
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
from oocw2v.store.records import TREE

if TYPE_CHECKING:
    from oocw2v.methods.common.softmax import Nodes

POOL = 256  # entries for each negative of a window, so that each serves about 16 windows
NOISE_PER_ROW = 8  # a longer tape than this, and than one epoch's, is played again instead
MOST_CUTS = 32  # of a stripe into smaller ones
STRIPE_NODES = 13_000  # of a tree. A stripe that could name more is cut up


def layouts(settings: Settings, cuts: int = 1, nodes: int = STRIPE_NODES) -> Mapping[str, Layout]:
    zeros = np.zeros(settings.dim, np.float32)
    positions = blocks.STRIPE * (blocks.BLOCK // cuts + 2 * blocks.margin(settings.window))
    tables = {"input": Layout(zeros, zeros + 1 / settings.dim, positions)}
    if settings.negative:
        tables["output"] = Layout(zeros, zeros, positions + POOL // cuts * settings.negative)
    if settings.hs:
        tables[TREE] = Layout(zeros, zeros, nodes)
    return tables


def kernel_of(settings: Settings) -> str:
    """What a back end calls the training of all the model's tables."""
    name = f"{settings.method}-subwords" if settings.subwords else str(settings.method)
    return f"{name}-hs" if settings.hs else name


def plain_kernel(settings: Settings) -> str:
    """What a back end calls the training of the words alone."""
    method = "cbow" if settings.method in ("cbow", "doc2vec-dm") else "skipgram"
    return kernel_of(settings.replace(method=method, subwords=None))


class Noise(NamedTuple):
    """Each row is drawn in proportion to its count to this power."""

    counts: Readable
    exponent: float
    total_weight: float


def noise_tape(
    journal: Journal, name: str, noise: Noise, settings: Settings, stripes: int, seed: int
) -> Cycle | None:
    """Shuffled pools, for a text of so many stripes in each epoch."""
    if not settings.negative:
        return None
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
    noise: Cycle | None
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
        nodes: "Nodes | None",
        *,
        frozen: Mapping[str, int] = {},
        warm_up: int | None = None,
    ) -> None:
        """`frozen` has, by table, how many rows from the first on must not change.

        With `warm_up`, all the epochs are first trained at the full rate while that many input
        rows stand still.
        """
        self.settings, self._seed, self._frequencies = settings, seed, found
        self.nodes = nodes
        self._depth = nodes.tree.depth if nodes else 0
        self._streams, self._first, self._second = streams, streams[0], streams[-1]
        self._shares = self._first.share, sum(stream.share for stream in streams[1:])
        self._frozen, self._frozen_at_first = frozen, {"input": warm_up or 0}
        self._warms_up = warm_up is not None
        self.kernel, self.window = plain_kernel(settings), settings.window
        self.rows: Mapping[str, int] = dict.fromkeys(layouts(settings), rows)
        if nodes:
            self.rows = {**self.rows, TREE: len(nodes)}
        terms = 1 + settings.negative + self._depth
        self.worst_loss = 3 * terms * math.log(2)  # of zero vectors, thrice
        self.hottest = found.hottest
        self.cut_up(1)

    def cut_up(self, cuts: int) -> None:
        """From now on take each stored stripe as so many smaller ones, or as a tree needs."""
        nodes = self.nodes
        self.cuts = cuts = max(cuts, nodes.cuts) if nodes else cuts
        self.layouts = layouts(self.settings, cuts, nodes.in_stripe(cuts) if nodes else 0)
        self.stripe_tokens = blocks.BLOCK * blocks.STRIPE // cuts
        listed = sum(each.stripe_rows for name, each in self.layouts.items() if name != TREE)
        # Paths are copied less often than text is, so three bytes stand for each of their nodes.
        self.stripe_bytes = 4 * listed + 3 * self._depth * self.stripe_tokens
        self.epoch_stripes = max(1, cuts * sum(self._shares))
        all_epochs = cuts * sum(self._shares) * self.settings.epochs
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
        pools = np.zeros((len(text), 0), np.int32)
        if self._first.noise is not None and self._second.noise is not None:
            pools = interleave(self._first.noise, self._second.noise, self._shares, *span)
        closed = self.settings.has_documents
        text = blocks.cut_up(text, self.window, self.cuts, closed=closed)[pieces]
        pools = pools.reshape(len(pools) * self.cuts, -1)[pieces]
        return text.reshape(-1, text.shape[-1]), pools

    def ids(self, start: int, end: int) -> Mapping[str, Ids]:
        return self.rows_in(*self.read(start, end))

    def rows_in(self, text: Ids, pools: Ids) -> dict[str, Ids]:
        """By table, for what `read` gave."""
        rows, edge = {"input": text}, blocks.margin(self.window)
        if self.settings.negative:
            rows["output"] = np.concatenate([text, pools], axis=None)
        if self.nodes:
            rows[TREE] = self.nodes.above(text[:, edge:-edge])
        return rows

    def load(self, start: int, end: int, place: Place) -> Loaded:
        page, tokens = self.windows(start, *self.read(start, end), place)
        return Loaded(page, end, tokens)

    def windows(self, start: int, text: Ids, pools: Ids, place: Place) -> tuple[Windows, int]:
        """The page of what `read` gave from `start` on, and its tokens."""
        edge, stripe, end = blocks.margin(self.settings.window), blocks.STRIPE, start + len(pools)
        contexts = place("input", text)
        centres, negatives, paths = contexts, pools, None
        placed = {"input": [(text, contexts)]}
        if self.settings.negative:
            centres, negatives = place("output", text), place("output", pools)
            placed["output"] = [(text, centres), (pools, negatives)]
        if self.nodes:
            paths, nodes = self.nodes.for_page(text[:, edge:-edge], contexts.max() + 1, place)
            placed[TREE] = [(nodes, paths.nodes)]

        numbers = np.arange(start * stripe, end * stripe)  # of the blocks
        done = np.maximum(0, (numbers / stripe - self._warm_up) / (self.stripes - self._warm_up))
        keys = draw(draw(self._seed, numbers >> 30), numbers & (1 << 30) - 1)

        span, pieces = self._covering(start, end)
        is_second = np.repeat(from_second(self._shares, *span), self.cuts)[pieces]
        gains = np.where(is_second, self._second.gain, self._first.gain).astype(np.float32)

        hot = place("input", self._frequencies.hot_rows)
        keep = np.ones(hot.max(initial=0) + 1, np.float32)
        keep[hot[hot >= 0]] = self._frequencies.chances[hot >= 0]

        still = self._frozen_at_first if start < self._warm_up else self._frozen
        frozen: dict[str, Array] = {
            table: slots_below(rows, *placed[table]) for table, rows in still.items()
        }
        rare = self._frequencies.first_rare
        page = Windows(
            contexts=contexts,
            centres=centres,
            margin=edge,
            pools=negatives,
            stripe=stripe,
            keys=keys.astype(np.uint32),
            rates=rates(self.settings, done) * np.repeat(gains, stripe),
            keep=keep,
            rare=None if rare is None else Rare(text >= rare, pools >= rare),
            frozen=frozen,
            paths=paths,
        )
        return page, int(np.count_nonzero(text[:, edge:-edge] >= 0))


class Extended:
    """A schedule of the same stripes that trains one more table."""

    def __init__(self, stripes: Stripes, table: str, layout: Layout, rows: int) -> None:
        self._stripes, self.kernel = stripes, kernel_of(stripes.settings)
        self.rows: Mapping[str, int] = {**stripes.rows, table: rows}
        self.layouts: Mapping[str, Layout] = {**stripes.layouts, table: layout}
        self.stripes, self.epoch_stripes = stripes.stripes, stripes.epoch_stripes
        self.stripe_tokens = stripes.stripe_tokens
        self.stripe_bytes = stripes.stripe_bytes + 4 * layout.stripe_rows
        self.hottest, self.worst_loss = stripes.hottest, stripes.worst_loss
