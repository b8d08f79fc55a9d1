"""Compressed files and archives, known by their bytes and unpacked as streams."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from oocw2v.errors import Error, InputError, NotFoundError
from oocw2v.sources.notes import Notes

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD = 1 << 16
DEEPEST = 8
_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
_PACKED = re.compile(
    b"|".join([*_DECOMPRESSORS, rb"PK\x03\x04|PK\x05\x06|.{257}ustar(\x00|  \x00)"]), re.S
)
_DAMAGE = (
    EOFError,
    OSError,
    lzma.LZMAError,
    zlib.error,
    zstd.ZstdError,
    zipfile.BadZipFile,
    tarfile.TarError,
)
_OFFICE_MEMBERS = {"[Content_Types].xml", "mimetype"}


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back. Damage that shows while reading gets its name."""

    def __init__(self, name: str, head: bytes, rest: IO[bytes]) -> None:
        self._name, self._head, self._rest = name, head, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._head = self._head[: len(buffer)], self._head[len(buffer) :]
        with _naming_damage(self._name):
            data = data or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Member(NamedTuple):
    name: str
    head: bytes  # the first bytes, which `file` will still give
    file: IO[bytes]
    inner: bool  # in a folder or an archive, so the user did not choose it by name
    seekable: IO[bytes] | None = None  # the file itself, if it is not packed and can seek


@contextlib.contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{name} is cut short or damaged ({error}); fetch or copy it again"
        ) from None


def open_binary(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    try:
        return contextlib.nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb")
    except OSError as error:
        kind = NotFoundError if isinstance(error, FileNotFoundError) else InputError
        raise kind(f"cannot read {path}: {error.strerror}; check the path") from None


def is_packed(head: bytes) -> bool:
    return bool(_PACKED.match(head))


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def members(
    name: str, raw: IO[bytes], notes: Notes, depth: int = 0, inner: bool = False
) -> Iterator[Member]:
    """The plain files in `raw`. Each must be read before the next is asked for."""
    if depth > DEEPEST:
        raise InputError(f"{name} is packed more than {DEEPEST} layers deep; unpack it first")
    with _naming_damage(name):
        head = raw.read(HEAD)
        seekable = raw if not depth and raw.seekable() else None
        whole = Member(name, head, io.BufferedReader(_Rejoined(name, head, raw)), inner, seekable)
        if not is_packed(head):
            yield whole
        elif opener := next(
            (o for magic, o in _DECOMPRESSORS.items() if re.match(magic, head)), None
        ):
            yield from members(name, opener(whole.file), notes, depth + 1, inner)
        elif head.startswith(b"PK") and head[257:262] != b"ustar":
            yield from _zipped(whole, notes, depth)
        else:
            yield from _tarred(whole, notes, depth)


def _wanted(archive: str, path: str, notes: Notes) -> bool:
    hidden = any(is_hidden(part) for part in PurePosixPath(path).parts if part != "..")
    notes.add("hidden files in archives skipped", f"{archive}/{path}", hidden)
    return not hidden


@contextlib.contextmanager
def seekable(member: Member) -> Iterator[IO[bytes]]:
    """For formats whose directory is at their end."""
    if member.seekable:
        yield member.seekable
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(member.file, copy)
        yield copy


def _zipped(whole: Member, notes: Notes, depth: int) -> Iterator[Member]:
    with seekable(whole) as file, zipfile.ZipFile(file) as archive:
        if _OFFICE_MEMBERS & set(archive.namelist()):
            yield whole
            return
        for entry in sorted(archive.infolist(), key=lambda each: each.filename.split("/")):
            if not entry.is_dir() and _wanted(whole.name, entry.filename, notes):
                name = f"{whole.name}/{entry.filename}"
                try:
                    opened = archive.open(entry)
                except (RuntimeError, NotImplementedError):
                    raise InputError(
                        f"{name} is encrypted or oddly compressed; unzip it first"
                    ) from None
                with opened:
                    yield from members(name, opened, notes, depth + 1, True)


def _tarred(whole: Member, notes: Notes, depth: int) -> Iterator[Member]:
    with tarfile.open(fileobj=whole.file, mode="r|") as archive:
        while entry := archive.next():
            vars(archive)["members"].clear()  # tarfile would keep an entry for every file
            wanted = entry.isfile() and _wanted(whole.name, entry.name, notes)
            if wanted and (opened := archive.extractfile(entry)):
                yield from members(f"{whole.name}/{entry.name}", opened, notes, depth + 1, True)
        # tarfile takes a cut between two files for the end, which is truly two blocks of zeros.
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the archive has no end mark")
    while whole.file.read(HEAD):  # a compressor's checksum comes last
        pass
