"""The kinds of object that the operator deals with, and the names that it gives them."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from envelope_engine.spec.manifests import GROUP, PIPELINE_KIND, TARGET_KIND, VERSION

Object = dict[str, Any]

MANAGED_BY = {"app.kubernetes.io/managed-by": "envelope-operator"}
PIPELINE_LABEL = f"{GROUP}/pipeline"
RUN_LABEL = f"{GROUP}/run"
# On a DQTarget made from a DataQuality file: its name in that file, and so in the reports.
OWN_NAME_ANNOTATION = f"{GROUP}/name-in-file"
HASH_ANNOTATION = f"{GROUP}/spec-hash"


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
APPLICATIONS = Kind("SparkApplication", "sparkoperator.k8s.io", "v1beta2", "sparkapplications")
CONFIG_MAPS = Kind("ConfigMap", "", "v1", "configmaps")
EVENTS = Kind("Event", "", "v1", "events")


def run_name(pipeline: Object, sequence: int) -> str:
    """A DNS-1035 label with room for Spark's suffixes. It is also the run id.

    The uid's part keeps a pipeline that was deleted and applied again from taking its old runs for its own.
    """
    metadata = pipeline["metadata"]
    stem = re.sub(r"^(?=[0-9])", "p", metadata["name"].replace(".", "-"))[:32].rstrip("-")
    return f"{stem}-{digest(metadata.get('uid', metadata['name']))[:8]}-{sequence}"


def report_name(run: str) -> str:
    return f"{run}-report"


def reference_to(owner: Object) -> Object:
    metadata = owner["metadata"]
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def is_managed(resource: Object) -> bool:
    return MANAGED_BY.items() <= (resource["metadata"].get("labels") or {}).items()
