"""Reconciles one pipeline: observe, decide, write the status, and act.

The status comes before the acts, and says which runs are to exist. So a crash at any point repeats only acts that are
safe to repeat.
"""

import threading
from collections import defaultdict
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.model.run_policy import POLICY_KEYS, RunPolicy
from envelope_operator.admission.rules import Admitted
from envelope_operator.admission.validation_cache import Interrupted, Verdicts
from envelope_operator.kube import metrics
from envelope_operator.kube.api import ApiError
from envelope_operator.kube.cluster import Cluster
from envelope_operator.kube.event_posting import post
from envelope_operator.kube.namespaces import Watches
from envelope_operator.model import records
from envelope_operator.model.commands import commands_for
from envelope_operator.model.notices import Notice
from envelope_operator.model.pipeline_status import PipelineStatus, RunStatus
from envelope_operator.model.resources import LAUNCHERS, PIPELINES, REQUESTS, TARGETS, Object, digest, is_managed
from envelope_operator.model.settings import Settings
from envelope_operator.model.status import MAX_MESSAGE, moment, timestamp
from envelope_operator.pipeline import adoption, diagnosis, requests, triggers, troubles
from envelope_operator.pipeline import decisions as decide
from envelope_operator.pipeline.launching import SLOW_START_SECONDS, Launching
from envelope_operator.pipeline.pruning import ROOM_SECONDS, Pruning
from envelope_operator.pipeline.run_decisions import CANCELLATIONS, RunProgression, deadline
from envelope_operator.render.access import note_access
from envelope_operator.render.objects import render_alert_targets
from envelope_operator.ticks.clock import later
from envelope_operator.ticks.coverage import Hold
from envelope_operator.ticks.timetable import Timetable

# For what sends no event: a refused submission, a pod's Events, and users' ConfigMaps, which are not watched.
FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 5, 30
GOING_WRONG = ("Stopping", "Retrying", "Failed", "Blocked", "Invalid")


class PipelineController:
    def __init__(self, cluster: Cluster, settings: Settings, verdicts: Verdicts, watches: Watches) -> None:
        self.cluster, self.settings, self.verdicts, self.watches = cluster, settings, verdicts, watches
        self.launching = Launching(cluster, settings)
        self.pruning = Pruning(cluster.cache, self.launching)
        self.queue_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def reconcile(self, namespace: str, name: str) -> float | None:
        """Gives the seconds after which to look again."""
        resource = self.cluster.cache.get(PIPELINES, namespace, name)
        if resource is None or resource["metadata"].get("deletionTimestamp"):
            return None
        try:
            if not self.settings.why_reserved(namespace):
                self.watches.ensure(namespace)
            return Reconciliation(self, resource).run()
        except Exception as error:
            if isinstance(error, ApiError) and error.status == 409:
                self.cluster.refresh(PIPELINES, namespace, name)
                return 0
            self._show(error, resource)
            raise

    def _show(self, error: Exception, resource: Object) -> None:
        """Only the message changes, and only if the pass has written nothing."""
        cause = (
            str(error)
            if isinstance(error, ApiError | Interrupted)
            else f"{type(error).__name__}; see the operator's log"
        )
        message = f"The operator could not finish a pass, and tries again: {cause}"[:MAX_MESSAGE]
        with suppress(ApiError):
            self.cluster.write_status(PIPELINES, resource, resource["status"] | {"message": message})


