"""The kinds of object that the operator deals with, and the names that it gives them."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from envelope_engine.spec.model.manifests import GROUP, PIPELINE_KIND, RUN_KIND, TARGET_KIND, VERSION

Object = dict[str, Any]

MANAGED_BY = {"app.kubernetes.io/managed-by": "envelope-operator"}
PIPELINE_LABEL = f"{GROUP}/pipeline"
RUN_LABEL = f"{GROUP}/run"
ATTEMPT_LABEL = f"{GROUP}/attempt"
OWNED_SELECTOR = ",".join(f"{label}={value}" for label, value in MANAGED_BY.items())
# On all that belongs to a run, pods too: the pipeline's whole name, which a label may not hold.
PIPELINE_ANNOTATION = f"{GROUP}/pipeline"
RUN_NOW_ANNOTATION = f"{GROUP}/run-now"
ACCEPT_ANNOTATION = f"{GROUP}/accept"
# On a DQTarget made from a DataQuality file: its name in that file, and so in the reports.
OWN_NAME_ANNOTATION = f"{GROUP}/name-in-file"
CANCEL_ANNOTATION = f"{GROUP}/cancel"
# The part of a status that must outlive a restore, which keeps only metadata and the specification.
RECORD_ANNOTATION = f"{GROUP}/record"
# Labels and annotations of tools that would create a deleted resource again.
GITOPS_MARKS = (
    *("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "app.kubernetes.io/instance"),
    *("meta.helm.sh/release-name", "kustomize.toolkit.fluxcd.io/name"),
)
READ_ANNOTATIONS = (
    *(PIPELINE_ANNOTATION, RUN_NOW_ANNOTATION, ACCEPT_ANNOTATION, OWN_NAME_ANNOTATION),
    *(CANCEL_ANNOTATION, RECORD_ANNOTATION, *GITOPS_MARKS),
)


@dataclass(frozen=True)
class Kind:
    name: str
    group: str
    version: str
    plural: str

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version


PIPELINES = Kind(PIPELINE_KIND, GROUP, VERSION, "envelopepipelines")
TARGETS = Kind(TARGET_KIND, GROUP, VERSION, "dqtargets")
REQUESTS = Kind(RUN_KIND, GROUP, VERSION, "enveloperuns")
APPLICATIONS = Kind("SparkApplication", "sparkoperator.k8s.io", "v1beta2", "sparkapplications")
CONFIG_MAPS = Kind("ConfigMap", "", "v1", "configmaps")
EVENTS = Kind("Event", "", "v1", "events")
PODS = Kind("Pod", "", "v1", "pods")
JOBS = Kind("Job", "batch", "v1", "jobs")
ACCOUNTS = Kind("ServiceAccount", "", "v1", "serviceaccounts")
ROLES = Kind("Role", "rbac.authorization.k8s.io", "v1", "roles")
ROLE_BINDINGS = Kind("RoleBinding", "rbac.authorization.k8s.io", "v1", "rolebindings")
CLUSTER_ROLES = Kind("ClusterRole", "rbac.authorization.k8s.io", "v1", "clusterroles")
WEBHOOKS = Kind(
    "ValidatingWebhookConfiguration", "admissionregistration.k8s.io", "v1", "validatingwebhookconfigurations"
)
LEASES = Kind("Lease", "coordination.k8s.io", "v1", "leases")

LAUNCHERS = {"sparkapplication": APPLICATIONS, "job": JOBS}
OWN_KINDS = (PIPELINES, TARGETS, REQUESTS)
# Watched only in namespaces with pipelines, and only the objects that the operator made.
RUN_KINDS = (APPLICATIONS, JOBS, CONFIG_MAPS, PODS)


def run_name(pipeline: Object, sequence: int) -> str:
    """A DNS-1035 label with room for Spark's suffixes. It is also the run id.

    The uid's part keeps a pipeline that was deleted and applied again from taking its old runs for its own.
    """
    metadata = pipeline["metadata"]
    stem = re.sub(r"^(?=[0-9])", "p", metadata["name"].replace(".", "-"))[:28].rstrip("-")
    return f"{stem}-{digest(metadata.get('uid', metadata['name']))[:8]}-{sequence}"


def attempt_name(run: str, attempt: int) -> str:
    return run if attempt == 1 else f"{run}-r{attempt}"


def report_name(attempt: str) -> str:
    return f"{attempt}-report"


def reference_to(owner: Object) -> Object:
    metadata = owner["metadata"]
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def annotation(resource: Object, name: str) -> str:
    return str(resource["metadata"].get("annotations", {}).get(name, ""))


def is_managed(resource: Object) -> bool:
    return MANAGED_BY.items() <= (resource["metadata"].get("labels") or {}).items()
