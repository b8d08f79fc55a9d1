"""Files that list keys."""

import contextlib
import csv
import re
from collections.abc import Iterator

from oocw2v.errors import InputError
from oocw2v.query import lookup
from oocw2v.sources import decoding
from oocw2v.sources.rules import LONGEST_TOKEN
from oocw2v.store.snapshot import Snapshot

BYTES_PER_KEY = 100  # what a caller's list of the missing keys takes for each, beside its text
_ESCAPES = {"\\t": "\t", "\\n": "\n", "\\r": "\r"}  # as `vocab` and `similar` print them
_BETWEEN_CELLS = re.compile(r"\t|[,;](?! )")


def keys_in(
    path: str, model: Snapshot, spare_bytes: int, *, required: bool = True
) -> Iterator[str]:
    """A key for each line: the model's, if the line names one, or else the line itself.

    Lines that name none may take up `spare_bytes`, since callers report them. A file
    that names none at all is refused, if a key is `required`.
    """
    found = indexed = False
    for number, line in decoding.short_lines(path):
        if number == 1 and re.fullmatch(r",\w+(,.*)?", line) and lookup.find(model, line) < 0:
            indexed = True  # the header that pandas writes above a column of row numbers
            continue
        if indexed:
            line = line.partition(",")[2]
        known = (key for key in _readings(line) if _is_key(model, key))
        key = next(known, None)
        if key is not None:
            found = True
            yield key
        elif line.strip(" \t,;"):  # a spreadsheet's empty row is no key
            spare_bytes -= BYTES_PER_KEY + 4 * len(line)
            if spare_bytes < 0:
                raise InputError(
                    f"{path}, line {number}: too many lines are not keys of the model to list "
                    "them all. Check that it is a list of keys, or raise --memory"
                )
            yield line.strip()
    if required and not found:
        raise InputError(
            f"no line of {path} is a key of the model; give one key to a line, or a table with "
            "the keys in its first column"
        )


def _is_key(model: Snapshot, text: str) -> bool:
    """Two cells of a table are no phrase: `chapter,5` is a key and its count."""
    if model.settings.phrases and _BETWEEN_CELLS.search(text):
        return model.vocabulary.row(text) >= 0
    return lookup.find(model, text) >= 0


def _readings(line: str) -> Iterator[str]:
    """The line as it is; then its first cell, as in a table or the output of `vocab`."""
    if len(line) > 4 * LONGEST_TOKEN:
        line = line[: 4 * LONGEST_TOKEN]  # still too long to be a key, but its first cell may be
    yield line
    printed = line.partition("\t")[0]
    yield printed
    yield re.sub(r"\\[tnr]", lambda found: _ESCAPES[found[0]], printed)
    yield line.strip()
    for separator in "\t,;":
        with contextlib.suppress(csv.Error, IndexError):
            yield next(csv.reader([line.strip()], delimiter=separator))[0].strip()
