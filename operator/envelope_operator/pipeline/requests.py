"""What users ask of one pipeline: the dates of EnvelopeRuns, and that runs be cancelled. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from envelope_engine.spec.model.run_requests import RunRequestSpec
from envelope_operator.admission.rules import request_spec
from envelope_operator.model.pipeline_status import PipelineStatus, RunStatus
from envelope_operator.model.request_status import UNFINISHED
from envelope_operator.model.resources import CANCEL_ANNOTATION, Object, annotation
from envelope_operator.ticks.clock import in_utc

EVERY_RUN = "all"


@dataclass(frozen=True)
class Asked:
    """An unfinished EnvelopeRun, as far as it concerns one pipeline."""

    name: str
    origin: str
    spec: RunRequestSpec
    # The phase of each time whose result it has yet to record.
    phases: dict[str, str]
    is_cancelled: bool

    @property
    def is_plain(self) -> bool:
        return not (self.spec.parameters or self.spec.accept or self.is_cancelled)

    def unstarted(self, status: PipelineStatus) -> list[str]:
        started = {in_utc(run.logical_time) for run in status.runs if run.request_origin == self.origin}
        return [time for time in self.phases if time not in started]

    def queued(self, status: PipelineStatus) -> list[str]:
        return [time for time in self.unstarted(status) if self.phases[time] == "Queued" and not self.is_cancelled]


def asked_of(pipeline: str, requests: Iterable[Object]) -> list[Asked]:
    """Oldest first."""
    found = []
    unfinished = (each for each in requests if "finishedAt" not in each["status"] and "origin" in each["status"])
    for request in sorted(unfinished, key=lambda each: each["metadata"]["creationTimestamp"]):
        own = (each for each in request["status"]["dates"] if each["pipeline"] == pipeline)
        phases = {in_utc(each["logicalTime"]): each["phase"] for each in own if each["phase"] in UNFINISHED}
        if phases and not isinstance(spec := request_spec(request), str):
            is_cancelled = bool(annotation(request, CANCEL_ANNOTATION) or request["metadata"].get("deletionTimestamp"))
            found.append(Asked(request["metadata"]["name"], request["status"]["origin"], spec, phases, is_cancelled))
    return found


def is_awaited(run: RunStatus, requests: Sequence[Asked]) -> bool:
    """Until its EnvelopeRun has the result, the run's entry is all that keeps its date from starting again."""
    return any(each.origin == run.request_origin and in_utc(run.logical_time) in each.phases for each in requests)


def cancel(status: PipelineStatus, resource: Object, requests: Sequence[Asked], unseen: set[str]) -> None:
    """`unseen` names the EnvelopeRuns that have no status yet, as after a restore."""
    token = annotation(resource, CANCEL_ANNOTATION)[:1000] or None
    named = {name.strip() for name in token.partition("#")[0].split(",")} if token else set()
    named, status.cancel_token = named if token != status.cancel_token else set(), token
    wanted = {each.origin for each in requests if not each.is_cancelled}
    for run in status.active:
        if named & {EVERY_RUN, run.name, run.attempt_name}:
            run.stop("Cancelled", "The run was cancelled")
        elif run.trigger == "Request" and run.request_origin not in wanted and run.request not in unseen:
            run.stop("Cancelled", f"The EnvelopeRun {run.request} was cancelled or deleted")
