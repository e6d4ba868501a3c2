from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from envelope_engine.quality.metrics.planning import function_of
from envelope_engine.runtime.spark.launching import spark_context
from envelope_engine.spec.model.metric_kinds import MANY, METRIC_KINDS
from support import metric_oracle
from support.pipelines import fail, metric, pipeline, read, sql, succeed

NUMBERS = st.sampled_from(["0", "-0.0", "1.5", "7", " 7 ", "007", "12.25", "-3", "1000"]) | st.integers(-999, 999).map(
    str
)
OTHERS = st.sampled_from(
    [None, "", " ", "é", "É ", "😀", "ab", "a\n", "\u0663", "2024-02-29", "2024-03-01", "2024-03-02", "2023-02-29"]
)
ROWS = st.lists(st.tuples(NUMBERS | OTHERS, NUMBERS | OTHERS), min_size=8, max_size=40)


def every_metric(runtime):
    # On text, the decimal metrics are Spark's alone. The parity tests have them on decimals.
    native = set(METRIC_KINDS) - {
        "SUM_DECIMAL_NUMBER",
        "AVG_DECIMAL_NUMBER",
    }
    return [
        metric(
            name,
            name,
            "a",
            *["x", "y"][: 1 if needs.columns == MANY else needs.columns],
            **metric_oracle.PARAMS.get(name, {}),
        )
        for name, needs in METRIC_KINDS.items()
        if (runtime == "spark" or name in native) and needs.module != "differences"
    ]


def test_every_metric_is_implemented_and_has_an_oracle():
    assert all(callable(function_of(name)) for name in METRIC_KINDS)
    assert {name.removesuffix("_1").removesuffix("_2") for name in metric_oracle.expected([], [])} == {
        name for name, kind in METRIC_KINDS.items() if kind.module != "differences"
    }  # Those are in test_short_checks.


@settings(max_examples=3, phases=[Phase.explicit, Phase.generate])
@given(rows=ROWS)
@example(rows=[])
@example(rows=[(None, None)] * 2)
@example(rows=[("1", "2"), ("", ""), ("2024-02-29", "2024-03-01"), ("2024-02-29", "2024-03-02"), ("é", "É ")])
@pytest.mark.spark_cases(0)
def test_metrics_agree_with_plain_python(runtime, rows):
    xs, ys = [row[0] for row in rows], [row[1] for row in rows]
    pq.write_table(pa.table({"x": pa.array(xs, pa.string()), "y": pa.array(ys, pa.string())}), "in.parquet")
    document = pipeline({"a": read("in.parquet")}, quality={"metrics": every_metric(runtime), "skipNonNumbers": True})
    found, expected = succeed(document, runtime=runtime, day="2025-01-01")["metrics"], metric_oracle.expected(xs, ys)
    assert found == {
        name: expected[name] if expected[name] is None else pytest.approx(expected[name], abs=1e-7) for name in found
    }


def measured(columns, metrics, runtime=None, **quality):
    pq.write_table(pa.table(columns), "in.parquet")
    return succeed(pipeline({"a": read("in.parquet")}, quality={"metrics": metrics, **quality}), runtime=runtime)


def test_decimal_sums_are_exact(runtime):
    values = [Decimal("1e16"), Decimal("0.1"), Decimal("0.2"), Decimal("-1e16"), None]
    metrics = [metric(name, f"{name}_DECIMAL_NUMBER", "a", "m") for name in ("SUM", "AVG")]
    assert measured({"m": values}, metrics, runtime)["metrics"] == {"SUM": 0.3, "AVG": 0.075}


def test_approximate_metrics_keep_their_stated_error(runtime):
    count = 200_000
    metrics = [metric("distinct", "APPROXIMATE_DISTINCT_VALUES", "a", "n"), metric("median", "MEDIAN_VALUE", "a", "n")]
    found = measured({"n": [n * 7919 % count for n in range(count)]}, metrics, runtime)["metrics"]
    assert found == {"distinct": pytest.approx(count, rel=0.03), "median": pytest.approx(count / 2, abs=0.01 * count)}


