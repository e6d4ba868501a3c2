"""What of a status outlives a restore from a backup. It is JSON in an annotation, since backups keep metadata."""

import json
from collections import defaultdict
from contextlib import suppress

from pydantic import ValidationError

from envelope_operator.model.pipeline_status import PipelineStatus, RunStatus
from envelope_operator.model.request_status import UNFINISHED, DateStatus, RequestStatus
from envelope_operator.model.resources import RECORD_ANNOTATION, Object, annotation
from envelope_operator.model.target_status import Binding

FORMAT_VERSION = 1
# Kubernetes allows 256 kB for all of a resource's annotations.
MAX_BINDINGS = 400
OF_A_PIPELINE = {
    *("origin", "finished_runs", "last_success", "schedule", "ticks", "successes", "after"),
    *("troubles", "news", "run_now_token", "accept_token", "cancel_token"),
}
OF_A_RUN = {
    *("name", "sequence", "trigger", "logical_time", "spec_hash", "work_hash", "tick", "publish_id", "request"),
    *("request_origin", "parameters", "accepted", "launcher", "is_stream", "attempt", "created_at"),
}
OF_ITS_END = {"phase", "reason", "message", "finished_at", "finish_number"}
UNREADABLE = (ValidationError, ValueError, KeyError, TypeError, AttributeError)


def _text(resource: Object, content: Object) -> str:
    record = {"formatVersion": FORMAT_VERSION, "name": resource["metadata"]["name"]} | content
    return json.dumps(record, separators=(",", ":"))


def _read(resource: Object) -> Object:
    """A copy under another name is a new resource."""
    record: Object = json.loads(annotation(resource, RECORD_ANNOTATION))
    if (record["formatVersion"], record["name"]) != (FORMAT_VERSION, resource["metadata"]["name"]):
        raise ValueError
    return record


def of_pipeline(resource: Object, status: PipelineStatus) -> str:
    def brief(run: RunStatus) -> Object:
        return run.model_dump(include=OF_A_RUN | OF_ITS_END if run.finish_number else OF_A_RUN, exclude_defaults=True)

    own = status.own_run
    runs = [brief(run) for run in status.runs if run.finish_number is None or run is own or run is status.run]
    return _text(resource, status.model_dump(include=OF_A_PIPELINE, exclude_defaults=True) | {"runs": runs})


def restored_pipeline(resource: Object) -> PipelineStatus | None:
    """A run that was active goes on with its next attempt, which publishes only what the earlier ones did not."""
    with suppress(*UNREADABLE):
        record = _read(resource)
        status = PipelineStatus.model_validate(record)
        for run in map(RunStatus.model_validate, record["runs"]):
            if run.finish_number:
                run.is_restored = True
            else:
                run.attempt, run.first_submitted_at = run.attempt + 1, run.created_at
            status.add_run(run)
        return status
    return None


def of_target(resource: Object, told: list[Binding]) -> str:
    """Only pipelines of whose failure or trouble people have heard need an entry. Any other starts afresh."""
    keys = {"name", "uid", "runs_seen", "news_seen", "told"}
    bindings = [each.model_dump(mode="json", include=keys, exclude_defaults=True) for each in told[:MAX_BINDINGS]]
    return _text(resource, {"pipelines": bindings}) if bindings else ""


def restored_bindings(resource: Object) -> list[Binding]:
    with suppress(*UNREADABLE):
        return [Binding.model_validate(each) for each in _read(resource)["pipelines"]]
    return []


def of_request(resource: Object, status: RequestStatus) -> str:
    dates = defaultdict[str, dict[str, str]](dict)
    for each in status.dates:
        dates[each.pipeline][each.logical_time] = "Waiting" if each.phase in UNFINISHED else each.phase
    ending = {"phase", "message", "finished_at"} if status.finished_at else set()
    return _text(resource, status.model_dump(include={"origin", *ending}) | {"byPipeline": dates})


def restored_request(resource: Object) -> RequestStatus | None:
    with suppress(*UNREADABLE):
        record = _read(resource)
        status = RequestStatus.model_validate(record)
        status.dates = [
            DateStatus(pipeline=pipeline, logical_time=time, phase=phase)
            for pipeline, phases in record["byPipeline"].items()
            for time, phase in phases.items()
        ]
        return status
    return None
