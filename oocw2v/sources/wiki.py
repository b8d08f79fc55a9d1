"""WikiExtractor's output: articles between `<doc id="12" ...>` and `</doc>`."""

import html
import re
from collections.abc import Iterator

from oocw2v.sources import limits
from oocw2v.sources.records import Record

looks_like = re.compile(rb'\s*<doc\s[^\r\n]*\b(id|url|title)="[^\r\n]*>[ \t]*[\r\n]').match
_DOC = re.compile(rb"\s*(<doc\s.*>|</doc>)\s*")
_LINK = re.compile(r'<a href="[^"<>]*">|</a>')  # what --links leaves in


def articles(lines: Iterator[Record]) -> Iterator[Record]:
    """Each is keyed by the line of its tag. One that is over the limit comes in parts."""
    text, key = bytearray(), None
    for line in lines:
        assert isinstance(line.content, bytes)
        is_tag = _DOC.fullmatch(line.content)
        if text and (is_tag or len(text) > limits.LONGEST_RECORD // 4):
            yield _article(text, key)
            text.clear()
        if is_tag:
            key = line.key
        else:
            text += line.content + b"\n"
    if text:
        yield _article(text, key)


def _article(text: bytearray, key: str | None) -> Record:
    plain = re.sub(
        r"&(amp|lt|gt|quot);", lambda entity: html.unescape(entity[0]), text[:-1].decode()
    )
    return Record(_LINK.sub("", plain).encode(), key)
