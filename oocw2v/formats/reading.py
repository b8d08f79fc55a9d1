"""Reading word2vec's text and binary formats, GloVe's text, and fastText's .vec."""

import contextlib
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO

import numpy as np

from oocw2v.base.arrays import Floats
from oocw2v.errors import InputError
from oocw2v.sources import sniffing
from oocw2v.sources.containers import Member
from oocw2v.sources.rules import LONGEST_TOKEN
from oocw2v.store.tables import LARGEST_VALUE

FORMATS = ("txt", "vec", "bin", "glove")
WIDEST = 16384
LONGEST_LINE = LONGEST_TOKEN + 40 * WIDEST
_NUMBER = re.compile(rb"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I)
_HEADER = re.compile(rb"\s*(\d{1,30})[ \t]+(\d{1,30})[ \t]*(\r\n|\n|\r|$)")

Row = tuple[str, bytes, Floats]  # where it is in the file, its key, its vector


def _trailing_numbers(line: bytes) -> int:
    return len(list(itertools.takewhile(_NUMBER.fullmatch, reversed(line.split()[1:]))))


class VectorFile:
    """Nothing is allocated from what the header claims."""

    def __init__(self, member: Member, format: str | None) -> None:
        self.name, head = member.name, member.head
        if kind := sniffing.known_kind(head) or "an HTML page" * sniffing.is_html(head):
            raise InputError(
                f"{self.name} is {kind}; import reads word2vec text or binary, GloVe text, or .vec"
            )
        self._file: IO[bytes] = member.file
        self._encoding = sniffing.marked_encoding(head)
        if not _HEADER.match(head):
            self._encoding = self._encoding or sniffing.wide_encoding(head)
        if self._encoding:
            head = head.decode(self._encoding, "ignore").encode()
        header = _HEADER.match(head) if format != "glove" else None
        self.promised = int(header[1]) if header else None
        self._titled = bool(header)  # the first line is no vector
        self._header_bytes = header.end() if header else 0
        body = head[self._header_bytes :]
        lines = [line for line in body.splitlines() if line.strip()][:200]
        if not lines:
            promise = f", though its header promises {self.promised:,}" if header else ""
            raise InputError(f"{self.name} holds 0 vectors{promise}")
        found = Counter(map(_trailing_numbers, lines[: max(1, len(lines) - (len(head) >> 16))]))
        self.dim = int(header[2]) if header else found.most_common(1)[0][0]
        if not 1 <= self.dim <= WIDEST:
            raise InputError(
                f"{self.name}, line 1: expected a header `ROWS DIM`, or a key and then 1 to "
                f"{WIDEST:,} numbers with spaces between them; is it a vector file?"
            )
        like_text = _trailing_numbers(lines[0]) >= min(self.dim, 4) or self._encoding
        self._binary = format == "bin" or bool(
            header and not format and not like_text and _not_text(body)
        )
        if not header:
            self._check_rows(lines)
        if self._binary and not header:
            raise InputError(f"{self.name}, line 1: word2vec binary begins with `ROWS DIM`")

    def _check_rows(self, lines: list[bytes]) -> None:
        """Tables of other kinds could pass for vectors without a header."""
        keys, values = zip(*((line.split()[0], line.split()[1:]) for line in lines), strict=True)
        if all(len(rest) > 1 and rest[0].endswith(b",") for rest in values):
            raise InputError(f"{self.name}, line 1: values must be separated by spaces, not commas")
        if len(keys) > 1 and all(_NUMBER.fullmatch(key) and b"." in key for key in keys):
            raise InputError(f"{self.name}, line 1: each line must begin with its key, not a value")
        self._titled = (
            values[0] == [b"%d" % n for n in range(max(3, self.dim))] and b"." in lines[-1]
        )

    def rows(self, limit: int | None) -> Iterator[Row]:
        count = 0
        for row in itertools.islice(
            self._binary_rows() if self._binary else self._text_rows(), limit
        ):
            if not (np.abs(row[2]) < LARGEST_VALUE).all():
                raise InputError(f"{self.name}, {row[0]}: a value is NaN, infinite or over 1e15")
            if len(row[1]) > LONGEST_TOKEN:
                raise InputError(f"{self.name}, {row[0]}: the key is over {LONGEST_TOKEN:,} bytes")
            count += 1
            yield row
        if self.promised is not None and count not in (self.promised, limit):
            raise self._miscounted(count)

    def _miscounted(self, count: int) -> InputError:
        return InputError(
            f"{self.name}: the header promises {self.promised} rows and the file has {count}. "
            "Fetch it again or mend line 1; if that line is a vector, pass --format glove"
        )

    def _binary_rows(self) -> Iterator[Row]:
        self._file.read(self._header_bytes)
        size, buffer, at = 4 * self.dim, b"", 0
        for number in itertools.count(1):
            if len(buffer) - at < LONGEST_TOKEN + size + 4:
                buffer, at = buffer[at:] + self._file.read(1 << 20), 0
            space = buffer.find(b" ", at, at + LONGEST_TOKEN + 4)
            key = buffer[at:space].lstrip(b"\r\n")
            if space < 0 and not buffer[at:].strip():
                return
            if space < 0 or space + 1 + size > len(buffer) or re.search(rb"[\0\n]", key):
                raise InputError(
                    f"{self.name}, row {number} of the {self.promised} in the header is not whole. "
                    "The file is cut short, its dim is wrong, or a key has a space"
                )
            at = space + 1 + size
            yield f"row {number}", key or b" ", np.frombuffer(buffer, "<f4", self.dim, space + 1)

    def _text_rows(self) -> Iterator[Row]:
        # Latin-1 keeps the bytes as they are, while any kind of line end is recognised.
        wide = self._encoding not in (None, "utf-8-sig")
        encoding = self._encoding if wide else "latin-1"
        text = io.TextIOWrapper(self._file, encoding, "replace")
        text.read(3 * (self._encoding == "utf-8-sig"))
        skip = self._titled
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
            if len(line) == LONGEST_LINE:
                raise InputError(f"{self.name}, line {number}: too long for a row of vectors")
            if (raw := line.encode("utf-8" if wide else "latin-1")).strip():
                if not skip:
                    yield f"line {number}", *self._parse(raw, number)
                skip = False

    def _parse(self, line: bytes, number: int) -> tuple[bytes, Floats]:
        fields = line.rsplit(None, self.dim)
        if len(fields) == self.dim and line.startswith(b"  "):
            fields.insert(0, b" ")  # the key is a space
        key, *values = fields
        key, words = key.lstrip(b" \t") or key, key.split()
        joined = sum(bool(re.match(rb"[-+]?\d+\.\d", word)) for word in words[1:]) >= max(
            2, self.dim
        )
        # A key may hold spaces, but not end in something that is written like the values.
        surplus = (
            len(words) > 1
            and _NUMBER.fullmatch(words[-1])
            and (not words[-1].isdigit() or not re.search(rb"[.,]", b"".join(values)))
        )
        if len(values) == self.dim and not surplus and not joined:
            for spelt in (values, (value.replace(b",", b".") for value in values)):
                with contextlib.suppress(ValueError), np.errstate(over="ignore"):
                    return key, np.fromiter(map(float, spelt), np.float32, self.dim)
        raise InputError(
            f"{self.name}, line {number}: expected a key and {self.dim} numbers, and found "
            f"{_trailing_numbers(line)} in {line[:60].decode(errors='replace').strip()!r}. "
            "Mend or remove the line"
        )


def _not_text(body: bytes) -> bool:
    text = body.decode(errors="replace")
    return bool(re.search("[\0-\x08\x0e-\x1f\x7f]", text)) or text.count("\ufffd") > len(text) / 10
