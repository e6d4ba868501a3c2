"""Incremental inputs: each row is taken once, and the cursor moves only with a publish."""

import itertools
import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.validation.volumes import check_outputs_last
from support.dying import run_until
from support.installation import on_a_volume
from support.invalid import PRINT
from support.pipelines import (
    check,
    command,
    fail,
    files_here,
    flat,
    loaded,
    metric,
    pipeline,
    read,
    rows,
    run,
    save,
    sql,
    succeed,
    write,
)
from support.stores import UPSERT, Store, delta_rows

APPEND = write(planner="append")
NOT_EMPTY = {"metrics": [metric("m", "ROW_COUNT", "a")], "checks": [check("c", "GREATER_THAN", "m", 0, blocking=True)]}
START = datetime(2026, 3, 1, tzinfo=UTC)


def at(*pairs):
    return [{"id": number, "at": START + timedelta(minutes=minutes)} for number, minutes in pairs]


def taking(source, **incremental):
    return {"input": source.input | {"incremental": {"column": "at"} | incremental}}


def taken(folder="out"):
    return sorted(row[0] for row in rows(folder))


def state():
    return json.loads(Path(".envelope/state/test/state.json").read_text())


@pytest.fixture
def source(request):
    return Store(request, "sqlite native")


def arrive(name, *numbers):
    Path("in").mkdir(exist_ok=True)
    Path("in", name).write_text("".join(f"{each}\n" for each in ("n", *numbers)))


def new_files(**more):
    return read("in", "csv", schema=flat(n="long"), **{"incremental": True} | more)


@pytest.mark.spark_cases(0)
def test_late_rows_at_the_cursor_and_within_the_lookback_are_taken_once(store):
    document = pipeline({"a": taking(store, lookback="10m") | APPEND})
    for batch in (at((1, 0), (2, 30), (2, 30)), at((2, 30), (3, 30), (4, 20), (5, 19), (6, 35))):
        store.apply("append", batch)
        succeed(document, runtime=store.runtime)
    assert succeed(document, runtime=store.runtime)["steps"]["a"]["rows"] == 0
    assert taken() == [1, 2, 2, 2, 3, 4, 6]
    assert len(rows(next(Path(".envelope/state/test/rows").iterdir()))) == 5


@pytest.mark.parametrize("writer", ["ours", "delta-rs"])
@pytest.mark.parametrize("kind", ["timestamp", "date"])
def test_a_delta_file_below_the_cursor_is_not_opened(delta, writer, kind):
    def add(number, days):
        time = START + timedelta(days, microseconds=999)
        table = pa.table({"id": [number], "at": [time if kind == "timestamp" else time.date()]})
        delta.apply("append", table) if writer == "ours" else write_deltalake("table", table, mode="append")

    add(1, 0)
    [oldest] = Path("table").rglob("*.parquet")
    add(2, 5)
    succeed(document := pipeline({"a": taking(delta, lookback="0") | APPEND}))
    oldest.unlink()
    add(3, 5)
    succeed(document, runtime="native")
    assert taken() == [1, 2, 3]


