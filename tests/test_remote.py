"""URLs, against servers that these tests start on the loopback address."""

import gzip
import http.server
import threading

import pytest

import oocw2v
from oocw2v.sources.opening import open_unpacked

TEXT = b"".join(b"oak elm yew w%d\n" % number for number in range(300))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(whole=True)

    def do_GET(self):
        data = self.answer(whole=self.server.fault != "ends short")
        if self.server.fault:
            data = data[: data.index(b"\n", len(data) // 2) + 1]
        self.wfile.write(data)

    def answer(self, whole):
        data = self.server.files.get(self.path.partition("?")[0])
        self.send_response(404 if data is None else self.server.status)
        if whole:
            self.send_header("Content-Length", str(len(data or b"")))
        self.end_headers()
        return data or b""

    def log_message(self, *_):
        pass


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.fault, server.status = {"/a.txt": TEXT}, None, 200
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_url_opens_as_an_unpacked_stream(web):
    web.files["/a.gz"] = gzip.compress(TEXT)
    with open_unpacked(f"{web.url}/a.gz?signature=secret") as member:
        assert (member.name, member.file.read()) == (f"{web.url}/a.gz", TEXT)
    with (
        pytest.raises(FileNotFoundError, match=r"b\.txt: no such"),
        open_unpacked(f"{web.url}/b.txt"),
    ):
        pass


@pytest.mark.parametrize("fault", ["drops", "ends short"])
def test_a_stream_never_ends_early_in_silence(web, fault):
    web.fault = fault
    with (
        pytest.raises(oocw2v.Error, match="connection .* was lost"),
        open_unpacked(f"{web.url}/a.txt") as member,
    ):
        member.file.read()
