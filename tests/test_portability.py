"""What Windows and macOS do differently. Most of it is checked on every system."""

import errno
import io
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest

import oocw2v
from helpers import (
    QUICK,
    cli,
    cli_process,
    contents,
    counts_of,
    random_sentences,
    stopping_after,
    topical_sentences,
    vectors_of,
    write_text,
)
from oocw2v.base import system
from oocw2v.base.disk import DiskArray, NamelessArray
from oocw2v.store.directory import Store
from oocw2v.store.snapshot import Snapshot
from small import small
from systems import OWN_CONSOLE, posix_only, windows_only, windows_rules

SENTENCES = topical_sentences(100)


@pytest.fixture
def path(topical_path, tmp_path):
    return shutil.copytree(topical_path, tmp_path / "m")


def test_bytes_that_text_mode_would_change(tmp_path):
    data = b"\r\n\x1a\n" + bytes(range(256))
    with DiskArray(tmp_path / "a", np.uint8, write=True) as file:
        file.append(data)
        assert file.read().tobytes() == (tmp_path / "a").read_bytes() == data
        assert file.read_bytes(250, 999) == data[250:] and file.read_bytes(999, 1999) == b""


def test_threads_share_a_descriptor(tmp_path):
    def copies_back(start):
        file.write(start, np.arange(start, start + 100))
        return file.read(start, start + 100).tolist() == list(range(start, start + 100))

    with DiskArray(tmp_path / "a", np.int64, 50_000, write=True) as file:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(copies_back, range(0, 50_000, 100)))
        assert (file.read() == np.arange(50_000)).all()


def test_a_nameless_file_reaches_past_4_gib_and_leaves_nothing(tmp_path):
    with NamelessArray(tmp_path, np.uint8) as file:
        file.write(7, b"near")
        file.write((1 << 32) + 7, b"far!")
        assert (
            file.read_bytes(7, 11) + file.read_bytes((1 << 32) + 7, (1 << 32) + 11) == b"nearfar!"
        )
    assert not any(tmp_path.iterdir())


def test_updates_while_another_process_reads(path, fresh):
    with oocw2v.open(path) as reader:
        before, nearest = vectors_of(reader), reader.most_similar("t0_0")
        with Snapshot(Store(path)) as snapshot:
            mapped = snapshot.table("input").mapped(0)
        for seed in range(3):
            text = write_text(fresh(".txt"), topical_sentences(200, range(8), seed + 1))
            cli_process("update", path, text, "--threads=1")
        cli_process("clean", path)
        assert (vectors_of(reader) == before).all() and (mapped == before).all()
        assert reader.most_similar("t0_0") == nearest and "t7_0" not in reader
    del mapped
    cli("clean", path)
    assert len(list(path.glob("generations/*"))) == 1 and "t7_0" in oocw2v.open(path)


def test_a_mapped_file_that_cannot_be_deleted_goes_in_a_later_sweep(path):
    delete = system.delete

    def delete_as_on_windows(path):
        try:
            return delete(path)
        except PermissionError:
            return False

    with windows_rules(), mock.patch.object(system, "delete", delete_as_on_windows):
        (shard,) = path.glob("data/input-*")
        with Snapshot(Store(path)) as snapshot:
            mapped = snapshot.table("input").mapped(0)
        for seed in (2, 3):
            oocw2v.train(path, SENTENCES, **QUICK, seed=seed, overwrite=True).close()
        assert shard.exists() and np.isfinite(mapped).all()
        del mapped
        cli("clean", path)
        assert not shard.exists()


def test_nothing_is_open_when_it_is_replaced_or_its_folder_renamed(tmp_path):
    path, corpus = tmp_path / "m", random_sentences(300, 900)
    with windows_rules(), small(slots=2):
        with stopping_after(20):
            oocw2v.train(path, corpus, **QUICK)
        with oocw2v.train(path, corpus, **QUICK) as model:
            model.update(SENTENCES, threads=1)
            for name in ("v.bin", "v.h5", "v.npy") * 2:
                model.export(tmp_path / name)
            assert model.verify()["whole"]


def test_a_file_overwritten_by_a_copy_of_the_same_size_and_date_is_read(tmp_path):
    text = write_text(tmp_path / "a.txt", [["oak", "elm"]] * 20)
    model, before = oocw2v.train(tmp_path / "m", text, **QUICK), text.stat()
    write_text(text, [["yew", "fir"]] * 20)
    os.utime(text, ns=(before.st_atime_ns, before.st_mtime_ns))
    model.update(text, threads=1)
    assert "yew" in model


