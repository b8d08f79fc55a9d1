"""WikiExtractor's output: articles between `<doc id="12" ...>` and `</doc>`."""

import html
import re
from collections.abc import Iterator

from oocw2v.errors import InputError
from oocw2v.options import Settings
from oocw2v.sources import limits, naming
from oocw2v.sources.records import Record

looks_like = re.compile(rb'\s*<doc\s[^\r\n]*\b(id|url|title)="[^\r\n]*>[ \t]*[\r\n]').match
_DOC = re.compile(rb"\s*(<doc\s.*>|</doc>)\s*")
_LINK = re.compile(r'<a href="[^"<>]*">|</a>')  # what --links leaves in


def articles(lines: Iterator[Record], settings: Settings | None = None) -> Iterator[Record]:
    """Each is keyed by its tag's line, or by an attribute. One over the limit comes in parts."""
    text, key = bytearray(), None
    for line in lines:
        assert isinstance(line.content, bytes)
        is_tag = _DOC.fullmatch(line.content)
        if text and (is_tag or len(text) > limits.LONGEST_RECORD // 4):
            yield _article(text, key)
            text.clear()
        if not is_tag:
            text += line.content + b"\n"
        elif settings and settings.id_field and is_tag[1] != b"</doc>":
            key = _attribute(is_tag[1].decode(), str(line.key), settings)
        else:
            key = line.key
    if text:
        yield _article(text, key)


def _attribute(tag: str, place: str, settings: Settings) -> str:
    attributes = dict(re.findall(r'(\w+)="(.*?)"(?=\s+\w+="|\s*>$)', tag))
    name = naming.id_field(place, settings, attributes)
    try:
        return naming.key_from(html.unescape(attributes[name])) if name else place
    except ValueError as error:
        raise InputError(f"{place}: {error}; choose another --id-field") from None


def _article(text: bytearray, key: str | None) -> Record:
    plain = re.sub(
        r"&(amp|lt|gt|quot);", lambda entity: html.unescape(entity[0]), text[:-1].decode()
    )
    return Record(_LINK.sub("", plain).encode(), key)
