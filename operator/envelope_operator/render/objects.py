"""The objects that the operator makes: those of one attempt at a run, and the targets of a DataQuality file."""

import json
from dataclasses import dataclass
from datetime import datetime

from envelope_engine.core.report import TARGETS_KEY
from envelope_engine.spec.formats.placeholders import fill
from envelope_engine.spec.formats.tree import map_text
from envelope_engine.spec.model.logical_time import logical_parameters, shifted_parameter
from envelope_operator.admission.rules import Admitted
from envelope_operator.model import resources
from envelope_operator.model.pipeline_status import RunStatus
from envelope_operator.model.resources import (
    CONFIG_MAPS,
    JOBS,
    LAUNCHERS,
    TARGETS,
    Kind,
    Object,
)
from envelope_operator.model.settings import Settings
from envelope_operator.render import launchers
from envelope_operator.render.access import accounts_for, rights_for
from envelope_operator.render.pods import SPEC_KEY, Attempt, with_defaults


@dataclass(frozen=True)
class RunObjects:
    """In the order in which they are made."""

    specification: Object
    report: Object
    accounts: list[Object]
    workload: Object


def _metadata(resource: Object, run: RunStatus) -> Object:
    pipeline = resource["metadata"]
    # None of the pipeline's own labels: a GitOps tool would take the child for one of its own.
    labels = resources.MANAGED_BY | {
        resources.PIPELINE_LABEL: pipeline["name"][:63].rstrip("-."),
        resources.RUN_LABEL: run.name,
        resources.ATTEMPT_LABEL: run.attempt_name,
        # A restored Job or SparkApplication would run again.
        "velero.io/exclude-from-backup": "true",
    }
    metadata = {"name": run.attempt_name, "namespace": pipeline["namespace"], "labels": labels}
    return metadata | _owned_by(resource) | {"annotations": {resources.PIPELINE_ANNOTATION: pipeline["name"]}}


def render_rights(resource: Object, run: RunStatus) -> list[tuple[Kind, Object]]:
    return rights_for(run, _metadata(resource, run))


def render_run(resource: Object, admitted: Admitted, run: RunStatus, settings: Settings) -> RunObjects:
    pipeline, name, metadata = resource["metadata"], run.attempt_name, _metadata(resource, run)

    def child(kind: Kind, child_name: str = name, **content: object) -> Object:
        return {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "metadata": metadata | {"name": child_name},
        } | content

    attempt = Attempt(
        pipeline["namespace"],
        run.name,
        name,
        datetime.fromisoformat(run.logical_time),
        metadata["labels"],
        metadata["annotations"],
        run.accepted,
        run.first_submitted_at,
        run.publish_id,
        run.parameters or {},
    )
    pods = with_defaults(admitted.spec, settings.defaults, attempt.namespace)
    pods = pods.model_copy(update={"service_account": run.account})
    whole = admitted.spec.model_copy(update={"spark": pods})
    kind, report = LAUNCHERS[admitted.spec.launcher], resources.report_name(name)
    spec = (launchers.job if kind == JOBS else launchers.spark_application)(whole, attempt, settings)
    logical = logical_parameters(attempt.logical_time)

    def value_of(name: str) -> str | None:
        return logical.get(name) or shifted_parameter(name, attempt.logical_time, admitted.spec.zone)

    spec = map_text(spec, lambda _, text: fill(text, value_of) if "${logical_" in text else text)
    workload = child(kind, spec=spec)
    for part, own in (("labels", pods.labels), ("annotations", pods.annotations)):
        workload["metadata"][part] = own | workload["metadata"][part]
    return RunObjects(
        child(CONFIG_MAPS, immutable=True, data={SPEC_KEY: admitted.frozen}),
        child(CONFIG_MAPS, report, data={TARGETS_KEY: targets_text(admitted)}),
        accounts_for(run, metadata, settings),
        workload,
    )


def render_alert_targets(resource: Object, admitted: Admitted) -> list[Object]:
    """A DQTarget for each alerting target of a DataQuality file, to keep its alerts' state and show it."""
    pipeline = resource["metadata"]
    return [
        {
            "apiVersion": TARGETS.api_version,
            "kind": TARGETS.name,
            "metadata": {
                "name": f"{pipeline['name'][:200].rstrip('-.')}-{resources.digest(pipeline['uid'] + name)[:8]}",
                "namespace": pipeline["namespace"],
                "labels": resources.MANAGED_BY,
                "annotations": {resources.OWN_NAME_ANNOTATION: name},
            }
            | _owned_by(resource),
            "spec": spec,
        }
        for name, spec in admitted.own_targets.items()
    ]


def targets_text(admitted: Admitted) -> str:
    return json.dumps([target.document() for target in admitted.targets], sort_keys=True)


def _owned_by(resource: Object) -> Object:
    if "uid" not in resource["metadata"]:
        return {}
    return {"ownerReferences": [resources.reference_to(resource) | {"controller": True}]}