def test_keys_and_stored_names_have_slashes(tmp_path, saved, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved("texts/é/a.txt", "oak elm yew")
    saved("texts/B.txt", "oak elm fir")
    options = QUICK | {"method": "doc2vec", "document": "file"}
    with oocw2v.train("m", Path("texts", "**", "*.txt"), **options) as model:
        assert list(model.documents) == ["texts/B.txt", "texts/é/a.txt"]
    documents = [data for name, data in contents(Path("m")).items() if name.suffix == ".json"]
    assert not any(b"\r" in data or b"\\\\" in data for data in documents)


def test_the_command_line_expands_no_key_and_writes_line_feeds(tmp_path):
    keys = ["*", "%PATH%", "~", "дуб"]
    oocw2v.train(tmp_path / "m", [keys] * 20, **QUICK, sample=0).close()
    command = [sys.executable, "-m", "oocw2v", "similar", "m", *keys[:3]]
    shown = subprocess.check_output(command, cwd=tmp_path)
    assert "дуб".encode() in shown and shown.count(b"\n") == 1 and b"\r" not in shown


class PipeOfWindows(io.BufferedReader):
    def seekable(self):
        return True

    def seek(self, *_):
        return 0


def test_a_pipe_that_claims_to_seek_loses_nothing(tmp_path, monkeypatch):
    out, into = os.pipe()
    os.write(into, b"oak elm\n" * 20)
    os.close(into)
    with PipeOfWindows(io.FileIO(out)) as pipe:
        monkeypatch.setattr(sys, "stdin", mock.Mock(buffer=pipe))
        assert counts_of(oocw2v.train(tmp_path / "m", "-", **QUICK)) == {"oak": 20, "elm": 20}


def test_a_reader_that_has_seen_enough_gets_no_message(tmp_path):
    oocw2v.train(tmp_path / "m", [map(str, range(9000))], **QUICK).close()
    command = [sys.executable, "-m", "oocw2v", "export", tmp_path / "m", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"9000 8\n"
        child.stdout.close()
        assert child.stderr.read() == b""
    assert child.returncode == 1


@pytest.mark.parametrize(("words", "status"), [(["info"], 0), (["export", "-"], 1)])
def test_a_pipe_with_no_reader_fails_only_a_command_that_it_cuts_short(tmp_path, words, status):
    oocw2v.train(tmp_path / "m", [map(str, range(9000))], **QUICK).close()
    command = [sys.executable, "-m", "oocw2v", words[0], tmp_path / "m", *words[1:]]
    out, into = os.pipe()
    os.close(out)
    done = subprocess.run(command, stdout=into, stderr=subprocess.PIPE)
    os.close(into)
    assert (done.returncode, done.stderr) == (status, b"")


def test_a_disk_that_fails_is_not_taken_for_a_closed_pipe(topical_path, tmp_path):
    failure = OSError(errno.EINVAL, "The network name is no longer available", None, 64)
    with mock.patch.object(system, "preadv", side_effect=failure):
        done = cli("export", topical_path, "-", status=1)
    assert "network name" in done.stderr


def test_a_drive_that_numbers_no_file(topical, topical_path, tmp_path):
    def without_inode(path, **options):
        mode, _, *rest = stat(path, **options)
        return os.stat_result((mode, 0, *rest))

    stat = Path.stat
    with mock.patch.object(Path, "stat", without_inode):
        topical.export(tmp_path / "v.txt")
        with pytest.raises(oocw2v.Error, match="inside the model"):
            topical.export(topical_path / "v.txt")
    assert (tmp_path / "v.txt").exists()


def test_the_measures_of_this_process():
    before = system.resident_bytes()
    held = b"x" * (40 << 20)
    assert before + len(held) // 2 < system.resident_bytes()
    assert system.peak_resident_bytes() > before + len(held) // 2 and system.process_age() > 0


@posix_only
def test_macos_has_no_proc_or_fadvise_and_counts_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(system.posix, "PROCESS", tmp_path / "nowhere")
    monkeypatch.setattr(system, "MEMBERSHIPS", tmp_path / "nowhere")
    for name in ("os.posix_fadvise", "os.sched_getaffinity", "mmap.MADV_HUGEPAGE"):
        monkeypatch.delattr(name, raising=False)
    assert oocw2v.train(tmp_path / "m", SENTENCES, **QUICK).most_similar("t0_0")
    age = time.time() - psutil.Process().create_time()
    assert system.process_age() == pytest.approx(min(age, 60), abs=5)
    with (
        mock.patch.object(sys, "platform", "darwin"),
        mock.patch("resource.getrusage", return_value=mock.Mock(ru_maxrss=123_456_789)),
        mock.patch("ctypes.CDLL") as library,
    ):
        assert system.peak_resident_bytes() == 123_456_789
        system.release_freed_memory()
    library().malloc_zone_pressure_relief.assert_called_once()


@windows_only
def test_a_file_that_another_program_has_open_is_waited_for(topical, tmp_path, monkeypatch):
    topical.export(out := tmp_path / "v.txt", limit=2)
    with out.open("rb") as held:
        with monkeypatch.context() as patches:
            patches.setattr(system.windows, "PATIENCE", 0.1)
            with pytest.raises(oocw2v.Error, match=r"v\.txt: another program has it open"):
                topical.export(out)
        assert list(tmp_path.iterdir()) == [out] and held.readline() == b"2 8\n"
        threading.Timer(0.3, held.close).start()
        topical.export(out)
    assert out.read_bytes().startswith(b"48 8\n")


@windows_only
def test_the_compilers_code_is_found_so_that_it_can_leave_the_working_set(topical):
    ((_, size),) = system.windows._images("llvm")
    assert size > 20 << 20


SCREEN = """
import json, msvcrt, subprocess, sys, win32console, win32file
access = win32file.GENERIC_READ | win32file.GENERIC_WRITE
handle = win32file.CreateFile("CONOUT$", access, 3, None, win32file.OPEN_EXISTING, 0, None)
out = msvcrt.open_osfhandle(int(handle), 0)
subprocess.run([sys.executable, "-m", "oocw2v", *sys.argv[1:]], stdout=out, stderr=out)
screen = win32console.PyConsoleScreenBufferType(handle)
rows = (win32console.PyCOORDType(0, row) for row in range(9))
print(json.dumps([screen.ReadConsoleOutputCharacter(40, row).split() for row in rows]))
"""


@windows_only
def test_a_console_shows_any_script_and_obeys_no_key(tmp_path):
    oocw2v.train(tmp_path / "m", [["дуб", "дуб", "a\x1b[2J"]] * 20, **QUICK, sample=0).close()
    command = [sys.executable, "-c", SCREEN, "vocab", tmp_path / "m"]
    rows = json.loads(subprocess.check_output(command, **OWN_CONSOLE))
    assert ["дуб", "40"] in rows and ["a\\x1b[2J", "20"] in rows
