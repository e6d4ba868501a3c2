"""Making, reading and removing the objects of a run's attempts. Every act is safe to repeat."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from envelope_engine.core.printing import printable
from envelope_engine.core.report import STOP_KEY, TARGETS_KEY
from envelope_engine.spec.formats.redaction import Redactor
from envelope_operator.admission.rules import Admitted
from envelope_operator.kube.cluster import Cluster
from envelope_operator.model.pipeline_status import HOLDS_A_SLOT, RunStatus
from envelope_operator.model.reports import read_report
from envelope_operator.model.resources import (
    ACCOUNTS,
    APPLICATIONS,
    CONFIG_MAPS,
    EVENTS,
    LAUNCHERS,
    ROLE_BINDINGS,
    Object,
    attempt_name,
    digest,
    reference_to,
    report_name,
)
from envelope_operator.model.settings import Settings
from envelope_operator.model.status import moment
from envelope_operator.pipeline import diagnosis
from envelope_operator.pipeline.run_decisions import RunView
from envelope_operator.render.objects import render_rights, render_run, targets_text
from envelope_operator.render.pods import DRIVER

# A pod that starts within this time needs no explaining.
SLOW_START_SECONDS = 5
LOG_LINES, LOG_CHARACTERS = 20, 2000
GRANTS_IN_ADVANCE = 20


class Launching:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.cluster, self.api, self.cache = cluster, cluster.api, cluster.cache
        self.settings = settings
        # By namespace, the attempts that this process has given their rights, each with its pipeline's uid.
        self._granted: dict[str, dict[str, str]] = defaultdict(dict)
        # For writes that need not wait for each other.
        self._beside = ThreadPoolExecutor()

    def observe(self, namespace: str, run: RunStatus, now: datetime) -> RunView:
        if run.phase not in HOLDS_A_SLOT:
            return RunView()
        kind, name = LAUNCHERS[run.launcher], run.attempt_name
        workload = self.cache.get(kind, namespace, name)
        if workload is None or run.phase == "Stopping":
            workload = self.cluster.refresh(kind, namespace, name)
        is_over = workload is None or diagnosis.has_ended(workload)
        known = self.cache.get(CONFIG_MAPS, namespace, report_name(name))
        config_map = (
            self.api.get(CONFIG_MAPS, namespace, report_name(name))
            if is_over or not known or known["hasReport"]
            else None
        )
        pods, events = list(self.cache.pods_of(namespace, name)), list[Object]()
        is_slow = run.submitted_at and (now - moment(run.submitted_at)).total_seconds() >= SLOW_START_SECONDS
        if workload and run.phase == "Pending" and is_slow and (pods or run.launcher == "job"):
            # Only Events tell of a volume that cannot be mounted, or of a pod that a Job may not create.
            uid = (pods[0] if pods else workload)["metadata"]["uid"]
            events += self.api.list(EVENTS, namespace, fieldSelector=f"involvedObject.uid={uid},type=Warning")
        return RunView(workload, read_report(config_map, run.name), pods, events, self.is_far_back(namespace, run))

    def is_untouched(self, namespace: str, run: RunStatus) -> bool:
        """Whether its SparkApplication waits for the Spark operator, whose first act a watch will bring."""
        workload = self.cache.get(APPLICATIONS, namespace, run.attempt_name)
        return bool(workload and not workload["status"] and not self.cache.pods_of(namespace, run.attempt_name))

    def is_far_back(self, namespace: str, run: RunStatus) -> bool:
        is_crowded = len(self._granted[namespace]) >= GRANTS_IN_ADVANCE
        return is_crowded and not self.has_rights(namespace, run) and self.is_untouched(namespace, run)

    def log_tail(self, namespace: str, run: RunStatus, view: RunView, admitted: Admitted | None) -> str | None:
        """The driver hides its own secrets. Where its log may hold rows or is gone, its report has the same events."""
        drivers = [pod["metadata"]["name"] for pod in view.pods if diagnosis.driver_of(pod)]
        prints_none = admitted and admitted.spec_hash == run.spec_hash and not admitted.may_print_rows
        # A driver makes its first report before it reads any row.
        is_free_of_rows = not view.report or prints_none
        text = self.api.log_tail(namespace, drivers[-1], DRIVER, LOG_LINES) if drivers and is_free_of_rows else ""
        redact = admitted.redact if admitted else Redactor()
        if not text.strip() and view.report:
            text = "\n".join(
                f"{each.time:%H:%M:%S} {each.type} {each.message}" for each in view.report.events[-LOG_LINES:]
            )
        return "\n".join(map(printable, redact(text).strip()[-LOG_CHARACTERS:].splitlines())) or None

    def hand_over_targets(self, namespace: str, run: RunStatus, admitted: Admitted) -> None:
        """`kubectl apply` creates a target a moment after its pipeline. The driver takes its targets when it starts."""
        name, targets = report_name(run.attempt_name), targets_text(admitted)
        known = self.cache.get(CONFIG_MAPS, namespace, name)
        if known and not known["hasReport"] and known["targetsDigest"] != digest(targets):
            self.cluster.note(
                CONFIG_MAPS, self.api.merge(CONFIG_MAPS, namespace, name, {"data": {TARGETS_KEY: targets}})
            )

    def submit(self, resource: Object, admitted: Admitted, run: RunStatus) -> None:
        objects, namespace = render_run(resource, admitted, run, self.settings), resource["metadata"]["namespace"]
        freezing, name = self._beside.submit(self._freeze, objects.specification), report_name(run.attempt_name)
        try:
            report = self.cluster.create(CONFIG_MAPS, objects.report) or self.api.get(CONFIG_MAPS, namespace, name)
            for account in objects.accounts if report else ():
                is_shared = account["metadata"]["name"] != run.attempt_name
                self.api.create(ACCOUNTS, account if is_shared else _going_with(report or {}, account))
        finally:
            freezing.result()
        self.cluster.create(LAUNCHERS[run.launcher], objects.workload)
        if run.attempt > 2:
            self._remove(namespace, attempt_name(run.name, run.attempt - 2))

    def _freeze(self, specification: Object) -> None:
        if not self.cluster.create(CONFIG_MAPS, specification):
            # An earlier try got this far, perhaps with a specification that has since been edited.
            place = specification["metadata"]["namespace"], specification["metadata"]["name"]
            if (self.api.get(CONFIG_MAPS, *place) or {}).get("data") != specification["data"]:
                self.api.delete(CONFIG_MAPS, *place)
                self.cluster.create(CONFIG_MAPS, specification)

    def grant(self, resource: Object, run: RunStatus) -> None:
        """Every request in a namespace searches all its bindings. So in a crowd, only a driver that starts gets one."""
        namespace, name = resource["metadata"]["namespace"], run.attempt_name
        granted, report = self._granted[namespace], self.cache.get(CONFIG_MAPS, namespace, report_name(name))
        workload = self.cache.get(LAUNCHERS[run.launcher], namespace, name)
        if name in granted or not (run.account and report and workload) or report["hasReport"]:
            return
        if len(granted) < GRANTS_IN_ADVANCE or workload["status"] or self.cache.pods_of(namespace, name):
            for kind, body in render_rights(resource, run):
                self.api.create(kind, _going_with(report, body))
            granted[name] = resource["metadata"]["uid"]

    def has_rights(self, namespace: str, run: RunStatus) -> bool:
        return run.attempt_name in self._granted[namespace]

    def revoke(self, namespace: str, run: RunStatus) -> None:
        """After a restart, the binding stays until its run is pruned."""
        workload = self.cache.get(LAUNCHERS[run.launcher], namespace, run.attempt_name)
        if self.has_rights(namespace, run) and (workload is None or diagnosis.has_ended(workload)):
            self.api.delete(ROLE_BINDINGS, namespace, run.attempt_name)
            self._granted[namespace].pop(run.attempt_name, None)

    def forget(self, pipeline: Object) -> None:
        """A deleted pipeline's bindings go with it, and no longer make a crowd."""
        granted = self._granted[pipeline["metadata"]["namespace"]]
        for attempt, uid in granted.copy().items():
            if uid == pipeline["metadata"]["uid"]:
                granted.pop(attempt, None)

    def ask_to_stop(self, namespace: str, run: RunStatus) -> None:
        """A signal would reach Spark's JVM first, and end the batch that is under way."""
        known = self.cache.get(CONFIG_MAPS, namespace, report_name(run.attempt_name))
        if known and not known["isAskedToStop"]:
            self.cluster.note(
                CONFIG_MAPS,
                self.api.merge(CONFIG_MAPS, namespace, report_name(run.attempt_name), {"data": {STOP_KEY: ""}}),
            )

    def stop(self, namespace: str, run: RunStatus) -> None:
        kind = LAUNCHERS[run.launcher]
        workload = self.cache.get(kind, namespace, run.attempt_name)
        if workload and not workload["metadata"].get("deletionTimestamp"):
            self.api.delete(kind, namespace, run.attempt_name, pods_first=True)

    def end_sidecars(self, namespace: str, run: RunStatus) -> None:
        if any(map(diagnosis.is_kept_alive_by_sidecar, self.cache.pods_of(namespace, run.attempt_name))):
            self.stop(namespace, run)

    def remove(self, namespace: str, run: RunStatus) -> bool:
        """Of an active run, only its earlier attempts. It says whether there was anything."""
        attempts = range(max(1, run.attempt - 2), run.attempt + bool(run.finish_number))
        return sum(self._remove(namespace, attempt_name(run.name, attempt)) for attempt in attempts) > 0

    def _remove(self, namespace: str, attempt: str) -> int:
        objects = [
            *((kind, attempt) for kind in LAUNCHERS.values()),
            (CONFIG_MAPS, attempt),
            (CONFIG_MAPS, report_name(attempt)),
        ]
        self._granted[namespace].pop(attempt, None)
        found = [(kind, name) for kind, name in objects if self.cache.get(kind, namespace, name)]
        for kind, name in found:
            self.api.delete(kind, namespace, name)
        return len(found)


def _going_with(report: Object, body: Object) -> Object:
    return body | {"metadata": body["metadata"] | {"ownerReferences": [reference_to(report)]}}
