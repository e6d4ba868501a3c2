"""The native runtime as a guest in a process: its memory, its failures, and what it leaves alone."""

import os
import signal
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import duckdb
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from envelope_engine import api
from envelope_engine.runtime import machine
from envelope_engine.runtime.native import database
from envelope_engine.runtime.native.file_access import NativeFileAccess
from support.parity import file_set, moments, native_session
from support.pipelines import check, metric, pipeline, read, run, save, sql, succeed, write
from support.processes import BIN, envelope, eventually

ENDLESS = "SELECT COUNT(*) AS n FROM a x JOIN a y ON x.n + y.n < 0"


def numbers(count):
    pq.write_table(pa.table({"n": pa.arange(0, count)}), "in.parquet")
    return {"a": read("in.parquet")}


def test_a_run_opens_no_port_and_changes_no_variable(s3, monkeypatch):
    seen, publish = [], NativeFileAccess.write

    def looking(*arguments):
        listening = {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}
        seen.append((dict(os.environ), listening))
        return publish(*arguments)

    before = dict(os.environ), {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}
    monkeypatch.setattr(NativeFileAccess, "write", looking)
    assert (
        api.run(save(pipeline(numbers(3) | {"b": sql("SELECT n FROM a", "a") | write(s3 / "out")}))).runtime == "native"
    )
    assert seen == [before]
    assert dict(os.environ) == before[0]


def test_the_machines_zone_and_locale_change_no_time():
    """DuckDB converts between the two ways in which these files hold a timestamp."""
    times = pa.table({"ts": pa.array(moments("2024-03-31 02:30", "1500-01-01"), pa.timestamp("us", "UTC"))})
    Path("in").mkdir()
    for name in "ab":
        pq.write_table(times, f"in/{name}.parquet", use_deprecated_int96_timestamps=name == "a")
    steps = {"a": read("in", "parquet"), "b": sql("SELECT ts, CAST(ts AS STRING) AS s FROM a", "a") | write()}
    elsewhere = os.environ | {"TZ": "Pacific/Auckland", "LC_ALL": "th_TH.UTF-8"}
    assert envelope("run", save(pipeline(steps)), "--runtime", "native", env=elsewhere).returncode == 0
    assert pq.read_table("out")["ts"].to_pylist() == times["ts"].to_pylist() * 2
    assert pq.read_table("out")["s"].to_pylist() == ["2024-03-31 02:30:00", "1500-01-01 00:00:00"] * 2


def test_no_extension_is_loaded_or_fetched():
    with closing(native_session()) as session, pytest.raises(database.QueryFailed, match="extension"):
        session.database.rows("SELECT excel_text(1, '0')")


def test_a_failure_late_in_a_stream_of_rows_is_raised():
    numbers(2_000_000)
    with closing(native_session()) as session:
        session.register("a", session.files.read("parquet", file_set("in.parquet"), None, {}))
        batches = session.transfer.batches(session.sql("SELECT 1 / (1999999 - n) AS x FROM a"))
        assert next(batches).num_rows
        with pytest.raises(database.QueryFailed, match=r"^division by zero$"):
            list(batches)


@pytest.mark.parametrize("method", ["write", "agg"])
def test_our_own_exception_fails_the_run_without_spark(monkeypatch, method):
    monkeypatch.setattr(machine, "java", lambda: "java")
    owner = "file_access.NativeFileAccess" if method == "write" else "frames.Frame"
    monkeypatch.setattr(f"envelope_engine.runtime.native.{owner}.{method}", lambda: None)
    report = run(pipeline({"a": numbers(3)["a"] | write()}, quality={"metrics": [metric("m", "ROW_COUNT", "a")]}))
    assert (report["exitCode"], report["runtime"]) == (1, "native")
    assert report["error"].startswith("step 'a': TypeError: ")


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/", {"memory.max": "2147483648\n"}, 1 << 30),
        ("0::/a/b", {"a/memory.max": "1073741824\n", "a/b/memory.max": "max\n"}, 512 << 20),
        ("5:cpu:/x\n4:memory:/pod/one", {"memory/memory.limit_in_bytes": "2147483648\n"}, 1 << 30),
    ],
)
def test_the_memory_limit_follows_the_containers(monkeypatch, groups, limits, expected):
    for name, text in (limits | {"own": groups}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", Path())
    monkeypatch.setattr(machine, "OWN_CGROUPS", Path("own"))
    monkeypatch.delenv("PYSPARK_GATEWAY_PORT", raising=False)
    assert (database.memory_limit(None), database.memory_limit(300 << 20)) == (expected, 300 << 20)
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "1")
    assert database.memory_limit(None) == expected - database.IDLE_JVM_BYTES // 2


@pytest.mark.soak
def test_a_join_a_sort_and_a_median_of_more_than_fits_spill_to_private_space(monkeypatch, tmp_path):
    """About 600 MB of rows under a limit of 200."""
    duckdb.sql("SELECT i AS n, md5(i::TEXT) || repeat('x', 160) AS s FROM range(3000000) t(i)").write_parquet(
        "in.parquet"
    )
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    modes, is_done = set(), threading.Event()

    def watch():
        while not is_done.wait(0.02):
            modes.update(folder.parent.stat().st_mode & 0o777 for folder in scratch.glob("*/spilled"))

    (watcher := threading.Thread(target=watch)).start()
    query = "SELECT x.n, y.s FROM a x JOIN a y ON x.s = y.s ORDER BY y.s"
    quality = {"metrics": [metric("middle", "MEDIAN_VALUE", "a", "n")]}
    steps = {"a": read("in.parquet"), "b": sql(query, "a") | write()}
    steps["beside"] = sql("SELECT DISTINCT s FROM a", "a") | write("beside")
    try:
        report = succeed(pipeline(steps, application={"driver.memory": "200m"}, quality=quality), runtime="native")
    finally:
        is_done.set()
        watcher.join()
    assert (modes, list(scratch.iterdir()), report["metrics"]["middle"]) == ({0o700}, [], 1_499_999)
    in_order = "SELECT count(*), bool_and(before < s) FROM (SELECT s, lag(s) OVER () AS before FROM 'out/*.parquet')"
    assert duckdb.sql(in_order).fetchall() == [(3_000_000, True)]


@pytest.mark.parametrize("where", ["step", "check"])
def test_ctrl_c_stops_a_running_query(where):
    """A step's query runs on a worker, and a SQL check's on the main thread. Either would take many minutes."""
    steps, quality = numbers(1_000_000), {}
    if where == "step":
        steps["b"] = sql(ENDLESS, "a") | write()
    else:
        quality["checks"] = [
            check("c", "COUNT_EQ_ZERO", "") | {"type": "sql", "config": {"source": "a", "query": ENDLESS}}
        ]
    arguments = [BIN / "envelope", "run", save(pipeline(steps, quality=quality))]
    with psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: process.cpu_times().user > 3)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=10)[1]
        finally:
            if process.poll() is None:
                process.kill()
    assert (process.returncode, "Traceback" in said) == (1, False)
    assert "the run was interrupted" in said


def test_a_long_chain_of_steps_stays_native():
    steps = {"s0": sql("SELECT 1 AS n")}
    for n in range(1, 300):
        steps[f"s{n}"] = sql(
            f"SELECT x.n FROM s{n - 1} x, s{n - 1} y" if n % 10 == 0 else f"SELECT n FROM s{n - 1}", f"s{n - 1}"
        )
    steps["s299"] |= write()
    assert succeed(pipeline(steps))["runtime"] == "native"
