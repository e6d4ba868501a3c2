"""Shifted dates, and backfills."""

from pathlib import Path

import pytest

from support.invalid import PRINT
from support.pipelines import command, fail, manifest, pipeline, read, rows, save, sql, succeed, write


@pytest.mark.parametrize(
    ("moment", "name", "value"),
    [
        ("2026-03-01", "logical_date-1d", "2026-02-28"),
        ("2026-03-31", "logical_date-1m", "2026-02-28"),
        ("2026-01-15", "logical_month-1mo", "12"),
        ("2026-03-01", "logical_date+2w-1d", "2026-03-14"),
        ("2026-03-30T00:30:00", "logical_date-24h", "2026-03-28"),
        ("2026-03-30T00:30:00+02:00", "logical_time-1d", "2026-03-29T00:30:00+01:00"),
        ("2026-03-30T02:30:00", "logical_time-1d", "2026-03-29T03:30:00+02:00"),
        ("2026-10-25T02:30:00+01:00", "logical_time-1h", "2026-10-25T02:30:00+02:00"),
        ("2026-10-25T02:30:00+01:00", "logical_time+30min", "2026-10-25T03:00:00+01:00"),
    ],
)
def test_a_shift(moment, name, value):
    succeed(pipeline({"a": sql(f"SELECT '${{{name}}}' AS v") | write()}, timeZone="Europe/Rome"), day=moment)
    assert rows() == [(value,)]


def test_in_an_envelope_file():
    config = """steps.a { deriver { type = sql, query.literal = "SELECT '"${logical_date-1d}"' AS v" }
        planner.type = overwrite, output { type = filesystem, format = parquet, path = out } }"""
    succeed(manifest("EnvelopePipeline", "test", {"config": config}), day="2026-03-01")
    assert rows() == [("2026-02-28",)]


@pytest.mark.parametrize("name", ["logical_date-1", "logical_date-1day", "logical_time-5m", "logical_date-9999y"])
def test_an_unclear_shift_is_refused(name):
    assert f"${{{name}}}" in fail(pipeline({"a": sql(f"SELECT '${{{name}}}'") | PRINT}), code=2)


def test_a_backfill_stops_at_a_failure_and_goes_on_from_there():
    for day in ("02-27", "02-28", "03-02"):
        Path(f"2026-{day}.csv").write_text(f"day\n{day}\n")
    save(pipeline({"a": read("${logical_date}.csv") | write(planner="append")}))
    arguments = ["run", "--from", "2026-02-27", "--to", "2026-03-02"]
    stopped = command(*arguments)
    assert (stopped.exit_code, "2026-03-01 (3/4)" in stopped.stdout, "stopped at 2026-03-01" in stopped.stderr) == (
        1,
        True,
        True,
    )
    Path("2026-03-01.csv").write_text("day\n03-01\n")
    assert "Resuming at 2026-03-01" in command(*arguments).stdout
    assert sorted(rows()) == [("02-27",), ("02-28",), ("03-01",), ("03-02",)]
    assert not Path(".envelope").exists()
    assert command("run", "--from", "2026-03-02", "--to", "2026-03-01").exit_code == 2
