"""The cells of CSV, in compiled code. Python's reader would take minutes over 100M rows."""

from typing import NamedTuple

import numpy as np

from oocw2v.base.arrays import Array
from oocw2v.base.jit import INT, compiled, helper, reads, writes
from oocw2v.sources.delimited import Dialect
from oocw2v.sources.events.cells import Column

_LF, _CR, _SPACE, _QUOTE, _BACKSLASH, _COMMA = b'\n\r "\\,'
_STRAY, _OPEN = -1, -2  # a quote that is text; one that the next text may close
_LINE, _CELLS = 0, 1  # the first two facts about a row; then each wanted cell's start and end


class Split(NamedTuple):
    """The rows that are not blank."""

    lines: Array  # on which each begins, from 0
    widths: Array  # up to its last cell that is not empty
    columns: list[Column]
    used_bytes: int  # the rest of the text begins a row that has not ended
    used_lines: int


@helper
def _ends_line(byte: int) -> bool:
    return (byte == _LF) | (byte == _CR)


@helper
def _escapes(text: Array, at: int, escaped: Array) -> bool:
    return bool(text[at] == _BACKSLASH and at + 2 < len(text) and escaped[text[at + 1]])


@helper
def _closing(text: Array, at: int, separator: int, escaped: Array, one_line: bool) -> int:
    """Where the quote before `at` is closed."""
    while at < len(text):
        if one_line and _ends_line(text[at]):
            return _STRAY
        if _escapes(text, at, escaped) or (text[at] == _QUOTE and text[at + 1] == _QUOTE):
            at += 1
        elif text[at] == _QUOTE:
            after = at + 1
            while text[after] == _SPACE:
                after += 1
            return at if text[after] == separator or _ends_line(text[after]) else _STRAY
        at += 1
    return _OPEN


@compiled(
    reads("uint8"),
    reads("boolean"),
    reads("int64"),
    INT,
    INT,
    writes("uint8"),
    writes("int64", 2),
)
def _split(
    text: Array,  # ends with a line end
    escaped: Array,  # by byte
    slots: Array,  # by column: where its start goes among the facts, or 0
    separator: int,
    may_wait: int,
    out: Array,  # the cells without their quotes, each where it began in the text
    facts: Array,
) -> tuple[int, int, int]:
    rows = line = begin = 0
    one_line = False
    while begin < len(text):
        at, column, filled = begin, 0, 0
        for fact in range(len(facts)):
            facts[fact, rows] = 0
        while True:
            while text[at] == _SPACE:
                at += 1
            closing = _STRAY
            if text[at] == _QUOTE:
                closing = _closing(text, at + 1, separator, escaped, one_line)
                if closing == _OPEN and may_wait:
                    return rows, begin, line
            start = end = at
            if closing >= 0:
                at += 1
                while at < closing:
                    at += text[at] == _QUOTE or _escapes(text, at, escaped)
                    out[end] = text[at]
                    at, end = at + 1, end + 1
                while text[at] != separator and not _ends_line(text[at]):
                    at += 1
            else:
                while text[at] != separator and not _ends_line(text[at]):
                    at += _escapes(text, at, escaped)
                    out[end] = text[at]
                    at, end = at + 1, end + 1
                while end > start and out[end - 1] == _SPACE:
                    end -= 1
            if column < len(slots) and slots[column]:
                facts[slots[column], rows], facts[slots[column] + 1, rows] = start, end
            column += 1
            if end > start:
                filled = column
            at += 1
            if text[at - 1] != separator:
                break
        lines, separators = 1, 0
        for inner in range(begin, at - 1):
            lines += text[inner] == _LF
            separators += text[inner] == separator
        # Stray quotes can join lines that are each a whole row.
        were_rows = separators == lines * (len(slots) - 1) and (lines > 3 or separator != _COMMA)
        if lines > 1 and not one_line and (column != len(slots) or were_rows):
            one_line = True
            continue
        facts[_LINE, rows], facts[_CELLS, rows] = line, filled
        rows += filled > 0
        is_crlf = text[at - 1] == _CR and at < len(text) and text[at] == _LF
        begin, line, one_line = at + is_crlf, line + lines, False
    return rows, begin, line


def split(text: bytes, dialect: Dialect, width: int, wanted: list[int], *, may_wait: bool) -> Split:
    """The `wanted` columns of whole lines. Unless it `may_wait`, a quote left open is text."""
    codes = np.frombuffer(text, np.uint8)
    assert _LF in codes[-1:] or _CR in codes[-1:]  # the loops stop at nothing else
    escaped, slots = np.zeros(256, bool), np.zeros(width, np.int64)
    escaped[list(dialect.escaped.encode())] = True
    slots[wanted] = 2 + 2 * np.arange(len(wanted))
    out = np.zeros(len(text), np.uint8)
    facts = np.empty((2 + 2 * len(wanted), np.count_nonzero(codes <= _CR) + 1), np.int64)
    rows, used, lines = _split(codes, escaped, slots, ord(dialect.separator), may_wait, out, facts)
    found = facts[:, :rows]
    columns = [Column(out, found[slot], found[slot + 1]) for slot in slots[wanted]]
    return Split(found[_LINE], found[_CELLS], columns, used, lines)
