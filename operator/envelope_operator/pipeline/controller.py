"""Reconciles one pipeline: observe, decide, write the status, and act.

The status comes before the acts, and says which runs are to exist. So a crash at any point repeats only acts that are
safe to repeat.
"""

import threading
from collections import defaultdict
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.model.run_policy import POLICY_KEYS, RunPolicy
from envelope_operator.admission.rules import Admitted
from envelope_operator.admission.validation_cache import Verdicts, binds
from envelope_operator.kube import metrics
from envelope_operator.kube.api import ApiError
from envelope_operator.kube.cluster import Cluster
from envelope_operator.kube.event_posting import post
from envelope_operator.model.notices import Notice
from envelope_operator.model.resources import LAUNCHERS, PIPELINES, TARGETS, Object, digest, is_managed
from envelope_operator.model.settings import Settings
from envelope_operator.model.status import MAX_MESSAGE, PipelineStatus, RunStatus, Success, moment
from envelope_operator.pipeline import decisions as decide
from envelope_operator.pipeline import diagnosis, triggers
from envelope_operator.pipeline.launching import SLOW_START_SECONDS, Launching
from envelope_operator.pipeline.run_decisions import RunProgression, deadline
from envelope_operator.render.objects import render_alert_targets

# For what sends no event: a refused submission, a pod's Events, and users' ConfigMaps, which are not watched.
FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 5, 30


class PipelineController:
    def __init__(self, cluster: Cluster, settings: Settings, verdicts: Verdicts) -> None:
        self.cluster, self.settings, self.verdicts = cluster, settings, verdicts
        self.launching = Launching(cluster, settings)
        self.queue_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def reconcile(self, namespace: str, name: str) -> float | None:
        """Gives the seconds after which to look again."""
        resource = self.cluster.cache.get(PIPELINES, namespace, name)
        if resource is None or resource["metadata"].get("deletionTimestamp"):
            return None
        try:
            return Reconciliation(self, resource).run()
        except ApiError as error:
            if error.status != 409:
                raise
            self.cluster.refresh(PIPELINES, namespace, name)
            return 0


