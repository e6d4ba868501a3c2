"""How one run moves on, given what its objects show. Pure: it changes only the status that it is given.

Queued -> Pending -> Running -> Succeeded, Failed, Blocked or Invalid
             |          |-> Retrying -> Queued
             +----------+-> Stopping -> Cancelled, or as a failure
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from envelope_engine.core.report import INVALID, RunReport, StreamReport
from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_engine.spec.options.values import seconds_of
from envelope_operator.model.notices import Notice, from_lifecycle
from envelope_operator.model.pipeline_status import (
    CheckStatus,
    Failure,
    Phase,
    PipelineStatus,
    RunStatus,
    StepChanges,
    StreamStatus,
)
from envelope_operator.model.resources import Object
from envelope_operator.model.status import MAX_MESSAGE, moment, timestamp
from envelope_operator.pipeline import diagnosis
from envelope_operator.ticks.timetable import settle

MAX_LISTED = 100
MAX_EVENTS_PER_RUN = 250
MAX_DOUBLINGS = 5
WAITING = "Waiting for the driver to start"
EDITED_BEFORE_START = "The pipeline was edited before this run could start"
# No startupTimeout runs meanwhile.
IN_A_QUEUE = "WaitingForAdmission"
REASONS = {
    "Queued": "RunQueued",
    "Pending": "RunPending",
    "Running": "RunInProgress",
    "Succeeded": "RunSucceeded",
    "Failed": "RunFailed",
    "Blocked": "BlockedByCheck",
    "Invalid": "InvalidSpec",
}
# Why a run is stopped that did nothing wrong.
CANCELLATIONS = ("Replaced", "Superseded", "Suspended", "Cancelled")
# How long a stream may take over its last batch, and after how long a start counts as having worked.
STOP_GRACE = STEADY = timedelta(minutes=10)
MAX_COUNT = 2**53


@dataclass(frozen=True)
class RunView:
    """The objects of a run's attempt. The workload is read first, so if it has ended, the report is its last."""

    workload: Object | None = None
    report: RunReport | None = None
    pods: Sequence[Object] = ()
    # The warnings about a driver that is slow to start.
    events: Sequence[Object] = ()
    # Many SparkApplications wait ahead of it, so that its own wait tells nothing.
    is_far_back: bool = False


