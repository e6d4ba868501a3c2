"""Reconciles one target: looks at each finished run of its pipelines once, and mails its list about failed checks."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from envelope_engine.alerts.delivery import Alerter
from envelope_engine.alerts.policy import AlertState
from envelope_engine.events.report import RunReport
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.manifests import Manifest
from envelope_engine.spec.pipeline import read_target, with_config_inlined
from envelope_engine.spec.targets import Target, TargetSpec
from envelope_operator import target_decisions as decide
from envelope_operator.admission import admit, check_target, manifest_of
from envelope_operator.api import Api
from envelope_operator.event_posting import post
from envelope_operator.notices import Notice
from envelope_operator.reports import read_report
from envelope_operator.resources import (
    CONFIG_MAPS,
    OWN_NAME_ANNOTATION,
    PIPELINES,
    TARGETS,
    Object,
    report_name,
    run_name,
)
from envelope_operator.settings import Settings
from envelope_operator.status import MAX_MESSAGE, Alert, Binding, TargetStatus, timestamp
from envelope_operator.work_queue import Again


class TargetController:
    def __init__(self, api: Api, settings: Settings, alerter: Alerter) -> None:
        self.api = api
        self.settings = settings
        self.alerter = alerter

    def reconcile(self, namespace: str, name: str) -> Again:
        resource = self.api.get(TARGETS, namespace, name)
        if resource is None or resource["metadata"].get("deletionTimestamp"):
            return Again.NO
        before, manifest = TargetStatus.of(resource), manifest_of(resource)
        # While the target cannot be read, its place in each pipeline's runs is kept.
        bindings, problem, notices = before.pipelines, None, list[Notice]()
        try:
            spec = read_target(manifest)
            listed = self.api.list(PIPELINES, namespace)
            pipelines = [p for p in listed if spec.binds(p["metadata"]["name"], p["metadata"].get("labels", {}))]
            bindings = [decide.binding_for(before, pipeline) for pipeline in pipelines]
            reports = [self._unseen_reports(*pair) for pair in zip(bindings, pipelines, strict=True)]
            problem = self._problem(manifest, spec, pipelines)
            name = resource["metadata"].get("annotations", {}).get(OWN_NAME_ANNOTATION, name)
            # No read is left that could fail after a mail has gone out.
            for binding, unseen in zip(bindings, reports, strict=True):
                notices += self._catch_up(binding, unseen, Target(name, spec, binding.name), namespace)
        except ConfigError as error:
            problem = str(error)
        status = decide.conclude(before, bindings, resource["metadata"]["generation"], problem, datetime.now(UTC))
        if status.as_object() != resource.get("status"):
            self.api.write_status(TARGETS, resource, status.as_object())
        for notice in notices:
            post(self.api, resource, notice)
        return Again.SOON if any(binding.pending_alert for binding in bindings) else Again.NO

    def _unseen_reports(self, binding: Binding, pipeline: Object) -> list[RunReport]:
        namespace = pipeline["metadata"]["namespace"]
        runs = [run_name(pipeline, sequence) for sequence in decide.runs_to_look_at(binding, pipeline)]
        reports = {run: read_report(self.api.get(CONFIG_MAPS, namespace, report_name(run)), run) for run in runs}
        return [decide.outcome_of(report, run, pipeline) for run, report in reports.items()]

    def _problem(self, manifest: Manifest, spec: TargetSpec, resources: Sequence[Object]) -> str | None:
        if forbidden := self.alerter.forbidden(spec):
            domains = ", ".join(self.alerter.domains)
            return f"mailingList: {', '.join(forbidden)} gets no mail; the allowed domains are {domains}"
        pipelines = []
        for resource in resources:
            try:
                inlined = with_config_inlined(
                    manifest_of(resource), partial(self.api.config_data, manifest.namespace or "")
                )
                pipelines.append(admit(inlined, [], self.settings).pipeline)
            except ConfigError:
                continue  # Its own status says why.
        try:
            for pipeline in pipelines:
                check_target(manifest, pipeline)
            if pipelines and sum(pipeline.is_known for pipeline in pipelines) == len(resources):
                spec.check_ids_exist({name for pipeline in pipelines for name in pipeline.spec.quality.check_ids})
        except ConfigError as error:
            return str(error)
        return None

    def _catch_up(self, binding: Binding, reports: Sequence[RunReport], target: Target, namespace: str) -> list[Notice]:
        """Stops at an alert that cannot be sent, so that it is tried again and none overtakes it."""
        notices = []
        refused_before = binding.pending_alert.refused if binding.pending_alert else []
        binding.pending_alert = None
        for report in reports:
            now = datetime.now(UTC)
            binding.last_result = decide.result_of(report, target, now) or binding.last_result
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
                refused = f"; refused: {', '.join(alert.refused)}" if alert.refused else ""
                text = f"Sent the alert about {alert.run} ({alert.reason}){refused}"
                notices.append(Notice(f"{alert.run}/alert", "AlertSent", text, now, is_warning=bool(refused)))
            binding.sequence += 1
        return notices
