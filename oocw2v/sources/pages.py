"""The sizes of a Parquet file's pages. pyarrow unpacks each whole, and does not tell them."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from oocw2v.base.units import MIB
from oocw2v.errors import InputError
from oocw2v.sources import limits
from oocw2v.sources.containers import Member

BYTES_AT_ONCE = MIB
MOST_ROWS = 256
COPIES = 6  # of one value, on its way from a page to the tokeniser
# Numbers of Thrift's compact protocol, and of the fields of Parquet's PageHeader.
_BOOLEANS, _INTEGERS, _BINARY, _STRUCT = (1, 2), (4, 5, 6), 8, 12
_UNPACKED, _PACKED, _DATA, _DICTIONARY, _DATA_V2, _VALUES = 2, 3, 5, 7, 8, 1


class TooLarge(InputError):
    """A column whose pages do not fit in the budget."""


class _Page(NamedTuple):
    size: int
    packed: int
    values: int
    is_dictionary: bool


def rows_at_once(
    member: Member, raw: IO[bytes], group: Any, leaves: list[int], most: int = MOST_ROWS
) -> int:
    """How many rows of these columns make a small batch. Raises if a page is too large."""
    row_bytes = needed = largest = 0
    for column in map(group.column, leaves):
        dictionary = buffers = value_bytes = 0
        for page in _pages(raw, column):
            # A dictionary is kept, decoded. Another page's buffer may be copied as it grows.
            dictionary += page.size if page.is_dictionary else 0
            buffers = max(buffers, page.packed + page.size * (1 if page.is_dictionary else 2))
            value_bytes = max(value_bytes, page.size // max(1, page.values))
            largest = max(largest, page.size)
        row_bytes += value_bytes * column.num_values // max(1, group.num_rows)
        needed += dictionary + buffers
    needed += COPIES * row_bytes + member.room.held + member.room.window
    if limits.SHARE * needed > member.room.budget:
        raise TooLarge(
            f"{member.name} has a page of {largest / MIB:,.0f} MiB, which needs --memory "
            f"{limits.SHARE * needed // MIB + 1}M; allow that, or write the file with smaller "
            "pages (in pyarrow, write_batch_size=16 and the usual data_page_size)"
        )
    return min(most, 1 + BYTES_AT_ONCE // max(1, row_bytes))


def _pages(raw: IO[bytes], column: Any) -> Iterator[_Page]:
    offsets = [column.dictionary_page_offset, column.data_page_offset]
    at = min(filter(None, offsets), default=0)
    end = at + column.total_compressed_size
    while column.num_values and at < end:
        raw.seek(at)
        header = _struct(raw)
        details = header.get(_DATA) or header.get(_DICTIONARY) or header.get(_DATA_V2)
        values = details.get(_VALUES, 1) if isinstance(details, dict) else 1
        page = _Page(
            header.get(_UNPACKED, {}), header.get(_PACKED, {}), values, _DICTIONARY in header
        )
        if not all(isinstance(number, int) for number in page):
            raise ValueError("a page has no size")
        at = raw.tell() + page.packed
        yield page


def _struct(raw: IO[bytes], depth: int = 0) -> dict[int, Any]:
    """The integers and inner structures of one structure, by their numbers."""
    found: dict[int, Any] = {}
    number = 0
    while tag := int.from_bytes(raw.read(1)):
        step, kind = divmod(tag, 16)
        number = number + step if step else _varint(raw) >> 1
        if kind in _INTEGERS:
            found[number] = _varint(raw) >> 1  # the last bit is a sign, and sizes have none
        elif kind == _BINARY:
            raw.seek(_varint(raw) % (1 << 31), 1)
        elif kind == _STRUCT and depth < 4:
            found[number] = _struct(raw, depth + 1)
        elif kind not in _BOOLEANS or number > 100:
            raise ValueError("a page's header cannot be read")
    return found


def _varint(raw: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = int.from_bytes(raw.read(1))
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
