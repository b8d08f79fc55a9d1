"""Files behind URLs, through fsspec."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from oocw2v.base.extras import require
from oocw2v.errors import Error, ExtraError, InputError, NotFoundError

PATIENCE = 60  # seconds without a byte, after which a web server counts as gone
_BLOCK = 4 << 20  # fetched from a bucket at once


class Listed(NamedTuple):
    """What a server says of a file."""

    url: str
    size: int  # 0 if it does not say
    version: str  # changes whenever the content does; empty if the server has no such tag


def is_url(path: str) -> bool:
    """Whether this begins with a scheme, such as `s3://`."""
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+]+://", path))


def shown(path: str) -> str:
    """A path as it is, and a URL without the password or the signature that it may hold."""
    if not is_url(path):
        return path
    path = re.sub(r"://[^/]*@", "://", path, count=1)
    return re.split(r"[?#]", path)[0] if _is_web(path) else path


def listing(url: str) -> list[Listed]:
    """The file at `url`; or in a bucket, those in that folder or matching that pattern."""
    with _naming_failure(url):
        store, path = _store(url)
        if _is_web(url) or store.isfile(path):
            return [_listed(url, store.info(path))]
        found: dict[str, Any] = {}
        for match in store.glob(path) if re.search(r"[*?\[]", path) else [path]:
            found |= store.find(match, detail=True)
        if not found:
            store.info(path)  # says why, if the reason is other than that nothing is there
            raise FileNotFoundError
    scheme = url.partition("://")[0]
    names = sorted(found, key=lambda name: name.split("/"))
    return [_listed(f"{scheme}://{name}", found[name]) for name in names if name[-1] != "/"]


@contextlib.contextmanager
def opened(url: str) -> Iterator[IO[bytes]]:
    """A stream that raises, rather than end before the size that the server gave."""
    with _naming_failure(url):
        store, path = _store(url)
        size = store.info(path)["size"] or 0
        # A block size of 0 is one plain request, which every web server can answer.
        file = store.open(path, "rb", block_size=0 if _is_web(url) else _BLOCK)
    with file:
        yield io.BufferedReader(_Download(url, file, size))


class _Download(io.RawIOBase):
    def __init__(self, url: str, file: IO[bytes], size: int) -> None:
        self._url, self._file, self._size = url, file, size
        self._received = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._received

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._file.read(len(buffer))
        except Exception as error:  # each client library has errors of its own
            raise self._dropped(_reason(error)) from None
        if not data and self._received < self._size:
            raise self._dropped(f"it should have {self._size:,}")
        buffer[: len(data)] = data
        self._received += len(data)
        return len(data)

    def _dropped(self, reason: str) -> InputError:
        return InputError(
            f"the connection for {shown(self._url)} was lost after {self._received:,} bytes "
            f"({reason}); run the same command again to carry on"
        )


def _is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _store(url: str) -> tuple[Any, str]:
    purpose = f"Reading {shown(url)}"
    options: dict[str, Any] = {"use_listings_cache": False}
    if _is_web(url):
        # aiohttp would otherwise end any download after five minutes.
        timeout = require("aiohttp", "remote", purpose).ClientTimeout(
            sock_connect=PATIENCE, sock_read=PATIENCE
        )
        options["client_kwargs"] = {"timeout": timeout, "trust_env": True}
        options["headers"] = {"Accept-Encoding": "identity"}  # so that sizes can be compared
    try:
        store, path = require("fsspec", "remote", purpose).url_to_fs(url, **options)
    except ExtraError:
        raise
    except ImportError as error:
        raise ExtraError(f"{purpose}: {error}. Try: pip install 'oocw2v[remote]'") from None
    return store, path


def _listed(url: str, facts: dict[str, Any]) -> Listed:
    return Listed(url, facts["size"] or 0, facts.get("ETag") or facts.get("etag") or "")


def _reason(error: BaseException) -> str:
    """Without the URL that a library may quote in full."""
    text = str(getattr(error, "message", "") or error) or type(error).__name__
    return re.sub(r"\w+://\S+", lambda url: shown(url[0]), " ".join(text.split()))


@contextlib.contextmanager
def _naming_failure(url: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        cause = error.__cause__ or error  # fsspec reports every failure of HTTP as "not found"
        missing = isinstance(error, FileNotFoundError) and not _is_web(url)
        if missing or getattr(cause, "status", None) == 404:
            raise NotFoundError(f"cannot read {shown(url)}: no such file; check the URL") from None
        raise InputError(
            f"cannot read {shown(url)}: {_reason(cause)}; "
            "check the URL, the network and your credentials"
        ) from None
