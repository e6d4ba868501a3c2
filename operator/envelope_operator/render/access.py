"""A driver's account and its rights, which last as long as its attempt's objects."""

from envelope_engine.spec.model.pipeline import PipelineSpec
from envelope_engine.spec.model.pods import SparkPods
from envelope_operator.model.resources import ACCOUNTS, MANAGED_BY, ROLE_BINDINGS, ROLES, Kind, Object, report_name
from envelope_operator.model.settings import Settings

# The executors' ConfigMap and claims belong to their pods or the driver's, and go with them.
FOR_EXECUTORS = {
    "pods": ["create", "get", "list", "watch", "patch", "delete", "deletecollection"],
    "configmaps": ["create"],
}
FOR_THEIR_VOLUMES = {"persistentvolumeclaims": ["create", "list"]}


def account_of(pods: SparkPods, attempt: str, settings: Settings) -> str:
    return pods.service_account or (settings.service_account if settings.defaults.shares_account else attempt)


def access_for(spec: PipelineSpec, metadata: Object, settings: Settings) -> list[tuple[Kind, Object]]:
    """`metadata` is that of the attempt's other objects."""
    name, namespace, account = metadata["name"], metadata["namespace"], spec.spark.service_account
    makes_volumes = any(
        key.startswith("spark.kubernetes.executor.volumes.persistentVolumeClaim.")
        for key in spec.application.spark_conf
    )
    wider = FOR_EXECUTORS | (FOR_THEIR_VOLUMES if makes_volumes else {}) if spec.wants_executors else {}
    rules = [
        {
            "apiGroups": [""],
            "resources": ["configmaps"],
            "resourceNames": [report_name(name)],
            "verbs": ["get", "patch"],
        },
        *({"apiGroups": [""], "resources": [resource], "verbs": verbs} for resource, verbs in wider.items()),
    ]
    binding = {
        "roleRef": {"apiGroup": ROLES.group, "kind": ROLES.name, "name": name},
        "subjects": [{"kind": ACCOUNTS.name, "name": account, "namespace": namespace}],
    }
    objects: list[tuple[Kind, Object]] = [(ROLES, {"rules": rules}), (ROLE_BINDINGS, binding)]
    if account in (name, settings.service_account):
        own = metadata if account == name else {"name": account, "namespace": namespace, "labels": MANAGED_BY}
        annotations = settings.defaults.account_annotations | own.get("annotations", {})
        objects.insert(0, (ACCOUNTS, {"metadata": own | {"annotations": annotations}}))
    return [
        (kind, {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata} | body)
        for kind, body in objects
    ]
