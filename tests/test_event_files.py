"""From files of events to sessions."""

import csv
import datetime
import gzip
import io
import random
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oocw2v
from logs import NOON, grouped, read_log, sessions_in, shopping, short_runs, write_log
from oocw2v.errors import InputError
from oocw2v.sources.events.cells import Column
from oocw2v.sources.events.times import Clock, Habits

ROWS = shopping(40)
FORMATS = ["csv", "jsonl", "json", "parquet"]
TWO_SESSIONS = [["a", "b"], ["c"]]


@pytest.fixture(autouse=True)
def _in_small_steps():
    with short_runs(), mock.patch("oocw2v.sources.decoding.PIECE", 150):
        yield


@pytest.mark.parametrize("suffix", FORMATS)
def test_each_format_gives_the_sessions_in_order(tmp_path, suffix):
    assert sessions_in(write_log(tmp_path / f"log.{suffix}", ROWS)) == grouped(ROWS)


def test_a_session_may_span_files_of_any_formats(tmp_path):
    for number, suffix in enumerate(FORMATS):
        write_log(tmp_path / f"{number}.{suffix}", ROWS[number::4])
    packed = tmp_path / "0.csv"
    packed.with_suffix(".csv.gz").write_bytes(gzip.compress(packed.read_bytes()))
    packed.unlink()
    (tmp_path / "README").write_text("These are the purchases.\n")
    found, [warning] = read_log(tmp_path)
    assert found == grouped(ROWS) and warning.startswith("files without events skipped: 1")


@given(st.integers(1, 400), st.integers(1, 9), st.integers(1, 4), st.integers(0, 99))
def test_ties_keep_the_order_of_the_files(fresh, events, users, times, seed):
    draw = random.Random(seed).randrange
    rows = [(draw(users), f"{n}{'x' * draw(40)}", draw(times)) for n in range(events)]
    cut = draw(events)
    files = [write_log(fresh(".csv"), part) for part in (rows[:cut], rows[cut:])]
    assert sessions_in(files) == grouped(rows)
    assert sessions_in(files, time_field=None) == grouped([(*row[:2], 0) for row in rows])


@pytest.mark.parametrize("suffix", FORMATS)
def test_items_and_sessions_are_verbatim(tmp_path, suffix):
    items = [
        "007",
        "7",
        "7.0",
        "1e3",
        "NA",
        "null",
        "Rye Bread",
        "rye bread",
        'a,"b"',
        "é",
        "e\u0301",
    ]
    rows = [(user, item, at) for user in ("01", "1") for at, item in enumerate(items)]
    assert sessions_in(write_log(tmp_path / f"log.{suffix}", rows)) == [items, items]


@given(st.lists(st.text('ab ,;"\t\n\\é', min_size=1, max_size=6), min_size=1, max_size=30))
def test_any_quoted_cell_is_read_as_python_wrote_it(fresh, cells):
    items, text = [f"<{cell}>" for cell in cells], io.StringIO()
    rows = [("u", item, at) for at, item in enumerate(items)]
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([("user", "item", "time"), *rows])
    (path := fresh(".csv")).write_bytes(text.getvalue().encode())
    assert sessions_in(path) == [items]


@pytest.mark.parametrize(
    "data",
    [
        "user;item;time\r\n1;b;2,5\r\n1;a;2,25\r\n2;c;1\r\n",
        "Time\tITEM\tUser\r2\tb\t1\r1\ta\t1\r1\tc\t2",
        "Purchases, 2024\n\nuser,item,time\n1,b,2\n,,\n\n1,a,1\n2,c,1\n",
        "user, item, time\n1, b, 2\n1, a, 1\nuser, item, time\n2, c, 1\n",
        ",user,item,time,price\n0,1,b,2,9\n1,1,a,1,\n2,2,c,1,9\n",
        '"user","item","time"\n"1",1,"b",2\n"2",1,"a",1\n"3",2,"c",1\n',
        "user,item,time\n1,b,2\n1,a,1\n2,c,1\n".encode("utf-16"),
        "user,item,time\n1,b,2\n1,a,1\n2,c,1\n".encode("utf-8-sig"),
    ],
)
def test_tables_as_people_save_them(saved, data):
    assert sessions_in(saved("log.csv", data)) == TWO_SESSIONS


