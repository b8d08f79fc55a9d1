"""Documents from JSON Lines, from one large JSON array, or from indented objects in a row."""

import itertools
import json
import re
from collections.abc import Iterator

from oocw2v.errors import InputError
from oocw2v.options import Settings
from oocw2v.sources import decoding, fields
from oocw2v.sources.fields import Records
from oocw2v.sources.notes import BadRecords, Notes
from oocw2v.sources.records import Record

MOST_VALUES = 300_000  # in a record; parsed, each takes some 60 bytes
_TOO_LARGE = f"the record is over {decoding.LONGEST_RECORD >> 20} MiB or {MOST_VALUES:,} values"
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"[\s,\]]*")


def looks_like(head: bytes) -> bool:
    """It begins like JSON, and does not go on as prose."""
    if not re.match(rb'\s*((\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*,\s*")', head):
        return False
    lines = [line.strip() for line in head.splitlines()[:20] if line.strip()]
    prose = sum(
        not re.search(rb'[][{},"]$|^[][{}",]', line) or bool(re.search(rb'[]}] +\w[^]}"]*$', line))
        for line in lines
    )
    return prose < len(lines) / 2


def is_in_lines(head: bytes, suffix: str) -> bool:
    """As opposed to one array, or objects that each take several lines."""
    lines = [line for line in head.splitlines() if line.strip()][:5]
    if not lines or lines[0].strip() in (b"[", b"{") or re.match(rb"\s*\[\s*\{", lines[0]):
        return False
    if suffix in (".jsonl", ".ndjson") or any(line[:1] in b"[{" for line in lines[1:]):
        return not lines[0].rstrip().endswith(b",") or not lines[0].startswith(b"[")
    return False


def documents(
    name: str, blocks: Iterator[bytes], in_lines: bool, settings: Settings, notes: Notes
) -> Iterator[Record]:
    bad = BadRecords(name, notes)
    records = _lines(blocks, bad) if in_lines else _values(name, blocks)
    return fields.documents(name, records, settings, bad, notes)


def _is_too_large(text: bytes) -> bool:
    return len(text) > MOST_VALUES and sum(map(text.count, b",[{")) > MOST_VALUES


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the record is nested too deeply"
    return f"not valid JSON ({getattr(error, 'msg', error)})"


def _lines(blocks: Iterator[bytes], bad: BadRecords) -> Records:
    for number, line in enumerate(decoding.lines_of(blocks), 1):
        if line is None or _is_too_large(line):
            bad.add(number, _TOO_LARGE)
        elif line := line.strip().rstrip(b","):
            try:
                yield number, _DECODER.decode(line.decode())
            except (ValueError, RecursionError) as error:
                bad.add(number, _problem(error))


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
                large = len(text) - at > decoding.LONGEST_RECORD or _is_too_large(
                    text[at:].encode()
                )
                if block is not None and not large:
                    break  # its end has not been read yet
                problem = f"{_TOO_LARGE}, or is broken" if large else _problem(error)
                raise InputError(
                    f"{name}, line {line}: {problem}; "
                    "mend it, or save the file as JSON Lines, one record to a line"
                ) from None
            number, line, at = line, line + text.count("\n", at, end), end
            if at > 2 * decoding.PIECE:  # let go of a huge record's text
                text, at = text[at:], 0
            yield number, record
            del record
    if in_array and not text.rstrip().endswith("]"):
        raise InputError(f"{name} is cut short: its array does not end; fetch or copy it again")
