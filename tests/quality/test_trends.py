import shutil
from pathlib import Path

import pytest

from support.pipelines import fail, metric, pipeline, read, sql, succeed


def trend(subtype, rule="record", **params):
    config = {"metrics": ["m"], "rule": rule, "params": {"timewindow": 2} | params}
    return {"id": "c", "type": "trend", "subtype": subtype, "config": config}


def on(day, value, check=None):
    quality = {
        "metrics": [metric("m", "MAX_NUMBER", "a", "n")],
        "checks": [check] * bool(check),
        "history": {"path": "history"},
    }
    steps = {"a": sql(f"SELECT CAST({value} AS INT) AS n")}
    return succeed(pipeline(steps, quality=quality), day=f"2024-01-{day:02}")["checks"].get("c")


@pytest.mark.parametrize(
    ("subtype", "params", "passing", "failing"),
    [
        ("FULL", {"threshold": 0.5}, [50, 150], [49, 151]),
        ("UPPER", {"threshold": 0.5}, [-5, 150], [151]),
        ("LOWER", {"threshold": 0.5}, [50, 999], [49]),
        ("RANGE", {"thresholdLower": -0.25, "thresholdUpper": 0.5}, [75, 150], [74, 151]),
    ],
)
def test_average_bounds_and_that_a_rerun_of_a_date_counts_once(subtype, params, passing, failing):
    for day, value in ((1, 9999), (2, 1), (2, 80), (3, 120), (4, "NULL"), (9, 9999)):
        on(day, value)
    results = [on(5, value, trend(f"AVERAGE_BOUND_{subtype}_CHECK", **params)) for value in passing + failing]
    assert [result["status"] for result in results] == ["Success"] * len(passing) + ["Failure"] * len(failing)
    assert results[0]["message"].endswith("its average was 100")


def test_too_little_history_is_said_and_with_none_a_trend_is_not_judged():
    by_date = trend("AVERAGE_BOUND_FULL_CHECK", "date", threshold=0.1)
    assert on(1, -100, by_date)["message"] == "m has no history in the 2 day(s) before 2024-01-01, so it is not judged"
    assert (
        on(3, -105, by_date)["message"]
        == "m is -105, between -110 and -90; its average was -100 (history has only 1 of 2 days)"
    )
    assert on(6, -105, by_date)["status"] == "NotJudged"
    assert on(6, -100, trend("AVERAGE_BOUND_FULL_CHECK", threshold=0, startDate="2024-01-01"))["status"] == "Success"


def test_top_n_rank():
    def ranked(day, letters):
        Path("in.csv").write_text("s,t\n" + "".join(f"{letter},x\n" for letter in letters))
        checks = [trend("TOP_N_RANK_CHECK", threshold=0.5, targetNumber=3)]
        quality = {
            "metrics": [metric("m", "TOP_N", "a", "s", targetNumber=3)],
            "checks": checks,
            "history.path": "history",
        }
        return succeed(pipeline({"a": read("in.csv")}, quality=quality), day=f"2024-01-0{day}")["checks"]["c"]["status"]

    assert [ranked(day, text) for day, text in enumerate(["aabbccz", "abd", "ab", "axy"], 1)] == [
        "NotJudged",
        "Success",
        "Success",
        "Failure",
    ]


def test_history_of_format_1_still_opens_and_a_damaged_file_fails_the_check():
    Path("history/test").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("history-v1.json"), "history/test/2024-01-01.json")
    check = trend("AVERAGE_BOUND_FULL_CHECK", threshold=0)
    assert on(2, 42, check)["status"] == "Success"
    Path("history/test/2024-01-02.json").write_text('{"formatVersion": 2, "runId": "r", "metrics": {}}')
    assert "2024-01-02.json is damaged, unreadable or from a later version" in on(3, 42, check)["message"]


def test_a_trend_check_needs_a_history():
    quality = {"metrics": [metric("m", "ROW_COUNT", "a")], "checks": [trend("AVERAGE_BOUND_FULL_CHECK", threshold=1)]}
    assert "needs 'history.path'" in fail(pipeline({"a": sql("SELECT 1 AS n")}, quality=quality), code=2)
