"""Which field of a file's records holds the text, and the documents in it."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from oocw2v.options import Settings
from oocw2v.sources.notes import BadRecords, Notes, Unsuitable
from oocw2v.sources.records import Record

Document = bytes | list[Any]  # UTF-8 text, or tokens to keep verbatim
Records = Iterator[tuple[int, Any]]  # each after its line or row number

USUAL_NAMES = ("text", "tokens", "content", "body", "sentence", "document", "article")


class _Each(list[Any]):
    """The values of one field in a list of objects."""


def matching(wanted: str | None, names: Iterable[str]) -> list[str]:
    """The name that is asked for, or failing a wish, the usual ones; case is a last resort."""
    names = list(names)
    folded = {name.strip().casefold(): name for name in reversed(names)}
    choices = [wanted.strip().casefold()] if wanted else USUAL_NAMES
    return [wanted] if wanted and wanted in names else [folded[c] for c in choices if c in folded]


def choose(file: str, wanted: str | None, samples: Mapping[str, list[Any]]) -> str:
    """`samples` has some values of each field."""
    shown = ", ".join(repr(name[:40]) for name in list(samples)[:30])
    words = {name: sum(map(_further_words, values)) for name, values in samples.items()}
    best, *others = sorted(words, key=lambda name: -words[name]) or [""]
    for name in matching(wanted, samples):
        if wanted or words[name] * 20 >= words[best]:  # "tokens" may be a count, "document" an ID
            return name
    if wanted:
        raise Unsuitable(f"{file} has no field {wanted!r}; --field takes one of {shown}")
    if words.get(best, 0) > 3 * max((words[name] for name in others), default=0):
        return best
    raise Unsuitable(f"{file} does not show where its text is; name one of {shown} with --field")


def _further_words(value: Any) -> int:
    """Roughly, and of a long value only its start."""
    if isinstance(value, str):
        value = value[:2000]
        return max(len(value.split()) - 1, 0 if value.isascii() else len(value) // 8)
    items = value[:300] if isinstance(value, list) else ()
    return sum(1 + (_further_words(item) if isinstance(item, str) else 0) for item in items)


def flattened(record: Mapping[str, Any], depth: int = 4) -> dict[str, Any]:
    """Nested objects, and lists of them, give dotted names."""
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict) and depth:
            flat |= {f"{name}.{part}": each for part, each in flattened(value, depth - 1).items()}
        elif isinstance(value, list) and value and depth and {*map(type, value)} == {dict}:
            for item in value:
                for part, each in flattened(item, depth - 1).items():
                    if not isinstance(flat.get(dotted := f"{name}.{part}"), _Each):
                        flat[dotted] = _Each()
                    flat[dotted].append(each)
        else:
            flat[name] = value
    return flat


def samples_of(records: Iterable[Any]) -> dict[str, list[Any]]:
    samples: dict[str, list[Any]] = {}
    for record in records:
        for name, value in (
            flattened(record).items() if isinstance(record, dict) else [("", record)]
        ):
            samples.setdefault(name, []).append(value)
    return samples


def _are_texts(values: list[Any]) -> bool:
    """Whether lists of strings hold sentences, rather than tokens."""
    items = [item for value in values if isinstance(value, list) for item in value[:100]]
    return sum(_further_words(item) for item in items if isinstance(item, str)) > 3 * len(items)


def _documents_in(value: Any, texts: bool) -> list[Document]:
    """Raises ValueError, with the reason, for a value that is no text."""
    if value is None or value != value:  # pandas writes NaN for a missing value
        return [b""]
    if type(value) in (str, int, bytes):
        return [(value.decode() if isinstance(value, bytes) else str(value)).encode()]
    if isinstance(value, list):
        kinds = {*map(type, value)}
        if kinds == {list} or isinstance(value, _Each) or (texts and kinds <= {str, type(None)}):
            return [document for each in value for document in _documents_in(each, texts)]
        if kinds <= {str, int}:
            "".join(map(str, value)).encode()
            return [value]
    raise ValueError("the field holds neither text nor a list of tokens")


def _picked(record: Any, field: str) -> Any:
    if not isinstance(record, dict):
        return record
    if (value := record.get(field, ...)) is ... and (
        value := flattened(record).get(field, ...)
    ) is ...:
        raise ValueError(f"the record has no field {field!r}")
    return value


def _first(records: Records) -> deque[tuple[int, Any]]:
    first, words = deque[tuple[int, Any]](), 0
    for number, record in records:
        first.append((number, record))
        values = (each for some in samples_of([record]).values() for each in some)
        words += sum(len(value) for value in values if isinstance(value, str | list))
        if len(first) >= 100 or words > 1 << 18:
            break
    return first


def documents(
    name: str, records: Records, settings: Settings, bad: BadRecords, notes: Notes
) -> Iterator[Record]:
    first = _first(records)
    samples = samples_of(record for _, record in first)
    field = choose(name, settings.field, samples) if samples.keys() - {""} else ""
    texts = settings.tokenizer != "whitespace" and _are_texts(samples.get(field, []))
    notes.add(f"files read by their field {field!r}", name, bool(field and not settings.field))
    del samples  # a record may be huge, so none is held longer than it must be
    while numbered := first.popleft() if first else next(records, None):
        try:
            found = _documents_in(_picked(numbered[1], field), texts)
        except UnicodeError:
            bad.add(numbered[0], "the text is not valid Unicode")
        except (ValueError, RecursionError) as error:
            bad.add(numbered[0], str(error))
        else:
            bad.good += 1
            key = f"{name}:{numbered[0]}"
            del numbered
            yield from (Record(document, key) for document in found)
    bad.check()
