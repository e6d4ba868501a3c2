"""The report's way from a driver into a status."""

import json
from pathlib import Path

import pytest

from envelope_engine.core.report import MAX_REPORT_BYTES, CheckResult, ReportedEvent, RunReport, StepReport, now
from envelope_engine.engine.events.report_channel import bounded
from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_operator.model.pipeline_status import PipelineStatus, RunStatus
from envelope_operator.model.reports import read_report
from envelope_operator.pipeline.run_decisions import RunProgression, RunView

STORED = Path(__file__).parent / "report-v1.json"


def follow(text, state="RUNNING"):
    status = PipelineStatus(
        run=RunStatus(name="r1", sequence=1, logical_time="", spec_hash="", created_at="", phase="Pending")
    )
    application = {"kind": "SparkApplication", "metadata": {"creationTimestamp": now().isoformat()}}
    view = RunView(
        application | {"status": {"applicationState": {"state": state}}},
        read_report({"data": {"report.json": text}}, "r1"),
    )
    return status, RunProgression(status, status.run, RunPolicy(), now()).follow(view)


def test_a_report_of_format_1_still_opens():
    status, notices = follow(STORED.read_text())
    assert (status.run.phase, status.progress, status.checks_passed) == ("Succeeded", "2/2", "2/3")
    assert len(notices) == 6


def test_the_largest_report_fits_and_keeps_its_outcome_and_every_check():
    long = "é" * 5000
    report = RunReport(
        run_id="r1",
        steps={f"step{n}": StepReport(output=long[:100]) for n in range(10_000)},
        checks={
            f"{n}{'c' * 190}": CheckResult(status="Failure", message=long, description=long, step="s" * 100)
            for n in range(1000)
        },
        events=[
            ReportedEvent(number=n, type="DATA_STEP_WRITTEN_TO_OUTPUT", time=now(), message=long)
            for n in range(1, 5001)
        ],
    )
    report.finish(1, long)
    text = bounded(report)
    assert len(text.encode()) <= MAX_REPORT_BYTES
    status, notices = follow(text)
    assert (status.run.phase, status.checks_passed, status.run.events_seen) == ("Failed", "0/1000", 5000)
    assert len(notices) <= 210
    assert len(json.dumps(status.as_object())) < 400_000


@pytest.mark.parametrize(
    "text",
    [
        "not json",
        "[" * 100_000,
        '{"runId": "another", "status": "Succeeded"}',
        '{"runId": "r1", "status": "Succeeded", "formatVersion": 99}',
        '{"runId": "r1", "status": "Succeeded", "error": "%s"}' % ("x" * MAX_REPORT_BYTES),
    ],
    ids=lambda text: text[:45],
)
def test_a_report_that_cannot_be_read_never_counts_as_success(text):
    assert follow(text)[0].run.phase == "Running"
    assert follow(text, "COMPLETED")[0].run.phase == "Failed"


@pytest.mark.parametrize("state", ["", "SUBMITTED", "SUBMISSION_FAILED", "FAILING", "SUCCEEDING", "UNKNOWN"])
def test_only_completed_and_failed_are_final(state):
    assert follow("", state)[0].active
