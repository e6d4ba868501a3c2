"""Snapshot, SQL and load checks, composed metrics, the gate and target files."""

import csv
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from support.invalid import ONE
from support.pipelines import (
    SHARED_DATA,
    check,
    derive,
    fail,
    metric,
    pipeline,
    read,
    rows,
    run,
    sql,
    succeed,
    target,
    write,
)

QUAKES = SHARED_DATA / "USGS_2000.csv"
HEADER = "checkId,checkName,description,checkedFile,comparedMetric,comparedThreshold,status,message,execDate"
COUNT = [metric("rows", "ROW_COUNT", "a")]


def measured(text, metrics, checks=(), runtime=None):
    Path("in.csv").write_text(text)
    return succeed(
        pipeline({"a": read("in.csv")}, quality={"metrics": metrics, "checks": list(checks)}), runtime=runtime
    )


@pytest.mark.skipif(not QUAKES.exists(), reason="the USGS data is not at hand")
@pytest.mark.parametrize("infer", [False, True])
@pytest.mark.spark_cases(1)
def test_the_average_depth_is_dataqualitys_published_value(runtime, infer):
    steps = {"raw": read(QUAKES, **{"infer-schema": infer})}
    report = succeed(
        pipeline(steps, quality={"metrics": [metric("depth", "AVG_NUMBER", "raw", "Depth")]}), runtime=runtime
    )
    assert report["metrics"]["depth"] == pytest.approx(85.05389330922242, abs=1e-9)


def test_metrics_on_awkward_values(runtime):
    metrics = [
        *COUNT,
        metric("again", "ROW_COUNT", "a"),
        metric("nulls", "NULL_VALUES", "a", "THE VALUE.1"),
        metric("mean", "AVG_NUMBER", "a", "the value.1"),
        metric("nothing", "AVG_NUMBER", "a", "empty"),
        metric("nan", "AVG_NUMBER", "a", "odd"),
        metric("typo", "NULL_VALUES", "a", "emty"),
    ]
    checks = [check(each["id"], "GREATER_THAN", each["id"], 0) for each in metrics]
    text = "the value.1,empty,odd\n 1.5 ,,1\n,,NaN\n12D,,1\n4.5e0,,1\n\u0663,,1\n"
    report = measured(text, metrics, checks, runtime)
    assert report["metrics"] == {
        "rows": 5,
        "again": 5,
        "nulls": 1,
        "mean": None,
        "nothing": None,
        "nan": None,
        "typo": None,
    }
    assert {name: (result["status"], result["message"]) for name, result in list(report["checks"].items())[3:]} == {
        "mean": ("Failure", "mean has no value: '12D' in the column 'the value.1' is not a number"),
        "nothing": ("Failure", "nothing has no value: the column 'empty' has no values"),
        "nan": ("Failure", "nan has no value: the data or the result holds NaN or infinity"),
        "typo": ("Failure", "typo has no value: there is no column 'emty'; did you mean 'empty'?"),
    }


def test_empty_data_counts_zero_and_has_no_average(runtime):
    metrics = [*COUNT, metric("nulls", "NULL_VALUES", "a", "n"), metric("mean", "AVG_NUMBER", "a", "n")]
    assert measured("n,m\n", metrics, runtime=runtime)["metrics"] == {"rows": 0, "nulls": 0, "mean": None}


def test_snapshot_checks():
    metrics = [*COUNT, metric("mean", "AVG_NUMBER", "a", "n"), metric("zero", "NULL_VALUES", "a", "n")]
    expected = [
        ("GREATER_THAN", 1, None, "Success"),
        ("GREATER_THAN", "2", None, "Failure"),
        ("LESS_THAN", 2, None, "Failure"),
        ("LESS_THAN", None, "mean", "Success"),
        ("EQUAL_TO", 2, None, "Success"),
        ("EQUAL_TO", None, "mean", "Failure"),
        ("DIFFER_BY_LT", 0.5, "mean", "Success"),
        ("DIFFER_BY_LT", 0.49, "mean", "Failure"),
        ("DIFFER_BY_LT", 1000, "zero", "Failure"),
    ]
    checks = [check(str(i), kind, "rows", limit, other) for i, (kind, limit, other, _) in enumerate(expected)]
    report = measured("n,m\n3,x\n5,x\n", metrics, checks)
    assert [result["status"] for result in report["checks"].values()] == [status for *_, status in expected]


