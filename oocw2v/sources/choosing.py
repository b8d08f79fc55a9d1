"""Which field of a table or of JSON objects holds the text."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from oocw2v.options import Settings
from oocw2v.sources.notes import Unsuitable

USUAL_NAMES = ("text", "tokens", "content", "body", "sentence", "document", "article")
OTHER_SHAPES = (
    "If each row is a basket of keys, pass --format baskets. If each is one event, name who did "
    "what and when with --session-field USER, --field ITEM and --time-field TIME, and perhaps "
    "--session-gap 30m"
)
_DATE = re.compile(
    r"\d:\d\d|\d[-/.] ?\w+[-/.] ?\d|\d\w{0,2}\.? (de )?[^\W\d]{3,}\.?,? (de )?\d\d"
    r"|[^\W\d]{3}\.? (\d\d?\w{0,2},? )?(19|20)\d\d\b|\d ?[年년]"
)
_AMOUNT = re.compile(r"([A-Z]{3} )?\W*\d[\d.,]*([eE][-+]?\d+)?(\W*| [^\W\d]{1,3})")
_FIGURES = re.compile(r"\d\.\d|\d,\d\d\W*$|^[+(]\d+\)? ")  # decimals, or a telephone number


class Evidence(NamedTuple):
    """What some values of a field say about it."""

    words: int  # beyond the first of each value
    density: float  # such words of text for each value, from the first that is not blank
    blank: bool
    numeric: bool  # dates, times or amounts
    sentences: bool  # its lists of strings hold texts, rather than tokens


def weigh(values: list[Any]) -> Evidence:
    """Roughly, and of a long value only its start."""
    values = list(itertools.islice(itertools.dropwhile(is_blank, values), 1000))
    filled = [value for value in values if not is_blank(value)]
    if sum(map(_is_numeric, filled)) > 0.8 * len(filled):
        return Evidence(0, 0, blank=False, numeric=True, sentences=False)
    items = [item for value in filled if isinstance(value, list) for item in value[:100]]
    strings = [item for item in items if isinstance(item, str)]
    sentences = sum(map(_further_words, strings)) > 3 * len(items)
    words = sum(map(_further_words, filled))
    density = words / len(values) if filled and (strings or not items) else 0
    return Evidence(words, density, not filled, False, sentences)


def is_blank(value: Any) -> bool:
    """Whether the value is empty or missing. pandas writes NaN for that."""
    return value is None or value != value or value in ("", [], {})


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list):  # integers may be keys
        return isinstance(value[0], float)
    if not isinstance(value, str):
        return isinstance(value, int | float)
    start = value[:60].strip()
    letters = sum(map(str.isalpha, start))
    if len(value) < 50 and letters < 24 and (_AMOUNT.fullmatch(start) or _is_date(start)):
        return True
    return not letters and bool(_FIGURES.search(start))


def _is_date(text: str) -> bool:
    """A date may have a weekday, a month and a zone, but never more words than numbers."""
    words, numbers = re.findall(r"\b(?!de\b)[^\W\d]+\b", text), re.findall(r"\d+", text)
    return bool(_DATE.search(text)) and len(words) <= min(4, len(numbers))


def _further_words(value: Any) -> int:
    if isinstance(value, str):
        value = value[:2000]
        return max(len(value.split()) - 1, 0 if value.isascii() else len(value) // 8)
    items = value[:300] if isinstance(value, list) else ()
    return sum(1 + (_further_words(item) if isinstance(item, str) else 0) for item in items)


def matching(wanted: str | None, names: Iterable[str]) -> list[str]:
    """The name that is asked for, or failing a wish, the usual ones; case is a last resort."""
    names = list(names)
    folded = {name.strip().casefold(): name for name in reversed(names)}
    choices = [wanted.strip().casefold()] if wanted else USUAL_NAMES
    return [wanted] if wanted and wanted in names else [folded[c] for c in choices if c in folded]


def choose(file: str, settings: Settings, fields: Mapping[str, Evidence], *, whole: bool) -> str:
    """`whole` says that a field which was blank in the sample is blank throughout the file."""
    wanted = settings.field
    if wanted and (found := matching(wanted, fields)):
        return found[0]
    shown = ", ".join(repr(name[:40]) for name in list(fields)[:30])
    if wanted and not settings.field_is_inherited:
        raise Unsuitable(f"{file} has no field {wanted!r}; --field takes one of {shown}")
    most, second, *_ = [*sorted((each.words for each in fields.values()), reverse=True), 0, 0]
    densest = max((each.density for each in fields.values()), default=0)
    for name in matching(None, fields):
        usual = fields[name]  # "tokens" may be a count, "document" an ID
        is_rich = usual.words * 20 >= most or usual.density * 20 > densest
        if (is_rich and not usual.numeric) or (usual.blank and not whole):
            return name
    if len(fields) > 1 and all(each.blank for each in fields.values()):
        raise Unsuitable(f"{file} is empty but for the names of its fields, {shown}")
    if most > 3 * second:
        return max(fields, key=lambda name: fields[name].words)
    raise Unsuitable(
        f"{file} does not show where its text is; name one of {shown} with --field. {OTHER_SHAPES}"
    )
