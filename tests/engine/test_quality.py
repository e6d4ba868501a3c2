"""Metrics, checks, target files and local alerts."""

import csv
from pathlib import Path

import pytest

from support.invalid import ONE
from support.pipelines import SHARED_DATA, check, metric, pipeline, read, rows, run, succeed, target, write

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
        "mean": 3,
        "nothing": None,
        "nan": None,
        "typo": None,
    }
    assert {name: (result["status"], result["message"]) for name, result in list(report["checks"].items())[3:]} == {
        "mean": ("Success", "mean is 3, greater than 0 (mean: 2 of 4 values are not numbers)"),
        "nothing": ("Failure", "nothing has no value: the column 'empty' has no values"),
        "nan": ("Failure", "nan has no value: the data holds NaN or infinity"),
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


def test_only_a_failed_watched_check_sends_mail_and_its_text_stays_text(mailpit, monkeypatch):
    monkeypatch.setenv("ENVELOPE_SMTP_URL", mailpit.url)
    hostile = "=?utf-8?q?=0D=0A?=\r\nBcc: thief@example.com"
    quality = {"metrics": COUNT, "checks": [check(hostile, "EQUAL_TO", "rows", 5), check("any", "EQUAL_TO", "rows", 1)]}
    succeed(
        pipeline({"a": ONE}, quality=quality),
        target("loud", type="SYSTEM", checkList=[hostile], mailingList=["a@example.com", "b@example.com"]),
        target("quiet", type="SYSTEM", checkList=["any"], mailingList=["c@example.com"]),
    )
    [mail] = mailpit.messages()
    assert (mail["To"], mail["Bcc"]) == ("a@example.com, b@example.com", None)
    assert "rows is 1, not equal to 5" in mail.get_body().get_content()
    assert [part.get_filename() for part in mail.iter_attachments()] == ["loud.csv"]
