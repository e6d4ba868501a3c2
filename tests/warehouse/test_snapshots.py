"""`delete.missing`."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

from support.invalid import PRINT
from support.pipelines import fail, pipeline, read, run
from support.planner_model import NEVER
from support.stores import BITEMPORAL, HISTORY, LATEST, UPSERT, Store, records

MISSING = {"delete.missing": True}


def end_of(day):
    return int(datetime(2026, 3, day + 1, tzinfo=UTC).timestamp() * 1000) - 1


def dated(time, keys):
    return records(*((key, time, "x") for key in keys))


@pytest.mark.parametrize(
    "name",
    [
        "delta native",
        "sqlite native",
        pytest.param("postgres spark", marks=pytest.mark.spark),
        pytest.param("iceberg spark", marks=[pytest.mark.spark, pytest.mark.soak]),
    ],
)
@pytest.mark.spark_cases(0)
def test_snapshots_that_carry_their_time_close_and_reopen_at_that_time(request, name):
    store = Store(request, name)
    for time, keys in [(10, "abc"), (20, "ac"), (30, "ab")]:
        store.apply(HISTORY | MISSING, dated(time, keys))
    assert store.rows("key", "start", "end") == [("a", 10, NEVER), ("b", 10, 19), ("b", 30, NEVER), ("c", 10, 29)]


@pytest.mark.parametrize("planner", [UPSERT, LATEST, HISTORY, BITEMPORAL], ids=lambda planner: planner["type"])
def test_a_key_goes_once_and_may_return_with_its_old_time(native, planner):
    def current():
        return sorted(row["key"] for row in native.records() if row.get("flag", "Y") == "Y")

    for day, keys in enumerate(["abc", "ac", "ac", "abc", "abc", "bc"], 1):
        before = current() if day > 1 else []
        report = native.apply(planner | MISSING, dated(1, keys), day=f"2026-03-{day:02}")
        assert current() == list(keys)
        assert planner is UPSERT or bool(report["steps"]["load"]["rows"]) == (before != list(keys))
    if planner is HISTORY:
        assert native.rows("key", "start", "end")[:3] == [
            ("a", 1, end_of(6) - 1),
            ("b", 1, end_of(2) - 1),
            ("b", end_of(4), NEVER),
        ]


@pytest.mark.parametrize("planner", [LATEST, HISTORY], ids=lambda planner: planner["type"])
def test_an_old_snapshot_again_changes_nothing(delta, planner):
    snapshots = [dated(10, "ab"), dated(20, "a"), dated(30, "ac")]
    for snapshot in snapshots:
        delta.apply(planner | MISSING, snapshot)
    before = delta.rows()
    for snapshot in snapshots:
        delta.apply(planner | MISSING, snapshot)
        assert delta.rows() == before


@pytest.mark.parametrize("planner", [UPSERT, HISTORY], ids=lambda planner: planner["type"])
def test_an_empty_snapshot_is_blocked_unless_allowed(delta, planner):
    delta.apply(planner | MISSING, rows := pa.Table.from_pylist(dated(1, "ab")))
    step = delta.step(planner | MISSING, rows[:0])
    assert "delete.missing would delete every key" in fail(pipeline({"load": step}), code=3)
    assert len(delta.rows()) == 2
    step["input"]["allow-empty"] = True
    assert run(pipeline({"load": step}))["error"] is None
    assert [row for row in delta.records() if row.get("flag", "Y") == "Y"] == []


def test_new_rows_alone_are_no_snapshot(delta):
    step = delta.step(UPSERT | MISSING, dated(1, "a")) | read("batch.parquet", incremental=True) | PRINT
    assert "'delete.missing' needs all rows" in fail(pipeline({"load": step}), code=2)
