"""When to alert: when what fails changes, again after an interval, and once on recovery. Pure."""

import hashlib
from datetime import datetime, timedelta
from typing import Literal

from pydantic import AwareDatetime, Field

from envelope_engine.alerts.results import watched_checks
from envelope_engine.core.report import RunReport
from envelope_engine.core.stored_model import StoredModel
from envelope_engine.spec.model.targets import TargetSpec

Reason = Literal["failing", "still failing", "recovered"]
# So a stream that keeps crashing alerts once, and not at each start.
STREAM_STEADY = timedelta(minutes=10)


class AlertState(StoredModel):
    """What a target's people were last told about one pipeline."""

    format_version: Literal[1] = Field(default=1, description="The version of this record.")
    failing: str = Field(default="", description="A hash of what was failing. Empty if nothing was.")
    since: AwareDatetime | None = Field(default=None, description="When they were told.")
    failing_at: AwareDatetime | None = Field(default=None, description="The latest logical time that was failing.")
    run: str = Field(default="", description="The run or the failure whose alert has reached only some channels.")
    reached: list[str] = Field(default=[], description="Those channels.")


def failing_checks(report: RunReport, target: TargetSpec) -> list[str]:
    return [name for name, result in watched_checks(report, target).items() if result.failed]


def has_stopped(report: RunReport, target: TargetSpec) -> bool:
    """Whether the run failed or was blocked, for a cause that none of the target's checks tells."""
    is_told = any(check.blocks for check in watched_checks(report, target).values())
    is_its_concern = target.type == "SYSTEM" or not any(check.blocks for check in report.checks.values())
    return report.status == "Failed" or (report.status == "Blocked" and is_its_concern and not is_told)


def fingerprint(report: RunReport, target: TargetSpec) -> str:
    """A run that failed counts too, since its checks may never have been judged."""
    failing, stopped = sorted(failing_checks(report, target)), has_stopped(report, target)
    return hashlib.sha256(repr((failing, stopped)).encode()).hexdigest()[:16] if failing or stopped else ""


def judge(
    state: AlertState, report: RunReport, target: TargetSpec, logical_time: datetime, now: datetime
) -> tuple[Reason | None, AlertState]:
    """Why people must hear of this run, if they must, and the state once they have."""
    failing = fingerprint(report, target)
    if not failing and state.failing_at and logical_time < state.failing_at:
        return None, state  # An earlier date's success says nothing of the one that fails.
    failing_at = max(logical_time, state.failing_at or logical_time) if failing else None
    if reason := _reason(state, failing, report, target, now):
        return reason, AlertState(failing=failing, since=now, failing_at=failing_at)
    return None, state.model_copy(update={"failing_at": failing_at}) if failing else state


def _reason(state: AlertState, failing: str, report: RunReport, target: TargetSpec, now: datetime) -> Reason | None:
    if not failing:
        # A blocked run is no recovery: it published nothing. A stream is one once it has worked for a while.
        is_steady = report.stream and report.stream.batch is not None and now - report.started_at >= STREAM_STEADY
        has_worked = (
            report.status != "Blocked" and is_steady
            if report.stream and report.stream.is_endless
            else report.status == "Succeeded"
        )
        return "recovered" if state.failing and has_worked else None
    if failing != state.failing:
        return "failing"
    return "still failing" if (now - (state.since or now)).total_seconds() >= target.repeat_seconds else None
