"""A driver's account and its rights."""

from envelope_engine.spec.model.pipeline import PipelineSpec
from envelope_operator.model.pipeline_status import RunStatus
from envelope_operator.model.resources import ACCOUNTS, MANAGED_BY, ROLE_BINDINGS, ROLES, Kind, Object, report_name
from envelope_operator.model.settings import Settings

# The executors' ConfigMap and claims belong to their pods or the driver's, and go with them.
FOR_EXECUTORS = {
    "pods": ["create", "get", "list", "watch", "patch", "delete", "deletecollection"],
    "configmaps": ["create"],
    "persistentvolumeclaims": ["create", "list"],
}
VOLUMES_ON_DEMAND = "spark.kubernetes.executor.volumes.persistentVolumeClaim."


def note_access(run: RunStatus, spec: PipelineSpec, settings: Settings) -> None:
    """In the status, since the rights may be granted after the pipeline has been edited."""
    own = settings.service_account if settings.defaults.shares_account else run.attempt_name
    makes_volumes = any(key.startswith(VOLUMES_ON_DEMAND) for key in spec.application.spark_conf)
    run.account = spec.spark.service_account or own
    run.executors_need = list(FOR_EXECUTORS)[: 2 + makes_volumes] if spec.wants_executors else None


def accounts_for(run: RunStatus, metadata: Object, settings: Settings) -> list[Object]:
    """None for an account of the author's choice. `metadata` is that of the attempt's other objects."""
    if run.account not in (run.attempt_name, settings.service_account):
        return []
    if run.account != run.attempt_name:
        metadata = {"name": run.account, "namespace": metadata["namespace"], "labels": MANAGED_BY}
    annotations = settings.defaults.account_annotations | metadata.get("annotations", {})
    return [{"apiVersion": "v1", "kind": ACCOUNTS.name, "metadata": metadata | {"annotations": annotations}}]


def rights_for(run: RunStatus, metadata: Object) -> list[tuple[Kind, Object]]:
    name = run.attempt_name
    report = {"resources": ["configmaps"], "resourceNames": [report_name(name)], "verbs": ["get", "patch"]}
    wider = ({"resources": [kind], "verbs": FOR_EXECUTORS[kind]} for kind in run.executors_need or ())
    role = {"rules": [{"apiGroups": [""]} | rule for rule in (report, *wider)]}
    binding = {
        "roleRef": {"apiGroup": ROLES.group, "kind": ROLES.name, "name": name},
        "subjects": [{"kind": ACCOUNTS.name, "name": run.account, "namespace": metadata["namespace"]}],
    }
    bodies: dict[Kind, Object] = {ROLES: role, ROLE_BINDINGS: binding}
    return [
        (kind, {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata} | body)
        for kind, body in bodies.items()
    ]
