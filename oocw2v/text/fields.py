"""Which field of a record holds the text, and what may be in it."""

from collections.abc import Iterable, Mapping
from typing import Any

from oocw2v.errors import InputError
from oocw2v.text.notes import Unsuitable

Document = bytes | list[Any]  # UTF-8 text, or tokens to keep verbatim

USUAL_NAMES = ("text", "tokens", "content", "body", "sentence", "document", "article")


def matching(wanted: str | None, names: Iterable[str]) -> str | None:
    """The name that is asked for, or failing a wish, the most usual one; case is a last resort."""
    names = list(names)
    folded = {name.strip().casefold(): name for name in reversed(names)}
    choices = [wanted.strip().casefold()] if wanted else USUAL_NAMES
    return wanted if wanted in names else next((folded[c] for c in choices if c in folded), None)


def choose(file: str, wanted: str | None, samples: Mapping[str, list[Any]]) -> str:
    """`samples` has some values of each field."""
    if (name := matching(wanted, samples)) is not None:
        return name
    shown = ", ".join(repr(name[:40]) for name in list(samples)[:30])
    if wanted:
        raise InputError(f"{file} has no field {wanted!r}; --field takes one of {shown}")
    words = {name: sum(map(_further_words, values)) for name, values in samples.items()}
    best, *others = sorted(words, key=lambda name: -words[name]) or [""]
    if words.get(best, 0) > 3 * max((words[name] for name in others), default=0):
        return best
    raise Unsuitable(f"{file} does not show where its text is; name one of {shown} with --field")


def _further_words(value: Any) -> int:
    if isinstance(value, str):
        return max(len(value.split()) - 1, 0 if value.isascii() else len(value) // 8)
    return len(value) if isinstance(value, list) else 0


def flattened(record: Mapping[str, Any], depth: int = 4) -> dict[str, Any]:
    """Nested objects give dotted names."""
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict) and depth:
            flat |= {f"{name}.{part}": each for part, each in flattened(value, depth - 1).items()}
        else:
            flat[name] = value
    return flat


def documents_in(value: Any) -> list[Document]:
    """Raises ValueError, with the reason, for a value that is no text."""
    try:
        if value is None or isinstance(value, str) or type(value) is int:
            return [b"" if value is None else str(value).encode()]
        if isinstance(value, list):
            nested = all(isinstance(each, list) for each in value)
            sentences = value if nested else [value]
            if all({str, int} >= set(map(type, tokens)) for tokens in sentences):
                for tokens in sentences:
                    "".join(map(str, tokens)).encode()
                return list(sentences)
    except UnicodeError:
        raise ValueError("the text holds half of a surrogate pair") from None
    raise ValueError("the field holds neither text nor a list of tokens")
