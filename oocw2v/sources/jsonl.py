"""The values of JSON Lines, of one large JSON array, or of indented objects in a row."""

import itertools
import json
import re
from collections.abc import Iterator

from oocw2v.errors import InputError
from oocw2v.sources import decoding, limits
from oocw2v.sources.fields import Entry
from oocw2v.sources.notes import BadRecords

# Unlike msgspec and ijson, it takes the NaN that Python writes, and a tab inside a string.
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"[\s,\]]*")


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the record is nested too deeply"
    return f"not valid JSON ({getattr(error, 'msg', error)})"


def by_line(blocks: Iterator[bytes], bad: BadRecords) -> Iterator[Entry]:
    """A value for each line. A faulty one is skipped."""
    for number, line in enumerate(decoding.lines_of(blocks), 1):
        if line is None or limits.too_many_values(line):
            bad.add(number, limits.TOO_LARGE)
        elif line := line.strip().rstrip(b","):
            try:
                yield Entry(number, _DECODER.decode(line.decode()), len(line))
            except (ValueError, RecursionError) as error:
                bad.add(number, _problem(error))


def in_a_row(name: str, blocks: Iterator[bytes]) -> Iterator[Entry]:
    """After a fault there is no telling where the next value begins, so a fault is an error."""
    text, at, line, in_array = "", 0, 1, None
    for block in itertools.chain(blocks, [None]):
        text, at = text[at:] + (block or b"").decode(), 0
        if in_array is None and text.strip():
            in_array = text.lstrip().startswith("[")
            at = text.index("[") + 1 if in_array else 0
        while (gap := _BETWEEN.match(text, at)) and gap.end() < len(text):
            line, at = line + text.count("\n", at, gap.end()), gap.end()
            try:
                value, end = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                large = limits.too_many_values(text[at:].encode())
                if block is not None and not large:
                    break  # its end has not been read yet
                problem = f"{limits.TOO_LARGE}, or is broken" if large else _problem(error)
                cure = "mend it, or save the file as JSON Lines, one record to a line"
                raise InputError(f"{name}, line {line}: {problem}; {cure}") from None
            entry, line, at = Entry(line, value, end - at), line + text.count("\n", at, end), end
            if at > 2 * decoding.PIECE:  # let go of a huge record's text
                text, at = text[at:], 0
            yield entry
            del entry, value
    if in_array and not text.rstrip().endswith("]"):
        raise InputError(f"{name} is cut short: its array does not end; fetch or copy it again")
