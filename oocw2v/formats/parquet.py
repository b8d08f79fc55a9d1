"""Vectors in Parquet. We write the columns `key` and `vector`, and read what others save too."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.budget import LEAST_FOR_PARQUET, Budget
from oocw2v.base.extras import require
from oocw2v.base.units import MIB
from oocw2v.errors import Error, InputError
from oocw2v.formats.output import created
from oocw2v.formats.rows import Row, checked_dim
from oocw2v.formats.selection import Selection
from oocw2v.formats.word2vec import spelt
from oocw2v.sources import limits, pages
from oocw2v.sources.containers import Member

LEAST_TO_WRITE = 256 * MIB
GROUP_BYTES = 16 * MIB  # of vectors in a row group
MARK = "oocw2v-export"  # in the footer, with the number of rows
_KEY_NAMES = ("key", "word", "token", "id")
_INDEX = re.compile(r"__index_level_\d+__")  # what pandas calls an index that has no name


def write(path: Path, selection: Selection, escape: bool) -> None:
    selection.budget.require(LEAST_TO_WRITE, "to write Parquet")
    parquet = require("pyarrow.parquet", "parquet", f"Writing {path}")
    arrow = require("pyarrow", "parquet", "")
    vector = arrow.list_(arrow.from_numpy_dtype(selection.dtype), selection.dim)
    schema = arrow.schema({"key": arrow.string(), "vector": vector})
    # Floats do not shrink, and their statistics help nobody.
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": ["key"]}
    with created(path) as file, parquet.ParquetWriter(file, schema, **plain) as writer:
        group, size = [], 0
        for keys, vectors in selection.batches():
            lists = arrow.FixedSizeListArray.from_arrays(vectors.reshape(-1), selection.dim)
            group.append(arrow.record_batch([spelt(keys, "\0", escape), lists], schema=schema))
            size += group[-1].nbytes
            if size >= GROUP_BYTES:
                writer.write_table(arrow.Table.from_batches(group))
                group, size = [], 0
        writer.write_table(arrow.Table.from_batches(group, schema))
        writer.add_key_value_metadata({MARK: f"{selection.count} rows"})


def exported_rows(path: Path) -> int | None:
    """The rows of a Parquet file, if we wrote it. This reads only its last bytes."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - (1 << 16)))
        found = re.search(MARK.encode() + rb"(?s:..)(\d+) rows", file.read())
        return int(found[1]) if found else None
    return None


class Reader:
    """The vectors are a column of lists, or else all the columns of floats."""

    def __init__(self, member: Member, raw: IO[bytes]) -> None:
        Budget(f"{member.room.budget // MIB}M").require(LEAST_FOR_PARQUET, "to read Parquet")
        self._member, self._raw = member, raw
        parquet = require("pyarrow.parquet", "parquet", f"Reading {member.name}")
        self._arrow = require("pyarrow", "parquet", "")
        with self._naming_damage():
            self._file = parquet.ParquetFile(raw, buffer_size=1 << 16, pre_buffer=False)
            self.promised: int | None = self._file.metadata.num_rows
            self._values = self._value_columns()
            self._key = self._key_column()
        first = next((row for row in self._rows() if row.key), None)
        if first is None:
            raise InputError(f"{member.name} holds 0 vectors")
        self.dim = checked_dim(member.name, len(first.vector))

    def _columns(self, *kinds: str) -> list[Any]:
        """Those of these kinds, as `pyarrow.types` names them."""
        tests = [getattr(self._arrow.types, f"is_{kind}") for kind in kinds]
        return [each for each in self._file.schema_arrow if any(test(each.type) for test in tests)]

    def _value_columns(self) -> list[str]:
        types, lists = self._arrow.types, self._columns("list", "large_list", "fixed_size_list")
        for each in lists:
            if each.name.casefold() == "vector" and types.is_primitive(each.type.value_type):
                return [each.name]
        names = [each.name for each in lists if types.is_floating(each.type.value_type)]
        if len(names) > 1:
            raise self._unclear("several columns of vectors", "`vector`")
        names = names or [
            each.name
            for each in self._columns("floating", "integer")
            if types.is_floating(each.type) or each.name.isdigit()
        ]
        if not names:
            raise self._unclear(
                "no column of floats, or of plain lists of them", "`vector`, of such lists"
            )
        return names

    def _key_column(self) -> str:
        texts = self._columns("string", "large_string", "string_view", "binary", "dictionary")
        names = [each.name for each in texts]
        numbers = [each.name for each in self._columns("integer") if each.name not in self._values]
        for usual in _KEY_NAMES:
            for name in names + numbers:
                # Beside a column of text, an `id` may as well be the number of the row.
                is_doubtful = usual == "id" and names and name in numbers
                if name.casefold() == usual and not is_doubtful:
                    return str(name)
        names += [name for name in numbers if name.casefold() == "id"]
        names = names or [name for name in numbers if not _INDEX.fullmatch(name)] or numbers
        if len(names) != 1:
            problem = "several columns that may be the keys" if names else "no column of keys"
            raise self._unclear(problem, "`key`, of text or whole numbers")
        return str(names[0])

    def _unclear(self, problem: str, name: str) -> InputError:
        columns = self._file.schema_arrow.names
        shown = ", ".join(map(repr, columns[:8])) + (", ..." if len(columns) > 8 else "")
        return InputError(
            f"{self._member.name} has {problem} (among {shown}); save it with one named {name}"
        )

    def rows(self) -> Iterator[Row]:
        for row in self._rows():
            if row.key and len(row.vector) != self.dim:
                raise InputError(
                    f"{self._member.name}, {row.where}: expected {self.dim} numbers, and found "
                    f"{len(row.vector)}. Mend or remove the row"
                )
            yield row

    def _rows(self) -> Iterator[Row]:
        numbers = itertools.count(1)
        with self._naming_damage():
            for batch in self._batches():
                keys = batch.column(self._key).cast("large_string").cast("large_binary")
                for key, vector in zip(keys.to_pylist(), self._vectors(batch), strict=True):
                    yield Row(f"row {next(numbers)}", key or b"", vector)

    def _batches(self) -> Iterator[Any]:
        names = [self._key, *self._values]
        wanted = set(names)
        leaves = [
            number
            for number, leaf in enumerate(self._file.schema)
            if leaf.path in wanted or leaf.path.rsplit(".", 2)[0] in wanted
        ]
        for group in range(self._file.num_row_groups):
            facts = self._file.metadata.row_group(group)
            rows = pages.rows_at_once(self._member, self._raw, facts, leaves)
            yield from self._file.iter_batches(rows, [group], names, use_threads=False)

    def _vectors(self, batch: Any) -> list[Array]:
        """A missing value becomes NaN, and a missing list an empty one."""
        columns = [batch.column(name) for name in self._values]
        if self._arrow.types.is_primitive(columns[0].type):
            return list(np.stack([_floats(column) for column in columns], axis=1))
        [lists] = columns
        ends = np.cumsum(lists.value_lengths().fill_null(0).to_numpy())
        return np.split(_floats(lists.flatten()), ends[:-1])

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except (self._arrow.ArrowException, OSError, ValueError, KeyError) as error:
            raise limits.damaged(self._member.name, error) from None


def _floats(column: Any) -> Array:
    with np.errstate(all="ignore"):  # what overflows is refused later, with its row
        return np.asarray(column.to_numpy(zero_copy_only=False), np.float32)
