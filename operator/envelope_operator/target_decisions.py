"""What a target's status should be, and which runs it has yet to look at. Pure."""

from collections.abc import Sequence
from datetime import datetime

from envelope_engine.alerts.policy import failing_checks
from envelope_engine.alerts.results import watched_checks
from envelope_engine.events.report import RunReport
from envelope_engine.spec.targets import Target
from envelope_operator.resources import Object
from envelope_operator.status import MAX_MESSAGE, Binding, PipelineStatus, Result, TargetStatus, timestamp


def binding_for(before: TargetStatus, pipeline: Object) -> Binding:
    """A new binding starts at the pipeline's latest run, so the order of applying the two does not matter."""
    metadata, run = pipeline["metadata"], PipelineStatus.of(pipeline).run
    known = next((binding for binding in before.pipelines if binding.uid == metadata["uid"]), None)
    if known:
        return known.model_copy(deep=True)
    return Binding(name=metadata["name"], uid=metadata["uid"], sequence=run.sequence - 1 if run else 0)


def runs_to_look_at(binding: Binding, pipeline: Object) -> range:
    run = PipelineStatus.of(pipeline).run
    return range(binding.sequence + 1, run.sequence + run.is_over if run else 0)


def outcome_of(report: RunReport | None, run: str, pipeline: Object) -> RunReport:
    """The report of a run that is over, or one in its place if the driver did not finish its own."""
    if report and report.status != "Running":
        return report
    latest = PipelineStatus.of(pipeline).run
    cause = latest.message if latest and latest.name == run else "the driver ended without an outcome"
    return RunReport(run_id=run, status="Failed", error=cause)


def result_of(report: RunReport, target: Target, now: datetime) -> Result | None:
    """None for a run that ended well and judged none of the watched checks."""
    if not watched_checks(report, target.spec) and report.status != "Failed":
        return None
    failed = [name[:200] for name in failing_checks(report, target.spec)[:100]]
    return Result(
        pipeline=target.pipeline,
        run=report.run_id,
        status="Failure" if failed or report.status == "Failed" else "Success",
        failed_checks=failed,
        time=timestamp(report.finished_at or now),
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
        reason, message = "AlertPending", f"The alert about {waiting.run} is not sent yet: {waiting.error}"
    else:
        reason, message = (
            ("Bound", f"Bound to {len(bindings)} pipeline(s)") if bindings else ("Unbound", "No pipeline matches yet")
        )
    holds = {"Ready": not (problem or waiting), "Reconciling": bool(waiting and not problem), "Stalled": bool(problem)}
    status.message = message[:MAX_MESSAGE]
    status.set_conditions(generation, [(kind, value, reason, message) for kind, value in holds.items()], now)
    return status