@pytest.mark.soak
@pytest.mark.spark
def test_the_filter_reaches_postgresql_and_either_runtime_goes_on_from_the_other(request):
    source = Store(request, "postgres spark")
    source.execute("""CREATE TABLE stored (id int, at timestamp);
        INSERT INTO stored VALUES (1, '2026-03-01'), (2, '2026-03-02');
        CREATE VIEW t AS SELECT id, at, 1 / (id + 1) AS trap FROM stored""")
    succeed(document := pipeline({"a": taking(source) | APPEND}))
    source.execute("INSERT INTO stored VALUES (-1, '2026-03-01'), (3, '2026-03-03')")
    succeed(document)
    assert taken() == [1, 2, 3]
    other = Store(request, "delta native")
    for runtime, number in [("native", 1), ("spark", 2), ("native", 3)]:
        other.apply("append", [row | {"x": 0.1} for row in at((number, 0))])
        succeed(pipeline({"a": taking(other) | write("both", planner="append")}, "other"), runtime=runtime)
    assert taken("both") == [1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "values", "lookback"),
    [
        ("INT", [-1, 0, -2, -5], "2"),
        ("DECIMAL(9, 2)", [1.25, 2.5, 1.5, 0.25], "1"),
        ("DATE", ["2026-03-01", "2026-03-03", "2026-03-02", "2026-02-28"], "1d"),
        (
            "TEXT",
            ["2026-03-01T00:00:00Z", "2026-03-02T00:05:00Z", "2026-03-01T19:01:00-05:00", "2026-03-01 23:00:00"],
            "5m",
        ),
    ],
)
def test_kinds_of_cursor(source, kind, values, lookback):
    source.execute(f"CREATE TABLE t (id INT, at {kind})")
    for numbers in ([0, 1], [2, 3], []):
        source.execute("".join(f"INSERT INTO t VALUES ({n}, '{values[n]}');" for n in numbers))
        succeed(pipeline({"a": taking(source, lookback=lookback) | APPEND}))
    assert taken() == [0, 1, 2]


@pytest.mark.parametrize(
    ("runtime", "kind", "first", "late", "last"),
    [
        pytest.param("spark", "INT", 10, 20, 30, marks=pytest.mark.spark),
        ("native", "INT", 10, 20, 30),
        ("native", "DATE", "2026-03-01", "2026-03-02", "2026-03-03"),
        ("native", "TIMESTAMP", "2026-03-01 10:00:00", "2026-03-01 10:20:00", "2026-03-01 10:50:00"),
    ],
)
@pytest.mark.spark_cases(0)
def test_by_default_a_late_commit_is_taken_once_and_an_edit_is_not_appended(source, runtime, kind, first, late, last):
    source.execute(f"CREATE TABLE t (id INT, at {kind}, note TEXT)")
    source.execute(f"INSERT INTO t VALUES (1, '{first}', 'a'), (3, '{last}', 'a')")
    for change in (f"INSERT INTO t VALUES (2, '{late}', 'a')", "UPDATE t SET note = 'b' WHERE id = 2", "SELECT 1"):
        succeed(pipeline({"a": taking(source) | APPEND}), runtime=runtime)
        source.execute(change)
    source.execute(f"INSERT INTO t VALUES (4, '{last}', 'a')")
    for _ in range(2):
        succeed(pipeline({"a": taking(source) | APPEND}), runtime=runtime)
    assert taken() == [1, 2, 3, 4]


def test_by_default_a_late_row_is_taken_though_another_has_left_its_date(source, runtime):
    source.execute("CREATE TABLE t (id INT, at DATE)")
    source.execute("INSERT INTO t VALUES (1, '2026-03-01'), (2, '2026-03-01'), (3, '2026-03-02')")
    succeed(document := pipeline({"a": taking(source) | APPEND}), runtime=runtime)
    source.execute("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (4, '2026-03-01')")
    for _ in range(2):
        succeed(document, runtime=runtime)
    assert taken() == [1, 2, 3, 4]


def test_by_default_a_cursor_of_numbers_keeps_a_bounded_window_and_an_upsert_gets_edits(source, delta):
    source.apply("append", [{"key": number, "at": number * 7, "note": "a"} for number in range(25_000)])
    succeed(document := pipeline({"a": taking(source) | {"planner": UPSERT, "output": delta.output}}))
    assert len(rows(next(Path(".envelope/state/test/rows").iterdir()))) == 10_000
    source.execute("UPDATE t SET note = 'b' WHERE key = 24000")
    assert succeed(document)["steps"]["a"]["rows"] == 1


