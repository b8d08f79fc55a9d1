"""URLs, against servers that these tests start on the loopback address."""

import gzip
import http.server
import json
import os
import sys
import threading
from unittest import mock

import pytest

import oocw2v
from helpers import QUICK, bits, cli, counts_of, flags, last_run, stopping_after
from oocw2v.sources.opening import open_unpacked
from small import small
from test_corpora import EXPECTED, FILES, PACKERS, read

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
        pytest.raises(oocw2v.Error, match=r"connection .* was lost"),
        open_unpacked(f"{web.url}/a.txt") as member,
    ):
        member.file.read()


def test_every_format_from_a_web_server(web):
    files = {name: FILES[name].encode() for name in ("a.txt", "titled.csv", "a.jsonl")}
    files |= {f"a.{kind}": PACKERS[kind](FILES["a.csv"].encode()) for kind in ("zip", "tgz")}
    for name, data in files.items():
        web.files[f"/{name}"] = data
        assert read(f"{web.url}/{name}?a=b")[0] == EXPECTED, name


@pytest.mark.parametrize("fault", ["drops", "ends short"])
def test_the_same_command_carries_on_after_a_lost_connection(web, tmp_path, fault):
    (tmp_path / "a.txt").write_bytes(data := TEXT * 30)
    web.files["/a.txt"], web.fault = data, fault
    command = ["train", tmp_path / "m", f"{web.url}/a.txt?key=secret", *flags(epochs=1)]
    with small(), mock.patch("oocw2v.sources.decoding.PIECE", 20_000):
        said = cli(*command, "--checkpoint-every=0.001s", status=1).stderr
        assert "was lost after" in said and "same command" in said and "secret" not in said
        web.fault = None
        said = cli(*command).stderr
        assert "carrying on" in said or fault == "drops"  # which may lose all that had arrived
        oocw2v.train(tmp_path / "local", tmp_path / "a.txt", **QUICK | {"epochs": 1})
    assert bits(tmp_path / "m") == bits(tmp_path / "local")
    assert "secret" not in json.dumps(last_run(tmp_path / "m"))


@small()
def test_resume_and_update_read_a_url_again(web, tmp_path):
    with stopping_after(1):
        oocw2v.train(tmp_path / "m", [f"{web.url}/a.txt"], **QUICK)
    cli("resume", tmp_path / "m", "--threads=1")
    assert "nothing to do" in cli("update", tmp_path / "m", f"{web.url}/a.txt").stderr
    web.files["/a.txt"] = TEXT.replace(b"elm", b"ash")
    counts = counts_of(oocw2v.open(tmp_path / "m").update(f"{web.url}/a.txt"))
    assert (counts["oak"], counts["elm"], counts["ash"]) == (600, 300, 300)


def test_a_url_that_cannot_be_read(web, monkeypatch):
    web.status = 403
    with pytest.raises(oocw2v.Error, match=r"a\.txt: Forbidden; check the URL"):
        read(f"{web.url}/a.txt")
    with pytest.raises(oocw2v.Error, match="Protocol not known"):
        read("nonsense://a.txt")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ImportError, match=r"oocw2v\[remote\]"):
        read(f"{web.url}/a.txt")


@pytest.fixture
def bucket(monkeypatch):
    import fsspec
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}
    monkeypatch.setitem(fsspec.config.conf, "s3", settings)
    store = fsspec.filesystem("s3")
    store.mkdir("trees")
    yield store
    server.stop()


def test_files_folders_and_patterns_in_a_bucket(bucket, tmp_path):
    bucket.pipe("trees/data/a.txt.gz", gzip.compress(b"oak elm\n"))
    bucket.pipe("trees/data/b/c.csv", b"id,text\n1,yew fir\n")
    bucket.pipe("trees/data/.hidden", b"ash ash\n")
    both = [["oak", "elm"], ["yew", "fir"]]
    assert read("s3://trees/data/a.txt.gz")[0] == read("s3://trees/data/*.gz")[0] == both[:1]
    assert read("s3://trees/data")[0] == read("s3://trees/data/")[0] == both
    assert read("s3://trees/**")[0] == read("s3://trees")[0] == both
    for missing in ("s3://trees/none.txt", "s3://trees/*.pdf", "s3://shrubs/a.txt"):
        with pytest.raises(FileNotFoundError, match="no such file"):
            read(missing)
    model = oocw2v.train(tmp_path / "m", "s3://trees/data", **QUICK)
    bucket.pipe("trees/data/a.txt.gz", gzip.compress(b"oak ash\n"))
    model.update("s3://trees/data")
    assert counts_of(model) == {"oak": 2, "elm": 1, "yew": 1, "fir": 1, "ash": 1}