def two_checks(**first):
    return {
        "metrics": COUNT,
        "checks": [check("many", "GREATER_THAN", "rows", 5, **first), check("any", "GREATER_THAN", "rows", 0)],
    }


def test_targets_write_dataqualitys_columns_under_the_agreed_names():
    documents = [
        pipeline({"a": ONE}, quality=two_checks(description='=HYPERLINK("x"), Zoë')),
        target("all", type="CHECKS", config={"fileFormat": "csv", "path": "dq"}),
        target(
            "some", type="system", checkList=["any"], config={"path": "dq", "savemode": "overwrite", "delimiter": ";"}
        ),
        target("named", type="SYSTEM", id="own", checkList=["any"], config={"path": "dq"}, pipelineSelector={}),
    ]
    report, _ = (succeed(*documents, run_id=run_id) for run_id in ("r1", "r2"))
    files = sorted(str(path) for path in Path("dq").rglob("*") if path.is_file())
    assert files == ["dq/CHECKS-r1.csv", "dq/CHECKS-r2.csv", "dq/some.csv", "dq/test/own-r1.csv", "dq/test/own-r2.csv"]
    day = report["startedAt"][:10]
    assert list(csv.reader(Path("dq/CHECKS-r1.csv").read_text().splitlines())) == [
        HEADER.split(","),
        [
            "many",
            "GREATER_THAN",
            '\'=HYPERLINK("x"), Zoë',
            "a",
            "",
            "5.0",
            "Failure",
            "rows is 1, not greater than 5",
            day,
        ],
        ["any", "GREATER_THAN", "", "a", "", "0.0", "Success", "rows is 1, greater than 0", day],
    ]
    assert [line.split(";")[0] for line in Path("dq/some.csv").read_text().splitlines()] == ["checkId", "any"]


def test_a_blocking_check_keeps_the_old_output_and_still_writes_targets(runtime):
    succeed(pipeline({"a": ONE | write(planner="append")}))
    blocked = pipeline({"a": ONE | write(planner="append")}, quality=two_checks(blocking=True))
    report = run(blocked, target(type="CHECKS", config={"path": "dq"}), runtime=runtime)
    assert (report["status"], report["exitCode"], report["published"], rows()) == ("Blocked", 3, [], [(1,)])
    assert "Failure" in Path(report["targets"]["watch"]).read_text()


def test_an_unwritable_target_fails_the_run_before_anything_is_published():
    Path("dq").touch()
    report = run(pipeline({"a": ONE | write()}, quality=two_checks()), target(type="CHECKS", config={"path": "dq"}))
    assert report["error"].startswith("target 'watch': cannot write dq/CHECKS-")
    assert not Path("out").exists()


