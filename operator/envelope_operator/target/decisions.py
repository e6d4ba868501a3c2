"""What a target's status should be, and which runs it has yet to look at. Pure."""

from collections.abc import Sequence
from datetime import datetime

from envelope_engine.alerts.policy import failing_checks, has_stopped
from envelope_engine.alerts.results import watched_checks
from envelope_engine.core.report import RunReport
from envelope_engine.spec.model.targets import Target
from envelope_operator.model.pipeline_status import PipelineStatus, RunStatus
from envelope_operator.model.resources import Object
from envelope_operator.model.status import MAX_MESSAGE, moment, timestamp
from envelope_operator.model.target_status import Binding, Result, TargetStatus


def new_binding(target: Object, pipeline: Object) -> Binding:
    """It starts at the latest run, or at the first to end after the target was applied. So either may come first."""
    status, metadata = PipelineStatus.of(pipeline), pipeline["metadata"]
    created = target["metadata"]["creationTimestamp"]
    ours = (
        run for run in status.runs if not run.is_restored and (run is status.run or (run.finished_at or "") >= created)
    )
    first = min((run.finish_number for run in ours if run.finish_number), default=status.finished_runs + 1)
    news = (each.number for each in status.troubles if each.number and (each.ended_at or created) >= created)
    news_seen = min(news, default=status.news + 1) - 1
    return Binding(name=metadata["name"], uid=origin_of(pipeline), runs_seen=first - 1, news_seen=news_seen)


def origin_of(pipeline: Object) -> str:
    return str(pipeline["status"].get("origin") or pipeline["metadata"]["uid"])


def has_news(binding: Binding, pipeline: Object) -> bool:
    """Whether there is anything that no channel has heard."""
    status = pipeline["status"]
    return bool(status.get("finishedRuns", 0) > binding.runs_seen or status.get("news", 0) > binding.news_seen)


def is_behind(binding: Binding, pipeline: Object) -> bool:
    return has_news(binding, pipeline) or bool(binding.backlogs)


def stream_news(pipeline: Object) -> object:
    """What may call for an alert about a stream that has not ended, or None if there is no such stream."""
    status = pipeline["status"]
    run = status.get("run", {})
    if not (run.get("isStream") and run["phase"] in ("Running", "Retrying")):
        return None
    return run["phase"], run["attempt"], [(check["id"], check["status"]) for check in status.get("checks", [])]


def runs_to_look_at(binding: Binding, pipeline: Object) -> list[RunStatus]:
    """In the order in which they ended, and then a stream that is still going."""
    runs, seen = PipelineStatus.of(pipeline).runs, min(place.runs_seen for place in (binding, *binding.backlogs))
    ended = sorted((run for run in runs if (run.finish_number or 0) > seen), key=lambda run: run.finish_number or 0)
    return ended + runs[-1:] * bool(stream_news(pipeline))


def outcome_of(report: RunReport | None, run: RunStatus) -> RunReport | None:
    """The report of a run that is over, or one in its place. None for a run that was cancelled."""
    if (
        run.phase == "Cancelled"
        or run.is_restored
        or (run.phase == "Retrying" and report and report.status == "Succeeded")
    ):
        return None
    if run.phase == "Running":
        return report if report and report.status == "Running" and report.stream else None
    if (
        report
        and report.status != "Running"
        and (report.status != "Failed" or run.reason in ("RunFailed", "InvalidSpec"))
    ):
        return report
    return (
        None
        if run.phase == "Succeeded"
        else RunReport(
            run_id=run.name, status="Failed", error=run.message, started_at=moment(run.finished_at or run.created_at)
        )
    )


def result_of(report: RunReport, target: Target, earlier: Result | None) -> Result | None:
    """A run that ended well and judged none of the watched checks says nothing of an `earlier` result of checks."""
    is_of_runs = target.spec.type == "SYSTEM" and not target.spec.check_list
    ends_a_failure = earlier and earlier.status == "Failure" and not earlier.failed_checks
    has_worked = report.status != "Blocked" and (is_of_runs or ends_a_failure)
    if not (watched_checks(report, target.spec) or has_stopped(report, target.spec) or has_worked):
        return earlier
    failed = [name[:200] for name in failing_checks(report, target.spec)[:100]]
    return Result(
        pipeline=target.pipeline,
        run=report.run_id,
        status="Failure" if failed or has_stopped(report, target.spec) else "Success",
        failed_checks=failed,
        time=timestamp(report.finished_at or report.started_at),
    )


def conclude(
    before: TargetStatus, bindings: Sequence[Binding], generation: int, problem: str | None, now: datetime
) -> TargetStatus:
    results = [result for result in (before.last_result, *(b.last_result for b in bindings)) if result]
    alerts = [alert for alert in (before.last_alert, *(b.last_alert for b in bindings)) if alert]
    status = TargetStatus(
        conditions=before.conditions,
        pipelines=list(bindings),
        pipeline_count=len(bindings),
        last_result=max(reversed(results), key=lambda result: result.time, default=None),
        last_alert=max(reversed(alerts), key=lambda alert: alert.time or "", default=None),
    )
    waiting = next((binding.pending_alert for binding in bindings if binding.pending_alert), None)
    if problem:
        reason, message = "InvalidSpec", problem
    elif waiting:
        reason, message = (
            "AlertPending",
            f"The alert about {waiting.run or waiting.pipeline} is not sent yet: {waiting.error}",
        )
    else:
        reason, message = (
            ("Bound", f"Bound to {len(bindings)} pipeline(s)") if bindings else ("Unbound", "No pipeline matches yet")
        )
    holds = {"Ready": not (problem or waiting), "Reconciling": bool(waiting and not problem), "Stalled": bool(problem)}
    status.message = message[:MAX_MESSAGE]
    status.set_conditions(generation, [(kind, value, reason, message) for kind, value in holds.items()], now)
    return status
