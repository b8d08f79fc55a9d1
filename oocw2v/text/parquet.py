"""Documents from one column of a Parquet file."""

from collections.abc import Iterator

from oocw2v.errors import InputError
from oocw2v.extras import require
from oocw2v.text import containers, fields
from oocw2v.text.fields import Document
from oocw2v.text.notes import BadRecords, Notes

ROWS_AT_ONCE = 256


def documents(member: containers.Member, wanted: str | None, notes: Notes) -> Iterator[Document]:
    parquet = require("pyarrow.parquet", "parquet", f"Reading {member.name}")
    arrow, bad = require("pyarrow", "parquet", ""), BadRecords(member.name, notes, "row")
    with containers.seekable(member) as raw:
        try:
            file = parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False)
            samples = {name: list[object]() for name in file.schema_arrow.names}
            if not wanted and not fields.matching(None, samples) and file.metadata.num_rows:
                samples = next(file.iter_batches(20, use_threads=False)).to_pydict()
            field = fields.choose(member.name, wanted, samples)
            notes.add(f"files read by their field {field!r}", member.name, not wanted)
            batches = file.iter_batches(ROWS_AT_ONCE, columns=[field], use_threads=False)
            values = (value for batch in batches for value in batch.column(0).to_pylist())
            for number, value in enumerate(values, 1):
                try:
                    found = fields.documents_in(value.decode() if type(value) is bytes else value)
                except ValueError as error:
                    bad.add(number, str(error))
                else:
                    bad.good += 1
                    yield from found
        except (arrow.ArrowException, OSError, UnicodeError) as error:
            raise InputError(
                f"{member.name} is cut short or damaged ({str(error).strip()}); fetch it again"
            ) from None
    bad.check()