class Reconciliation:
    def __init__(self, controller: PipelineController, resource: Object) -> None:
        self.controller, self.cluster, self.launching = controller, controller.cluster, controller.launching
        self.resource, self.namespace = resource, resource["metadata"]["namespace"]
        self.name, metadata = resource["metadata"]["name"], resource["metadata"]
        self.status, self.notices = adoption.status_of(resource), list[Notice]()
        verdict = controller.verdicts.of(resource)
        self.now = datetime.now(UTC)
        self.problem = verdict[:MAX_MESSAGE] if isinstance(verdict, str) else self._cycle()
        self.admitted = verdict if isinstance(verdict, Admitted) and not self.problem else None
        self.policy: RunPolicy = self.admitted.spec if self.admitted else _policy_of(resource)
        self.requests = requests.asked_of(self.name, every := self.cluster.cache.list(REQUESTS, self.namespace))
        self._unseen_requests = {each["metadata"]["name"] for each in every if "origin" not in each["status"]}
        self.timetable = Timetable(
            self.status,
            self.policy,
            bool(self.admitted and self.admitted.uses_logical_time),
            {name: self._status_of(name) for name in self.policy.after},
            timestamp(self.now),
            # A new pipeline's ticks count from its creation, even if the operator was down then.
            metadata["creationTimestamp"] if metadata["generation"] == 1 else timestamp(self.now),
        )
        self._waits_for_room = False

    def run(self) -> float | None:
        status, admitted, before = self.status, self.admitted, self.status.finished_runs
        if self.problem and status.message != self.problem:
            key = f"{self.resource['metadata']['generation']}/{digest(self.problem)[:8]}"
            self.notices.append(Notice(key, "InvalidSpec", self.problem, self.now, is_warning=True))
        requests.cancel(status, self.resource, self.requests, self._unseen_requests)
        self._follow_runs()
        if admitted:
            self._keep_alert_targets(admitted)
            self._trigger(admitted)
            status.targets = [target.name for target in admitted.targets]
        self.controller.pruning.prune(self.resource, status, self.policy, self.requests, self._unseen_requests)
        hold = self.timetable.note_holds()
        self._note_troubles(hold)
        awaited = triggers.awaited(self.timetable, hold)
        for notice in self.notices:
            post(self.cluster.api, self.resource, notice)
        with self.controller.queue_locks[self.namespace] if self.controller.settings.max_runs else nullcontext():
            self._launch_queued()
            if not self._write(awaited):
                return None
        metrics.count_runs(self.resource, [run for run in status.runs if (run.finish_number or 0) > before])
        for run in status.runs:
            self._act(run)
        if self._write(awaited) and self._has_a_past():
            self.cluster.keep_record(PIPELINES, self.resource, records.of_pipeline(self.resource, status))
        return self._pause()

    def _has_a_past(self) -> bool:
        """A first run whose driver has no rights yet has done nothing that a restore could repeat."""
        status, runs = self.status, self.status.runs
        is_unbegun = len(runs) == 1 and runs[0].phase == "Pending" and runs[0].sequence == runs[0].attempt == 1
        return bool(not is_unbegun or status.ticks or status.news or self.launching.has_rights(self.namespace, runs[0]))

    def _cycle(self) -> str | None:
        def after_of(name: str) -> list[str]:
            return list(
                (self.cluster.cache.get(PIPELINES, self.namespace, name) or {}).get("spec", {}).get("after", [])
            )

        cycle = decide.cycle_through(self.name, after_of)
        return f"after: the pipelines form a cycle: {' -> '.join(cycle)}" if cycle else None

    def _status_of(self, name: str) -> PipelineStatus | None:
        """One that is still being validated has no origin here, since its ticks are not known yet."""
        if (found := self.cluster.cache.get(PIPELINES, self.namespace, name)) is None:
            return None
        status = PipelineStatus.of(found)
        has_ticks_to_come = not status.schedule and found["spec"].get("schedule")
        status.origin = None if has_ticks_to_come else status.origin
        return status

    def _progress(self, run: RunStatus) -> RunProgression:
        is_edited = self.admitted is not None and self.admitted.spec_hash != run.spec_hash
        # Otherwise no run of the new specification follows, and this one's retries take it up.
        is_outdated = is_edited and not (self.status.schedule or run.request)
        if run.is_stream and self.admitted:
            # A stream never ends by itself, so whatever is to follow it stops it.
            is_outdated = is_edited or triggers.is_asked_for(self.status, self.resource)
        return RunProgression(self.status, run, self.policy, self.now, is_outdated)

    def _follow_runs(self) -> None:
        status = self.status
        for run in status.active:
            view, phase = self.launching.observe(self.namespace, run, self.now), run.phase
            self.notices += self._progress(run).follow(view)
            if run.phase == "Pending" and view.workload is None and self.admitted:
                # What has yet to be submitted takes the specification as it is now.
                run.spec_hash, run.launcher = self.admitted.spec_hash, self.admitted.spec.launcher
                note_access(run, self.admitted.spec, self.controller.settings)
            # Before a stop deletes the pod.
            if run.phase in GOING_WRONG and phase not in GOING_WRONG and run.reason not in CANCELLATIONS:
                run.log_tail = self.launching.log_tail(self.namespace, run, view, self.admitted)
        if status.failure and status.run:
            status.failure.log_tail = status.run.log_tail
            status.failure.commands = commands_for(self.namespace, self.name, status.run)

    def _trigger(self, admitted: Admitted) -> None:
        triggers.Triggers(self.resource, admitted, self.timetable, self.requests, self.now).start_what_is_due()
        for gap in self.timetable.given_up[:10]:
            text = f"These ticks did not run, and are a gap: {gap} ({gap.reason})"
            self.notices.append(
                Notice(f"missed/{moment(gap.last).timestamp():.0f}", "RunsMissed", text, self.now, True)
            )

    def _note_troubles(self, hold: Hold | None) -> None:
        if self.admitted or self.problem:
            absent = [name for name, status in self.timetable.upstreams.items() if status is None]
            found = troubles.found_in(self.status, self.policy, self.problem, absent, hold, timestamp(self.now))
            self.notices += troubles.update(self.status, found, self.now)

    def _launch_queued(self) -> None:
        queued, limit = [run for run in self.status.active if run.phase == "Queued"], self.controller.settings.max_runs
        if not (queued and (admitted := self.admitted)) or self.policy.suspend:
            return
        chosen = {run.name for run in queued}
        if limit:
            own = self.resource | {"status": self.status.as_object() | {"phase": "Queued"}}
            others = (
                p for p in self.cluster.cache.list(PIPELINES, self.namespace) if p["metadata"]["name"] != self.name
            )
            busy, queue = decide.queue_of([own, *others])
            chosen = {name for _, name, _ in queue[: max(0, limit - busy)]}
        for run in queued:
            if run.name in chosen or admitted.is_stream:
                self._progress(run).launch(admitted.spec_hash, admitted.spec.launcher, admitted.is_stream)
                note_access(run, admitted.spec, self.controller.settings)
            else:
                run.message = f"Waiting for its turn: at most {limit} run(s) are active in this namespace"

    def _write(self, awaited: str) -> bool:
        generation, spec_hash = (
            self.resource["metadata"]["generation"],
            self.admitted.spec_hash if self.admitted else None,
        )
        situation = decide.Situation(generation, self.policy, self.problem, spec_hash, awaited)
        decide.conclude(self.status, situation, self.now)
        written = self.cluster.write_status(PIPELINES, self.resource, self.status.as_object())
        self.resource = written or self.resource
        return written is not None

    def _act(self, run: RunStatus) -> None:
        if run.finish_number or run.phase == "Retrying":
            self.launching.end_sidecars(self.namespace, run)
            self.launching.revoke(self.namespace, run)
        elif run.phase == "Stopping":
            is_patient = (due := deadline(run, self.policy)) is not None and self.now < due
            (self.launching.ask_to_stop if is_patient else self.launching.stop)(self.namespace, run)
        elif run.phase == "Pending" and self.admitted and run.spec_hash == self.admitted.spec_hash:
            if self.cluster.cache.get(LAUNCHERS[run.launcher], self.namespace, run.attempt_name):
                self.launching.hand_over_targets(self.namespace, run, self.admitted)
            else:
                self._submit(run, self.admitted)
        if run.phase in ("Pending", "Running"):
            self._grant(run)

    def _grant(self, run: RunStatus) -> None:
        try:
            self.launching.grant(self.resource, run)
        except ApiError as error:
            self.controller.pruning.make_room(self.namespace, error)
            raise

    def _submit(self, run: RunStatus, admitted: Admitted) -> None:
        tell = partial(post, self.cluster.api, self.resource)
        try:
            self.launching.submit(self.resource, admitted, run)
        except ApiError as error:
            if error.status == 0:
                raise
            self._waits_for_room |= self.controller.pruning.make_room(self.namespace, error)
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
        status, now, policy = self.status, self.now, self.policy
        moments = [deadline(run, policy) for run in status.active]
        moments += [troubles.news_at(each) for each in status.troubles if each.number is None]
        moments += [moment(status.schedule.next_run)] if status.schedule and not policy.suspend else []
        moments += [moment(due[1])] if (due := troubles.due_by(status, policy)) and moment(due[1]) > now else []
        if policy.deadline_seconds and status.ticks:
            moments += [moment(later(tick, policy.deadline_seconds + 1)) for tick in status.ticks.open]
        pauses = [(each - now).total_seconds() for each in moments if each]
        # What is past its time waits for something else, and is looked at now and then.
        pauses = [pause if pause > 0 else LAST_POLL_SECONDS for pause in pauses]
        for run in status.active:
            if run.phase == "Pending":
                waited = (now - moment(run.submitted_at or run.created_at)).total_seconds()
                if not self.launching.is_untouched(self.namespace, run):
                    pauses.append(min(LAST_POLL_SECONDS, max(waited, SLOW_START_SECONDS)))
                elif run.reason != diagnosis.NO_APPLICATION_KIND.reason and self.launching.has_rights(
                    self.namespace, run
                ):
                    pauses.append(max(diagnosis.SPARK_OPERATOR_PATIENCE_SECONDS + 1 - waited, SLOW_START_SECONDS))
            elif run.phase == "Stopping":
                pauses.append(FIRST_POLL_SECONDS if run.stop_asked_at else 1)
        if any(key.startswith("configFrom") for key in self.resource["spec"]):
            pauses.append(FIRST_POLL_SECONDS if status.phase == "Invalid" else LAST_POLL_SECONDS)
        return min([*pauses, *[ROOM_SECONDS] * self._waits_for_room], default=None)


def _policy_of(resource: Object) -> RunPolicy:
    """Active runs of a pipeline that has become invalid keep their limits or, if unreadable, lose nothing."""
    try:
        return RunPolicy.read({key: value for key, value in resource["spec"].items() if key in POLICY_KEYS})
    except ConfigError:
        return RunPolicy.read({"successfulRunsHistoryLimit": 50, "failedRunsHistoryLimit": 50, "retries": 100})