@dataclass
class RunProgression:
    status: PipelineStatus
    run: RunStatus
    policy: RunPolicy
    now: datetime
    # The pipeline has been edited, and a run of the new specification follows this one.
    is_outdated: bool = False

    def __post_init__(self) -> None:
        self.notices: list[Notice] = []

    def follow(self, view: RunView) -> list[Notice]:
        run = self.run
        if view.report:
            self._take(view.report)
        is_final = view.report is not None and view.report.status != "Running"
        if run.is_stream and run.phase != "Stopping" and (self.is_outdated or self.policy.suspend):
            why = (
                ("Suspended", "The pipeline is suspended")
                if self.policy.suspend
                else ("Superseded", "A new run follows")
            )
            run.stop(*why)
        if run.phase == "Stopping" and (run.is_stream or not (view.report and view.report.status == "Succeeded")):
            self._await_stop(view)
        elif view.report and is_final:
            self._end_as_reported(view.report)
        elif run.phase == "Retrying":
            self._await_retry()
        elif run.phase in ("Pending", "Running"):
            self._follow_driver(view)
        return self.notices

    def launch(self, spec_hash: str, launcher: str, is_stream: bool = False) -> None:
        run = self.run
        run.is_stream = run.is_stream or is_stream
        run.spec_hash, run.launcher, run.submitted_at, run.started_at = spec_hash, launcher, timestamp(self.now), None
        run.enter("Pending", REASONS["Pending"], WAITING)

    def _follow_driver(self, view: RunView) -> None:
        run = self.run
        if diagnosis.has_ended(view.workload) if view.workload else run.phase == "Running" or view.report:
            cause = diagnosis.why_ended(view.workload, view.pods)
            self._fail("Failed", cause.reason, Failure(cause=cause.message), announce=True)
            return
        if any(map(diagnosis.is_kept_alive_by_sidecar, view.pods)):
            cause = diagnosis.why_ended(view.workload, view.pods)
            run.stop(cause.reason, cause.message)
            return
        if view.workload and view.workload.get("spec", {}).get("suspend") and run.phase == "Pending":
            run.enter("Pending", IN_A_QUEUE, "Waiting for a queue, such as Kueue's, to admit it")
            if self.is_outdated:
                run.stop("Superseded", EDITED_BEFORE_START)
            return
        if run.reason == IN_A_QUEUE:
            run.submitted_at = timestamp(self.now)
        obstacle = (
            view.workload
            and not view.is_far_back
            and diagnosis.why_waiting(view.workload, view.pods, view.events, self.now)
        )
        if run.phase == "Running" or view.report or (view.workload and diagnosis.has_started(view.workload, view.pods)):
            run.started_at = run.started_at or timestamp(self.now)
            working = (
                [name for name, step in view.report.steps.items() if step.status == "Running"] if view.report else []
            )
            doing = "Streaming" if run.is_stream else f"Running {', '.join(working[:5])}"[:200].strip()
            run.enter("Running", REASONS["Running"], f"{doing}, but {obstacle.message}" if obstacle else doing)
        elif obstacle:
            if obstacle.reason != run.reason:
                self._tell(obstacle.reason, obstacle.reason, obstacle.message)
            run.enter("Pending", obstacle.reason, obstacle.message)
        elif view.workload:
            run.enter("Pending", REASONS["Pending"], WAITING)
        self._watch_the_clock()

    def _watch_the_clock(self) -> None:
        run, policy = self.run, self.policy
        is_stuck = run.phase == "Pending" and run.reason != REASONS["Pending"]
        if is_stuck and self.is_outdated:
            run.stop("Superseded", EDITED_BEFORE_START)
        elif (due := deadline(run, policy)) and due <= self.now:
            if run.phase == "Running":
                run.stop("RunTimeout", f"the run took longer than its runTimeout of {policy.run_timeout}")
            else:
                late = f"the driver did not start within {policy.startup_timeout}"
                run.stop(*((run.reason, f"{late}: {run.message}") if is_stuck else ("StartupTimeout", late)))

    def _await_stop(self, view: RunView) -> None:
        """Two drivers of one pipeline must not overlap."""
        if self.run.is_stream and view.report and view.workload and not diagnosis.has_ended(view.workload):
            self.run.stop_asked_at = self.run.stop_asked_at or timestamp(self.now)
        # One that has ended by itself is kept, for its log.
        is_gone = view.workload is None or (self.run.is_stream and diagnosis.has_ended(view.workload))
        if not is_gone or any(map(diagnosis.is_alive, view.pods)):
            return
        if self.run.reason in CANCELLATIONS:
            self._tell("end", "RunCancelled", self.run.message, is_warning=False)
            self._end("Cancelled", self.run.reason, self.run.message)
        else:
            self._fail("Failed", self.run.reason, Failure(cause=self.run.message), announce=True)

    def _await_retry(self) -> None:
        run = self.run
        if not self._may_retry():
            self._end("Failed", REASONS["Failed"], run.message.partition(": ")[2])
        elif (due := deadline(run, self.policy)) and due <= self.now:
            run.first_submitted_at = run.first_submitted_at or run.submitted_at
            run.attempt, run.events_seen, run.events_posted, run.retry_at = run.attempt + 1, 0, 0, None
            run.log_tail = run.account = None
            run.enter("Queued", REASONS["Queued"], "")
            if run is self.status.run:
                self.status.forget_details()

    def _may_retry(self) -> bool:
        return not self.is_outdated and (self.run.is_stream or self.run.attempt <= self.policy.retries)

    def _take(self, report: RunReport) -> None:
        run, status = self.run, self.status
        run.runtime, run.runtime_reason = report.runtime, report.runtime_reason and report.runtime_reason[:1000]
        new = [event for event in report.events if event.number > run.events_seen][
            : MAX_EVENTS_PER_RUN - run.events_posted
        ]
        run.events_seen = min(max((event.number for event in new), default=run.events_seen), 2**31)
        run.events_posted += len(new)
        self.notices += [from_lifecycle(run.attempt_name, event) for event in new]
        run.is_stream = run.is_stream or bool(report.stream and report.stream.is_endless)
        if run is status.run:
            status.stream = _stream(report.stream) if report.stream else None
            status.progress = f"{report.progress.done}/{report.progress.total}" if report.progress.total else None
            status.published = [step[:200] for step in report.published[:MAX_LISTED]]
            status.already_published = [step[:200] for step in report.already_published[:MAX_LISTED]]
            status.changes = _changes(report)
            status.warnings = [warning[:1000] for warning in report.warnings[:10]]
            status.checks, status.checks_passed = _checks(report), _passed(report)

    def _end_as_reported(self, report: RunReport) -> None:
        failed = [check for check in _checks(report) if check.status == "Failure"]
        for index, check in enumerate(failed[:10]):
            self._tell(f"check{index}", "CheckFailed", f"{check.id}: {check.message}")
        if report.status == "Succeeded" and self.run.is_stream:
            stopped = Failure(cause="the driver was told to stop, as when its node is drained")
            self._fail("Failed", "DriverStopped", stopped, announce=True)
            return
        if report.status == "Succeeded":
            detail = f", with {_passed(report)} checks passed" if failed else ""
            if report.already_published:
                detail += f"; an earlier attempt had already published {', '.join(report.already_published[:10])}"
            self._end("Succeeded", REASONS["Succeeded"], f"The run succeeded{detail}")
            return
        step = report.failed_step and report.failed_step[:200]
        cause = (report.error or "the driver gave no cause").removeprefix(f"step '{step}': ")
        failure = Failure(
            step=step, cause=cause, exit_code=report.exit_code if report.exit_code in range(256) else None
        )
        phase: Phase = (
            "Invalid" if report.exit_code == INVALID else "Blocked" if report.status == "Blocked" else "Failed"
        )
        self._fail(phase, REASONS[phase], failure, announce=not report.events)

    def _fail(self, phase: Phase, reason: str, failure: Failure, announce: bool) -> None:
        run, policy = self.run, self.policy
        failure.cause = failure.cause[:MAX_MESSAGE]
        message = f"step '{failure.step}': {failure.cause}" if failure.step else failure.cause
        if run is self.status.run:
            self.status.failure, failure.logical_time = failure, run.logical_time
        if announce:
            self._tell("end", reason, message)
        if phase != "Failed" or not self._may_retry():
            self._end(phase, reason, message)
            return
        was_steady = run.is_stream and run.started_at and self.now - moment(run.started_at) >= STEADY
        run.failures = 1 if was_steady else run.failures + 1
        pause = seconds_of(policy.retry_backoff) * 2 ** min(run.failures - 1, MAX_DOUBLINGS)
        run.retry_at = timestamp(self.now + timedelta(seconds=pause))
        run.enter("Retrying", "RetryBackoff", f"Attempt {run.attempt} failed: {message}")
        self._tell(
            "retry", "RetryScheduled", f"Attempt {run.attempt + 1} of {run.name} starts at {run.retry_at}", False
        )

    def _end(self, phase: Phase, reason: str, message: str) -> None:
        run, status = self.run, self.status
        run.enter(phase, reason, message)
        status.finished_runs += 1
        run.finished_at, run.finish_number, run.retry_at = timestamp(self.now), status.finished_runs, None
        settle(status, run)

    def _tell(self, key: str, reason: str, message: str, is_warning: bool = True) -> None:
        self.notices.append(Notice(f"{self.run.attempt_name}/{key.lower()}", reason, message, self.now, is_warning))


