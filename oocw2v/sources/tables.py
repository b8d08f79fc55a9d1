"""The documents of a table: one column of it, or each row as a basket of keys."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any

from oocw2v.options import Settings
from oocw2v.sources import choosing, decoding, delimited, fields, limits, naming
from oocw2v.sources.delimited import Row
from oocw2v.sources.layout import Layout
from oocw2v.sources.notes import BadRecords
from oocw2v.sources.records import Record

# A list as pandas saves it: Python's, numpy's (without commas), a tuple, or JSON's.
_LITERAL = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|-?\d{1,30}+(?![\d.])"""
_ITEM = re.compile(rf"(?:np\.\w++\(|u)?({_LITERAL})\)?")
_LIST = re.compile(rf"\s*+[\[(](?:[\s,]*+(?:{_ITEM.pattern}))*+[\s,]*+[\])]?\s*")
_LIST_START = re.compile(r"""\s*[\[(]\s*(\]|(np\.\w+\(|u)?(['"]|-?\d+\s*[\d,\])]))""")


def holds_lists(cells: list[str]) -> bool:
    """Whether most of these cells are written lists. The last may be cut short."""
    filled = [cell for cell in cells[: max(1, len(cells) - 1)] if cell.strip()]
    lists = [cell for cell in filled if _LIST_START.match(cell) and _is_list(cell)]
    return len(lists) > len(filled) / 2


def _is_list(cell: str) -> bool:
    return bool(_LIST.fullmatch(cell)) and cell.rstrip().endswith((")", "]"))


def _token(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1] if literal[0] in "'\"" else literal
    with warnings.catch_warnings(action="ignore"):  # of an unknown escape, which stays as it is
        text: str = ast.literal_eval(literal.replace("\\/", "/") if literal[0] == '"' else literal)
    return text.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON writes pairs


def _tokens(cell: str) -> list[str]:
    if not _is_list(cell) and cell.strip():
        cut = "numpy cut the list short with '...'" if "..." in cell else ""
        raise ValueError(cut or "the cell is not a list of tokens, as the others are")
    tokens = []
    for item in _ITEM.finditer(cell):
        tokens.append(_token(item[1]))
        if len(tokens) > limits.MOST_VALUES:
            raise ValueError(limits.TOO_LARGE)
    return tokens


def _rows(blocks: Iterator[bytes], layout: Layout, bad: BadRecords) -> Iterator[tuple[int, Row]]:
    header = [title.encode().decode("latin-1") for title in layout.header]
    column, width, separator = layout.column, len(header), layout.dialect.separator
    for number, row in delimited.rows(blocks, layout.dialect, width, layout.first_line, bad):
        if not any(row) or row == header:  # files that were joined repeat their header
            continue
        if len(row) > width == column + 1:  # the last may hold bare separators
            row[column:] = [separator.join(row[column:]).rstrip(separator)]
        if len(row) <= column or any(row[width:]):
            bad.add(number, f"{len(row):,} fields where the header has {width:,}")
        else:
            yield number, row


def column(
    blocks: Iterator[bytes], layout: Layout, settings: Settings, bad: BadRecords
) -> Iterator[Record]:
    """A document for each row."""
    return _documents(blocks, layout, settings, bad, _id_column(bad.name, layout, settings))


def _id_column(name: str, layout: Layout, settings: Settings) -> int | None:
    """By its title, or else by its number."""
    numbers = [str(number + 1) for number in range(len(layout.header))]
    is_numbered = settings.id_field in numbers and settings.id_field not in layout.header
    titles = numbers if is_numbered or not any(layout.header) else layout.header
    title = naming.id_field(name, settings, titles)
    return None if title is None else titles.index(title)


def _key_in(row: Row, column: int) -> str:
    return naming.key_from(row[column].encode("latin-1").strip() if column < len(row) else "")


def _documents(
    blocks: Iterator[bytes], layout: Layout, settings: Settings, bad: BadRecords, ids: int | None
) -> Iterator[Record]:
    lists = holds_lists(layout.sample)
    sample = [_parsed_or_empty(cell) for cell in layout.sample[:100]] if lists else []
    field = fields.Field.of(layout.field, choosing.weigh(sample), settings)
    for number, row in _rows(blocks, layout, bad):
        cell = row[layout.column].encode("latin-1")
        try:
            key = f"{bad.name}:{number}" if ids is None else _key_in(row, ids)
            found: Any = [cell]
            if lists:
                found = fields.documents_in(_tokens(cell.decode()), field.sentences) or [b""]
        except (ValueError, SyntaxError) as error:
            bad.add(number, str(error))
        else:
            bad.good += 1
            for document in found:
                yield Record(document, key)
    bad.check()


def _parsed_or_empty(cell: str) -> list[str]:
    try:
        return _tokens(cell)
    except (ValueError, SyntaxError):
        return []


def baskets(
    blocks: Iterator[bytes], dialect: delimited.Dialect, first_line: int, bad: BadRecords
) -> Iterator[Record]:
    """Each cell is a key, without the spaces around it."""
    for number, row in delimited.rows(blocks, dialect, 0, first_line, bad):
        cells = (cell.encode("latin-1").decode().strip() for cell in row)
        keys = [cell for cell in cells if cell and decoding.BAD not in cell]
        if keys:
            bad.good += 1
            yield Record(keys, f"{bad.name}:{number}")
    bad.check()