def test_fields_by_number_by_path_and_by_elimination(saved):
    bare = saved("bare.csv", "1,b,2\n1,a,1\n2,c,1\n")
    assert sessions_in(bare, session_field=1, field=2, time_field=3) == TWO_SESSIONS
    line = '{"by": {"id": %d}, "item": "%s", "time": %d}\n'
    nested = saved("log.jsonl", line % (1, "b", 2) + line % (1, "a", 1) + line % (2, "c", 1))
    assert sessions_in(nested, session_field="by.id", field=None) == TWO_SESSIONS


@pytest.mark.parametrize("suffix", FORMATS)
def test_empty_cells_are_skipped_and_counted(tmp_path, suffix):
    rows = [("u", "a", 1), ("u", "", 2), (None, "x", 3), ("u", "y", None), ("u", "b", 5)]
    found, [warning] = read_log(write_log(tmp_path / f"log.{suffix}", rows))
    assert found == [["a", "b"]] and warning.startswith("events with an empty cell skipped: 3")


def test_a_few_bad_rows_are_skipped_and_located(saved):
    good = "".join(f"u,i{n},{n}\n" for n in range(40))
    bad = f"u,x,soon\nu,x,1,extra\nu,{'x' * 5000},1\n"
    found, warnings = read_log(saved("log.csv", f"user,item,time\n{good}{bad}"))
    assert found == [[f"i{n}" for n in range(40)]]
    assert [each.split(" (")[0] for each in sorted(warnings)] == [
        "bad records skipped: 2",
        "items over 4,096 bytes skipped: 1",
    ]
    assert "log.csv, line 44" in max(warnings)


def test_parquet_types(tmp_path):
    """One missing ID makes pandas write the whole column as floats."""
    start = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    times = [start + datetime.timedelta(microseconds=n) for n in (2, 1, 0)]
    columns = {"user": pa.array(["x", "x", "y"]).dictionary_encode(), "item": [8.0, 7.0, 9.0]}
    columns["time"] = pa.array(times, pa.timestamp("ns", "Asia/Tokyo"))
    pq.write_table(pa.table(columns), path := tmp_path / "log.parquet")
    assert sessions_in(path) == [["7", "8"], ["9"]]


@pytest.mark.parametrize(
    ("written", "after_noon"),
    [
        ("2024-01-01T12:00:00Z", 0),
        ("2024-01-01 12:00:01.25", 1.25),
        ("2024-01-01T13:30:00+01:30", 0),
        ("2024-01-01 07:00:00 -0500", 0),
        ("2024-01-01 12:00:00 UTC", 0),
        ("2024-01-02", 12 * 3600),
        ("2024/1/1 12:05", 300),
        ("20240101T120001Z", 1),
        ("20240101 120001", 1),
        ("20240101120002", 2),
        ("20240102", 12 * 3600),
        ("13.01.2024 12:00", 12 * 86400),
        ("1/13/24 12:00 PM", 12 * 86400),
        ("1/1/2024 12:00:00 AM", -12 * 3600),
        ("Jan 1st, 2024 at 1pm", 3600),
        ("1-Jan-24 12:00", 0),
        ("Mon, 01 Jan 2024 12:00:00 GMT", 0),
        ("Mon Jan  1 12:00:00 2024", 0),
        ("01/Jan/2024:12:00:00 +0000", 0),
        ("2024年1月1日 12:00", 0),
        ("1704110400", 0),
        ("1704110400.5", 0.5),
        ("1704110400500", 0.5),
        ("1704110400500000", 0.5),
        ("1704110400500000000", 0.5),
        ("1.7041104e9", 0),
        ("1,704,110,400", 0),
        ("2024-02-30", None),
        ("2024-01-01 25:00", None),
        ("yesterday", None),
        ("9" * 30, None),
    ],
)
def test_spellings_of_a_time(written, after_noon):
    times = Clock(Habits(), lambda: None).read(Column.of([written.encode()]), str)
    found = times.seconds[0] - NOON + times.nanos[0] / 1e9 if times.is_valid[0] else None
    assert found == after_noon


