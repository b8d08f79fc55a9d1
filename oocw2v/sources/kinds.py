"""Which kind of file a plain file is, and the reader that it needs."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from oocw2v.errors import InputError
from oocw2v.options import Settings
from oocw2v.sources import decoding, delimited, jsonl, parquet, sniffing
from oocw2v.sources.containers import Member
from oocw2v.sources.notes import Notes

_SUFFIX = re.compile(r"(\.\w+)??(\.(gz|bz2|xz|zstd?))*$")


class Content(NamedTuple):
    parts: Iterator[Any]
    plain: bool  # then the parts are blocks of text; otherwise they are records
    in_lines: bool  # it can be read from the start of any line


def content_of(member: Member, settings: Settings, notes: Notes) -> Content:
    """Raises `Unsuitable` now, and not while the parts are read, for a file without text."""
    content = _opened(member, settings, notes)
    first = list(itertools.islice(content.parts, 1))
    return content._replace(parts=itertools.chain(first, content.parts))


def _opened(member: Member, settings: Settings, notes: Notes) -> Content:
    name, field = member.name, settings.field
    if sniffing.known_kind(member.head) == sniffing.PARQUET:
        return Content(parquet.documents(member, settings, notes), False, False)
    encoding = decoding.encoding_of(member, settings.encoding)
    blocks, narrow = decoding.decoded(member, encoding, notes), encoding.startswith("utf-8")
    head = member.head.decode(encoding, "ignore").encode(errors="ignore")
    if not encoding.startswith("utf") and sniffing.is_surely_utf8(member.head):
        notes.add(f"files read as {encoding} that look like UTF-8", name)
    suffix = ((found := _SUFFIX.search(name.lower())) and found[1]) or ""
    if suffix in (".json", ".jsonl", ".ndjson") or jsonl.looks_like(head):
        in_lines = jsonl.is_in_lines(head, suffix)
        records = jsonl.documents(name, blocks, in_lines, settings, notes)
        return Content(records, False, in_lines and narrow)
    if head.strip() and (suffix in delimited.SUFFIXES or field or delimited.has_usual_header(head)):
        try:
            shape = delimited.shape_of(name, head, suffix, field)
        except InputError:
            if suffix in delimited.SUFFIXES or not (member.inner or suffix in (".txt", ".md")):
                raise
            notes.add(f"files with no field {field!r} read as plain text", name)
        else:
            notes.add(f"files read by their field {shape.field!r}", name, not field)
            return Content(delimited.documents(name, blocks, shape, notes), False, False)
    notes.add("HTML files read as plain text, tags and all", name, sniffing.is_html(head))
    return Content(blocks, True, narrow)
