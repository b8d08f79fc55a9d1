"""What a file is, from its first bytes."""

import re

PARQUET = "a Parquet file"
FASTTEXT = "a fastText .bin model"
ARRAY, HDF5 = "a numpy array", "an HDF5 file"
_NOT_TEXT = {
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0|\{\\rtf": "an office document",
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18": "a 7z, RAR or LZ4 archive",
    rb"\x89HDF": HDF5,
    rb"\x93NUMPY": ARRAY,
    rb"\x80[\x02-\x05]": "a Python pickle, such as gensim's own model file",
    rb"\xba\x16\x4f\x2f": FASTTEXT,
    rb"SQLite format 3\x00": "an SQLite database",
    rb"PAR1\x15": PARQUET,
    rb"version https://git-lfs": "a Git LFS pointer, not the file that `git lfs pull` fetches",
}
_MARKS = {
    rb"\xef\xbb\xbf": "utf-8-sig",
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
}
_WIDE = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_OLDER = "cp1252 cp1251 koi8_r cp1253 cp1255 cp1256 cp874 cp932 euc_jp gb18030 big5 cp949"
_DECIMAL = re.compile(rb"-?\d+(\.\d+|(\.\d+)?e[-+]?\d+)")
_PRINTABLE = bytes([*range(7, 14), *range(26, 256)])


def known_kind(head: bytes) -> str | None:
    """A description, if the file is of a well-known kind that is not text."""
    return next((kind for magic, kind in _NOT_TEXT.items() if re.match(magic, head)), None)


def is_word2vec(head: bytes) -> bool:
    """Whether a header `ROWS DIM` comes before binary data, or a key and so many decimals."""
    header = re.match(rb"\d+ (\d{1,5})\r?\n", head)
    if not header:
        return False
    body, dim = head[header.end() :], int(header[1])
    values = body.partition(b"\n")[0].split()[1:]
    # Fewer than four decimals may follow a key by chance.
    is_row = len(values) == dim >= 4 and all(map(_DECIMAL.fullmatch, values))
    return is_row or looks_binary(body)


def is_html(head: bytes) -> bool:
    """Whether it is a web page."""
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", head, re.I))


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte order mark declares."""
    return next((name for mark, name in _MARKS.items() if re.match(mark, head)), None)


def looks_binary(head: bytes) -> bool:
    """Whether it has more control characters than a few stray ones."""
    return len(head.translate(None, _PRINTABLE)) > 1 + len(head) // 50


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32 without a mark."""
    found = _fitting(head, [*_WIDE, "utf_8"]) if b"\0" in head and looks_binary(head) else []
    return found[0].replace("_", "-") if found and found[0] in _WIDE else None


def suggest_encoding(sample: bytes) -> str:
    """Only ever a hint, with its effect: a wrong guess, taken silently, would give wrong keys."""
    lines = [line for line in sample.splitlines() if not line.isascii()][:200] or [b""]
    found = _fitting(b"\n".join(lines), _OLDER.split())
    name = "cp1252" if "cp1252" in found or not found else found[0]
    return f"--encoding {name}, which would read {lines[0].decode(name, 'replace')[:40]!r}"


def _fitting(sample: bytes, encodings: list[str]) -> list[str]:
    from charset_normalizer import from_bytes  # slow to import, and seldom needed

    matches = from_bytes(sample, cp_isolation=encodings)
    return [name for match in matches for name in match.could_be_from_charset]