def deadline(run: RunStatus, policy: RunPolicy) -> datetime | None:
    """When the run moves on if nothing else happens."""
    if run.phase == "Retrying" and run.retry_at:
        return moment(run.retry_at)
    if run.phase == "Stopping":
        return moment(run.stop_asked_at) + STOP_GRACE if run.stop_asked_at else None
    waits = {"Pending": (run.submitted_at, policy.startup_timeout), "Running": (run.started_at, policy.run_timeout)}
    since, limit = waits.get(run.phase, (None, None))
    return (
        moment(since) + timedelta(seconds=seconds_of(limit)) if since and limit and run.reason != IN_A_QUEUE else None
    )


def _stream(report: StreamReport) -> StreamStatus:
    numbers = {name: getattr(report, name) for name in ("batch", "rows_per_second", "rows", "lag")}
    bounded = {name: int(max(0, min(value, MAX_COUNT))) for name, value in numbers.items() if value is not None}
    return StreamStatus.model_validate(
        bounded | {"batch_ended_at": report.batch_ended_at and timestamp(report.batch_ended_at)}
    )


def _checks(report: RunReport) -> list[CheckStatus]:
    failed_first = sorted(report.checks.items(), key=lambda item: not item[1].failed)[:MAX_LISTED]
    return [
        CheckStatus(id=name[:200], status=check.status, message=check.message[:500]) for name, check in failed_first
    ]


def _passed(report: RunReport) -> str | None:
    judged = [check for check in report.checks.values() if check.passed or check.failed]
    return f"{sum(check.passed for check in judged)}/{len(judged)}" if report.checks else None


def _changes(report: RunReport) -> list[StepChanges]:
    counted = [(name, step.changes) for name, step in report.steps.items() if step.changes][:MAX_LISTED]
    return [StepChanges(step=name[:200], **{kind: min(count, 2**62) for kind, count in each}) for name, each in counted]