ALL_KINDS = {
    "metrics": [
        *COUNT,
        metric("odd", "REGEX_VALUES", "a", "s", keys=["n"], regex="a"),
        metric("top", "TOP_N", "a", "s", targetNumber=1),
    ],
    "composedMetrics": [{"id": "share", "name": "Share", "formula": "-$odd / $rows"}],
    "loadChecks": [{"id": "wide", "type": "MIN_COLUMN_NUM", "source": "a", "option": 3}],
    "checks": [check("any", "GREATER_THAN", "rows", 0)],
}
DAY = "2024-02-29"
EXPECTED = {
    "CHECKS": (HEADER, [["any", "GREATER_THAN", "", "a", None, 0.0, "Success", "rows is 1, greater than 0", DAY]]),
    "LOAD-CHECKS": (
        "id,src,tipo,expected,date,status,message",
        [["wide", "a", "MIN_COLUMN_NUM", "3", DAY, "Failure", "a has 2 column(s), not at least 3"]],
    ),
    "FILE-METRICS": (
        "metricId,sourceDate,name,sourceId,result,additionalResult",
        [["rows", DAY, "ROW_COUNT", "a", 1.0, ""]],
    ),
    "COLUMNAR-METRICS": (
        "metricId,sourceDate,name,sourceId,columnNames,params,result,additionalResult",
        [
            ["odd", DAY, "REGEX_VALUES", "a", ["s"], '{"regex":"a"}', 0.0, 'failing rows: [{"n":"1"}]'],
            ["top_1", DAY, "TOP_N", "a", ["s"], '{"targetNumber":1}', 1.0, "=1+1"],
        ],
    ),
    "COMPOSED-METRICS": (
        "metricId,sourceDate,name,sourceId,formula,result,additionalResult",
        [["share", DAY, "Share", "a", "-$odd / $rows", -0.0, ""]],
    ),
}


def in_a_spreadsheet(value):
    if isinstance(value, list):
        return json.dumps(value)
    return (
        f"'{value}" if isinstance(value, str) and value.startswith(("=", "-")) else "" if value is None else str(value)
    )


@pytest.mark.parametrize("file_format", ["csv", "json", "parquet"])
def test_every_type_of_target_in_every_format(file_format):
    targets = [target(kind.lower(), type=kind, config={"path": "dq", "fileFormat": file_format}) for kind in EXPECTED]
    succeed(pipeline({"a": sql("SELECT 1 AS n, '=1+1' AS s")}, quality=ALL_KINDS), *targets, run_id="r", day=DAY)
    for kind, (header, expected) in EXPECTED.items():
        path = Path(f"dq/{kind}-r.{file_format}")
        if file_format == "csv":
            cells = [[in_a_spreadsheet(value) for value in row] for row in expected]
            assert list(csv.reader(path.read_text().splitlines())) == [header.split(","), *cells]
            continue
        text = (
            path.read_text()
            if file_format == "json"
            else "\n".join(json.dumps(r, default=str) for r in pq.read_table(path).to_pylist())
        )
        records = [list(json.loads(line).items()) for line in text.splitlines()]
        assert records == [list(zip(header.split(","), row, strict=True)) for row in expected]


def test_a_targets_quoting():
    config = {"path": "dq", "savemode": "overwrite", "quote": "'", "escape": "\\", "quoted": True, "delimiter": "|"}
    succeed(pipeline({"a": ONE}, quality=two_checks(description="it's")), target(type="CHECKS", config=config))
    assert Path("dq/CHECKS.csv").read_text().splitlines()[1].startswith("'many'|'GREATER_THAN'|'it\\'s'|")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("$rows * (2 + 1) - 1 / 4", 2.75),
        ("-2 ^ 2 + $0.5_half^2*$rows", -3.75),
        ("1 / ($rows - 1)", "its formula divides by zero"),
        ("9 ^ 9 ^ 9", "a power in its formula has no real, finite result"),
        ("$nothing + 1", "nothing has no value: there is no column 'absent'; expected one of: n"),
    ],
)
def test_composed_metrics(formula, expected):
    composed = [{"id": "it", "formula": formula}, {"id": "0.5_half", "formula": "$rows / 2"}]
    quality = {"metrics": [*COUNT, metric("nothing", "MAX_NUMBER", "a", "absent")], "composedMetrics": composed}
    report = succeed(pipeline({"a": ONE}, quality=quality | {"checks": [check("c", "LESS_THAN", "it", 9)]}))
    failed = isinstance(expected, str)
    assert (report["metricDetails"]["it"]["note"] if failed else report["metrics"]["it"]) == expected
    assert report["checks"]["c"]["status"] == ("Failure" if failed else "Success")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        *(
            (text, "a formula holds numbers and $ids")
            for text in ("__import__('os')", "$rows $rows", "$rows(1)", "2 ** 2", "1 // 2", "...", "")
        ),
        ("$row", "unknown metric 'row'; did you mean 'rows'?"),
        ("$it + 1", "form a cycle"),
    ],
)
def test_other_formulas_are_refused(formula, message):
    assert message in fail(
        pipeline({"a": ONE}, quality={"metrics": COUNT, "composedMetrics": [{"id": "it", "formula": formula}]}), code=2
    )


