"""Removing old runs: past a pipeline's history limits, and wherever a quota leaves a new run no room."""

import re
import time
from collections.abc import Sequence

from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_operator.admission.validation_cache import binds
from envelope_operator.kube.api import ApiError
from envelope_operator.kube.cache import Cache
from envelope_operator.model.pipeline_status import PipelineStatus
from envelope_operator.model.resources import PIPELINES, TARGETS, Object
from envelope_operator.pipeline import decisions as decide
from envelope_operator.pipeline.launching import Launching
from envelope_operator.pipeline.requests import Asked, is_awaited

# A quota counts what was deleted a little longer.
ROOM_SECONDS = 2
FULL_QUOTA = re.compile(r"exceeded quota.*limited: \S+=[1-9]")


class Pruning:
    def __init__(self, cache: Cache, launching: Launching) -> None:
        self.cache, self.launching = cache, launching
        self._room_made_at: dict[str, float] = {}

    def prune(
        self, pipeline: Object, status: PipelineStatus, policy: RunPolicy, requests: Sequence[Asked], unseen: set[str]
    ) -> None:
        for run in (
            decide.expired_runs(status, policy, self._alerted_through(pipeline, status)) if status.earlier_runs else ()
        ):
            if not (is_awaited(run, requests) or run.request in unseen):
                self.launching.remove(pipeline["metadata"]["namespace"], run)
                status.earlier_runs.remove(run)

    def make_room(self, namespace: str, refusal: ApiError) -> bool:
        """Removes the objects of the namespace's oldest run that nobody waits for. False if no quota is the cause."""
        if not FULL_QUOTA.search(str(refusal)):
            return False
        if time.monotonic() < self._room_made_at.get(namespace, 0) + ROOM_SECONDS:
            return True
        self._room_made_at[namespace], runs = time.monotonic(), []
        for pipeline in self.cache.list(PIPELINES, namespace):
            through = self._alerted_through(pipeline, status := PipelineStatus.of(pipeline))
            runs += [run for run in status.runs if (run.finish_number or 0) <= through]
        runs.sort(key=lambda run: (run.finished_at or run.created_at, run.sequence))
        return any(self.launching.remove(namespace, run) for run in runs)

    def _alerted_through(self, pipeline: Object, status: PipelineStatus) -> int:
        through = [status.finished_runs]
        for target in self.cache.list(TARGETS, pipeline["metadata"]["namespace"]):
            bindings = [each for each in target["status"].get("pipelines", []) if each["uid"] == status.origin]
            through += [decide.runs_seen(each) for each in bindings] or [0] * binds(target, pipeline)
        return min(through)
