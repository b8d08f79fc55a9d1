"""The public `Model`. It composes what lies below and holds no algorithm."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oocw2v.base.arrays import Floats, unit
from oocw2v.base.budget import LEAST_TO_READ, Budget
from oocw2v.batches.iterating import Batches
from oocw2v.errors import InputError, InputTypeError, StoreError
from oocw2v.formats import exporting
from oocw2v.options import checked
from oocw2v.query import evaluation, lookup, search
from oocw2v.runs import starting
from oocw2v.store.directory import Store
from oocw2v.store.snapshot import Snapshot

PathLike = str | os.PathLike[str]
Term = str | NDArray[Any]  # a key, or a vector


class Model:
    """Vectors on disk, by key or by row. It shows the generation that it was opened at.

    Threads may share it, and it may be forked or pickled into worker processes.
    """

    def __init__(self, path: PathLike, *, memory: str | int | None = None) -> None:
        self._memory, self._store = memory, Store(path)
        self._budget = Budget(memory)
        self._budget.require(LEAST_TO_READ, "to read a model")
        self._show(Snapshot(self._store))

    def _show(self, snapshot: Snapshot) -> None:
        self._snapshot: Snapshot | None = snapshot
        self._searcher = search.Searcher(snapshot.vectors, self._budget.total // 8)

    @property
    def _open(self) -> Snapshot:
        if self._snapshot is None:
            raise StoreError(f"{self._store.path} has been closed; open it again")
        return self._snapshot

    def close(self) -> None:
        snapshot, self._snapshot = self._snapshot, None
        if snapshot:
            snapshot.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._open, self._memory

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        snapshot, self._memory = state
        self._store, self._budget = snapshot.store, Budget(self._memory)
        self._show(snapshot)

    def __repr__(self) -> str:
        size = f"{len(self):,} keys, dim {self.dim}" if self._snapshot else "closed"
        return f"<oocw2v.Model {str(self._store.path)!r}: {size}>"

    @property
    def dim(self) -> int:
        return self._open.vectors.width

    def __len__(self) -> int:
        return len(self._open.vectors)

    def __iter__(self) -> Iterator[str]:
        """The keys, in row order."""
        for keys in self._open.vocabulary.batches():
            yield from keys

    def __contains__(self, key: object) -> bool:
        return lookup.find(self._open, key) >= 0

    def __getitem__(self, key: str) -> Floats:
        return self.rows(self.index(key))

    def index(self, key: str) -> int:
        """The key's row, which no update changes."""
        return lookup.row_of(self._open, key)

    def key(self, row: int) -> str:
        if np.ndim(row):
            raise InputTypeError("key takes one row number")
        return self._open.vocabulary.key(self._open.vectors.checked_rows(row).item())

    def count(self, key: str) -> int:
        """How often a key that has a vector was seen."""
        row = self.index(key)
        return int(self._open.vocabulary.counts.read(row, row + 1)[0])

    def rows(self, rows: ArrayLike) -> Floats:
        """Vectors by row number, in the shape of `rows` plus `(dim,)`."""
        numbers = self._open.vectors.checked_rows(rows)
        return self._open.vectors.gather(numbers.reshape(-1)).reshape(*numbers.shape, self.dim)

    def lookup(self, keys: Iterable[str]) -> tuple[Floats, NDArray[np.bool_]]:
        """The keys' vectors, zero for an unknown one, and which were found."""
        if isinstance(keys, str):
            raise InputTypeError(f"lookup takes a list of keys, as in model.lookup([{keys!r}])")
        model = self._open
        rows = np.fromiter((lookup.find(model, key) for key in keys), np.int64)
        vectors = model.vectors.gather(np.maximum(rows, 0))
        vectors[rows < 0] = 0
        return vectors, rows >= 0

    def similarity(self, first: str, second: str) -> float:
        return float(unit(self[first]) @ unit(self[second]))

    def most_similar(
        self,
        positive: Term | Sequence[Term] = (),
        negative: Term | Sequence[Term] = (),
        topn: int = 10,
    ) -> list[tuple[str, float]]:
        """(key, cosine) nearest the sum of the unit vectors, leaving out the keys asked about."""
        return self._nearest([self._query(positive, negative)], topn)[0]

    def most_similar_batch(
        self, queries: Iterable[Term | Sequence[Term]], topn: int = 10
    ) -> list[list[tuple[str, float]]]:
        """`most_similar` for each of the queries, in one scan of the table."""
        if isinstance(queries, str):
            raise InputTypeError(f"most_similar_batch takes a list, as in [{queries!r}]")
        return self._nearest([self._query(positive, ()) for positive in queries], topn)

    def _query(self, positive: Any, negative: Any) -> tuple[Floats, list[int]]:
        total, rows = np.zeros(self.dim, np.float32), []
        terms = [(term, 1) for term in _terms(positive)] + [(term, -1) for term in _terms(negative)]
        if not terms:
            raise InputError("most_similar needs at least one key or vector")
        for term, sign in terms:
            if not isinstance(term, np.ndarray):
                rows.append(self.index(term))
                total += sign * unit(self.rows(rows[-1]))
            elif term.shape == total.shape and np.isfinite(term).all():
                total += sign * term  # as in gensim, a vector keeps its length
            else:
                raise InputError(f"a query vector is {self.dim} finite numbers, not {term.shape}")
        return total, rows

    def _nearest(
        self, queries: list[tuple[Floats, list[int]]], topn: int
    ) -> list[list[tuple[str, float]]]:
        vocabulary, vectors = self._open.vocabulary, np.array([vector for vector, _ in queries])
        found = self._searcher.nearest(
            vectors, checked("topn", topn), [rows for _, rows in queries]
        )
        return [[(vocabulary.key(row), cosine) for row, cosine in best] for best in found]

    def evaluate(self, path: PathLike, *, limit: int = evaluation.LIMIT) -> dict[str, Any]:
        """Score a similarity or analogy file on the first `limit` rows, ignoring case."""
        limit = checked("limit", limit)
        return evaluation.evaluate(self._open, self._searcher, os.fspath(path), limit)

    def pairs(
        self,
        corpus: Any,
        batch_size: int = 1024,
        *,
        shuffle: int = 1 << 18,
        shrink_windows: bool = True,
        prefetch: int = 0,
        **options: Any,
    ) -> Batches:
        """Batches of (centres, contexts, negatives) as int64 rows, sampled as in training.

        `shuffle` is the pairs that the shuffle buffer holds. `options` override the model's
        window, negative, sample, ns_exponent, seed, and those that say how to read a corpus.
        """
        from oocw2v.batches import passes  # brings in the compiler

        text = passes.Text(self._open, corpus, options, passes.READING + passes.SAMPLING)
        sizes = checked("batch_size", batch_size), _buffer(shuffle, 1 << 18)
        one_pass = passes.Pairs(text, *sizes, shrink_windows)
        return Batches(one_pass, checked("prefetch", prefetch), repeatable=text.repeatable)

    def sequences(
        self,
        corpus: Any,
        batch_size: int = 32,
        *,
        labels: Iterable[Any] | None = None,
        unknown: str = "skip",
        max_length: int | None = None,
        shuffle: int = 0,
        bucket: bool = False,
        prefetch: int = 0,
        **options: Any,
    ) -> Batches:
        """Batches of (vectors, lengths), and labels if given, padded with zeros to the longest.

        Unknown keys are left out, or with `unknown="zero"` become zeros. `shuffle` is the texts
        that the shuffle buffer holds, and `bucket` puts those of like length together. `options`
        are seed and those that say how to read a corpus.
        """
        from oocw2v.batches import passes

        text = passes.Text(self._open, corpus, options, passes.READING)
        one_pass = passes.Sequences(
            text,
            checked("batch_size", batch_size),
            _buffer(shuffle, 10_000),
            bucket,
            max_length if max_length is None else checked("max_length", max_length),
            checked("unknown", unknown) == "zero",
            labels,
        )
        return Batches(one_pass, checked("prefetch", prefetch), repeatable=text.repeatable)

    def export(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        limit: int | None = None,
        keys: Iterable[str] | None = None,
        dtype: str = "float32",
        escape: bool = False,
    ) -> list[str]:
        """Write the vectors, or those of `keys` in that order. Returns the missing keys."""
        if isinstance(keys, str):
            raise InputTypeError(f"keys takes a list, as in keys=[{keys!r}]")
        model, missing = self._open, list[str]()
        rows = None if keys is None else lookup.distinct_rows(model, keys, missing)
        limit = limit if limit is None else checked("limit", limit)
        exporting.export(
            model,
            Path(path).expanduser(),
            format,
            rows,
            limit,
            getattr(dtype, "__name__", str(dtype)),
            escape,
        )
        return missing

    def update(self, corpus: Any, **options: Any) -> "Model":
        """Grow the vocabulary and train on new data; this object then shows the result."""
        with starting.job(self._store, {"memory": self._memory} | options) as job:
            job.update(corpus, options)
        self._show(Snapshot(self._store))
        return self


def _buffer(shuffle: int, usual: int) -> int:
    return usual * shuffle if isinstance(shuffle, bool) else int(checked("shuffle", shuffle))


def _terms(given: Any) -> list[Any]:
    if given is None:
        return []
    single = not isinstance(given, Iterable) or isinstance(given, str | bytes)
    vector = isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind == "f"
    return [given] if single or vector else list(given)


def open(path: PathLike, *, memory: str | int | None = None) -> Model:
    """Open a model, reading none of its vectors yet."""
    return Model(path, memory=memory)


def train(path: PathLike, corpus: Any, *, overwrite: bool = False, **options: Any) -> Model:
    """Train a model in the directory `path`, or carry on with that same run.

    `corpus` is a path, a list of paths or an iterable of token lists. The options are those of
    `oocw2v train`, with underscores, and `progress=True` shows progress on standard error.
    """
    with starting.job(Store(path), options) as job:
        job.train(corpus, options, overwrite=overwrite)
    return Model(path, memory=options.get("memory"))
