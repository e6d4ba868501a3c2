"""Reconciles one EnvelopeRun: plans its dates once, records each one's result, and in the end deletes it."""

from collections.abc import Iterable
from datetime import UTC, datetime

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.model.run_requests import RunRequestSpec
from envelope_operator.admission.rules import Admitted, request_spec
from envelope_operator.admission.validation_cache import Verdicts
from envelope_operator.kube.cluster import Cluster
from envelope_operator.model import records
from envelope_operator.model.pipeline_status import PipelineStatus
from envelope_operator.model.request_status import RequestStatus
from envelope_operator.model.resources import CANCEL_ANNOTATION, GITOPS_MARKS, PIPELINES, REQUESTS, Object, annotation
from envelope_operator.model.status import moment, timestamp
from envelope_operator.request import decisions as decide
from envelope_operator.request import planning
from envelope_operator.request.planning import Member


class RequestController:
    def __init__(self, cluster: Cluster, verdicts: Verdicts) -> None:
        self.cluster, self.verdicts = cluster, verdicts

    def reconcile(self, namespace: str, name: str) -> float | None:
        resource = self.cluster.cache.get(REQUESTS, namespace, name)
        if resource is None or resource["metadata"].get("deletionTimestamp"):
            return None
        metadata, spec, now = resource["metadata"], request_spec(resource), datetime.now(UTC)
        status, members = RequestStatus.of(resource), dict[str, Member]()
        status = (
            status if status.origin else records.restored_request(resource) or RequestStatus(origin=metadata["uid"])
        )
        is_cancelled = bool(annotation(resource, CANCEL_ANNOTATION))
        if isinstance(spec, str):
            status.phase, status.message = "Invalid", spec
        elif not status.finished_at:
            members = self._go_on(namespace, spec, status, is_cancelled, timestamp(now))
        decide.conclude(status, members, metadata["generation"], is_cancelled, now)
        if written := self.cluster.write_status(REQUESTS, resource, status.as_object()):
            self.cluster.keep_record(REQUESTS, written, records.of_request(written, status))
        if isinstance(spec, str) or not status.finished_at or _would_come_back(resource):
            return None
        if (left := spec.kept_seconds - (now - moment(status.finished_at)).total_seconds()) > 0:
            return left
        self.cluster.api.delete(REQUESTS, namespace, name, uid=metadata["uid"])
        return None

    def _go_on(
        self, namespace: str, spec: RunRequestSpec, status: RequestStatus, is_cancelled: bool, now: str
    ) -> dict[str, Member]:
        try:
            if not (status.dates or is_cancelled):
                self._plan(namespace, spec, status, now)
            elif len(own := self._members(namespace, names := {d.pipeline for d in status.dates})) == len(names):
                planning.check(spec, own)
        except ConfigError as error:
            status.phase, status.message = "Invalid", str(error)
        members = self._members(namespace, {date.pipeline for date in status.dates})
        members |= self._members(namespace, {up for each in members.values() for up in each.after} - members.keys())
        stop = status.message if status.phase == "Invalid" else "It was cancelled" if is_cancelled else None
        decide.follow(status, spec, members, stop)
        return members

    def _plan(self, namespace: str, spec: RunRequestSpec, status: RequestStatus, now: str) -> None:
        pipelines = self.cluster.cache.list(PIPELINES, namespace)
        names = planning.reached(spec, {each["metadata"]["name"]: each["spec"].get("after", []) for each in pipelines})
        for name in names:  # A pipeline's edit may have been applied just before, and its watch may be late.
            self.cluster.refresh(PIPELINES, namespace, name)
        members = self._members(namespace, names)
        for name in names:
            if why := self._why_unready(namespace, name, members.get(name)):
                status.message = f"Waiting for the pipeline '{name}', which {why}"
                return
        status.dates = planning.plan(spec, members, now)

    def _why_unready(self, namespace: str, name: str, member: Member | None) -> str | None:
        """Until a pipeline and its upstreams have been looked at, its ticks are not known."""
        resource = self.cluster.cache.get(PIPELINES, namespace, name)
        if member is None or resource is None:
            return "does not exist"
        if member.status.phase == "Invalid":
            return f"is invalid: {member.status.message}"
        if not member.admitted or member.status.observed_generation != resource["metadata"]["generation"]:
            return "is being validated"
        if member.clock or resource["spec"].get("schedule"):
            return None if member.clock else "is being validated"
        upstreams = self._members(namespace, member.after)
        is_known = all(up in upstreams and not self._why_unready(namespace, up, upstreams[up]) for up in member.after)
        return None if is_known and not any(each.clock for each in upstreams.values()) else "waits for its upstreams"

    def _members(self, namespace: str, names: Iterable[str]) -> dict[str, Member]:
        members = {}
        for name in names:
            if resource := self.cluster.cache.get(PIPELINES, namespace, name):
                verdict = self.verdicts.of(resource)
                admitted = verdict if isinstance(verdict, Admitted) else None
                members[name] = Member(PipelineStatus.of(resource), resource["spec"].get("after", []), admitted)
        return members


def _would_come_back(resource: Object) -> bool:
    """A tool that creates it again would have it run again."""
    return any(mark in resource["metadata"][part] for mark in GITOPS_MARKS for part in ("labels", "annotations"))
