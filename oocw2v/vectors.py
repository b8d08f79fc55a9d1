"""Look-ups, searches and exports: what can be asked of any table of vectors that has keys."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oocw2v import neighbours
from oocw2v.base import system
from oocw2v.base.arrays import Floats
from oocw2v.base.budget import Budget
from oocw2v.base.values import choice
from oocw2v.errors import InputTypeError, SettingsError
from oocw2v.formats import exporting
from oocw2v.options import checked
from oocw2v.query import keylists, lookup, similar
from oocw2v.query.lookup import Key
from oocw2v.query.narrowing import Among, Narrowing
from oocw2v.query.search import Searcher
from oocw2v.query.similar import Term
from oocw2v.store.snapshot import Snapshot

PathLike = str | os.PathLike[str]
_SINGLE = (str, int, np.integer, bytes)  # asking whether it is iterable takes as long as a look-up


class Vectors:
    """Vectors on disk, by key or by row. An integer stands for the key that spells it."""

    _memory: str | int | None = None  # the budget, as the user gave it

    @property
    def _searcher(self) -> Searcher:
        """A subclass says here which generation it shows."""
        raise NotImplementedError

    @property
    def _open(self) -> Snapshot:
        return self._searcher.model

    @property
    def dim(self) -> int:
        """The number of floats in a vector."""
        return self._open.vectors.width

    def __len__(self) -> int:
        """The number of keys that have a vector."""
        return len(self._open.vectors)

    def __iter__(self) -> Iterator[str]:
        """The keys, in row order."""
        for keys in self._open.vocabulary.batches():
            yield from keys

    def __contains__(self, key: object) -> bool:
        """Whether the key is in the vocabulary."""
        return self._searcher.holder.find(key) >= 0

    def __getitem__(self, key: Key | Iterable[Key]) -> Floats:
        """The key's vector, or for a list of keys a matrix.

        An unknown key is a KeyError, unless the model has subwords to make its vector from.
        """
        holder = self._searcher.holder
        if isinstance(key, _SINGLE) or not isinstance(key, Iterable):
            return holder.vector(key).copy()
        vectors, _ = holder.vectors(list(key), required=True)
        return vectors

    @overload
    def index(self, key: Key) -> int: ...  # type: ignore[overload-overlap]

    @overload
    def index(self, key: Iterable[Key]) -> NDArray[np.int64]: ...

    def index(self, key: Key | Iterable[Key]) -> int | NDArray[np.int64]:
        """The key's row, which no update changes; for a list of keys, an array of rows."""
        holder = self._searcher.holder
        if isinstance(key, _SINGLE) or not isinstance(key, Iterable):
            return holder.row_of(key)
        return np.fromiter(map(holder.row_of, key), np.int64)

    def key(self, row: int) -> str:
        """The key of a row."""
        if np.ndim(row):
            raise InputTypeError("key takes one row number")
        return self._searcher.holder.key(self._open.vectors.checked_rows(row).item())

    def count(self, key: Key) -> int:
        """How often a key that has a vector was seen."""
        row = self._searcher.holder.row_of(key)
        return int(self._open.vocabulary.counts.read(row, row + 1)[0])

    def rows(self, rows: ArrayLike) -> Floats:
        """Vectors by row number, in the shape of `rows` plus `(dim,)`."""
        numbers = self._open.vectors.checked_rows(rows)
        return self._searcher.holder.gather(numbers.reshape(-1)).reshape(*numbers.shape, self.dim)

    def lookup(self, keys: Iterable[Key]) -> tuple[Floats, NDArray[np.bool_]]:
        """The keys' vectors, and which are in the vocabulary.

        The others' are zero, or with subwords are made from their n-grams.
        """
        _require_list(keys, "lookup")
        return self._searcher.holder.vectors(list(keys), required=False)

    def similarity(self, first: Key, second: Key) -> float:
        """The cosine of two keys' vectors; 0 if either is zero."""
        holder = self._searcher.holder
        one, other = holder.vector(first), holder.vector(second)
        lengths = math.sqrt(float(one.dot(one)) * float(other.dot(other)))
        return max(-1.0, min(1.0, float(one.dot(other)) / lengths)) if lengths else 0.0

    def most_similar(
        self,
        positive: Term | Sequence[Term] = (),
        negative: Term | Sequence[Term] = (),
        topn: int = 10,
        *,
        among: Among | None = None,
        limit: int | None = None,
        min_count: int | None = None,
        exact: bool = False,
    ) -> list[tuple[str, float]]:
        """(key, cosine) nearest the sum of the unit vectors, leaving out the keys asked about.

        Answers come only from `among` (a list of keys, or the `Path` of one), from the first
        `limit` rows, and from keys seen `min_count` times. `exact` does without the index.
        """
        narrowing = Narrowing(among, limit, min_count, exact)
        return list(self._nearest(positive, negative, topn, narrowing))

    def _nearest(
        self, positive: Any, negative: Any, topn: int, narrowing: Narrowing
    ) -> Iterator[tuple[str, float]]:
        """The same one at a time, for a command that must print more than it may hold."""
        query = self._query(positive, negative)
        return similar.nearest(self._searcher, query, checked("topn", topn), narrowing)

    def _query(self, positive: Any, negative: Any, *, skip: bool = False) -> similar.Query:
        return similar.query(self._searcher.holder, positive, negative, skip=skip)

    def most_similar_batch(
        self,
        queries: Iterable[Term | Sequence[Term]],
        topn: int = 10,
        *,
        unknown: Literal["error", "skip"] = "error",
        among: Among | None = None,
        limit: int | None = None,
        min_count: int | None = None,
        exact: bool = False,
    ) -> list[list[tuple[str, float]]]:
        """`most_similar` for each of the queries, in at most one scan of the table.

        With `unknown="skip"`, unknown keys are passed over, and a query that is left with nothing
        to search for gets an empty list.
        """
        _require_list(queries, "most_similar_batch")
        skip = choice("error", "skip").parse(unknown, "unknown") == "skip"
        asked = [self._query(terms, (), skip=skip) for terms in queries]
        narrowing = Narrowing(among, limit, min_count, exact)
        return similar.nearest_to_each(self._searcher, asked, checked("topn", topn), narrowing)

    def neighbours(
        self,
        out: PathLike,
        top: int = 10,
        *,
        predict: bool = False,
        among: Among | None = None,
        limit: int | None = None,
        min_count: int | None = None,
        exact: bool = False,
        recall: float | None = None,
        format: str | None = None,
        memory: str | int | None = None,
        max_time: str | float | None = None,
        progress: bool = False,
    ) -> dict[str, Any]:
        """Write each key's `top` nearest keys, or those of `predict`. Called again, it resumes.

        `format` is tsv or parquet, and by default the extension. `limit` and `min_count` narrow
        the keys and their neighbours; `among` only the neighbours. A large model's lists aim at a
        `recall` of 0.97 unless `exact`. Returns the `keys`, the `lines` and the `recall` measured.
        """
        narrowing = Narrowing(among, limit, min_count, exact)
        request = neighbours.Request(Path(out).expanduser(), top, predict, recall, format)
        memory = self._memory if memory is None else memory
        options = {"memory": memory, "max_time": max_time, "progress": progress}
        return neighbours.write(self._searcher, request, narrowing, options)

    def export(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        limit: int | None = None,
        keys: Iterable[Key] | os.PathLike[str] | None = None,
        dtype: str = "float32",
        escape: bool = False,
        unit: bool = False,
        table: str | None = None,
    ) -> list[str]:
        """Write the vectors, or those of `keys` in that order. Returns the missing keys.

        `format` is txt, vec, bin, glove, npy, h5, safetensors, projector, parquet or fasttext, and
        by default the path's extension. `keys` is a list, or the `Path` of a file with one key to
        a line. `escape` writes a character that the format cannot hold as %20 and so on. `unit`
        scales each vector to length 1. `table="output"` writes the vectors of keys as contexts.
        """
        model = self._open
        missing: list[str] = []
        rows = None
        target = Path(path).expanduser()
        if keys is not None:
            rows = lookup.distinct_rows(model, self._keys_for(target, keys), missing)
        if limit is not None:
            limit = checked("limit", limit)
        dtype = getattr(dtype, "__name__", str(dtype))  # np.float16 will do too
        if table is not None:
            table = choice("input", "output").parse(table, "--table")
        request = exporting.Request(format, limit, dtype, escape, table, is_unit=bool(unit))
        exporting.export(model, target, rows, request, Budget(self._memory))
        return missing

    def _keys_for(self, target: Path, keys: Iterable[Key] | os.PathLike[str]) -> Iterable[Key]:
        """The keys that a caller lists, to be written to `target`."""
        if not isinstance(keys, os.PathLike):
            _require_list(keys, "keys")
            return keys
        listed = Path(keys).expanduser()
        if target.is_file() and system.is_same(target, listed):
            raise SettingsError(f"{target} is the list of keys; name another file to write")
        return keylists.keys_in(str(listed), self._open, self._searcher.spare_bytes)


def _require_list(given: Any, name: str) -> None:
    """A string would be taken letter by letter."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputTypeError(f"{name} takes a list, as in [{given!r}]")
