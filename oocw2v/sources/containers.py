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
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from oocw2v.base import system
from oocw2v.errors import Error, InputError, keep_verbatim
from oocw2v.sources import limits
from oocw2v.sources.finding import is_hidden
from oocw2v.sources.limits import Room
from oocw2v.sources.notes import Notes

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
    from compression._common._streams import DecompressReader
else:
    from _compression import DecompressReader

    from backports import zstd
    from backports.zstd import zipfile  # unlike the older one, it unpacks a little at a time

HEAD = 1 << 16
_DAMAGE = (EOFError, OSError, ValueError, lzma.LZMAError, zlib.error, zstd.ZstdError)
_ZIP, _TAR = rb"PK\x03\x04|PK\x05\x06", rb"(?s:.{257})ustar(\x00|  \x00)"
_COMPRESSIONS: dict[bytes, limits.Opener] = {
    rb"\x1f\x8b": lambda file, _: gzip.open(file),  # noqa: SIM115
    rb"BZh[1-9](1AY&SY|\x17rE8P)": lambda file, _: bz2.open(file),  # noqa: SIM115
    rb"\xfd7zXZ\x00": lambda file, window: io.BufferedReader(
        DecompressReader(file, lzma.LZMADecompressor, memlimit=window + (1 << 20))
    ),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda file, window: zstd.open(
        file, options={zstd.DecompressionParameter.window_log_max: window.bit_length() - 1}
    ),
}
is_packed = re.compile(b"|".join([*_COMPRESSIONS, _ZIP, _TAR])).match


class Member(NamedTuple):
    """One file, on its own or out of an archive."""

    name: str
    head: bytes  # the first bytes, which `file` will still give
    file: IO[bytes]
    inner: bool  # in a folder or an archive, so the user did not choose it by name
    room: Room


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back. Damage that shows while reading gets its name."""

    def __init__(self, name: str, head: bytes, rest: IO[bytes], room: Room) -> None:
        self._name, self._head, self._rest, self._room = name, head, rest, room
        self._given = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._head = self._head[: len(buffer)], self._head[len(buffer) :]
        with _naming_damage(self._name):
            data = data or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        self._given += len(data)
        self._room.check_window(self._name, self._given)
        return len(data)


@contextlib.contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (*_DAMAGE, zipfile.BadZipFile, tarfile.TarError) as error:
        raise limits.damaged(name, error) from None
    except RuntimeError:
        raise InputError(f"{name} is encrypted or oddly compressed; unzip it first") from None


def members(
    name: str, raw: IO[bytes], notes: Notes, room: Room = limits.ANY, inner: bool = False
) -> Iterator[Member]:
    """The plain files in `raw`. Each must be read before the next is asked for."""
    keep_verbatim(name)
    with _naming_damage(name):
        head, file = raw.read(HEAD), raw
        if not room.depth and system.can_seek(raw):
            raw.seek(-len(head), io.SEEK_CUR)
        else:
            file = io.BufferedReader(_Rejoined(name, head, raw, room))
        whole = Member(name, head, file, inner, room)
        if not is_packed(head):
            yield whole
        elif re.match(_TAR, head):
            yield from _tarred(whole, notes)
        elif re.match(_ZIP, head):
            yield from _zipped(whole, notes)
        else:
            opener = next(each for magic, each in _COMPRESSIONS.items() if re.match(magic, head))
            window = limits.window_of(head, opener)
            unpacked = opener(file, max(window, room.free))
            yield from members(name, unpacked, notes, room.inside(name, window), inner)


@contextlib.contextmanager
def seekable(member: Member) -> Iterator[IO[bytes]]:
    """For formats whose directory is at their end."""
    if member.file.seekable():
        yield member.file
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(member.file, copy)
        yield copy


def _wanted(archive: str, path: str, notes: Notes) -> bool:
    hidden = any(is_hidden(part) for part in path.split("/") if part not in (".", ".."))
    notes.add("hidden files in archives skipped", f"{archive}/{path}", hidden)
    return not hidden


def _zipped(whole: Member, notes: Notes) -> Iterator[Member]:
    with seekable(whole) as file, zipfile.ZipFile(file) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # an office document
            yield whole
            return
        for entry in sorted(archive.infolist(), key=lambda each: each.filename.split("/")):
            if not entry.filename.endswith("/") and _wanted(whole.name, entry.filename, notes):
                name = f"{whole.name}/{entry.filename}"
                with archive.open(entry) as opened:
                    window = limits.window_in_zip(entry.compress_type, file)
                    yield from members(name, opened, notes, whole.room.inside(name, window), True)


def _tarred(whole: Member, notes: Notes) -> Iterator[Member]:
    with tarfile.open(fileobj=whole.file, mode="r|") as archive:
        while entry := archive.next():
            vars(archive)["members"].clear()  # tarfile would keep an entry for every file
            wanted = entry.isfile() and _wanted(whole.name, entry.name, notes)
            if wanted and (opened := archive.extractfile(entry)):
                name = f"{whole.name}/{entry.name}"
                yield from members(name, opened, notes, whole.room.inside(name, 0), True)
        # tarfile takes a cut between two files for the end, which is truly two blocks of zeros.
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the archive has no end mark")
    while whole.file.read(HEAD):  # a compressor's checksum comes last
        pass
