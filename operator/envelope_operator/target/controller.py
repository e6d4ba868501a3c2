"""Reconciles one target: looks once at each finished run and each trouble of its pipelines, and tells its list."""

import random
from collections.abc import Sequence
from datetime import UTC, datetime

from envelope_engine.alerts.delivery import Alerter
from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.model.targets import Target, TargetSpec
from envelope_operator.admission.rules import Admitted
from envelope_operator.admission.validation_cache import Verdicts, binds, target_spec
from envelope_operator.kube.cluster import Cluster
from envelope_operator.kube.event_posting import post
from envelope_operator.kube.work_queue import Waiting
from envelope_operator.model import records
from envelope_operator.model.pipeline_status import PipelineStatus
from envelope_operator.model.reports import read_report
from envelope_operator.model.resources import (
    CONFIG_MAPS,
    OWN_NAME_ANNOTATION,
    PIPELINES,
    RECORD_ANNOTATION,
    TARGETS,
    Object,
    annotation,
    report_name,
)
from envelope_operator.model.target_status import Binding, TargetStatus
from envelope_operator.target import decisions as decide
from envelope_operator.target.news import Item, RunNews, trouble_news
from envelope_operator.target.sending import Sending

# So that what has been sent is recorded soon, and a backlog's reports are not all in memory.
PIPELINES_A_PASS = 20
STREAM_SECONDS = 60
Bound = tuple[Binding, Object]


