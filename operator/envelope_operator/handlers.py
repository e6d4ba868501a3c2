"""The kopf handlers. They only say what to reconcile, and keep no state on the resources and no finalizers."""

from collections import defaultdict
from typing import Any

import kopf

from envelope_engine.alerts.delivery import Alerter
from envelope_operator.api import Api
from envelope_operator.pipeline_controller import PipelineController
from envelope_operator.resources import APPLICATIONS, CONFIG_MAPS, MANAGED_BY, PIPELINES, TARGETS, Kind
from envelope_operator.settings import Settings
from envelope_operator.target_controller import TargetController
from envelope_operator.work_queue import WorkQueue

PIPELINE_WORKERS = 8
# Apart from the pipelines' workers, so that a slow SMTP server delays no run.
TARGET_WORKERS = 4


class Dispatcher:
    def __init__(self, settings: Settings, alerter: Alerter) -> None:
        api = Api(connections=PIPELINE_WORKERS + TARGET_WORKERS)
        self.queues = {
            PIPELINES: WorkQueue(PipelineController(api, settings).reconcile, PIPELINE_WORKERS),
            TARGETS: WorkQueue(TargetController(api, settings, alerter).reconcile, TARGET_WORKERS),
        }
        # By kind and namespace, each resource's name and the part of it that the other kind depends on.
        self.seen: dict[tuple[Kind, str], dict[str, object]] = defaultdict(dict)

    async def pipeline_changed(self, event: Any, namespace: Any, name: Any, meta: Any, status: Any, **_: Any) -> None:
        run = status.get("run", {})
        outline = (meta["uid"], meta["generation"], meta.get("labels"), run.get("name"), run.get("finishedAt"))
        self._changed(PIPELINES, TARGETS, namespace, name, None if event["type"] == "DELETED" else outline)

    async def target_changed(self, event: Any, namespace: Any, name: Any, meta: Any, **_: Any) -> None:
        outline = (meta["uid"], meta["generation"])
        self._changed(TARGETS, PIPELINES, namespace, name, None if event["type"] == "DELETED" else outline)

    async def child_changed(self, namespace: Any, meta: Any, **_: Any) -> None:
        for owner in meta.get("ownerReferences", []):
            if owner["kind"] == PIPELINES.name:
                self.queues[PIPELINES].add((namespace, owner["name"]))

    async def close(self, **_: Any) -> None:
        for queue in self.queues.values():
            await queue.close()

    def _changed(self, kind: Kind, other: Kind, namespace: str, name: str, outline: object) -> None:
        known = self.seen[kind, namespace]
        previous = known.pop(name, None)
        if outline is not None:
            known[name] = outline
            self.queues[kind].add((namespace, name))
        if outline != previous:
            for neighbour in self.seen[other, namespace]:
                self.queues[other].add((namespace, neighbour))


def run_operator(settings: Settings, alerter: Alerter, health_url: str | None) -> None:
    dispatcher, registry = Dispatcher(settings, alerter), kopf.OperatorRegistry()
    options = kopf.OperatorSettings()
    options.posting.enabled = False
    # A watch can die silently behind a load balancer.
    options.watching.server_timeout, options.watching.client_timeout = 300, 330
    watched: dict[Kind, Any] = {
        PIPELINES: dispatcher.pipeline_changed,
        TARGETS: dispatcher.target_changed,
        APPLICATIONS: dispatcher.child_changed,
        CONFIG_MAPS: dispatcher.child_changed,
    }
    for kind, handler in watched.items():
        kopf.on.event(kind.group, kind.version, kind.plural, id=kind.plural, registry=registry)(handler)
    for kind in (APPLICATIONS, CONFIG_MAPS):
        selector = ",".join(f"{label}={value}" for label, value in MANAGED_BY.items())
        options.watching.label_selectors[kind.group, kind.version, kind.plural] = selector
    kopf.on.login(registry=registry)(kopf.login_via_client)
    kopf.on.cleanup(registry=registry)(dispatcher.close)
    kopf.run(
        registry=registry,
        settings=options,
        clusterwide=True,
        standalone=True,
        liveness_endpoint=health_url,
    )