def sql_check(name, subtype, query):
    return {"id": name, "type": "sql", "subtype": subtype, "config": {"source": "a", "query": query}}


def test_sql_checks(runtime):
    checks = [
        sql_check("none", "COUNT_EQ_ZERO", "SELECT COUNT(*) AS n FROM a JOIN b ON a.n = b.n"),
        sql_check("some", "COUNT_NOT_EQ_ZERO", "SELECT COUNT(*) AS n FROM a WHERE n > 1"),
        sql_check("no row", "COUNT_EQ_ZERO", "SELECT n FROM a WHERE n > 1"),
        sql_check("null", "COUNT_EQ_ZERO", "SELECT SUM(n) AS n FROM a WHERE n > 1"),
        *[sql_check("broken", "COUNT_EQ_ZERO", "SELECT nope FROM a")] * (runtime == "spark"),
    ]
    report = succeed(pipeline({"a": ONE, "b": sql("SELECT 2 AS n")}, quality={"checks": checks}), runtime=runtime)
    assert [result["status"] for result in report["checks"].values()] == ["Success"] + ["Failure"] * (len(checks) - 1)
    assert report["checks"]["some"]["message"] == "the query gave 0; it must not be 0"


def load_check(kind, option, **more):
    return {"id": f"{kind} {option}", "type": kind, "source": "a", "option": option, **more}


def test_load_checks(runtime):
    Path("in.csv").write_text("ORCID,name\n1,Zoë\n")
    passing = [
        ("EXIST", True),
        ("ENCODING", "UTF-8"),
        ("FILE_TYPE", "csv"),
        ("EXACT_COLUMN_NUM", 2),
        ("MIN_COLUMN_NUM", 1),
    ]
    failing = [
        ("EXIST", False),
        ("ENCODING", "US-ASCII"),
        ("FILE_TYPE", "orc"),
        ("EXACT_COLUMN_NUM", 1),
        ("MIN_COLUMN_NUM", 3),
    ]
    report = succeed(
        pipeline({"a": read("in.csv")}, quality={"loadChecks": [load_check(*c) for c in passing + failing]}),
        runtime=runtime,
    )
    assert [result["status"] for result in report["checks"].values()] == ["Success"] * 5 + ["Failure"] * 5


@pytest.mark.parametrize(("blocking", "code"), [(True, 3), (False, 1)])
def test_a_missing_file_still_gives_its_load_check(blocking, code):
    document = pipeline(
        {"a": read("absent.csv") | write()}, quality={"loadChecks": [load_check("EXIST", True, blocking=blocking)]}
    )
    fail(document, target(type="LOAD-CHECKS", config={"path": "dq", "savemode": "overwrite"}), code=code)
    assert "Failure,absent.csv has 0 file(s)" in Path("dq/LOAD-CHECKS.csv").read_text()


@pytest.mark.spark
def test_a_row_rule_can_quarantine_rows():
    rules = {
        "small": {"type": "range", "fields": ["id"], "range": [0, 2], "quarantine": True},
        "listed": {"type": "enum", "fields": ["id"], "values": [1], "fieldtype": "long"},
    }
    steps = {
        "a": sql("SELECT id FROM range(4)"),
        "b": derive("dq", "a", scope="row", rules=rules) | write(),
        "held": sql("SELECT id, _error FROM b_errored", "b_errored") | write("held"),
    }
    assert succeed(pipeline(steps))["steps"]["b"]["erroredRows"] == 1
    assert (sorted(row[0] for row in rows()), rows("held")) == ([0, 1, 2], [(3, "failed the rule small")])
