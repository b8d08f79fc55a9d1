"""What a file is, from its first bytes."""

import codecs
import re

_NOT_TEXT = {
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0|\{\\rtf": "an office document",
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18": "a 7z, RAR or LZ4 archive",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a numpy array",
    rb"\x80[\x02-\x05]": "a Python pickle, such as gensim's own model file",
    rb"\xba\x16\x4f\x2f": "a fastText .bin model",
    rb"SQLite format 3\x00": "an SQLite database",
    rb"PAR1\x15": "a Parquet file",
    rb"version https://git-lfs": "a Git LFS pointer, not the file that `git lfs pull` fetches",
}
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_PRINTABLE = bytes([*range(7, 14), 26, 27, *range(28, 256)])


def known_kind(head: bytes) -> str | None:
    """A description, if the file is of a well-known kind that is not text."""
    return next((kind for magic, kind in _NOT_TEXT.items() if re.match(magic, head)), None)


def is_html(head: bytes) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", head, re.I))


def marked_encoding(head: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)


def looks_binary(head: bytes) -> bool:
    return len(head.translate(None, _PRINTABLE)) > 1 + len(head) // 50


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32 without a mark: spaces and line ends show the width and the byte order."""
    if b"\0" not in head:
        return None
    best, most = None, head.count(b"\n") + head.count(b" ")
    for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        try:
            text = codecs.getincrementaldecoder(name)().decode(head)
        except UnicodeError:
            continue
        words = "".join(text.split())
        plain = sum(map(str.isascii, text))
        convincing = plain > len(text) / 2 or len(text) - len(words) > max(
            most / 2, len(text) / 999
        )
        if convincing and sum(map(str.isprintable, words)) >= 0.98 * len(words):
            best = best or name
    return best
