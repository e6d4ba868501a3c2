"""The status that a pass starts from: the stored one, a restored one, or a new one. Pure."""

from envelope_operator.model import records
from envelope_operator.model.pipeline_status import PipelineStatus, Ticks
from envelope_operator.model.resources import CANCEL_ANNOTATION, Object, annotation
from envelope_operator.pipeline.triggers import accept_token, run_now_token
from envelope_operator.ticks.clock import in_utc
from envelope_operator.ticks.ledger import Ledger
from envelope_operator.ticks.timetable import settle


def status_of(resource: Object) -> PipelineStatus:
    status = PipelineStatus.of(resource)
    if status.origin:
        return status
    if status.run or status.schedule:
        _upgrade(status)
    elif restored := records.restored_pipeline(resource):
        return restored
    elif resource["spec"].get("schedule") or resource["spec"].get("after"):
        # Tokens that it comes with were meant for an earlier resource.
        status.run_now_token, status.accept_token = run_now_token(resource), accept_token(resource)
    status.origin, status.cancel_token = resource["metadata"]["uid"], annotation(resource, CANCEL_ANNOTATION) or None
    return status


def _upgrade(status: PipelineStatus) -> None:
    """Version 0.1.0 kept no record of ticks, so that starts with the runs that its status still lists."""
    latest = status.last_success
    status.ticks = Ticks() if status.schedule else None
    if ledger := Ledger.of(status):
        for run in (run for run in status.runs if run.trigger == "Schedule"):
            run.tick = in_utc(run.logical_time)
            ledger.open(run.tick)
            if run.finish_number:
                settle(status, run)
    is_of_a_tick = latest and any(run.name == latest.run and run.tick for run in status.runs)
    status.last_success, status.successes = latest, [latest] if latest and not is_of_a_tick else []
