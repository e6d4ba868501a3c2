"""What the operator knows of the cluster: the watched objects, cut down to what it reads. Treat them as read-only."""

import threading
from collections import defaultdict
from collections.abc import Sequence

from envelope_engine.core.report import REPORT_KEY, STOP_KEY, TARGETS_KEY
from envelope_operator.model.resources import (
    ATTEMPT_LABEL,
    CONFIG_MAPS,
    OWN_KINDS,
    PODS,
    READ_ANNOTATIONS,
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
        # By namespace and attempt, the names of its pods.
        self._pods: dict[tuple[str, str], set[str]] = defaultdict(set)

    def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        return self._objects.get((kind, namespace), {}).get(name)

    def list(self, kind: Kind, namespace: str | None = None) -> list[Object]:
        with self._lock:
            if namespace:
                return list(self._objects.get((kind, namespace), {}).values())
            return [each for (of, _), found in self._objects.items() if of == kind for each in found.values()]

    def pods_of(self, namespace: str, attempt: str) -> Sequence[Object]:
        with self._lock:
            pods = (self.get(PODS, namespace, name) for name in sorted(self._pods.get((namespace, attempt), ())))
            return [pod for pod in pods if pod]

    def put(self, kind: Kind, resource: Object) -> bool:
        """Whether it is news. The operator's own writes are put here too, so a watch may bring an older version."""
        metadata = resource["metadata"]
        with self._lock:
            found = self._objects[kind, metadata["namespace"]]
            if metadata["name"] in found and version_of(found[metadata["name"]]) >= version_of(resource):
                return False
            found[metadata["name"]] = _trimmed(kind, resource)
            if kind == PODS:
                self._pods[_attempt_of(resource)].add(metadata["name"])
            return True

    def remove(self, kind: Kind, resource: Object) -> None:
        metadata = resource["metadata"]
        with self._lock:
            found = self._objects[kind, metadata["namespace"]]
            if metadata["name"] in found and found[metadata["name"]]["metadata"]["uid"] == metadata["uid"]:
                del found[metadata["name"]]
                if kind == PODS:
                    self._pods[attempt := _attempt_of(resource)].discard(metadata["name"])
                    if not self._pods[attempt]:
                        del self._pods[attempt]


def _attempt_of(pod: Object) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["metadata"].get("labels", {}).get(ATTEMPT_LABEL, "")


def _trimmed(kind: Kind, resource: Object) -> Object:
    whole = resource["metadata"]
    metadata: Object = {"labels": {}} | {key: whole[key] for key in METADATA if key in whole}
    metadata["annotations"] = {
        key: text for key, text in whole.get("annotations", {}).items() if key in READ_ANNOTATIONS
    }
    kept = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    if kind == CONFIG_MAPS:
        data = resource.get("data") or {}
        return kept | {
            "hasReport": REPORT_KEY in data,
            "isAskedToStop": STOP_KEY in data,
            "targetsDigest": digest(data.get(TARGETS_KEY, "")),
        }
    spec = resource["spec"] if kind in OWN_KINDS else {"suspend": resource["spec"].get("suspend")}
    return kept | {"status": resource.get("status") or {}, "spec": spec}
