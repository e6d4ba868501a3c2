"""The operator's presence in a namespace with pipelines: its rights there, and its watches on runs' objects."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from envelope_operator.kube.api import Api, ApiError
from envelope_operator.kube.cache import Cache
from envelope_operator.model.resources import (
    ACCOUNTS,
    CLUSTER_ROLES,
    MANAGED_BY,
    OWNED_SELECTOR,
    PIPELINES,
    PODS,
    ROLE_BINDINGS,
    RUN_KINDS,
    Kind,
    Object,
    reference_to,
)
from envelope_operator.model.settings import Settings

log = logging.getLogger(__name__)
# Before a broken watch is opened again, and between looks for a kind that is not installed.
RETRY_SECONDS, ABSENT_SECONDS = 1, 5


class Rights:
    """A ClusterRoleBinding would hold in kube-system too, so the operator binds its role only where it has work."""

    def __init__(self, settings: Settings, cache: Cache) -> None:
        self.settings, self.cache, self._api = settings, cache, Api(connections=10)

    def claim(self, namespace: str) -> bool:
        settings, name = self.settings, self.settings.namespace_role
        if not name or settings.why_reserved(namespace) or not self.cache.list(PIPELINES, namespace):
            return False
        role = self._api.get(CLUSTER_ROLES, None, name)
        # It goes with the role, when the chart is uninstalled.
        metadata = {"name": name, "namespace": namespace, "labels": MANAGED_BY}
        binding = {
            "metadata": metadata | {"ownerReferences": [reference_to(role)] if role else []},
            "roleRef": {"apiGroup": CLUSTER_ROLES.group, "kind": CLUSTER_ROLES.name, "name": name},
            "subjects": [{"kind": ACCOUNTS.name, "name": settings.own_account, "namespace": settings.own_namespace}],
        }
        self._api.create(ROLE_BINDINGS, binding)
        return True


class Watches:
    """They start with a namespace's first pipeline, and end some minutes after its last."""

    def __init__(self, cache: Cache, rights: Rights, on_change: Callable[[Object], None]) -> None:
        self.cache, self.on_change = cache, on_change
        self._api = Api(connections=10_000)
        self._api.claim_rights = rights.claim
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._running: set[tuple[Kind, str]] = set()

    def ensure(self, namespace: str) -> None:
        """Returns once the cache has the namespace's objects."""
        with self._locks[namespace]:
            for kind in (kind for kind in RUN_KINDS if (kind, namespace) not in self._running):
                arguments = (kind, namespace, self._list(kind, namespace))
                self._running.add((kind, namespace))
                threading.Thread(target=self._follow, args=arguments, name="watch", daemon=True).start()

    def _list(self, kind: Kind, namespace: str) -> str | None:
        """Gives the version to watch from, or None if the kind is not installed."""
        known, version = {each["metadata"]["uid"]: each for each in self.cache.list(kind, namespace)}, None
        for page in self._api.pages(kind, namespace, labelSelector=OWNED_SELECTOR):
            version = page["metadata"]["resourceVersion"]
            for resource in page["items"]:
                known.pop(resource["metadata"]["uid"], None)
                self._note(kind, resource, is_gone=False)
        for resource in known.values():
            self._note(kind, resource, is_gone=True)
        return version

    def _note(self, kind: Kind, resource: Object, is_gone: bool) -> None:
        if is_gone:
            self.cache.remove(kind, resource)
        if is_gone or self.cache.put(kind, resource):
            self.on_change(resource)

    def _follow(self, kind: Kind, namespace: str, version: str | None) -> None:
        while True:
            try:
                for event in self._api.watch(kind, namespace, version, labelSelector=OWNED_SELECTOR) if version else ():
                    if event["type"] == "ADDED" and kind != PODS:
                        self.cache.put(kind, event["object"])  # The pass that made it has dealt with it.
                    else:
                        self._note(kind, event["object"], is_gone=event["type"] == "DELETED")
            except ApiError as error:
                log.debug("%s", error)
            time.sleep(RETRY_SECONDS if version else ABSENT_SECONDS)
            with self._locks[namespace]:
                if not self.cache.list(PIPELINES, namespace):
                    self._running.remove((kind, namespace))
                    return
            version = None
            with suppress(ApiError):
                version = self._list(kind, namespace)
