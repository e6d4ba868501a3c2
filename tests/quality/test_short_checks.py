"""A step's `checks`."""

import json
import random
from datetime import date, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from envelope_engine.core.errors import ConfigError
from envelope_engine.quality.bands import band_for
from support.pipelines import ROOT, loaded, pipeline, read, rows, run, succeed, target, write
from support.series import verdicts_on_series
from support.stores import delta_rows

ORDERS = {
    "id": [1, 2, 2, None, None],
    "currency": ["EUR", "it's", "NOK", None, "USD"],
    "customer": [1, 1, 9, None, 2],
    "amount": [5.0, -1.0, None, 0.0, 2.0],
    "at": [datetime.fromisoformat("2026-03-01 20:00")] * 5,
}


def given(name, columns, *checks):
    pq.write_table(pa.table(columns), f"{name}.parquet")
    return {name: read(f"{name}.parquet") | {"checks": list(checks)}}


def results(report):
    return {name: (each["status"], each["message"]) for name, each in report["checks"].items()}


def test_each_form_counts_its_rows_and_blocks(runtime):
    checks = [
        {"unique": "id"},
        {"unique": ["id", "currency"]},
        {"not_null": ["ID", "at"]},
        {"accepted": {"currency": ["EUR", "USD", "it's"], "amount": [0, 2, 5, -1.0]}},
        {"references": {"customer": "customers.id"}},
        {"every_row": "amount >= 0"},
        {"rows": {"min": 5, "max": 4}},
        {"fresh": {"column": "at", "within": "3h"}},
    ]
    steps = given("o", ORDERS, *checks) | given("customers", {"id": pa.array([1, 2], pa.int32())})
    steps["o"] |= write()
    report = run(pipeline(steps), runtime=runtime, day="2026-03-01")
    assert results(report) == {
        "o.unique.id": ("Failure", "1 row(s) that repeat id"),
        "o.unique.id.currency": ("Success", "0 row(s) that repeat id, currency"),
        "o.not_null.ID": ("Failure", "2 row(s) with no ID"),
        "o.not_null.at": ("Success", "0 row(s) with no at"),
        "o.accepted.currency": ("Failure", "1 row(s) whose currency is not accepted"),
        "o.accepted.amount": ("Success", "0 row(s) whose amount is not accepted"),
        "o.references.customer": ("Failure", "1 row(s) whose customer is not in customers.id"),
        "o.every_row.amount_ge_0": ("Failure", "2 row(s) that fail amount >= 0"),
        "o.rows.min": ("Success", "5 row(s), at least 5"),
        "o.rows.max": ("Failure", "5 row(s), not at most 4"),
        "o.fresh.at": ("Failure", "4 hour(s) since the newest at, not at most 3"),
    }
    assert (report["exitCode"], Path("out").exists()) == (3, False)
    [sample] = report["metricDetails"]["o.accepted.currency"]["samples"]
    assert sample == {"id": "2", "currency": "NOK", "customer": "9", "amount": None, "at": "2026-03-01 20:00:00"}


def test_quarantined_rows_reach_only_the_errored_table(runtime):
    checks = [{"not_null": "id", "quarantine": True}, {"every_row": "amount >= 0", "quarantine": True, "id": "sane"}]
    steps = given("o", ORDERS, *checks, {"unique": "id"})
    steps["o"] |= write()
    steps["bad"] = {"sql": "SELECT amount, _error FROM o_errored"} | write("bad")
    report = succeed(pipeline(steps), runtime=runtime)
    assert [row[0] for row in rows()] == [1]
    assert {error.removeprefix("failed the check ") for _, error in rows("bad")} == {"sane", "o.not_null.id"}
    assert results(report)["sane"] == ("Failure", "2 row(s) that fail amount >= 0, set aside")


