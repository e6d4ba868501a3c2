"""Spark takes over a native attempt that has published early."""

from pathlib import Path

import pytest

from envelope_engine.engine.publishing.handover import Handover
from support.invalid import ONE
from support.pipelines import events_of, fail, pipeline, read, rows, sql, succeed, write

# What only Spark computes.
ONLY_SPARK = "int(sin(0))"


def read_back(*dependencies):
    return read("out", "parquet") | {"dependencies": list(dependencies)}


def counting_loop(last):
    """Each iteration appends one more than the sum so far."""
    return {
        "each": {"type": "loop", "mode": "serial", "parameter": "i", "source": "range"}
        | {"range.start": 1, "range.end": 3},
        "stored": read_back("each"),
        "more": sql(f"SELECT CAST(sum(n) + {last} AS int) AS n FROM stored_${{i}}", "each", "stored")
        | write(planner="append"),
    }


def test_a_serial_loop_reads_what_its_earlier_iterations_wrote_natively():
    succeed(pipeline({"a": ONE | write()}))
    succeed(pipeline(counting_loop("1")), runtime="native")
    assert sorted(rows()) == [(1,), (2,), (4,), (8,)]


@pytest.mark.spark
@pytest.mark.parametrize("planner", ["append", "overwrite"])
def test_spark_goes_on_with_the_rows_from_before_the_publish(planner):
    succeed(pipeline({"a": ONE | write()}))
    steps = {
        "old": read_back(),
        "ids": sql("SELECT uuid() AS id FROM old", "old") | write("ids"),
        "more": sql("SELECT n + 1 AS n FROM old", "old", "ids") | write(planner=planner),
        "new": read_back("more"),
        "both": sql(f"SELECT id, old.n + {ONLY_SPARK} AS was, new.n AS now FROM ids, old, new", "new") | write("both"),
    }
    report = succeed(pipeline(steps))
    [[identifier]], now = rows("ids"), [1, 2] if planner == "append" else [2]
    assert (sorted(rows("both")), sorted(rows())) == ([(identifier, 1, n) for n in now], [(n,) for n in now])
    assert (report["runtime"], report["published"], report["alreadyPublished"]) == (
        "spark",
        ["ids", "more", "both"],
        [],
    )
    assert (report["steps"]["more"]["rows"], len(events_of(report, "DATA_STEP_WRITTEN_TO_OUTPUT"))) == (1, 3)


@pytest.mark.spark
def test_spark_takes_over_in_the_middle_of_a_loop():
    succeed(pipeline({"a": ONE | write()}))
    # Only Spark reads a number with a letter after it.
    report = succeed(pipeline(counting_loop("CAST(if(${i} = 3, '1d', '1') AS double)")))
    assert (report["runtime"], sorted(rows())) == ("spark", [(1,), (2,), (4,), (8,)])


@pytest.mark.spark
def test_an_input_that_changes_meanwhile_is_not_mixed_in(monkeypatch):
    Path("in.csv").write_text("n\n1\n")
    steps = {
        "source": read("in.csv") | write(),
        "new": read_back("source"),
        "both": sql(f"SELECT source.n, {ONLY_SPARK} AS zero FROM source, new", "new") | write("both"),
    }
    end_attempt = Handover.end_attempt
    monkeypatch.setattr(Handover, "end_attempt", lambda self: (Path("in.csv").write_text("n\n22\n"), end_attempt(self)))
    assert "would mix two versions" in fail(pipeline(steps))
    assert (rows(), Path("both").exists()) == ([("1",)], False)
