"""`KeyedVectors` from and to word2vec's formats, by the library's readers."""

import contextlib
import itertools
import os
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from oocw2v.base.arrays import Array, spans
from oocw2v.base.budget import LEAST_TO_TRAIN, Budget
from oocw2v.base.progress import Progress
from oocw2v.errors import InputError, SettingsError
from oocw2v.formats import decimals, reading
from oocw2v.formats.binary import Binary
from oocw2v.formats.reading import VectorFile
from oocw2v.formats.rows import Reader, Row
from oocw2v.gensim import utils
from oocw2v.gensim.archive import FACTS
from oocw2v.gensim.keyed import Keyed
from oocw2v.gensim.rows import FLOATS_AT_ONCE, Rows
from oocw2v.gensim.shown import most_in_memory
from oocw2v.model import Model
from oocw2v.options import checked
from oocw2v.query.holding import BYTES_PER_KEY
from oocw2v.store.directory import Store
from oocw2v.store.journal import Control
from oocw2v.store.temporary import ModelFolder


class VectorFiles(Keyed):
    @classmethod
    def load_word2vec_format(
        cls,
        fname: Any,
        fvocab: Any = None,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
        limit: int | None = None,
        datatype: DTypeLike = np.float32,
        no_header: bool = False,
        *,
        memory: str | int | None = None,
    ) -> Self:
        """The first `limit` vectors of a file, with the counts in `fvocab`.

        Those of a large file go to a temporary folder, and are read within `memory`.
        """
        if binary and no_header:
            raise NotImplementedError("only a text file can do without its header")
        budget, limit = Budget(memory), checked("limit", limit) if limit else None
        budget.require(LEAST_TO_TRAIN, "to import")
        format = "bin" if binary else None
        if no_header:
            format = "glove"
        with _opened(fname, format, encoding, unicode_errors, budget.total) as file:
            loaded = cls(file.dim, dtype=datatype)
            loaded._read(file, limit, budget)
        if fvocab is not None:
            loaded._read_counts(fvocab, encoding, unicode_errors)
        return loaded

    def _read(self, file: VectorFile, limit: int | None, budget: Budget) -> None:
        dtype, rows = self.vectors.dtype, file.rows(limit)
        most = most_in_memory(budget.total // 8) // (4 * file.dim + 2 * BYTES_PER_KEY)
        if file.promised is None or min(file.promised, limit or file.promised) <= most:
            self._add_rows(itertools.islice(rows, most))
        following = next(rows, None)
        if following is None:
            self.expandos["count"] = np.arange(len(self), 0, -1)
            return
        from oocw2v.formats.importing import import_opened  # brings in the compiler

        held = (Row("", key.encode(), self[key]) for key in self.index_to_key)
        whole = _Checked(file, itertools.chain(held, [following], rows), dtype)
        folder = ModelFolder()
        store, opened = Store(folder.path), contextlib.nullcontext(whole)
        import_opened(store, opened, Control(), tokenizer="whitespace", memory=budget.total)
        self._show(Model(folder.path, memory=budget.total), folder)
        if dtype != np.float32:
            self.vectors = Rows(self._stored.table, self._stored, dtype)

    def _add_rows(self, rows: Iterable[Row]) -> None:
        places, values, repeats = self.key_to_index, bytearray(), 0
        for _, spelt, vector in rows:
            key = spelt.decode()
            if key in places:
                repeats += 1
                continue
            places[key] = len(places)
            values += vector.tobytes()
        self.index_to_key = list(places)
        if repeats:
            Progress().warn(f"{repeats:,} repeated keys; each keeps its first vector")
        vectors = np.frombuffer(values, np.float32).reshape(-1, self.vector_size)
        self.vectors, self.next_index = vectors.astype(self.vectors.dtype, copy=False), len(self)

    def _read_counts(self, path: Any, encoding: str, errors: str) -> None:
        counts = self.expandos["count"] = np.zeros(len(self), np.int64)
        for number, line in enumerate(utils.text_lines(path, encoding, errors), 1):
            found = re.fullmatch(r"(.*\S)\s+(\d+)", line.strip())
            if not found and line.strip():
                raise InputError(f"{path}, line {number}: expected a key and its count")
            if found and found[1] in self.key_to_index:
                counts[self.key_to_index[found[1]]] = int(found[2])

    def intersect_word2vec_format(
        self,
        fname: Any,
        lockf: float = 0.0,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
    ) -> None:
        """Take a file's vectors for the keys that are here, and set their `vectors_lockf`."""
        locks = np.resize(np.asarray(getattr(self, "vectors_lockf", 1), np.float32), len(self))
        format = "bin" if binary else None
        with _opened(fname, format, encoding, unicode_errors, None) as file:
            if file.dim != self.vector_size:
                raise InputError(f"{fname} has vectors of size {file.dim}, not {self.vector_size}")
            for _, key, vector in file.rows(None):
                row = self.key_to_index.get(key.decode())
                if row is not None:
                    self.vectors[row], locks[row], self.norms = vector, lockf, None
        self.vectors_lockf = locks

    def save_word2vec_format(
        self,
        fname: Any,
        fvocab: Any = None,
        binary: bool = False,
        total_vec: int | None = None,
        write_header: bool = True,
        prefix: str = "",
        append: bool = False,
        sort_attr: str = "count",
    ) -> None:
        """Write the vectors, highest `sort_attr` first, and that attribute's values to `fvocab`.

        `total_vec` is the count for the header, if more are to be appended.
        """
        ranks = self.expandos.get(sort_attr)
        if ranks is None and fvocab is not None:
            raise SettingsError(f"the keys have no attribute {sort_attr!r} to write to fvocab")
        with utils.writing(fname, append) as file:
            if write_header:
                count = len(self) if total_vec is None else total_vec
                file.write(f"{count} {self.vectors.shape[1]}\n".encode())
            for rows, keys in self._in_order(ranks, prefix):
                _write_rows(file, keys, np.asarray(self.vectors[rows]), binary)
        if ranks is not None and fvocab is not None:
            with utils.writing(fvocab, append) as file:
                for rows, keys in self._in_order(ranks, prefix):
                    lines = (f"{key} {rank}\n" for key, rank in zip(keys, ranks[rows], strict=True))
                    file.write("".join(lines).encode())

    def _in_order(self, ranks: Array | None, prefix: str) -> Iterator[tuple[Any, list[str]]]:
        """Batches of rows, with their keys as they are to be written."""
        batches = spans(len(self), FLOATS_AT_ONCE // (8 + self.vectors.shape[1]))
        are_numbered = self.index_to_key[:1] == [0]  # as documents may be, which keep their order
        if ranks is None or are_numbered or (ranks[:-1] >= ranks[1:]).all():
            for start, end in batches:
                yield slice(start, end), [f"{prefix}{key}" for key in self.index_to_key[start:end]]
            return
        # Sorted from the back and then turned round, equal ranks keep their order.
        order = len(self) - 1 - np.argsort(ranks[::-1], kind="stable")[::-1]
        for start, end in batches:
            rows = order[start:end]
            yield rows, [f"{prefix}{self.index_to_key[row]}" for row in rows.tolist()]


def _write_rows(file: IO[bytes], keys: list[str], vectors: Array, binary: bool) -> None:
    if re.search("[ \n]", "".join(keys)):
        warnings.warn(
            "some keys hold a space or a line feed, so other programs will not read this file; "
            "use save(), or put _ in their place",
            stacklevel=3,
        )
    if binary:
        values: Iterable[Any] = (b" " + vector.tobytes() for vector in vectors.astype("<f4"))
    else:
        values = (b"%s\n" % line for line in decimals.lines(vectors))
    file.write(b"".join(key.encode() + row for key, row in zip(keys, values, strict=True)))


class _Checked(VectorFile):
    """A file's rows, which have been checked and limited already, rounded to a `dtype`."""

    def __init__(self, file: VectorFile, rows: Iterator[Row], dtype: np.dtype[Any]) -> None:
        self.name, self.dim, self.promised = file.name, file.dim, file.promised
        self._rows, self._dtype = rows, dtype

    def rows(self, limit: int | None) -> Iterator[Row]:
        if self._dtype == np.float32:
            return self._rows
        return (
            row._replace(vector=row.vector.astype(self._dtype).astype(np.float32))
            for row in self._rows
        )


class _Recoded:
    """A reader's keys in UTF-8. As in gensim, the header says where the rows end."""

    def __init__(self, file: VectorFile, encoding: str, errors: str) -> None:
        self._name, self._encoding, self._errors = file.name, encoding, errors
        self._reader: Reader = file.reader
        self.dim, self.promised = file.dim, file.promised

    def rows(self) -> Iterator[Row]:
        rows = self._reader.rows()
        for row in itertools.islice(rows, self.promised):
            try:
                key = row.key.decode(self._encoding, self._errors).encode()
            except UnicodeDecodeError as error:
                error.reason += f", in {self._name}, {row.where}; set encoding or unicode_errors"
                raise
            yield row if key == row.key else row._replace(key=key)
        if next(rows, None):
            Progress().warn(f"{self._name} has more rows than its header says; they are left out")


@contextlib.contextmanager
def _opened(
    source: Any, format: str | None, encoding: str, errors: str, memory: int | None
) -> Iterator[VectorFile]:
    """Without a `format`, the file should be text with a header."""
    warn = Progress().warn
    with _path_of(source) as path, reading.opened(path, format, memory, warn) as file:
        if not isinstance(file, VectorFile):
            raise InputError(f"{source} is a fastText model; open it with load_facebook_vectors")
        if isinstance(file.reader, Binary) and format != "bin":
            raise InputError(f"{file.name} is in the binary format; pass binary=True")
        yield VectorFile(file.name, _Recoded(file, encoding, errors), warn)


@contextlib.contextmanager
def _path_of(source: Any) -> Iterator[str]:
    """The library's readers take a path, so an open file is copied."""
    if hasattr(source, "read"):
        with tempfile.TemporaryDirectory(prefix="oocw2v-") as folder:
            with Path(folder, "vectors").open("wb") as copy:
                while part := source.read(1 << 20):
                    copy.write(part.encode() if isinstance(part, str) else part)
            yield copy.name
        return
    path = os.path.expanduser(source)  # noqa: PTH111  a Path would spoil a URL
    if os.path.isfile(path):  # noqa: PTH113
        with Path(path).open("rb") as file:
            if file.read(len(FACTS)) == FACTS.encode():
                raise InputError(f"{path} was written by save(); open it with load()")
    yield path
