"""The gate cannot be fooled, and tells a failed check from one that was not judged."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from support.invalid import ONE
from support.pipelines import (
    check,
    command,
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
from support.processes import eventually
from support.streams import endless, streaming

ALERTING = {"type": "SYSTEM", "mailingList": ["team@example.com"]}


def trending(window=1):
    config = {"metrics": ["m"], "rule": "record", "params": {"timewindow": window, "threshold": 0.2}}
    usual = {"id": "usual", "type": "trend", "subtype": "AVERAGE_BOUND_FULL_CHECK", "blocking": True, "config": config}
    quality = {"metrics": [metric("m", "MAX_NUMBER", "a", "n")], "checks": [usual], "history.path": "history"}
    return pipeline({"a": sql("SELECT ${n} AS n") | write()}, quality=quality)


def exit_codes(values, window=1, first_day=1):
    days = enumerate(values, first_day)
    return [run(trending(window), parameters=[f"n={n}"], day=f"2026-01-{day:02}")["exitCode"] for day, n in days]


def test_only_published_runs_form_a_baseline():
    assert (exit_codes([100, 100, 3, 3]), rows()) == ([0, 0, 3, 3], [(100,)])
    assert exit_codes([100, 1000, 100, 100], window=3, first_day=5) == [0, 3, 0, 0]


def test_a_blocked_rerun_leaves_its_dates_published_record():
    assert exit_codes([100, 110]) + exit_codes([3, 130], first_day=2) == [0, 0, 3, 0]


def test_accepting_a_check_publishes_once_and_starts_a_new_baseline():
    assert exit_codes([100, 100, 500], window=3) == [0, 0, 3]
    arguments = ["run", "pipeline.yaml", "-p", "n=500", "--date", "2026-01-03", "--report", "report.json", "--accept"]
    assert "did you mean 'usual'" in command(*arguments, "usuel").output
    assert command(*arguments, "usual").exit_code == 0
    result = json.loads(Path("report.json").read_text())["checks"]["usual"]
    assert (result["status"], result["accepted"], rows()) == ("Failure", True, [(500,)])
    assert exit_codes([510, 100], window=3, first_day=4) == [0, 3]


def test_a_trends_first_run_is_not_judged_and_alerts_nobody(mailpit, monkeypatch, capsys):
    monkeypatch.setenv("ENVELOPE_SMTP_URL", mailpit.url)
    monkeypatch.setenv("ENVELOPE_SMTP_FROM", "envelope@example.com")
    report = succeed(trending(), target(checkList=["usual"], **ALERTING), parameters=["n=1"])
    assert (report["checks"]["usual"]["status"], mailpit.messages()) == ("NotJudged", [])
    assert "1 not judged" in capsys.readouterr().out


def test_mail_tells_of_checks_that_never_ran_and_of_an_empty_input(mailpit, monkeypatch):
    monkeypatch.setenv("ENVELOPE_SMTP_URL", mailpit.url)
    monkeypatch.setenv("ENVELOPE_SMTP_FROM", "envelope@example.com")
    checks = [check(f"c{n}", "GREATER_THAN", "m", -1) for n in range(5)]
    there = {"id": "there", "type": "EXIST", "source": "a", "option": "true", "blocking": True}
    quality = {"metrics": [metric("m", "ROW_COUNT", "a")], "checks": checks, "loadChecks": [there]}
    watch = target(checkList=["there", *(each["id"] for each in checks)], **ALERTING)
    documents = pipeline({"a": read("in.csv") | write()}, quality=quality), watch
    fail(*documents, code=3)
    succeed(pipeline({"a": ONE | write()}))
    Path("in.csv").write_text("n\n")
    fail(*documents, code=3)
    subjects = sorted(message["Subject"].partition(": ")[2] for message in mailpit.messages())
    assert subjects == ["1 of 6 checks failed, 5 not judged: there", "the run was blocked"]


def freshness(hours_old, day=None, **spec):
    moment = (datetime.now(UTC) - timedelta(hours=hours_old)).isoformat(timespec="seconds")
    quality = {"metrics": [metric("m", "FRESHNESS", "a", "t")]}
    return succeed(pipeline({"a": sql(f"SELECT '{moment}' AS t")}, quality=quality, **spec), day=day)["metrics"]["m"]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Auckland", "Pacific/Pago_Pago"])
def test_freshness_is_measured_from_now_or_from_the_end_of_a_past_date_in_the_pipelines_zone(zone):
    now = datetime.now(ZoneInfo(zone))
    assert freshness(1, timeZone=zone) == pytest.approx(1, abs=0.01)
    assert freshness(1, now.date().isoformat(), timeZone=zone) == pytest.approx(1, abs=0.01)
    since_midnight = (now.timestamp() - now.replace(hour=0, minute=0, second=0).timestamp()) / 3600
    yesterday = (now.date() - timedelta(1)).isoformat()
    assert freshness(48, yesterday, timeZone=zone) == pytest.approx(48 - since_midnight, abs=0.01)


@pytest.mark.spark
def test_an_endless_stream_measures_freshness_from_its_batch_however_old_its_date(monkeypatch):
    Path("in").mkdir()
    Path("in/a.txt").write_text((datetime.now(UTC) - timedelta(hours=48)).isoformat(timespec="seconds"))
    document = endless(
        {"a": read("in", "text", stream=True)}, quality={"metrics": [metric("m", "FRESHNESS", "a", "value")]}
    )
    with streaming(monkeypatch, document, day="2020-01-01") as recorder:
        assert eventually(lambda: recorder.snapshot().metrics.get("m")) == pytest.approx(48, abs=0.1)


def test_text_among_numbers_and_empty_cells_fail_their_checks(runtime):
    Path("in.csv").write_text('n,s\n5,a\n"1,000,000",\n,b\n')
    metrics = [metric("most", "MAX_NUMBER", "b", "n"), metric("empty", "EMPTY_VALUES", "b", "s")]
    checks = [check("small", "LESS_THAN", "most", 100), check("filled", "EQUAL_TO", "empty", 0)]
    steps = {"a": read("in.csv"), "b": sql("SELECT * FROM a", "a")}
    found = succeed(pipeline(steps, quality={"metrics": metrics, "checks": checks}), runtime=runtime)["checks"]
    assert [each["status"] for each in found.values()] == ["Failure"] * 2
    assert "'1,000,000' in the column 'n' is not a number" in found["small"]["message"]


def test_a_dataquality_file_keeps_its_meaning_and_so_does_its_conversion():
    Path("in.csv").write_text('n,s\n5,a\n"1,000,000",\n')
    Path("dq.conf").write_text("""
        Sources: [{id: A, type: HDFS, fileType: csv, header: true, path: in.csv}]
        Metrics: [{id: most, name: MAX_NUMBER, config: {file: A, columns: [n]}}
                  {id: empty, name: EMPTY_VALUES, config: {file: A, columns: [s]}}]""")
    Path("new.yaml").write_text(command("convert", "dq.conf").stdout)
    assert succeed("dq.conf")["metrics"] == succeed("new.yaml")["metrics"] == {"most": 5, "empty": 0}


@pytest.mark.spark
def test_checks_on_a_loops_iterations_and_on_skipped_steps():
    Path("1.csv").write_text("a,b\n1,2\n")
    loop = {"type": "loop", "mode": "parallel", "source": "list", "list": ["1"], "parameter": "n"}
    never = {"type": "decision", "method": "literal", "result": False, "if-true-steps": ["skipped"]}
    steps = {"each": loop, "file": read("${n}.csv") | {"dependencies": ["each"]}}
    steps |= {"never": never, "skipped": sql("SELECT 1 AS n", "never")}
    loads = [{"id": name, "type": "EXIST", "source": name, "option": "true"} for name in ("file_1", "file_9")]
    quality = {
        "metrics": [metric("m", "ROW_COUNT", "skipped")],
        "checks": [check("c", "EQUAL_TO", "m", 1, blocking=True)],
    }
    found = succeed(pipeline(steps, quality=quality | {"loadChecks": loads}))["checks"]
    assert [each["status"] for each in found.values()] == ["Success", "Failure", "NotJudged"]


def test_two_namespaces_cannot_share_a_history():
    def in_namespace(name):
        document = trending()
        document["metadata"]["namespace"] = name
        return run(document, parameters=["n=1"])

    assert in_namespace("one")["exitCode"] == 0
    assert "in the namespace 'one'; give each its own path" in in_namespace("two")["error"]
