"""What a file is, from its first bytes."""

import codecs
import re

PARQUET = "a Parquet file"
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
    rb"PAR1\x15": PARQUET,
    rb"version https://git-lfs": "a Git LFS pointer, not the file that `git lfs pull` fetches",
}
_ANY_KIND = re.compile(b"|".join(_NOT_TEXT))
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ALPHABETS = ["cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp874"]
_OLDER_ENCODINGS = [*_ALPHABETS, "cp932", "euc_jp", "gb18030", "big5", "cp949"]
_PRINTABLE = bytes([*range(7, 14), 26, 27, *range(28, 256)])


def known_kind(head: bytes) -> str | None:
    """A description, if the file is of a well-known kind that is not text."""
    if not _ANY_KIND.match(head):
        return None
    return next(kind for magic, kind in _NOT_TEXT.items() if re.match(magic, head))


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
    best, most = None, 0
    for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        try:
            text = codecs.getincrementaldecoder(name)().decode(head)
        except UnicodeError:
            continue
        words, plain = "".join(text.split()), sum(map(str.isascii, text))
        # A stray NUL beside a space in narrow text looks like one wide space, but not like many.
        spaces = sum(map(text.count, " \r\n"))
        convincing = plain > len(text) / 2 or spaces > sum(map(head.count, b" \r\n")) / 20 > 0
        if plain > most and convincing and sum(map(str.isprintable, words)) >= 0.98 * len(words):
            best, most = name, plain
    return best


def is_surely_utf8(head: bytes) -> bool:
    """Text in an older encoding is almost never valid UTF-8 by chance."""
    return not head.isascii() and "\ufffd" not in head.decode(errors="replace")[:-1]


def suggest_encoding(sample: bytes) -> str:
    """Only ever a hint, with its effect: a wrong guess, taken silently, would give wrong keys."""
    from charset_normalizer import from_bytes

    first = re.search(rb"[\x80-\xff]", sample)
    sample = sample[sample.rfind(b"\n", 0, first.start() if first else 0) + 1 :][: 1 << 16]
    high = re.findall(rb"[\x80-\xff]+", sample)
    if sum(map(len, high)) < 2 * len(high):  # accents, here and there among Latin letters
        name = "cp1252"
    elif all(
        re.fullmatch(rb"[\x80-\xdf]*[\xe0-\xff]*[\x80-\xbf]*[\xe0-\xff]*", run)
        for run in high[:200]
    ):
        name = "cp1251"  # capitals, then small letters
    else:
        best = from_bytes(sample, cp_isolation=_OLDER_ENCODINGS).best()
        name = best.encoding if best else "cp1252"
    line = re.split(r"[\r\n]", sample.decode(name, "replace"), maxsplit=1)[0]
    return f"--encoding {name}, which would read {line[:40]!r}"
