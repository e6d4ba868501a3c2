"""From a change in the cluster to the resources that must be looked at again. It runs on the event loop."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from envelope_engine.alerts.delivery import Alerter
from envelope_operator.admission.validation_cache import Verdicts, binds
from envelope_operator.kube.api import Api, ApiError
from envelope_operator.kube.cache import Cache
from envelope_operator.kube.cluster import Cluster
from envelope_operator.kube.namespaces import Rights, Watches
from envelope_operator.kube.work_queue import WorkQueue
from envelope_operator.model.resources import (
    PIPELINE_ANNOTATION,
    PIPELINES,
    REQUESTS,
    TARGETS,
    Kind,
    Object,
    annotation,
)
from envelope_operator.model.settings import Settings
from envelope_operator.pipeline.controller import PipelineController
from envelope_operator.pipeline.decisions import queue_of, runs_seen
from envelope_operator.request.controller import RequestController
from envelope_operator.target.controller import TargetController
from envelope_operator.target.decisions import origin_of, stream_news

log = logging.getLogger(__name__)

PIPELINE_WORKERS = 6
# Apart from the pipelines' workers, so that a slow SMTP server delays no run.
TARGET_WORKERS = 4
REQUEST_WORKERS = 2
# A submission makes two writes at once, and one more connection is the resync's.
CONNECTIONS = 2 * PIPELINE_WORKERS + TARGET_WORKERS + REQUEST_WORKERS + 1
# A watch that had to start afresh does not tell what was deleted meanwhile.
RESYNC_SECONDS = 300


class Dispatcher:
    def __init__(self, settings: Settings, alerter: Alerter, term: Callable[[], int | None]) -> None:
        """`term` gives None unless this replica leads, and another number after each time that it did not."""
        self.settings, self.term = settings, term
        self.cache = Cache()
        self.cluster = Cluster(Api(connections=CONNECTIONS), self.cache)
        rights = Rights(settings, self.cache)
        self.cluster.api.claim_rights = rights.claim
        watches = Watches(self.cache, rights, lambda resource: self._soon(self._object_of_a_run_changed, resource))
        self.verdicts = Verdicts(self.cluster, settings, lambda pipeline: self._soon(self._validated, pipeline))
        self._pipelines = PipelineController(self.cluster, settings, self.verdicts, watches)
        controllers = {
            PIPELINES: (self._pipelines.reconcile, PIPELINE_WORKERS),
            TARGETS: (TargetController(self.cluster, self.verdicts, alerter).reconcile, TARGET_WORKERS),
            REQUESTS: (RequestController(self.cluster, self.verdicts).reconcile, REQUEST_WORKERS),
        }
        # By namespace, each pipeline that has `after`, with its upstreams.
        self._after: dict[str, dict[str, list[str]]] = defaultdict(dict)
        self.queues = {kind: WorkQueue(kind.name, *each, self.may_act) for kind, each in controllers.items()}
        # By uid, the part of each pipeline and target that others depend on.
        self._outlines: dict[str, Object] = {}
        self._synced_term: int | None = None
        self._resync_now = asyncio.Event()

    def may_act(self) -> bool:
        return self._synced_term is not None and self._synced_term == self.term()

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._resyncing = asyncio.create_task(self._keep_in_sync())

    def began_to_lead(self) -> None:
        self._soon(self._resync_now.set)

    async def close(self) -> None:
        self._resyncing.cancel()
        for queue in self.queues.values():
            await queue.close()
        self.verdicts.close()

    def changed(self, kind: Kind, resource: Object, is_gone: bool) -> None:
        metadata = resource["metadata"]
        (self.cache.remove if is_gone else self.cache.put)(kind, resource)
        current = None if is_gone else self.cache.get(kind, metadata["namespace"], metadata["name"])
        if not (self.cluster.is_echo(resource) and kind == PIPELINES):
            self._ask(kind, [resource])
        if kind == REQUESTS:
            for name in {date["pipeline"] for date in (resource.get("status") or {}).get("dates", [])}:
                self.queues[PIPELINES].add((metadata["namespace"], name))
            return
        before, after = self._outlines.pop(metadata["uid"], {}), _outline(kind, current) if current else {}
        if after:
            self._outlines[metadata["uid"]] = after
        differing = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
        if kind == PIPELINES:
            self._pipeline_changed(resource, differing, is_gone)
        else:
            self._target_changed(current or resource, differing)

    def _object_of_a_run_changed(self, resource: Object) -> None:
        if name := annotation(resource, PIPELINE_ANNOTATION):
            self.queues[PIPELINES].add((resource["metadata"]["namespace"], name))

    def _pipeline_changed(self, pipeline: Object, differing: set[str], is_gone: bool) -> None:
        namespace, name = pipeline["metadata"]["namespace"], pipeline["metadata"]["name"]
        if is_gone:
            self.verdicts.forget(pipeline)
            self._pipelines.launching.forget(pipeline)
        if "labels" in differing:
            self._ask(TARGETS, self.cache.list(TARGETS, namespace))
        elif differing & {"generation", "finishedRuns", "validated", "stream", "news"}:
            self._ask_targets(pipeline)
        if differing & {"generation", "ticks"}:
            self._ask_downstream(namespace, name, "generation" in differing)
        if differing:
            self._ask_requests(namespace)
        if self.settings.max_runs and differing & {"phases", "generation"}:
            busy, queue = queue_of(self.cache.list(PIPELINES, namespace))
            for *_, waiting in queue[: max(0, self.settings.max_runs - busy)]:
                self.queues[PIPELINES].add((namespace, waiting))

    def _ask_downstream(self, namespace: str, name: str, is_edited: bool) -> None:
        after, current = self._after[namespace], self.cache.get(PIPELINES, namespace, name)
        had_upstreams = after.pop(name, None) is not None
        if current and current["spec"].get("after"):
            after[name] = current["spec"]["after"]
        for other, upstreams in after.items():
            # After an edit, an invalid one may be out of a cycle.
            found = self.cache.get(PIPELINES, namespace, other) if is_edited and had_upstreams else None
            if name in upstreams or (found and found["status"].get("phase") == "Invalid"):
                self.queues[PIPELINES].add((namespace, other))

    def _ask_requests(self, namespace: str) -> None:
        self._ask(REQUESTS, (r for r in self.cache.list(REQUESTS, namespace) if "finishedAt" not in r["status"]))

    def _target_changed(self, target: Object, differing: set[str]) -> None:
        """A target's outline says, by each pipeline's uid, how far the target has come with that pipeline."""
        name = target["metadata"]["name"]
        pipelines = self.cache.list(PIPELINES, target["metadata"]["namespace"]) if differing else []
        self._ask(PIPELINES, (p for p in pipelines if origin_of(p) in differing and p["status"].get("earlierRuns")))
        if "generation" in differing:
            self._ask(
                PIPELINES,
                (
                    p
                    for p in pipelines
                    if binds(target, p)
                    or name in p["status"].get("targets", [])
                    or p["status"].get("phase") == "Invalid"
                ),
            )

    def _validated(self, pipeline: Object) -> None:
        self._ask(PIPELINES, [pipeline])
        self._ask_requests(pipeline["metadata"]["namespace"])
        self._ask_targets(pipeline)

    def _ask_targets(self, pipeline: Object) -> None:
        self._ask(
            TARGETS, (t for t in self.cache.list(TARGETS, pipeline["metadata"]["namespace"]) if binds(t, pipeline))
        )

    def _ask(self, kind: Kind, resources: Iterable[Object]) -> None:
        for resource in resources:
            self.queues[kind].add((resource["metadata"]["namespace"], resource["metadata"]["name"]))

    def _soon(self, function: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(function, *arguments)

    async def _keep_in_sync(self) -> None:
        while True:
            self._resync_now.clear()
            pause, term = RESYNC_SECONDS, self.term()
            try:
                for kind, resource in await asyncio.to_thread(self._resync):
                    self.changed(kind, resource, is_gone=True)
            except ApiError as error:
                log.warning("The cluster cannot be read: %s", error)
                pause = 1
            else:
                self._synced_term = term
                for kind in self.queues:
                    self._ask(kind, self.cache.list(kind))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._resync_now.wait(), pause)

    def _resync(self) -> list[tuple[Kind, Object]]:
        """Reads everything into the cache, and gives what is in the cache but no longer in the cluster."""
        gone = []
        for kind in self.queues:
            known = {resource["metadata"]["uid"]: resource for resource in self.cache.list(kind)}
            for namespace in self.settings.namespaces or [None]:
                for resource in self.cluster.api.list(kind, namespace):
                    self.cache.put(kind, resource)
                    known.pop(resource["metadata"]["uid"], None)
            gone += [(kind, resource) for resource in known.values()]
        return gone


def _outline(kind: Kind, resource: Object) -> Object:
    metadata, status = resource["metadata"], resource["status"]
    if kind == TARGETS:
        return {"generation": metadata["generation"]} | {
            each["uid"]: runs_seen(each) for each in status.get("pipelines", [])
        }
    runs = [*status.get("earlierRuns", []), status.get("run", {})]
    return {
        "generation": metadata["generation"],
        "labels": metadata["labels"],
        # With `configFrom`, a new specification shows only here.
        "validated": (status.get("phase") == "Invalid", status.get("run", {}).get("specHash")),
        "finishedRuns": status.get("finishedRuns"),
        "stream": stream_news(resource),
        "news": (status.get("origin"), status.get("news")),
        "ticks": [status.get(key) for key in ("origin", "lastSuccess", "schedule", "ticks")],
        "phases": [status.get("observedGeneration"), status.get("phase"), *(run.get("phase") for run in runs)],
    }
