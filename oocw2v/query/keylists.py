"""Files that list keys."""

import csv
from collections.abc import Iterator

from oocw2v.errors import InputError
from oocw2v.query import lookup
from oocw2v.sources import decoding
from oocw2v.store.snapshot import Snapshot


def keys_in(path: str, model: Snapshot) -> Iterator[str]:
    """Each line as it is; or if that is no key, its first cell, as in the output of `vocab`."""
    found = False
    for _, line in decoding.short_lines(path):
        cell = next(csv.reader([line.strip().split("\t")[0]]), [""])[0].strip()
        known = [key for key in (line, cell) if lookup.find(model, key) >= 0]
        found = found or bool(known)
        yield known[0] if known else line
    if not found:
        raise InputError(f"no line of {path} is a key of the model; give one key to a line")
