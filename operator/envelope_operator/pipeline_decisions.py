"""What a pipeline's status should be and whether a run is due. Pure: nothing here calls the API server."""

from dataclasses import dataclass
from datetime import datetime

from envelope_engine.events.report import INVALID, RunReport
from envelope_operator.notices import Notice, from_lifecycle
from envelope_operator.resources import Object
from envelope_operator.status import MAX_MESSAGE, CheckStatus, Failure, Phase, PipelineStatus, RunStatus, timestamp

MAX_LISTED = 100
MAX_EVENTS_PER_RUN = 250
REASONS = {
    "Pending": "RunPending",
    "Running": "RunInProgress",
    "Succeeded": "RunSucceeded",
    "Failed": "RunFailed",
    "Blocked": "BlockedByCheck",
    "Invalid": "InvalidSpec",
}


@dataclass(frozen=True)
class RunView:
    """The latest run's objects. The application is read first, so if it has ended, the report is its last."""

    application: Object | None
    report: RunReport | None


def follow_run(before: PipelineStatus, view: RunView, now: datetime) -> tuple[PipelineStatus, list[Notice]]:
    """The status with what the active run has done since, and the Events that this calls for."""
    status = before.model_copy(deep=True)
    run, report = status.run, view.report
    assert run is not None
    notices = _take_report(status, run, report) if report else []
    state = ((view.application or {}).get("status") or {}).get("applicationState") or {}
    if report and report.status != "Running":
        notices += _end_as_reported(status, run, report, now)
    elif view.application is None or state.get("state") in ("COMPLETED", "FAILED"):
        cause = "its SparkApplication was deleted" if view.application is None else state.get("errorMessage")
        _end(
            status, run, "Failed", Failure(cause=f"the driver ended without an outcome: {cause or 'see its log'}"), now
        )
        notices.append(Notice(f"{run.name}/lost", "RunFailed", run.message, now, is_warning=True))
    elif report or state.get("state") == "RUNNING":
        working = [name for name, step in report.steps.items() if step.status == "Running"] if report else []
        run.phase, run.message = "Running", f"Running {', '.join(working[:5])}"[:200].strip()
    return status, notices


def run_is_due(status: PipelineStatus, spec_hash: str) -> bool:
    return status.run is None or (status.run.is_over and status.run.spec_hash != spec_hash)


def next_sequence(status: PipelineStatus) -> int:
    return status.run.sequence + 1 if status.run else 1


def start_run(before: PipelineStatus, name: str, spec_hash: str, now: datetime) -> tuple[PipelineStatus, Notice]:
    run = RunStatus(
        name=name,
        sequence=next_sequence(before),
        spec_hash=spec_hash,
        message="Waiting for the driver to start",
        created_at=timestamp(now),
    )
    notice = Notice(f"{name}/0", "RunCreated", f"Created the SparkApplication {name}", now)
    return PipelineStatus(conditions=before.conditions, run=run), notice


def conclude(
    before: PipelineStatus, generation: int, now: datetime, problem: str | None = None, obstacle: str | None = None
) -> PipelineStatus:
    """Sets the phase and conditions. A `problem` lies in the specification; an `obstacle` keeps a run from starting."""
    status = before.model_copy(deep=True)
    phase: Phase
    if problem:
        phase, message = "Invalid", problem
    elif obstacle or status.run is None:
        phase, message = "Pending", obstacle or ""
    else:
        phase, message = status.run.phase, status.run.message
    status.phase, status.message = phase, message[:MAX_MESSAGE]
    reason = "SubmissionFailed" if obstacle else REASONS[phase]
    holds = {
        "Ready": phase == "Succeeded",
        "Reconciling": phase in ("Pending", "Running"),
        "Stalled": phase in ("Failed", "Blocked", "Invalid"),
        "Succeeded": phase == "Succeeded",
    }
    wanted = [(kind, value, reason, message) for kind, value in holds.items()]
    if status.checks and not (problem or obstacle):
        failed = [check.id for check in status.checks if check.status == "Failure"]
        summary = f"Failed: {', '.join(failed)}" if failed else "All checks passed"
        wanted.append(("ChecksPassed", not failed, "CheckFailed" if failed else "AllPassed", summary))
    status.set_conditions(generation, wanted, now)
    return status


def _take_report(status: PipelineStatus, run: RunStatus, report: RunReport) -> list[Notice]:
    run.runtime, run.runtime_reason = report.runtime, report.runtime_reason and report.runtime_reason[:1000]
    status.progress = f"{report.progress.done}/{report.progress.total}" if report.progress.total else None
    status.published = [step[:200] for step in report.published[:MAX_LISTED]]
    status.warnings = [warning[:1000] for warning in report.warnings[:10]]
    failed_first = sorted(report.checks.items(), key=lambda item: not item[1].failed)
    status.checks = [
        CheckStatus(id=name[:200], status=c.status, message=c.message[:500]) for name, c in failed_first[:MAX_LISTED]
    ]
    if report.checks:
        status.checks_passed = f"{sum(not check.failed for check in report.checks.values())}/{len(report.checks)}"
    new = [event for event in report.events[:MAX_EVENTS_PER_RUN] if event.number > run.events_seen]
    run.events_seen = min(max((event.number for event in new), default=run.events_seen), 2**31)
    return [from_lifecycle(run.name, event) for event in new]


def _end_as_reported(status: PipelineStatus, run: RunStatus, report: RunReport, now: datetime) -> list[Notice]:
    failed = [check for check in status.checks if check.status == "Failure"]
    notices = [
        Notice(f"{run.name}/check{index}", "CheckFailed", f"{check.id}: {check.message}", now, is_warning=True)
        for index, check in enumerate(failed[:10])
    ]
    if report.status == "Succeeded":
        run.phase, run.finished_at = "Succeeded", timestamp(now)
        run.message = f"The run succeeded, with {status.checks_passed} checks passed" if failed else "The run succeeded"
        return notices
    step = report.failed_step and report.failed_step[:200]
    cause = (report.error or "the driver gave no cause").removeprefix(f"step '{step}': ")
    failure = Failure(step=step, cause=cause, exit_code=report.exit_code if report.exit_code in range(256) else None)
    phase: Phase = "Invalid" if report.exit_code == INVALID else "Blocked" if report.status == "Blocked" else "Failed"
    _end(status, run, phase, failure, now)
    if not report.events:
        notices.append(Notice(f"{run.name}/refused", REASONS[phase], run.message, now, is_warning=True))
    return notices


def _end(status: PipelineStatus, run: RunStatus, phase: Phase, failure: Failure, now: datetime) -> None:
    failure.cause = failure.cause[:MAX_MESSAGE]
    status.failure, run.phase, run.finished_at = failure, phase, timestamp(now)
    run.message = f"step '{failure.step}': {failure.cause}" if failure.step else failure.cause
