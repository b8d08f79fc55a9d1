"""Documents from one column of a Parquet file."""

from collections.abc import Iterator
from typing import Any

from oocw2v.base.extras import require
from oocw2v.errors import InputError
from oocw2v.options import Settings
from oocw2v.sources import containers, fields
from oocw2v.sources.notes import BadRecords, Notes
from oocw2v.sources.records import Record

BYTES_AT_ONCE = 1 << 20


def _records(file: Any, wanted: str | None) -> Iterator[Any]:
    columns = fields.matching(wanted, names := file.schema_arrow.names)
    columns = columns or [name for name in names if wanted and wanted.startswith(f"{name}.")]
    for group in range(file.metadata.num_row_groups):
        facts = file.metadata.row_group(group)
        rows = min(256, 1 + BYTES_AT_ONCE * facts.num_rows // max(1, facts.total_byte_size))
        for batch in file.iter_batches(
            rows, [group], columns if wanted and columns else None, use_threads=False
        ):
            yield from batch.to_pylist()


def documents(member: containers.Member, settings: Settings, notes: Notes) -> Iterator[Record]:
    parquet = require("pyarrow.parquet", "parquet", f"Reading {member.name}")
    arrow, bad = require("pyarrow", "parquet", ""), BadRecords(member.name, notes, "row")
    with containers.seekable(member) as raw:
        try:
            file = parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
            records = enumerate(_records(file, settings.field), 1)
            yield from fields.documents(member.name, records, settings, bad, notes)
        except (arrow.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{member.name} is cut short or damaged ({str(error).strip()}); fetch it again"
            ) from None
