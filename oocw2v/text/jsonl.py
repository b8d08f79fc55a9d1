"""Documents from JSON Lines, from one large JSON array, or from indented objects in a row."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from oocw2v.errors import InputError
from oocw2v.text import decoding, fields
from oocw2v.text.fields import Document
from oocw2v.text.notes import BadRecords, Notes

MOST_VALUES = 500_000  # in a record; parsed, each takes some 60 bytes
_TOO_LARGE = f"the record is over {decoding.LONGEST_RECORD >> 20} MiB or {MOST_VALUES:,} values"
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"[\s,\]]*")

Records = Iterator[tuple[int, Any]]  # each after its line number


def looks_like(head: bytes) -> bool:
    return bool(re.match(rb'\s*((\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*,\s*")', head))


def is_in_lines(head: bytes, suffix: str) -> bool:
    """As opposed to one array, or objects that each take several lines."""
    lines = [line for line in head.splitlines() if line.strip()][:5]
    if not lines or lines[0].strip() in (b"[", b"{") or re.match(rb"\s*\[\s*\{", lines[0]):
        return False
    if suffix in (".jsonl", ".ndjson") or any(line[:1] in b"[{" for line in lines[1:]):
        return not lines[0].rstrip().endswith(b",") or not lines[0].startswith(b"[")
    return False


def documents(
    name: str, blocks: Iterator[bytes], in_lines: bool, wanted: str | None, notes: Notes
) -> Iterator[Document]:
    bad = BadRecords(name, notes)
    records = _lines(blocks, bad) if in_lines else _values(name, blocks)
    first, size = [], 0
    for number, record in records:
        first.append((number, record))
        if len(first) >= 100 or (size := size + len(repr(record))) > 1 << 20:
            break
    samples: dict[str, list[Any]] = {}
    for _, record in first:
        for key, value in fields.flattened(record).items() if isinstance(record, dict) else ():
            samples.setdefault(key, []).append(value)
    field = fields.choose(name, wanted, samples) if samples else wanted or "text"
    if samples and not wanted:
        notes.add(f"files read by their field {field!r}", name)
    for number, record in itertools.chain(first, records):
        try:
            found = fields.documents_in(_picked(record, field))
        except ValueError as error:
            bad.add(number, str(error))
        else:
            bad.good += 1
            yield from found
    bad.check()


def _picked(record: Any, field: str) -> Any:
    if not isinstance(record, dict):
        return record
    if field not in record and field not in (record := fields.flattened(record)):
        raise ValueError(f"the record has no field {field!r}")
    return record[field]


def _is_too_large(text: str) -> bool:
    return len(text) > MOST_VALUES and sum(map(text.count, ",[{")) > MOST_VALUES


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the record is nested too deeply"
    return f"not valid JSON ({getattr(error, 'msg', error)})"


def _lines(blocks: Iterator[bytes], bad: BadRecords) -> Records:
    for number, line in enumerate(decoding.lines_of(blocks), 1):
        if line is None or _is_too_large(text := line.decode()):
            bad.add(number, _TOO_LARGE)
        elif text := text.strip().rstrip(","):
            try:
                record = _DECODER.decode(text)
            except (ValueError, RecursionError) as error:
                bad.add(number, _problem(error))
            else:
                yield number, record


def _values(name: str, blocks: Iterator[bytes]) -> Records:
    """After a fault there is no telling where the next record begins, so a fault is an error."""
    text, at, line, in_array = "", 0, 1, None
    for block in itertools.chain(blocks, [None]):
        text, at = text[at:] + (block or b"").decode(), 0
        if in_array is None and text.strip():
            in_array = text.lstrip().startswith("[")
            at = text.index("[") + 1 if in_array else 0
        while (gap := _BETWEEN.match(text, at)) and gap.end() < len(text):
            line, at = line + text.count("\n", at, gap.end()), gap.end()
            try:
                record, end = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                large = len(text) - at > decoding.LONGEST_RECORD or _is_too_large(text[at:])
                if block is not None and not large:
                    break  # its end has not been read yet
                problem = f"{_TOO_LARGE}, or is broken" if large else _problem(error)
                raise InputError(
                    f"{name}, line {line}: {problem}; "
                    "mend it, or save the file as JSON Lines, one record to a line"
                ) from None
            yield line, record
            line, at = line + text.count("\n", at, end), end
    if in_array and not text.rstrip().endswith("]"):
        raise InputError(f"{name} is cut short: its array does not end; fetch or copy it again")