def test_matches_tells_missing_extra_and_different_rows(runtime):
    nan = float("nan")
    ours = {
        "id": [1, 2, 3, 4, None, 6],
        "sum": [1.01, 2.0, nan, 4.0, 5.0, 1.0],
        "note": ["a", "b", None, "d", "e", "f"],
    }
    theirs = {
        "ID": [1, 2, 3, 5, None, 6],
        "sum": [1.0, 2.5, nan, 5.0, 5.0, nan],
        "note": ["a", None, None, "d", "e", "f"],
    }
    matches = {"step": "theirs", "key": "id"}
    checks = [
        {"matches": matches | {"tolerance": 0.01}},
        {"matches": matches | {"tolerance": {"sum": "20%"}, "columns": "sum"}, "id": "near"},
    ]
    checks += [{"matches": {"step": "theirs", "key": "sum"}, "id": "unpaired"}]
    report = run(pipeline(given("ours", ours, *checks) | given("theirs", theirs)), runtime=runtime)
    assert [message for _, message in results(report).values()] == [
        "4 row(s) unlike those of theirs (1 missing, 1 extra, 2 different)",
        "3 row(s) unlike those of theirs (1 missing, 1 extra, 1 different)",
        "unpaired has no value: sum repeats in theirs, so the rows cannot be paired",
    ]
    assert [tuple(row.values()) for row in report["metricDetails"]["ours.matches.theirs"]["samples"]] == [
        ("2", "sum is 2.0, not 2.5; note is b, not null"),
        ("4", "extra"),
        ("5", "missing"),
        ("6", "sum is 1.0, not NaN"),
    ]


def test_changes_are_judged_against_the_rows_that_the_table_had(runtime):
    def load(ids, value):
        steps = given(
            "t", {"id": ids, "v": [value] * len(ids)}, {"changes": {"deleted.max": "10%", "updated": {"max": 18}}}
        )
        steps["t"] |= {"planner": {"type": "upsert", "fields.key": ["id"], "delete.missing": True}}
        return run(pipeline({"t": steps["t"] | {"output": {"type": "delta", "path": "table"}}}), runtime=runtime)

    assert load(list(range(20)), 0)["exitCode"] == 0
    assert results(load([*range(17), 99], 1)) == {
        "t.changes.updated": ("Success", "17 row(s) updated, at most 18"),
        "t.changes.deleted": ("Failure", "15% of the table deleted (3 of 20 row(s)), not at most 10"),
    }
    assert load(list(range(18)), 1)["exitCode"] == 0


def sales(counts, check, when, runtime="native", **more):
    countries = [country for country, count in counts.items() for _ in range(count)]
    return run(pipeline(given("s", {"country": countries}, check)), runtime=runtime, day=when, **more)


def test_each_group_is_judged_and_none_may_vanish(runtime):
    check = {"rows": {"min": 2, "by": "country"}}
    assert sales({"NO": 2, "SE": 9, None: 2}, check, "2026-03-01", runtime)["exitCode"] == 0
    for _ in range(2):
        assert results(sales({"NO": 1, "SE": 12}, check, "2026-03-02", runtime))["s.rows.min.by.country"] == (
            "Failure",
            "2 of 3 group(s) failed. country is null: it has vanished; country=NO: 1 row(s), not at least 2",
        )


def test_too_many_groups_are_refused():
    [(status, message)] = results(
        sales(dict.fromkeys(map(str, range(1001)), 1), {"rows": {"min": 1, "by": "country"}}, None)
    ).values()
    assert (status, "more than the limit of 1,000 groups" in message) == ("Failure", True)


def test_usual_sees_one_countrys_missing_rows_under_a_normal_total():
    check, chance = {"usual": {"by": "country"}}, random.Random(1)

    def on(number, shift=0):
        day = date(2026, 3, 2) + timedelta(number)
        level = 40 if day.weekday() > 4 else 100
        counts = {"NO": round(level * chance.gauss(1, 0.02)) - shift, "SE": 20 * level + shift}
        return results(sales(counts, check, day.isoformat()))["s.usual.rows.by.country"]

    assert [on(number)[0] for number in range(27)] == ["NotJudged"] * 21 + ["Success"] * 6
    status, message = on(28, shift=30)
    assert (status, message.partition(": ")[0]) == ("Failure", "1 of 2 group(s) failed. country=NO")


