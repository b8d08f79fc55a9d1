"""The documents in one field of nested records, as JSON and Parquet have them."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from oocw2v.options import Settings
from oocw2v.sources import choosing, naming
from oocw2v.sources.choosing import Evidence
from oocw2v.sources.notes import BadRecords
from oocw2v.sources.records import ABSENT, Record

Document = bytes | list[Any]  # UTF-8 text, or tokens to keep verbatim

SAMPLE_RECORDS = 100
SAMPLE_BYTES = 1 << 19
MOST_FIELDS = 2000  # in a sample, beside those with a usual name or the one that is asked for
LONGEST_NAME = 256  # of an object that is looked into


class Entry(NamedTuple):
    """One parsed value of a file."""

    number: int  # of its line or row
    value: Any
    size: int = 0  # as it was written


class Field(NamedTuple):
    """The field that is read; its name is empty where the records are not objects."""

    name: str
    sentences: bool  # its lists of strings hold texts, rather than tokens
    id_name: str | None = None  # the field with the documents' keys

    @classmethod
    def of(
        cls, name: str, evidence: Evidence, settings: Settings, id_name: str | None = None
    ) -> "Field":
        """Under the `whitespace` tokeniser, every list is one of tokens."""
        return cls(name, evidence.sentences and settings.tokenizer != "whitespace", id_name)


def leaves(value: Any, name: str = "", depth: int = 5) -> Iterator[tuple[str, Any]]:
    """Each value after its name. Nested objects, and lists of them, give dotted names."""
    is_list = bool(name) and isinstance(value, list)
    objects = value if is_list else [value]
    if not (value and depth and len(name) <= LONGEST_NAME and {*map(type, objects)} == {dict}):
        yield name, value
        return
    for each in objects:
        for part, inner in each.items():
            yield from leaves(inner, f"{name}.{part}" if name else str(part) or " ", depth - 1)


def samples_of(values: Iterable[Any], wanted: str | None) -> dict[str, list[Any]]:
    """The values of each field."""
    samples: dict[str, list[Any]] = {}
    always = (*choosing.USUAL_NAMES, (wanted or "").casefold())
    for value in values:
        for name, leaf in leaves(value):
            if len(samples) < MOST_FIELDS or name in samples or name.casefold() in always:
                samples.setdefault(name, []).append(leaf)
    return samples


def chosen(
    name: str, entries: Iterator[Entry], settings: Settings
) -> tuple[Field, Iterator[Entry]]:
    """The field to read, judged by the first entries; and all the entries."""
    first, size, whole, filled = deque[Entry](), 0, True, set[str]()
    for entry in entries:
        first.append(entry)
        size += entry.size + 50
        record = entry.value if isinstance(entry.value, dict) else {}
        usual = choosing.matching(None, (key for key in record if len(key) < 20))
        filled.update(key for key in usual if not choosing.is_blank(record[key]))
        if size > SAMPLE_BYTES or (len(first) >= SAMPLE_RECORDS and filled.issuperset(usual)):
            whole = False
            break
    samples = samples_of((entry.value for entry in first), settings.field)
    evidence = {field: choosing.weigh(values) for field, values in samples.items()}
    has_names = bool(samples.keys() - {""})
    field = choosing.choose(name, settings, evidence, whole=whole) if has_names else ""
    id_name = naming.id_field(name, settings, samples) if first else None
    found = Field.of(field, evidence.get(field) or choosing.weigh([]), settings, id_name)
    return found, _rejoined(first, entries)


def _rejoined(first: deque[Entry], rest: Iterator[Entry]) -> Iterator[Entry]:
    while first:  # a record may be huge, so none is held longer than it must be
        yield first.popleft()
    yield from rest


def documents_in(value: Any, sentences: bool) -> list[Document]:
    """Raises ValueError, with the reason, for a value that is no text."""
    if type(value) is str:
        return [value.encode()]
    if value is None or value != value:
        return [b""]
    if type(value) in (int, bytes):
        return [(value.decode() if isinstance(value, bytes) else str(value)).encode()]
    if isinstance(value, list):
        kinds = {*map(type, value)}
        if kinds == {list} or (sentences and kinds <= {str, type(None)}):
            return [document for each in value for document in documents_in(each, sentences)]
        if kinds <= {str, int}:
            "".join(map(str, value)).encode()  # fails on half of a surrogate pair
            return [value]
    raise ValueError("the field holds neither text nor a list of tokens")


def _picked(record: Any, field: str, sparse: bool) -> list[Any]:
    if not isinstance(record, dict):
        return [record]
    if field in record:
        return [record[field]]
    values, has_parent = [], sparse
    for name, value in leaves(record):
        if name == field:
            values.append(value)
        elif field.startswith(f"{name}.") and choosing.is_blank(value):
            has_parent = True
    if not values and not has_parent:
        raise ValueError(f"the record has no field {field!r}")
    return values


def _key_in(record: Any, field: str) -> str:
    values = _picked(record, field, False) if isinstance(record, dict) else []
    if len(values) != 1:
        raise ValueError(f"the record has {len(values) or 'no'} values of {field!r}, for one key")
    return naming.key_from(values[0])


def documents(
    entries: Iterator[Entry], field: Field, bad: BadRecords, *, sparse: bool = False
) -> Iterator[Record]:
    """If `sparse`, a record without the field is an empty document, and no fault."""
    number = on_line = 0
    for entry in entries:
        on_line = on_line + 1 if entry.number == number else 1  # an array may be on one line
        number, found = entry.number, []
        key = f"{bad.name}:{number}" if on_line == 1 else f"{bad.name}:{number}.{on_line}"
        try:
            if field.id_name:
                key = _key_in(entry.value, field.id_name)
            for value in _picked(entry.value, field.name, sparse):
                found += documents_in(value, field.sentences)
        except UnicodeError:
            bad.add(number, "the text is not valid Unicode")
        except (ValueError, RecursionError) as error:
            bad.add(number, str(error))
        else:
            bad.good += 1
            del entry
            for document in found or [ABSENT]:
                yield Record(document, key)
    bad.check()
