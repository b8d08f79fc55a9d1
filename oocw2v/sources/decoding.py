"""From a file's bytes to valid UTF-8, in blocks, lines, or pieces that end between tokens."""

import codecs
import re
from collections.abc import Iterable, Iterator

import numpy as np

from oocw2v.errors import InputError
from oocw2v.sources import containers, opening, rules, sniffing
from oocw2v.sources.containers import Member
from oocw2v.sources.limits import LONGEST_RECORD
from oocw2v.sources.notes import Notes, Unsuitable

PIECE = 1 << 19
BAD_SHARE = 0.01  # of the lines
LINE = 200  # a longer line counts once for each this many characters
BAD = "\ufdd0"  # stands for bytes that cannot be decoded; Unicode reserves it for such use
_BAD_BYTES = BAD.encode()

codecs.register_error("oocw2v.mark", lambda error: (BAD, getattr(error, "end", 0)))


def encoding_of(member: Member, chosen: str | None, notes: Notes, cure: str = "") -> str:
    """Raises `Unsuitable` for a file that is not text. A `cure` is for where no --encoding is."""
    head, chosen = member.head, codecs.lookup(chosen or "utf-8").name
    if kind := sniffing.known_kind(head):
        raise Unsuitable(f"{member.name} is {kind}; convert it to plain text")
    if found := sniffing.marked_encoding(head) or sniffing.wide_encoding(head):
        return found
    if chosen.startswith(("utf-16", "utf-32")):
        return chosen if chosen.endswith("e") else f"{chosen}-le"
    if sniffing.looks_binary(head):
        cure = cure or "if it is UTF-16, pass --encoding utf-16"
        raise Unsuitable(f"{member.name} is not text; {cure}")
    # Text in an older encoding is almost never valid UTF-8 by chance, and folders are often mixed.
    is_older = not chosen.startswith("utf") and not head.isascii()
    if is_older and "\ufffd" not in head.decode(errors="replace")[:-1]:
        if member.inner:
            return "utf-8"
        notes.add(f"files read as {chosen} that look like UTF-8", member.name)
    return chosen


def decoded(member: Member, encoding: str, notes: Notes, cure: str = "") -> Iterator[bytes]:
    """The file in blocks of UTF-8. A few undecodable bytes are marked, and many are an error."""
    decoder = codecs.getincrementaldecoder(encoding)("oocw2v.mark")
    first_bad, sample, ended = 0, b"", False
    lines = size = bad = 0
    while not ended:
        raw = block = member.file.read(PIECE)
        ended = not raw
        if encoding != "utf-8" or not raw.isascii() or decoder.getstate()[0]:
            try:
                text = decoder.decode(raw, ended).replace("\ufeff", "")
                block = text.encode()
            except UnicodeError as error:
                problem = f"{member.name} is not {encoding} ({error}); {cure or 'check --encoding'}"
                raise InputError(problem) from None
            if BAD in text:
                bad += len(re.findall(f"{BAD}[^\r\n]{{0,{LINE}}}", text))
                first_bad = first_bad or 1 + lines + _lines_in(block[: block.index(_BAD_BYTES)])
                sample = sample or raw
        lines, size = lines + _lines_in(block), size + len(block)
        units = max(lines, size // LINE)
        spare = units >= 20 or (ended and bool(block))  # or it is cut inside its last character
        if (ended or bad > 1000) and bad > BAD_SHARE * units + spare:
            cure = cure or f"name its encoding, as in {sniffing.suggest_encoding(sample)}"
            raise InputError(
                f"{member.name}, line {first_bad}: not {encoding.upper()}, like {bad:,} of its "
                f"lines; {cure}"
            )
        if block:
            notes.ends_in_a_line = block[-1] not in b"\r\n"
        yield block
    what = "words with undecodable bytes skipped (--encoding may save them)"
    notes.add(what, f"{member.name}, line {first_bad}", bad)


def _lines_in(block: bytes) -> int:
    codes = np.frombuffer(block, np.uint8)  # several times quicker than `bytes.count`
    return int(np.count_nonzero(codes == ord("\n")) or np.count_nonzero(codes == ord("\r")))


def without_bad_words(text: bytes) -> bytes:
    """The text without the words that hold an undecodable byte."""
    if text.isascii() or _BAD_BYTES not in text:
        return text

    def mended(word: re.Match[bytes]) -> bytes:
        if len(word[0]) > LINE:  # a script without spaces
            return word[0].replace(_BAD_BYTES, b" ")
        return b"" if _BAD_BYTES in word[0] else word[0]

    return re.sub(rb"\S+", mended, text)


def between_tokens(blocks: Iterable[bytes], tokenizer: str) -> Iterator[bytes]:
    """The same text, cut at line ends where there are any."""
    rest = b""
    for block in blocks:
        for start in range(0, len(block), PIECE):
            text = rest + block[start : start + PIECE]
            if len(text) < PIECE:
                rest = text
                continue
            cut = text.rfind(b"\n") + 1 or text.rfind(b"\r") + 1
            cut = cut or rules.safe_cut(_whole_characters(text), tokenizer)
            rest = text[cut:]
            yield without_bad_words(text[:cut])
    yield without_bad_words(rest)


def _whole_characters(text: bytes) -> bytes:
    end = len(text) - 1
    while end > 0 and text[end] & 0xC0 == 0x80:
        end -= 1
    return text if text[-1] < 0x80 else text[:end]


def lines_of(blocks: Iterable[bytes]) -> Iterator[bytes | None]:
    """Lines with their ends; None for one that is over the limit."""
    rest, overlong = b"", False
    for block in blocks:
        lines = (rest + block).splitlines(keepends=True)
        rest = lines.pop() if lines else b""  # even after a CR, the line end may not be complete
        for line in lines:
            yield None if overlong or len(line) > LONGEST_RECORD else line
            overlong = False
        if len(rest) > LONGEST_RECORD:
            rest, overlong = rest[-1:], True
    if rest:
        yield None if overlong else rest


def short_lines(path: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that are not blank, of a list of keys or of questions."""
    cure = "save it as UTF-8 text, one entry to a line"
    with opening.open_binary(path) as raw:
        for member in containers.members(path, raw, Notes()):
            blocks = decoded(member, encoding_of(member, None, Notes(), cure), Notes(), cure)
            for number, line in enumerate(lines_of(blocks), 1):
                if line is None:
                    raise InputError(f"{path}, line {number}: too long; give one entry to a line")
                if line.strip():
                    yield number, line.decode().rstrip("\r\n")
