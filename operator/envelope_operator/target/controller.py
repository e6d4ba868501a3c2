"""Reconciles one target: looks at each finished run of its pipelines once, and mails its list about failed checks."""

from collections.abc import Sequence
from datetime import UTC, datetime

from envelope_engine.alerts.delivery import Alerter
from envelope_engine.alerts.policy import AlertState
from envelope_engine.core.errors import ConfigError
from envelope_engine.core.report import RunReport
from envelope_engine.spec.model.targets import Target, TargetSpec
from envelope_operator.admission.rules import Admitted
from envelope_operator.admission.validation_cache import Verdicts, binds, target_spec
from envelope_operator.kube import metrics
from envelope_operator.kube.cluster import Cluster
from envelope_operator.kube.event_posting import post
from envelope_operator.kube.work_queue import Waiting
from envelope_operator.model.notices import Notice
from envelope_operator.model.reports import read_report
from envelope_operator.model.resources import CONFIG_MAPS, OWN_NAME_ANNOTATION, PIPELINES, TARGETS, Object, report_name
from envelope_operator.model.status import MAX_MESSAGE, Alert, Binding, TargetStatus, timestamp
from envelope_operator.target import decisions as decide

# So that what has been sent is recorded soon, and a backlog's reports are not all in memory.
PIPELINES_A_PASS = 20
STREAM_SECONDS = 60
# A run's number among those that have ended, and its outcome.
Outcome = tuple[int | None, RunReport | None]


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
        # While the target cannot be read, its place in each pipeline's runs is kept.
        bindings, notices, behind = before.pipelines, list[Notice](), list[tuple[Binding, Object]]()
        streams = behind
        problem = spec if isinstance(spec, str) else None
        if not isinstance(spec, str):
            pipelines = [each for each in self.cluster.cache.list(PIPELINES, namespace) if binds(resource, each)]
            pipelines.sort(key=lambda pipeline: pipeline["metadata"]["name"])
            known = {binding.uid: binding for binding in bindings}
            bindings = [known.get(p["metadata"]["uid"]) or decide.new_binding(resource, p) for p in pipelines]
            problem = self._problem(name, spec, pipelines)
            behind = [pair for pair in zip(bindings, pipelines, strict=True) if decide.runs_to_look_at(*pair)]
            streams = [pair for pair in behind if decide.stream_news(pair[1])]
            behind = [pair for pair in behind if not decide.stream_news(pair[1])]
            behind.sort(key=lambda pair: pair[0].pending_alert is not None)
            outcomes = [(pair[0], self._outcomes(*pair)) for pair in (*behind[:PIPELINES_A_PASS], *streams)]
            name = metadata["annotations"].get(OWN_NAME_ANNOTATION, name)
            # No read is left that could fail after a mail has gone out.
            for binding, unseen in outcomes:
                notices += self._catch_up(binding, unseen, Target(name, spec, binding.name), namespace)
        status = decide.conclude(before, bindings, metadata["generation"], problem, datetime.now(UTC))
        self._unwritten[metadata["uid"]] = resource["status"], status
        self.cluster.write_status(TARGETS, resource, status.as_object())
        del self._unwritten[metadata["uid"]]
        for notice in notices:
            post(self.cluster.api, resource, notice)
        if any(binding.pending_alert for binding, _ in (*behind[:PIPELINES_A_PASS], *streams)):
            raise Waiting
        # A stream's recovery and its reminders come with time, and with no event.
        is_watching = any(binding.told and binding.told.failing for binding, _ in streams)
        return 0 if behind[PIPELINES_A_PASS:] else STREAM_SECONDS if is_watching else None

    def _outcomes(self, binding: Binding, pipeline: Object) -> list[Outcome]:
        outcomes = []
        for run in decide.runs_to_look_at(binding, pipeline):
            config_map = self.cluster.api.get(
                CONFIG_MAPS, pipeline["metadata"]["namespace"], report_name(run.attempt_name)
            )
            outcomes.append((run.finish_number, decide.outcome_of(read_report(config_map, run.name), run)))
        return outcomes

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

    def _catch_up(self, binding: Binding, outcomes: Sequence[Outcome], target: Target, namespace: str) -> list[Notice]:
        """Stops at an alert that cannot be sent, so that it is tried again and none overtakes it."""
        notices = []
        refused_before = binding.pending_alert.refused if binding.pending_alert else []
        binding.pending_alert = None
        for number, report in outcomes:
            if report is None:
                binding.runs_seen = number or binding.runs_seen
                continue
            now = datetime.now(UTC)
            binding.last_result = decide.result_of(report, target) or binding.last_result
            delivery = self.alerter.alert(binding.told or AlertState(), report, target, namespace, now)
            if delivery.reason:
                binding.told = delivery.state
                alert = Alert(
                    pipeline=binding.name,
                    run=report.run_id,
                    reason=delivery.reason,
                    recipients=target.spec.mailing_list,
                    refused=delivery.refused or refused_before,
                )
                if delivery.errors:
                    binding.pending_alert, alert.error = alert, "; ".join(delivery.errors)[:MAX_MESSAGE]
                    break
                binding.last_alert, alert.time, refused_before = alert, timestamp(now), []
                metrics.ALERTS.labels(namespace, alert.reason).inc()
                refused = f"; refused: {', '.join(alert.refused)}" if alert.refused else ""
                text = f"Sent the alert about {alert.run} ({alert.reason}){refused}"
                notices.append(
                    Notice(
                        f"{alert.run}/alert/{int(now.timestamp())}", "AlertSent", text, now, is_warning=bool(refused)
                    )
                )
            binding.runs_seen = number or binding.runs_seen
        return notices
