"""Writing word2vec's text and binary formats, and GloVe's, which lacks the header."""

import codecs
import itertools
import re
from pathlib import Path
from urllib.parse import quote

from oocw2v.errors import InputError
from oocw2v.formats.output import created
from oocw2v.formats.selection import Selection
from oocw2v.sources.rules import LONGEST_TOKEN

SPACES = "\0 \t\n\r\v\f"


def spelt(keys: list[str], forbidden: str, escape: bool) -> list[str]:
    """Keys for a format in which these characters separate things."""
    if escape:
        escaped = [re.sub(f"[%{forbidden}]", lambda found: quote(found[0]), key) for key in keys]
        for key in escaped:
            if len(key.encode()) > LONGEST_TOKEN:
                raise InputError(
                    f"escaped, the key {key[:40]!r} is over the {LONGEST_TOKEN:,} bytes that a key "
                    "may have; export to .h5, and do not escape"
                )
        return escaped
    if re.search(f"[{forbidden}]", "".join(keys)):
        key = next(key for key in keys if re.search(f"[{forbidden}]", key))
        other_way = "" if "\0" in key else ", or export to .h5"
        raise InputError(
            f"the key {key[:80]!r} holds a character that would corrupt this format. Pass --escape "
            f"to write a space as %20 and so on{other_way}"
        )
    return keys


def opening_mark(selection: Selection) -> bytes:
    """A reader drops a file's byte order mark, so a first key that begins with one needs two."""
    first_keys = next(selection.key_batches(), [""])
    return codecs.BOM_UTF8 if first_keys[0].startswith("\ufeff") else b""


def write_text(path: Path, selection: Selection, escape: bool, *, header: bool = True) -> None:
    def text_of(number: int, keys: list[str], lines: list[memoryview]) -> bytes:
        ends = [b"\n"] * len(lines)
        if not header and not number and re.fullmatch(rb"[\d ]+", lines[0]):
            ends[0] = b".0\n"  # whole numbers on the first line could pass for a header
        rows = zip(map(str.encode, spelt(keys, SPACES, escape)), lines, ends, strict=True)
        return b"".join(itertools.chain.from_iterable(rows))

    with created(path) as file:
        if header:
            file.write(f"{selection.count} {selection.dim}\n".encode())
        else:
            file.write(opening_mark(selection))
        file.writelines(selection.as_text(text_of))


def write_binary(path: Path, selection: Selection, escape: bool) -> None:
    if selection.dtype != "float32":
        raise InputError("word2vec's binary format holds only float32; use .npy or .safetensors")
    with created(path) as file:
        file.write(f"{selection.count} {selection.dim}\n".encode())
        for keys, vectors in selection.batches():
            rows = zip(spelt(keys, SPACES, escape), vectors, strict=True)
            file.write(b"".join(b"%s %s\n" % (key.encode(), row.tobytes()) for key, row in rows))