class TargetController:
    def __init__(self, cluster: Cluster, verdicts: Verdicts, alerter: Alerter) -> None:
        self.cluster, self.verdicts, self.alerter = cluster, verdicts, alerter
        # By uid, a status that records mail but could not be written, on top of the status that it was to replace.
        self._unwritten: dict[str, tuple[Object, TargetStatus]] = {}

    def reconcile(self, namespace: str, name: str) -> float | None:
        resource = self.cluster.cache.get(TARGETS, namespace, name)
        if resource is None or resource["metadata"].get("deletionTimestamp"):
            return None
        metadata, spec = resource["metadata"], target_spec(resource)
        base, before = self._unwritten.get(metadata["uid"], (None, None))
        if before is None or base != resource["status"]:
            before = TargetStatus.of(resource)
        sending = Sending(self.alerter, namespace, datetime.now(UTC))
        if isinstance(spec, str):
            # While the target cannot be read, its place in each pipeline's runs is kept.
            self._write(resource, decide.conclude(before, before.pipelines, metadata["generation"], spec, sending.now))
            return None
        bound = self._bound(resource, before)
        for binding, pipeline in bound:  # A backup may have taken the target a little later than the pipeline.
            binding.runs_seen = min(binding.runs_seen, pipeline["status"].get("finishedRuns", 0))
            binding.news_seen = min(binding.news_seen, pipeline["status"].get("news", 0))
        problem = self._problem(name, spec, [pipeline for _, pipeline in bound])
        streams = [pair for pair in bound if decide.stream_news(pair[1])]
        behind = [pair for pair in bound if decide.is_behind(*pair) and not decide.stream_news(pair[1])]
        behind.sort(key=_urgency)
        # No read is left that could fail after a mail has gone out.
        news = [(*pair, self._news(*pair)) for pair in (*behind[:PIPELINES_A_PASS], *streams)]
        for binding, pipeline, items in news:
            target = Target(metadata["annotations"].get(OWN_NAME_ANNOTATION, name), spec, binding.name)
            reports = (item.report for item in items if isinstance(item, RunNews) and item.is_new_at(binding))
            for report in filter(None, reports):
                binding.last_result = decide.result_of(report, target, binding.last_result)
            sending.bring_up_to_date(binding, target, items)
            # Some may have been dropped from the status meanwhile.
            binding.runs_seen = max(binding.runs_seen, pipeline["status"].get("finishedRuns", 0))
            binding.news_seen = max(binding.news_seen, pipeline["status"].get("news", 0))
        status = decide.conclude(
            before, [binding for binding, _ in bound], metadata["generation"], problem, sending.now
        )
        if written := self._write(resource, status):
            self.cluster.keep_record(TARGETS, written, self._record(written, status, bound))
        for notice in sending.notices:
            post(self.cluster.api, resource, notice)
        return _pause(behind, streams)

    def _bound(self, resource: Object, before: TargetStatus) -> list[Bound]:
        """A pipeline that has no status yet may turn out to be a restored one."""
        pipelines = self.cluster.cache.list(PIPELINES, resource["metadata"]["namespace"])
        known = {binding.uid: binding for binding in (*records.restored_bindings(resource), *before.pipelines)}
        return [
            (known.get(decide.origin_of(pipeline)) or decide.new_binding(resource, pipeline), pipeline)
            for pipeline in sorted(pipelines, key=lambda pipeline: pipeline["metadata"]["name"])
            if binds(resource, pipeline)
            and ("phase" in pipeline["status"] or not annotation(pipeline, RECORD_ANNOTATION))
        ]

    def _record(self, resource: Object, status: TargetStatus, bound: Sequence[Bound]) -> str:
        troubled = {each.uid for each, pipeline in bound if pipeline["status"].get("news")}
        # In a restore the target may come first, and its pipelines' entries must wait for them.
        names = {binding.name for binding, _ in bound}
        awaited = [each for each in records.restored_bindings(resource) if each.name not in names]
        return records.of_target(
            resource, [*(b for b in status.pipelines if b.uid in troubled or (b.told and b.told.failing)), *awaited]
        )

    def _write(self, resource: Object, status: TargetStatus) -> Object | None:
        self._unwritten[uid := resource["metadata"]["uid"]] = resource["status"], status
        written = self.cluster.write_status(TARGETS, resource, status.as_object())
        del self._unwritten[uid]
        return written

    def _news(self, binding: Binding, pipeline: Object) -> list[Item]:
        items, namespace = list[Item](), pipeline["metadata"]["namespace"]
        for run in decide.runs_to_look_at(binding, pipeline):
            config_map = self.cluster.api.get(CONFIG_MAPS, namespace, report_name(run.attempt_name))
            items.append(RunNews(run, decide.outcome_of(read_report(config_map, run.name), run)))
        return [*trouble_news(PipelineStatus.of(pipeline)), *items]

    def _problem(self, name: str, spec: TargetSpec, pipelines: Sequence[Object]) -> str | None:
        if forbidden := self.alerter.forbidden(spec):
            domains = ", ".join(self.alerter.domains)
            return f"mailingList: {', '.join(forbidden)} gets no mail; the allowed domains are {domains}"
        # An invalid pipeline says why in its own status.
        admitted = [verdict for verdict in map(self.verdicts.of, pipelines) if isinstance(verdict, Admitted)]
        if problem := next(filter(None, (each.target_problems.get(name) for each in admitted)), None):
            return problem
        checks = [each.check_ids for each in admitted if each.check_ids is not None]
        try:
            if checks and len(checks) == len(pipelines):
                spec.check_ids_exist({check for ids in checks for check in ids})
        except ConfigError as error:
            return str(error)
        return None


def _urgency(pair: Bound) -> tuple[bool, float]:
    """What no channel has heard comes first. Backlogs take turns, so that none that stays keeps another waiting."""
    return not decide.has_news(*pair), random.random()


def _pause(behind: Sequence[Bound], streams: Sequence[Bound]) -> float | None:
    if any(decide.has_news(*pair) for pair in behind):
        return 0
    if any(binding.backlogs for binding, _ in (*behind[:PIPELINES_A_PASS], *streams)):
        raise Waiting
    # A stream's recovery and its reminders come with time, and with no event.
    is_watching = any(binding.told and binding.told.failing for binding, _ in streams)
    return 0 if behind[PIPELINES_A_PASS:] else STREAM_SECONDS if is_watching else None