def test_a_time_in_the_future_a_new_column_and_a_longer_lookback_lose_and_double_nothing(source):
    source.apply("append", at((1, 0), (2, 30), (3, 10**8)))
    succeed(pipeline({"a": taking(source) | APPEND}))
    source.apply("append", at((4, 40)))
    source.execute("ALTER TABLE t ADD COLUMN tier TEXT DEFAULT 'new'")
    for _ in range(2):
        succeed(pipeline({"a": taking(source, lookback="1d"), "b": sql("SELECT id, at FROM a", "a") | APPEND}))
    assert taken() == [1, 2, 3, 4]


def test_a_null_cursor_is_an_error_unless_the_user_chooses(source):
    source.apply("append", at((1, 0)))
    succeed(pipeline({"a": taking(source) | APPEND}))
    source.execute("INSERT INTO t VALUES (2, NULL)")
    assert "'at' is null in 1 row(s); set incremental.nulls" in fail(pipeline({"a": taking(source) | APPEND}))
    for nulls, expected in [("skip", [1]), ("take", [1, 2]), ("take", [1, 2])]:
        succeed(pipeline({"a": taking(source, nulls=nulls) | APPEND}))
        assert taken() == expected


def test_a_blocked_a_failed_and_a_dry_run_leave_the_cursor(source):
    source.apply("append", at((1, 0)))
    succeed(document := pipeline({"a": taking(source) | APPEND}))
    source.apply("append", at((2, 1)))
    before = state()
    blocking = NOT_EMPTY | {"checks": [check("c", "EQUAL_TO", "m", 9, blocking=True)]}
    fail(pipeline({"a": taking(source) | APPEND}, quality=blocking), code=3)
    fail(pipeline({"a": taking(source) | APPEND, "b": read("absent.csv") | PRINT}))
    files = files_here()
    assert "1 row(s)" in command("preview", "a").stdout
    assert (state(), files_here()) == (before, files)
    succeed(document)
    assert taken() == [1, 2]


