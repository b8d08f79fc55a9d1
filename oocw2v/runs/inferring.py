"""Vectors for new texts from a doc2vec model. Each depends on nothing but its own text."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xxhash

from oocw2v.base.arrays import Array, Floats, Ids, spans
from oocw2v.base.draws import key_for
from oocw2v.methods.common import frequencies, inference
from oocw2v.methods.common.method import rates
from oocw2v.store.merging import gathered
from oocw2v.store.snapshot import Snapshot

NOISE_BYTES, NOISE_ROWS = 4 << 20, 1 << 12  # the most of the pool that negatives are drawn from
ROW_BYTES = 16 << 20  # the most of each table that is held at once
LONGEST = 1 << 14  # tokens. A longer text is the mean of its pieces
TOKENS_AT_ONCE, PIECES_AT_ONCE = 1 << 20, 1 << 12
LEAST_EPOCHS = 5
TOKENS_PER_THREAD = 1 << 12


class Inferrer:
    """Holds a fixed sample of the noise, so that no text waits on random reads for negatives."""

    def __init__(self, model: Snapshot) -> None:
        settings, counts = model.settings, model.vocabulary.counts
        self._settings, self._inputs, self._outputs = settings, model.vectors, model.table("output")
        self._averages = settings.method == "doc2vec-dm"
        self._width = -(-settings.dim // inference.LANES) * inference.LANES
        self._kernel = inference.kernel(self._averages, self._width)
        self._most_rows = ROW_BYTES // (4 * self._width)
        epochs = max(LEAST_EPOCHS, settings.epochs)
        self._rates = rates(settings, np.linspace(0, 1, epochs + 1))

        self._found = frequencies.survey(counts, settings.sample, settings.ns_exponent)
        size = min(NOISE_ROWS, NOISE_BYTES // (4 * self._width))
        weight = self._found.total_weight
        noise = frequencies.noise_in_memory(counts, settings.ns_exponent, weight, size, 0.5)
        self._noise_rows, self._noise = np.unique(noise, return_inverse=True)
        self._noise_values = self._outputs.gather(self._noise_rows)

    def infer(self, rows: Ids, ends: Array, threads: int) -> Floats:
        """Text i has `rows[ends[i - 1] : ends[i]]`. An empty one gets zeros."""
        ends = ends.astype(np.int64)
        lengths, longest = np.diff(ends, prepend=0), min(LONGEST, self._most_rows)
        counts = -(-lengths // longest)  # of each text's pieces, which are of one length
        owners = np.repeat(np.arange(len(ends)), counts)
        numbers = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
        starts = (ends - lengths)[owners] + lengths[owners] * numbers // counts[owners]
        edges = np.append(starts, ends[-1:])

        vectors = np.zeros((len(ends), self._settings.dim), np.float32)
        waiting = list(spans(len(owners), min(PIECES_AT_ONCE, self._most_rows)))[::-1]
        while waiting:
            first, last = waiting.pop()
            tokens = rows[edges[first] : edges[last]]
            distinct = self._distinct(tokens)
            if distinct is None:
                middle = (first + last) // 2
                waiting += [(middle, last), (first, middle)]
                continue
            pieces = self._pieces(tokens, distinct, edges[first : last + 1] - edges[first], threads)
            pieces /= counts[owners[first:last], None].astype(np.float32)
            np.add.at(vectors, owners[first:last], pieces)
        return vectors

    def _distinct(self, tokens: Ids) -> tuple[Ids, Array] | None:
        """The rows, and each token's place among them; None if that is too much to hold."""
        if len(tokens) > TOKENS_AT_ONCE:
            return None
        rows, places = np.unique(tokens, return_inverse=True)
        return (rows, places) if len(rows) <= self._most_rows else None

    def _pieces(
        self, tokens: Ids, distinct: tuple[Ids, Array], edges: Array, threads: int
    ) -> Floats:
        (rows, places), settings, dim = distinct, self._settings, self._settings.dim
        inputs = np.zeros((len(rows) if self._averages else 0, self._width), np.float32)
        gathered(self._inputs, rows[: len(inputs)], inputs[:, :dim])
        outputs = np.zeros((len(rows) + len(self._noise_rows), self._width), np.float32)
        gathered(self._outputs, rows, outputs[: len(rows), :dim])
        outputs[len(rows) :, :dim] = self._noise_values
        # A noise row that a text has too must go by one number, or it would be its own negative.
        noise = _places_in(rows, self._noise_rows, len(rows) + np.arange(len(self._noise_rows)))
        hot = _places_in(self._found.hot_rows, rows, -1)
        keep = np.append(self._found.chances, np.float32(1))[hot]

        seed, bounds = key_for(settings.seed, "infer"), np.stack([edges[:-1], edges[1:]], axis=1)
        keys = [
            xxhash.xxh32_intdigest(tokens[start:end].data, seed) for start, end in bounds.tolist()
        ]
        texts = np.column_stack([bounds, keys]).astype(np.int64)
        vectors = np.zeros((len(texts), self._width), np.float32)
        tables = inputs, outputs, places.astype(np.int32), noise[self._noise].astype(np.int32)

        def train(span: tuple[int, int]) -> None:
            part = slice(*span)
            room = np.empty(LONGEST + 1, np.int32), np.empty((1, self._width), np.float32)
            given = texts[part], keep, self._rates, inference.SIGMOID
            self._kernel(*tables, *given, *room, vectors[part], settings.window, settings.negative)

        if threads == 1 or len(tokens) < 2 * TOKENS_PER_THREAD:
            train((0, len(texts)))
        else:
            with ThreadPoolExecutor(threads, "oocw2v-infer") as pool:
                list(pool.map(train, spans(len(texts), len(texts) // (8 * threads))))
        return vectors[:, :dim]


def _places_in(rising: Array, wanted: Array, otherwise: Array | int) -> Array:
    if not len(rising):
        return np.broadcast_to(otherwise, wanted.shape)
    places = rising.searchsorted(wanted)
    return np.where(rising.take(places, mode="clip") == wanted, places, otherwise)
