"""What the operator knows of the cluster: the watched objects, cut down to what it reads. Treat them as read-only."""

import threading
from collections import defaultdict
from collections.abc import Iterable

from envelope_engine.core.report import REPORT_KEY, STOP_KEY, TARGETS_KEY
from envelope_operator.model.resources import (
    ATTEMPT_LABEL,
    CONFIG_MAPS,
    OWN_ANNOTATIONS,
    PIPELINES,
    PODS,
    TARGETS,
    Kind,
    Object,
    digest,
)

METADATA = (
    *("name", "namespace", "uid", "generation", "resourceVersion", "labels", "ownerReferences"),
    *("creationTimestamp", "deletionTimestamp"),
)


def version_of(resource: Object) -> int:
    return int(resource["metadata"]["resourceVersion"])


class Cache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._objects: dict[tuple[Kind, str], dict[str, Object]] = defaultdict(dict)

    def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        return self._objects.get((kind, namespace), {}).get(name)

    def list(self, kind: Kind, namespace: str | None = None) -> list[Object]:
        with self._lock:
            spaces = [
                found for (of, where), found in self._objects.items() if of == kind and namespace in (None, where)
            ]
            return [resource for found in spaces for resource in found.values()]

    def pods_of(self, namespace: str, attempt: str) -> Iterable[Object]:
        return [pod for pod in self.list(PODS, namespace) if pod["metadata"]["labels"].get(ATTEMPT_LABEL) == attempt]

    def put(self, kind: Kind, resource: Object) -> None:
        """The operator's own writes are put here too, so a watch may bring an older version."""
        metadata = resource["metadata"]
        with self._lock:
            found = self._objects[kind, metadata["namespace"]]
            if metadata["name"] not in found or version_of(found[metadata["name"]]) < version_of(resource):
                found[metadata["name"]] = _trimmed(kind, resource)

    def remove(self, kind: Kind, resource: Object) -> None:
        metadata = resource["metadata"]
        with self._lock:
            found = self._objects[kind, metadata["namespace"]]
            if metadata["name"] in found and found[metadata["name"]]["metadata"]["uid"] == metadata["uid"]:
                del found[metadata["name"]]


def _trimmed(kind: Kind, resource: Object) -> Object:
    whole = resource["metadata"]
    metadata: Object = {"labels": {}} | {key: whole[key] for key in METADATA if key in whole}
    metadata["annotations"] = {
        key: text for key, text in whole.get("annotations", {}).items() if key in OWN_ANNOTATIONS
    }
    kept = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    if kind == CONFIG_MAPS:
        data = resource.get("data") or {}
        return kept | {
            "hasReport": REPORT_KEY in data,
            "isAskedToStop": STOP_KEY in data,
            "targetsDigest": digest(data.get(TARGETS_KEY, "")),
        }
    return (
        kept
        | {"status": resource.get("status") or {}}
        | ({"spec": resource["spec"]} if kind in (PIPELINES, TARGETS) else {})
    )
