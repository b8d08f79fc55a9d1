"""Documents from one column of a Parquet file."""

import itertools
import re
from collections.abc import Iterator
from typing import IO, Any

from oocw2v.base.extras import require
from oocw2v.errors import Error
from oocw2v.options import Settings
from oocw2v.sources import choosing, containers, fields, limits, naming, pages
from oocw2v.sources.fields import Entry, Field
from oocw2v.sources.notes import BadRecords, Notes
from oocw2v.sources.records import Record

_WRAPPERS = re.compile(r"\.(list|bag)\.[^.]+|\.array(?=\.|$)|\.(key_value|map)\.(key|value)\b.*")
_READABLE = {
    *itertools.product(["BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY"], ["NONE", "STRING", "ENUM", "JSON"]),
    *itertools.product(["INT32", "INT64"], ["NONE", "INT", "UNKNOWN"]),
}


def documents(
    member: containers.Member, settings: Settings, notes: Notes
) -> tuple[str, Iterator[Record]]:
    """The field that is read, and its documents."""
    parts = _read(member, settings, BadRecords(member.name, notes, "row"))
    return next(parts), parts


def _read(member: containers.Member, settings: Settings, bad: BadRecords) -> Iterator[Any]:
    """The field's name, and then the records, while the file stays open."""
    parquet = require("pyarrow.parquet", "parquet", f"Reading {member.name}")
    with containers.seekable(member) as raw:
        try:
            file = _File(
                member, raw, parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
            )
            field, columns = file.choose(settings)
            yield field.name
            yield from fields.documents(file.entries(*columns), field, bad, sparse=True)
        except Error:
            raise
        except (require("pyarrow", "parquet", "").ArrowException, OSError, ValueError) as error:
            raise limits.damaged(member.name, error) from None


class _File:
    def __init__(self, member: containers.Member, raw: IO[bytes], file: Any) -> None:
        self._member, self._raw, self._file = member, raw, file
        self._columns: dict[str, list[int]] = {}  # a map has two leaves, for keys and values
        for number, leaf in enumerate(file.schema):
            self._columns.setdefault(_WRAPPERS.sub("", leaf.path), []).append(number)

    def choose(self, settings: Settings) -> tuple[Field, list[str]]:
        """The field and the columns to read. They are tried one by one, if they matter."""
        wanted = settings.field or ""
        named = [each for each in self._columns if _is_inside(wanted.casefold(), each.casefold())]
        evidence, homes = {}, {}
        for column in named or self._columns:
            is_likely = bool(named or choosing.matching(None, [column]))
            samples = self._sample(column, is_likely, wanted)
            is_map = len(self._columns[column]) > 1
            if named and is_map and not choosing.matching(wanted, samples):
                samples[wanted] = []  # later rows may have that key
            for name, values in samples.items():
                evidence[name], homes[name] = choosing.weigh(values), column
        name = choosing.choose(self._member.name, settings, evidence, whole=True)
        id_name = naming.id_field(self._member.name, settings, self._columns)
        columns = [homes[name], id_name] if id_name else [homes[name]]
        return Field.of(name, evidence[name], settings, id_name), columns

    def _sample(self, column: str, is_likely: bool, wanted: str | None) -> dict[str, list[Any]]:
        """A likely column is searched until it has values; one of large images is passed over."""
        leaf = self._file.schema.column(self._columns[column][-1])
        if (leaf.physical_type, leaf.logical_type.type) not in _READABLE:
            return {column: [0.0]}  # dates and the like, which are never converted
        values = (entry.value for entry in self.entries(column))
        if is_likely:
            values = (value for value in values if not _is_empty(value))
        try:
            few = map(_shortened, itertools.islice(values, fields.SAMPLE_RECORDS))
            samples = fields.samples_of(few, wanted)
        except pages.TooLarge:
            if is_likely or leaf.logical_type.type == "STRING":
                raise
            samples = {}
        inside = [name for name in samples if _is_inside(name, column)]
        return {name: samples[name] for name in inside} or {column: []}

    def entries(self, *columns: str) -> Iterator[Entry]:
        """Each row, with nothing but these columns."""
        leaves = sorted({leaf for column in columns for leaf in self._columns[column]})
        numbers = itertools.count(1)
        paths = [self._file.schema.column(leaf).path for leaf in leaves]
        for group in range(self._file.num_row_groups):
            facts = self._file.metadata.row_group(group)
            rows = pages.rows_at_once(self._member, self._raw, facts, leaves)
            for batch in self._file.iter_batches(rows, [group], paths, use_threads=False):
                for value in _values(batch):
                    yield Entry(next(numbers), value)


def _values(batch: Any) -> list[Any]:
    try:
        return list(batch.to_pylist(maps_as_pydicts="lossy"))
    except (ValueError, OverflowError):  # a string that is not UTF-8 spoils only its own row
        if len(batch) == 1:
            return [b"\xff"]
        return [value for row in range(len(batch)) for value in _values(batch.slice(row, 1))]


def _is_inside(name: str, column: str) -> bool:
    return f"{name}.".startswith(f"{column}.")


def _is_empty(record: Any) -> bool:
    return all(choosing.is_blank(value) for _, value in fields.leaves(record))


def _shortened(value: Any) -> Any:
    """Enough to judge a value by."""
    if isinstance(value, dict):
        return {name: _shortened(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_shortened(item) for item in value[:300]]
    return value[:2000] if isinstance(value, str | bytes) else value