class Reconciliation:
    def __init__(self, controller: PipelineController, resource: Object) -> None:
        self.controller, self.cluster, self.launching = controller, controller.cluster, controller.launching
        self.resource, self.namespace = resource, resource["metadata"]["namespace"]
        self.status, self.notices = PipelineStatus.of(resource), list[Notice]()
        verdict = controller.verdicts.of(resource)
        self.now = datetime.now(UTC)
        self.problem = verdict[:MAX_MESSAGE] if isinstance(verdict, str) else self._cycle()
        self.admitted = verdict if isinstance(verdict, Admitted) and not self.problem else None
        self.policy: RunPolicy = self.admitted.spec if self.admitted else _policy_of(resource)
        self.upstream = {name: self._last_success(name) for name in self.policy.after}

    def run(self) -> float | None:
        status, admitted, before = self.status, self.admitted, self.status.finished_runs
        if self.problem and status.message != self.problem:
            key = f"{self.resource['metadata']['generation']}/{digest(self.problem)[:8]}"
            self.notices.append(Notice(key, "InvalidSpec", self.problem, self.now, is_warning=True))
        self._follow_runs()
        if admitted:
            self._keep_alert_targets(admitted)
            self._trigger(admitted)
            status.targets = [target.name for target in admitted.targets]
        self._prune()
        for notice in self.notices:
            post(self.cluster.api, self.resource, notice)
        with self.controller.queue_locks[self.namespace] if self.controller.settings.max_runs else nullcontext():
            self._launch_queued()
            if not self._write():
                return None
        metrics.count_runs(self.resource, [run for run in status.runs if (run.finish_number or 0) > before])
        for run in status.active:
            self._act(run)
        self._write()
        return self._pause()

    def _cycle(self) -> str | None:
        def after_of(name: str) -> list[str]:
            return list(
                (self.cluster.cache.get(PIPELINES, self.namespace, name) or {}).get("spec", {}).get("after", [])
            )

        cycle = decide.cycle_through(self.resource["metadata"]["name"], after_of)
        return f"after: the pipelines form a cycle: {' -> '.join(cycle)}" if cycle else None

    def _last_success(self, name: str) -> Success | None:
        found = (self.cluster.cache.get(PIPELINES, self.namespace, name) or {}).get("status", {}).get("lastSuccess")
        return Success.model_validate(found) if found else None

    def _progress(self, run: RunStatus) -> RunProgression:
        is_edited = self.admitted is not None and self.admitted.spec_hash != run.spec_hash
        is_outdated = is_edited and not self.policy.schedule
        if run.is_stream and self.admitted:
            # A stream never ends by itself, so whatever is to follow it stops it.
            is_outdated = is_edited or triggers.is_asked_for(self.status, self.resource)
        return RunProgression(self.status, run, self.policy, self.now, is_outdated)

    def _follow_runs(self) -> None:
        for run in self.status.active:
            view = self.launching.observe(self.namespace, run, self.now)
            self.notices += self._progress(run).follow(view)
            if run.phase == "Pending" and view.workload is None and self.admitted:
                # What has yet to be submitted takes the specification as it is now.
                run.spec_hash, run.launcher = self.admitted.spec_hash, self.admitted.spec.launcher

    def _trigger(self, admitted: Admitted) -> None:
        occasion = triggers.Occasion(self.resource, self.policy, admitted.spec_hash, self.upstream, self.now)
        self.notices += triggers.start_if_due(self.status, occasion)

    def _launch_queued(self) -> None:
        queued, limit = [run for run in self.status.active if run.phase == "Queued"], self.controller.settings.max_runs
        if not (queued and self.admitted) or self.policy.suspend:
            return
        own = self.resource | {"status": self.status.as_object() | {"phase": "Queued"}}
        others = (
            p
            for p in self.cluster.cache.list(PIPELINES, self.namespace)
            if p["metadata"]["uid"] != own["metadata"]["uid"]
        )
        busy, queue = decide.queue_of([own, *others] if limit else [own])
        chosen = {name for _, name, _ in (queue[: max(0, limit - busy)] if limit else queue)}
        for run in queued:
            if run.name in chosen or self.admitted.is_stream:
                self._progress(run).launch(
                    self.admitted.spec_hash, self.admitted.spec.launcher, self.admitted.is_stream
                )
            else:
                run.message = f"Waiting for its turn: at most {limit} run(s) are active in this namespace"

    def _prune(self) -> None:
        uid, through = self.resource["metadata"]["uid"], [self.status.finished_runs]
        for target in self.cluster.cache.list(TARGETS, self.namespace) if self.status.earlier_runs else ():
            bindings = [each for each in target["status"].get("pipelines", []) if each["uid"] == uid]
            through += [each["runsSeen"] for each in bindings] or [0] * binds(target, self.resource)
        for run in decide.expired_runs(self.status, self.policy, min(through)):
            self.launching.remove(self.namespace, run)
            self.status.earlier_runs.remove(run)

    def _write(self) -> bool:
        waiting = triggers.waiting_for(self.status, self.upstream)
        generation, spec_hash = (
            self.resource["metadata"]["generation"],
            self.admitted.spec_hash if self.admitted else None,
        )
        decide.conclude(
            self.status, decide.Situation(generation, self.policy, self.problem, spec_hash, waiting), self.now
        )
        written = self.cluster.write_status(PIPELINES, self.resource, self.status.as_object())
        self.resource = written or self.resource
        return written is not None

    def _act(self, run: RunStatus) -> None:
        if run.phase == "Stopping":
            is_patient = (due := deadline(run, self.policy)) is not None and self.now < due
            (self.launching.ask_to_stop if is_patient else self.launching.stop)(self.namespace, run)
        elif run.phase == "Pending" and self.admitted and run.spec_hash == self.admitted.spec_hash:
            if self.cluster.cache.get(LAUNCHERS[run.launcher], self.namespace, run.attempt_name):
                self.launching.hand_over_targets(self.namespace, run, self.admitted)
            else:
                self._submit(run, self.admitted)

    def _submit(self, run: RunStatus, admitted: Admitted) -> None:
        tell = partial(post, self.cluster.api, self.resource)
        try:
            self.launching.submit(self.resource, admitted, run)
        except ApiError as error:
            if error.status == 0:
                raise
            cause = diagnosis.Cause("SubmissionFailed", f"the run cannot be submitted: {error}")
            if error.status == 404:
                cause = diagnosis.NO_APPLICATION_KIND
            if run.reason != cause.reason:
                tell(Notice(f"{run.attempt_name}/{cause.reason.lower()}", cause.reason, cause.message, self.now, True))
            run.enter("Pending", cause.reason, cause.message)
        else:
            made = f"Created the {LAUNCHERS[run.launcher].name} {run.attempt_name}"
            tell(Notice(f"{run.attempt_name}/0", "RunCreated", made, self.now))

    def _keep_alert_targets(self, admitted: Admitted) -> None:
        api, uid = self.cluster.api, self.resource["metadata"]["uid"]
        managed = filter(is_managed, self.cluster.cache.list(TARGETS, self.namespace))
        owned = (t for t in managed if any(owner["uid"] == uid for owner in t["metadata"].get("ownerReferences", [])))
        stale = {target["metadata"]["name"]: target["spec"] for target in owned}
        for target in render_alert_targets(self.resource, admitted):
            if (spec := stale.pop(target["metadata"]["name"], None)) is None:
                self.cluster.create(TARGETS, target)
            elif spec != target["spec"]:
                self.cluster.note(TARGETS, api.replace_spec(TARGETS, target))
        for name in stale:
            api.delete(TARGETS, self.namespace, name)

    def _pause(self) -> float | None:
        status, now = self.status, self.now
        moments = [deadline(run, self.policy) for run in status.active]
        moments += [moment(status.schedule.next_run)] if status.schedule and not self.policy.suspend else []
        pauses = [(each - now).total_seconds() for each in moments if each]
        # What is overdue waits for something else, and is looked at now and then.
        pauses = [pause if pause > 0 else LAST_POLL_SECONDS for pause in pauses]
        for run in status.active:
            if run.phase == "Pending":
                waited = (now - moment(run.submitted_at or run.created_at)).total_seconds()
                pauses.append(min(LAST_POLL_SECONDS, max(waited, SLOW_START_SECONDS)))
            elif run.phase == "Stopping":
                pauses.append(FIRST_POLL_SECONDS if run.stop_asked_at else 1)
        if any(key.startswith("configFrom") for key in self.resource["spec"]):
            pauses.append(FIRST_POLL_SECONDS if status.phase == "Invalid" else LAST_POLL_SECONDS)
        return min(pauses, default=None)


def _policy_of(resource: Object) -> RunPolicy:
    """Active runs of a pipeline that has become invalid keep their limits or, if unreadable, lose nothing."""
    try:
        return RunPolicy.read({key: value for key, value in resource["spec"].items() if key in POLICY_KEYS})
    except ConfigError:
        return RunPolicy.read({"successfulRunsHistoryLimit": 50, "failedRunsHistoryLimit": 50, "retries": 100})