def test_an_hourly_pipeline_is_held_to_its_own_hour():
    def on(day, hour, count):
        report = sales({"NO": count}, {"usual": None}, f"2026-03-{day:02}T{hour:02}:00:00")
        return results(report)["s.usual.rows"]

    for day in range(1, 22):
        assert (on(day, 3, 10)[0], on(day, 12, 500)[0]) == ("NotJudged",) * 2
    assert on(22, 3, 10) == ("Success", "10 row(s), within the usual 9 to 11")
    assert on(22, 12, 10) == ("Failure", "10 row(s), outside the usual 490 to 510")
    assert len(list(Path(".envelope/history/test.runs").iterdir())) == 43


def test_usual_learns_from_a_history_of_the_first_release():
    stored = json.loads((ROOT / "tests/quality/history-v1.json").read_text())
    [name, *_] = stored["metrics"]
    Path("history/test").mkdir(parents=True)
    for day in range(1, 23):
        Path(f"history/test/2026-03-{day:02}.json").write_text(json.dumps(stored))
    quality = {"history.path": "history", "metrics": [{"id": name, "name": "ROW_COUNT", "config": {"file": "s"}}]}
    report = run(
        pipeline(given("s", {"n": range(5000)}, {"usual": {"metric": name}}), quality=quality), day="2026-03-23"
    )
    assert "outside the usual" in results(report)[f"s.usual.{name}"][1]


def test_the_band_catches_bad_days_and_spares_normal_ones():
    found = verdicts_on_series(
        lambda day, history, value: (band := band_for(day, history)) and band.low <= value <= band.high,
        seed=2,
        series=12,
    )
    assert (found["normal"] < 0.015, min(found["low"], found["high"]) > 0.9) == (True, True), found


def test_bad_days_that_were_published_and_weekends_of_zeros_leave_the_band_narrow():
    days = [date(2026, 3, 2) + timedelta(number) for number in range(43)]
    history = {day: 0 if day.weekday() > 4 else 1000 + 7 * number % 30 for number, day in enumerate(days)}
    history |= {days[35]: 100, days[38]: 9000}
    low, high = band_for(days[42], history)
    assert 900 < low < 1000 < high < 1100
    assert band_for(days[41], history).low == 0


def test_a_target_watches_checks_by_their_start():
    watching = target(type="SYSTEM", checkList=["o.not_null.*"], config={"path": "q", "savemode": "overwrite"})
    run(pipeline(given("o", ORDERS, {"not_null": ["id", "at"]}, {"unique": "id"})), watching)
    assert [line.partition(",")[0] for line in Path("q/watch.csv").read_text().splitlines()[1:]] == [
        "o.not_null.id",
        "o.not_null.at",
    ]


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ({"not_nul": "id"}, "steps.o.checks[0].not_nul: unknown key; did you mean 'not_null'?"),
        ({"unique": "id", "not_null": "id"}, "are two checks"),
        ({"unique": "id", "quarantine": True}, "can quarantine rows"),
        ({"references": {"id": "oo.id"}}, "steps.o.checks[0]: there is no step 'oo'; did you mean 'o'?"),
        ({"references": {"id": "customers"}}, "expected a step and its column"),
        ({"changes": {"deleted.max": "2%"}}, "needs an output that is a table"),
        ({"changes": {"deleted.max": "few"}}, "or a share such as 2%"),
        ({"usual": {"metric": "amount"}}, "such as sum(amount)"),
        ({"not_null": ["id", "id"]}, "the id 'o.not_null.id' is taken"),
    ],
)
def test_a_wrong_check_is_named(check, words):
    with pytest.raises(ConfigError) as error:
        loaded(pipeline(given("o", ORDERS, check)))
    assert words in str(error.value)


def test_a_quarantined_row_is_not_taken_for_a_deleted_one():
    def load(values):
        step = given("t", {"id": [1, 2], "v": values}, {"not_null": "v", "quarantine": True})["t"]
        step |= {"planner": {"type": "upsert", "fields.key": ["id"], "delete.missing": True}}
        return run(pipeline({"t": step | {"output": {"type": "delta", "path": "table"}}}))

    assert load([1, 2])["exitCode"] == 0
    assert "would delete their keys" in load([1, None])["error"]
    assert len(delta_rows()) == 2
