"""Reconciles one pipeline: observe, decide, act, and write the status once. Every act is safe to repeat."""

from datetime import UTC, datetime
from functools import partial

from envelope_engine.events.report import TARGETS_KEY
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.pipeline import with_config_inlined
from envelope_operator import pipeline_decisions as decide
from envelope_operator.admission import Admitted, admit, bindable, manifest_of
from envelope_operator.api import Api, ApiError
from envelope_operator.event_posting import post
from envelope_operator.notices import Notice
from envelope_operator.render import render_alert_targets, render_run, targets_text
from envelope_operator.reports import read_report
from envelope_operator.resources import (
    APPLICATIONS,
    CONFIG_MAPS,
    HASH_ANNOTATION,
    PIPELINES,
    TARGETS,
    Object,
    digest,
    is_managed,
    report_name,
    run_name,
)
from envelope_operator.settings import Settings
from envelope_operator.status import MAX_MESSAGE, PipelineStatus, RunStatus
from envelope_operator.work_queue import Again

NO_SPARK_OPERATOR = "the cluster has no SparkApplication kind; install the Kubeflow Spark Operator"


class PipelineController:
    def __init__(self, api: Api, settings: Settings) -> None:
        self.api = api
        self.settings = settings

    def reconcile(self, namespace: str, name: str) -> Again:
        resource = self.api.get(PIPELINES, namespace, name)
        if resource is None or resource["metadata"].get("deletionTimestamp"):
            return Again.NO
        now, generation = datetime.now(UTC), resource["metadata"]["generation"]
        status, notices = PipelineStatus.of(resource), list[Notice]()
        admitted, problem, obstacle = None, None, None
        try:
            targets = self.api.list(TARGETS, namespace)
            manifest = with_config_inlined(manifest_of(resource), partial(self.api.config_data, namespace))
            admitted = admit(manifest, bindable(targets), self.settings)
            self._keep_alert_targets(resource, admitted, targets)
        except ConfigError as error:
            problem = str(error)[:MAX_MESSAGE]
            if status.message != problem:
                notices.append(Notice(f"{generation}/{digest(problem)[:8]}", "InvalidSpec", problem, now, True))

        if status.run and not status.run.is_over:
            status, news = decide.follow_run(status, self._observe(namespace, status.run, admitted), now)
            notices += news
        if admitted and decide.run_is_due(status, admitted.spec_hash):
            run = run_name(resource, decide.next_sequence(status))
            try:
                status, created = decide.start_run(status, run, self._submit(resource, admitted, run), now)
                notices.append(created)
            except ApiError as error:
                obstacle = f"the run cannot be submitted: {NO_SPARK_OPERATOR if error.status == 404 else error}"
        status = decide.conclude(status, generation, now, problem, obstacle)
        status.targets = [target.name for target in admitted.targets] if admitted else []

        for notice in notices:
            post(self.api, resource, notice)
        if status.as_object() != resource.get("status"):
            self.api.write_status(PIPELINES, resource, status.as_object())
        # Users' ConfigMaps are not watched, since that would bring every one in the cluster here.
        polls = any(key.startswith("configFrom") for key in resource["spec"])
        return Again.SOON if obstacle or polls else Again.NO

    def _keep_alert_targets(self, resource: Object, admitted: Admitted, existing: list[Object]) -> None:
        namespace, uid = resource["metadata"]["namespace"], resource["metadata"]["uid"]
        owned = (
            t
            for t in existing
            if is_managed(t) and any(o["uid"] == uid for o in t["metadata"].get("ownerReferences", []))
        )
        stale = {target["metadata"]["name"]: target["spec"] for target in owned}
        for target in render_alert_targets(resource, admitted):
            name = target["metadata"]["name"]
            if (spec := stale.pop(name, None)) is None:
                self.api.create(TARGETS, target)
            elif spec != target["spec"]:
                self.api.replace_spec(TARGETS, target)
        for name in stale:
            self.api.delete(TARGETS, namespace, name)

    def _observe(self, namespace: str, run: RunStatus, admitted: Admitted | None) -> decide.RunView:
        application = self.api.get(APPLICATIONS, namespace, run.name)
        config_map = self.api.get(CONFIG_MAPS, namespace, report_name(run.name))
        report = read_report(config_map, run.name)
        # `kubectl apply` creates a target a moment after its pipeline. The driver takes its targets when it starts.
        if admitted and config_map and not report and admitted.spec_hash == run.spec_hash:
            targets = targets_text(admitted)
            if (config_map.get("data") or {}).get(TARGETS_KEY) != targets:
                self.api.merge(CONFIG_MAPS, namespace, report_name(run.name), {"data": {TARGETS_KEY: targets}})
        return decide.RunView(application, report)

    def _submit(self, resource: Object, admitted: Admitted, run: str) -> str:
        """Gives the hash of the specification that the run really has."""
        objects, namespace = render_run(resource, admitted, run, self.settings), resource["metadata"]["namespace"]
        if not self.api.create(CONFIG_MAPS, objects.specification):
            # An earlier try got this far, perhaps with a specification that has since been edited.
            if existing := self.api.get(APPLICATIONS, namespace, run):
                return str(existing["metadata"].get("annotations", {}).get(HASH_ANNOTATION, ""))
            frozen = self.api.get(CONFIG_MAPS, namespace, run) or {}
            if frozen.get("data") != objects.specification["data"]:
                self.api.delete(CONFIG_MAPS, namespace, run)
                self.api.create(CONFIG_MAPS, objects.specification)
        self.api.create(CONFIG_MAPS, objects.report)
        self.api.create(APPLICATIONS, objects.application)
        return admitted.spec_hash