def test_day_and_month_are_told_apart_by_any_date_of_the_log(saved):
    unclear = saved("a.csv", "user,item,time\nu,a,01/02/2024\nu,b,02/01/2024\n")
    day_first = saved("b.csv", "user,item,time\nv,c,13/01/2024\n")
    month_first = saved("c.csv", "user,item,time\nv,c,01/13/2024\n")
    with pytest.raises(InputError, match=r"'01/02/2024' .*line 2.* ambiguous.*date_order"):
        read_log(unclear)
    assert sessions_in(unclear, date_order="dmy") == [["b", "a"]]
    assert sessions_in(unclear, date_order="mdy") == [["a", "b"]]
    assert sessions_in([unclear, day_first]) == [["b", "a"], ["c"]]
    assert sessions_in([unclear, month_first]) == [["a", "b"], ["c"]]
    with pytest.raises(InputError, match=r"has the month first, but .* has the day"):
        read_log([day_first, month_first])


def test_a_short_year_that_may_come_first_is_not_taken_for_a_day(tmp_path):
    """Read with the day first, these are dates of 2031, 2001 and 2002."""
    rows = [("u", "a", "24/01/31"), ("u", "b", "24/02/01"), ("u", "c", "24/02/02")]
    files = [write_log(tmp_path / f"{row[1]}.csv", [row]) for row in rows]
    with pytest.raises(InputError, match=r"'24/01/31' .*a\.csv, line 2.* year may come first"):
        read_log(files)
    assert sessions_in(files, date_order="ymd") == [["a", "b", "c"]]
    assert sessions_in(files, date_order="dmy") == [["b", "c", "a"]]
    new_year = write_log(tmp_path / "d.csv", [("u", "b", "01/01/24"), ("u", "a", "31/12/23")])
    assert sessions_in(new_year) == [["a", "b"]]
    yearly = write_log(tmp_path / "e.csv", [("u", "b", "12/25/24"), ("u", "a", "12/25/23")])
    assert sessions_in(yearly) == [["a", "b"]]


@pytest.mark.parametrize("ticks", [1, 1000, 10**9])
def test_a_longer_pause_than_the_gap_starts_a_session(tmp_path, ticks):
    seconds = [1800 * n + n // 25 for n in range(100)]
    rows = [("u", f"{n:02}", (NOON + at) * ticks) for n, at in enumerate(seconds)]
    found = sessions_in(write_log(tmp_path / "log.csv", rows[::-1]), session_gap="30m")
    assert found == [[f"{n:02}" for n in range(at, at + 25)] for at in range(0, 100, 25)]


def test_a_gap_between_numbers_of_unknown_unit_gets_a_warning(saved):
    days = saved("log.csv", "user,item,time\nu,a,45292.5\nu,b,45293.5\n")
    assert sessions_in(days) == [["a", "b"]]
    _, [warning] = read_log(days, session_gap="30m")
    assert warning.startswith("times in no known unit") and "line 2" in warning


def test_a_sample_takes_whole_sessions(tmp_path):
    found = sessions_in(write_log(tmp_path / "log.csv", ROWS), sample_docs=0.5)
    assert 10 < len(found) < 30 and all(session in grouped(ROWS) for session in found)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("who,item,time\nu,a,1\n", {}, "no field 'user'; session_field takes one of 'who'"),
        ("user,item,time,price\nu,a,1,2\n", {"field": None}, "where its items are"),
        ("user,item,time\nu,a,1\n", {"field": "user"}, "must each name another field"),
        ("user,item,time\nu,a,x\nu,b,y\n", {}, "line 2: 'x' is not a time"),
        ("user,item,time\nu,a,2024-01-01\nu,b,77777777777\n", {}, "in no known unit"),
        ('{"user": 1, "item": true, "time": 1}\n', {}, "line 1: a bool where a string"),
        ('["a", "b"]\n["c", "d"]\n', {}, "does not begin with JSON objects"),
        ("a b\n", {"time_field": None, "session_gap": 5}, "pass time_field= too"),
        ("a b\n", {"session_field": None}, "pass session_field= too"),
        ("a b\n", {"format": "baskets"}, "names a column of CSV"),
        ("a b\n", {"method": "doc2vec"}, "which doc2vec needs"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(saved, data, options, message):
    with pytest.raises(oocw2v.Error, match=message):
        read_log(saved("log", data), **options)