def test_failing_rows_are_sampled_by_their_keys(runtime):
    columns = {"id": [4, 3, 2, 1], "s": ["a", None, "b", "a"], "t": ["a", "a", "a", "z"]}
    metrics = [
        metric("nulls", "NULL_VALUES", "a", "s", keys=["id", "s"]),
        metric("domain", "STRING_IN_DOMAIN", "a", "s", keys=["id"], domain=["x"]),
        metric("twice", "DUPLICATE_VALUES", "a", "s", keys=["id"]),
        metric("orphans", "REFERENTIAL_INTEGRITY", "a", "s", keys=["id"], referenceFile="a", referenceColumns=["t"]),
        metric("unasked", "COLUMN_EQ", "a", "s", "t"),
    ]
    details = measured(columns, metrics, runtime, sampleSize=2)["metricDetails"]
    assert {name: each["samples"] for name, each in details.items()} == {
        "nulls": [{"id": "3", "s": None}],
        "domain": [{"id": "1"}, {"id": "2"}],
        "twice": [{"id": "1"}, {"id": "4"}],
        "orphans": [{"id": "2"}],
        "unasked": [],
    }


@pytest.mark.spark
def test_a_broken_metric_does_not_take_the_others_down():
    metrics = [
        metric("rows", "ROW_COUNT", "a"),
        metric("pattern", "REGEX_VALUES", "a", "s", regex="a(b"),
        metric("format", "FORMATTED_DATE", "a", "s", dateFormat="bogus"),
        metric("dated", "FORMATTED_DATE", "a", "s", dateFormat="dd.MM.YYYY"),
        metric("zero", "CUSTOM_SQL", "a", expression="sum(1 / (length(s) - 1))"),
        metric("no aggregate", "CUSTOM_SQL", "a", expression="length(s)"),
        metric("text", "CUSTOM_SQL", "a", expression="max(s)"),
    ]
    report = measured({"s": ["x", "29.02.2024"]}, metrics)
    assert {name: value for name, value in report["metrics"].items() if value is not None} == {"rows": 2, "dated": 1}
    assert "DIVIDE_BY_ZERO" in report["metricDetails"]["zero"]["note"]
    assert len(report["warnings"]) == 5


def test_rows_that_cannot_be_computed_fail_the_run_and_not_just_a_metric(runtime):
    Path("in.csv").write_text("n,m\noops,1\n")
    steps = {"raw": read("in.csv"), "a": sql("SELECT CAST(n AS INT) AS n FROM raw", "raw")}
    assert "oops" in fail(pipeline(steps, quality={"metrics": [metric("m", "MAX_NUMBER", "a", "n")]}), runtime=runtime)


@pytest.mark.spark
def test_all_plain_aggregates_of_a_step_share_one_scan():
    # FRESHNESS scans again only to name a value that is no time, as these are.
    own_scan = ("TOP_N", "DUPLICATE_VALUES", "REFERENTIAL_INTEGRITY", "FRESHNESS")
    metrics = [each for each in every_metric("spark") if each["name"] not in own_scan]
    java = spark_context("tests", {})._jsc.sc()

    def records_read():
        java.listenerBus().waitUntilEmpty()
        no_quantiles = spark_context("tests", {})._gateway.new_array(spark_context("tests", {})._jvm.double, 0)
        stages = java.statusStore().stageList(None, False, False, no_quantiles, None)
        return {
            stages.apply(index).stageId(): stages.apply(index).inputRecords() for index in range(min(50, stages.size()))
        }

    before = max(records_read(), default=-1)
    assert len(measured({"x": ["1"] * 1000, "y": ["2"] * 1000}, metrics, "spark")["metrics"]) >= 40
    assert sum(records for stage, records in records_read().items() if stage > before) == 1000


def test_positions_choose_columns_whatever_they_are_called(runtime):
    metrics = [metric(name, "MAX_NUMBER", "a", "label") for name in ("second", "third")]
    for position, each in enumerate(metrics, start=1):
        each["config"]["positions"] = [position]
    report = measured({"label": [1], "other": [2]}, metrics, runtime)
    assert report["metrics"] == {"second": 2, "third": None}
    assert "there is no position 2" in report["metricDetails"]["third"]["note"]