@pytest.mark.parametrize("by", ["column", "file"])
def test_a_kill_around_any_commit_loses_and_doubles_nothing(source, by):
    copy = sql("SELECT *, '${logical_date}' AS day FROM a", "a")
    steps = {
        "a": taking(source, lookback="5m") if by == "column" else new_files(),
        "files": copy | APPEND,
        "table": copy | {"planner.type": "append", "output": {"type": "delta", "path": "delta"}},
    }
    file, numbers = save(pipeline(steps, quality=NOT_EMPTY), path="load.yaml"), itertools.count()
    functions = ["engine.publishing.publisher:Publisher._apply", "engine.incremental.cursors:Cursors.move"]

    def more():
        number = next(numbers)
        source.apply("append", at((number, number // 2))) if by == "column" else arrive(f"{number}.csv", number)

    for point in (0, 1, 3, 5):
        more()
        assert run_until(point, functions, "run", file, "--date", f"2026-03-{2 * point + 1:02}")
        more()
        succeed(file, day=f"2026-03-{2 * point + 2:02}")
    in_table = [tuple(row.values()) for row in delta_rows("delta")]
    assert (taken(), sorted(in_table)) == (list(range(8)), sorted(rows()))
    assert [int(row[-1][-2:]) for row in sorted(in_table)] == [1, 2, 3, 4, 7, 8, 11, 12]


def test_running_again_after_a_kill_finishes_it_and_is_no_empty_day():
    arrive("1.csv", 1)
    file = save(pipeline({"a": new_files() | APPEND}, quality=NOT_EMPTY))
    assert run_until(0, ["engine.publishing.publisher:Publisher._apply"], "run", file)
    assert "The next run finishes it" in command("state").stdout
    report = succeed(file)
    assert (taken(), report["published"], report["metrics"]) == ([1], ["a"], {"m": 1})
    fail(file, code=3)


def test_a_retry_of_a_finished_run_takes_nothing_more():
    arrive("1.csv", 1)
    succeed(document := pipeline({"a": new_files() | APPEND}), run_id="one", day="2026-03-01")
    arrive("2.csv", 2)
    assert succeed(document, run_id="one", day="2026-03-01")["alreadyPublished"] == ["a"]
    assert "has taken rows for the date 2026-03-01" in fail(document, run_id="one", code=2)
    assert taken() == [1]


def test_a_file_is_taken_once_however_it_is_touched_and_a_changed_one_is_named(runtime):
    arrive("1.csv", 1)
    succeed(document := pipeline({"a": new_files() | APPEND}), runtime=runtime)
    os.utime("in/1.csv", (0, 0))
    succeed(document, runtime=runtime)
    arrive("1.csv", 1, 2)
    assert "in/1.csv has changed since the run of" in fail(document)
    succeed(pipeline({"a": new_files(incremental={"changed": "take"}) | APPEND}))
    assert taken() == [1, 1, 2]


@pytest.mark.parametrize("by", ["column", "file"])
def test_a_run_for_a_past_date_redoes_that_date_and_leaves_the_cursor(source, by):
    step = taking(source) if by == "column" else new_files()
    for day in (1, 2, 3, 4):
        source.apply("append", at((day, day))) if by == "column" else arrive(f"{day}.csv", day)
        if day < 4:
            succeed(pipeline({"a": step | write()}), day=f"2026-03-0{day}")
    before = state()
    succeed(pipeline({"a": step | write()}), day="2026-03-02")
    assert (taken(), state()) == ([2], before)
    both = pipeline({"a": step | APPEND, "b": sql("SELECT * FROM a", "a") | write("copy", planner="append")})
    assert "would append them again" in succeed(both, day="2026-03-02")["warnings"][0]
    succeed(pipeline({"a": step | APPEND}))
    assert taken() == [2, 4]


def test_a_run_for_a_date_far_ahead_does_not_stop_the_load():
    for number, day in enumerate(["2926-03-01", "2026-03-02"]):
        arrive(f"{number}.csv", number)
        succeed(pipeline({"a": new_files() | APPEND}), day=day)
    assert taken() == [0, 1]


def test_state_shows_and_resets(source):
    source.apply("append", at((1, 0)))
    arrive("1.csv", 1)
    succeed(document := pipeline({"a": taking(source) | APPEND, "b": new_files() | write("files", planner="append")}))
    shown = command("state").stdout
    assert ("up to 2026-03-01 00:00:00+00:00" in shown, "1 file(s)" in shown) == (True, True)
    assert "nothing yet" in command("state", "--reset", "--step", "a").stdout
    succeed(document)
    assert (taken(), taken("files")) == ([1, 1], [1])


def test_a_cursor_serves_only_the_load_that_it_belongs_to(source):
    source.apply("append", at((1, 0), (2, 0)))
    steps = {"a": taking(source), "b": sql("SELECT * FROM a WHERE id = ${id}", "a") | APPEND}
    succeed(pipeline(steps), parameters=["id=1"])
    assert "belong to a run with id = 1" in fail(pipeline(steps), parameters=["id=2"], code=2)
    assert "'a' has one and is gone" in fail(pipeline({"renamed": taking(source) | APPEND}), code=2)
    assert "its cursor is on at" in fail(pipeline({"a": taking(source, column="id") | APPEND}))
    succeed(pipeline(steps, application={"state.path": "state/${id}"}), parameters=["id=2"])
    assert taken() == [1, 2]


def test_state_may_lie_in_object_storage_and_must_outlive_a_pod(s3, source):
    step = taking(source) | {"planner": UPSERT | {"fields.key": ["id"]}, "output": {"type": "delta", "path": s3 / "t"}}
    for number in (1, 2):
        source.apply("append", at((number, 0)))
        assert run(pipeline({"a": step}, application={"state.path": s3 / "state"}))["steps"]["a"]["rows"] == 1
    with pytest.raises(ConfigError, match=r"application.state.path: .* would vanish with the pod"):
        check_outputs_last(loaded(pipeline({"a": step})))
    check_outputs_last(loaded(pipeline({"a": step}, spark=on_a_volume("/data"))))
