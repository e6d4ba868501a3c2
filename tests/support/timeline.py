"""The operator's pure decisions for some pipelines, with a clock that the test sets and no cluster."""

import itertools
from datetime import UTC, datetime, timedelta

from envelope_engine.core.report import RunReport
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_engine.spec.model.run_requests import RunRequestSpec
from envelope_operator.admission.rules import Admitted
from envelope_operator.model import records
from envelope_operator.model.request_status import UNFINISHED, RequestStatus
from envelope_operator.model.resources import RECORD_ANNOTATION
from envelope_operator.model.status import timestamp
from envelope_operator.pipeline import adoption, decisions, requests, triggers, troubles
from envelope_operator.pipeline.run_decisions import RunProgression, RunView
from envelope_operator.request import decisions as request_decisions
from envelope_operator.request import planning
from envelope_operator.ticks.clock import in_utc
from envelope_operator.ticks.timetable import Timetable

START = datetime(2026, 3, 28, 12, tzinfo=UTC)
JOB = {"kind": "Job", "metadata": {"creationTimestamp": timestamp(START)}, "status": {}}
UIDS = map(str, itertools.count())


class World:
    """One namespace."""

    def __init__(self, now=START):
        self.now, self.pipelines, self.requests = now, {}, []

    def add(self, name, uses_logical_time=True, **policy):
        return Timeline(world=self, name=name, uses_logical_time=uses_logical_time, **policy)

    def ask(self, pipeline, **spec):
        spec, members = RunRequestSpec.read({"pipelineRef": {"name": pipeline}} | spec), self.members()
        names = planning.reached(spec, {name: member.after for name, member in members.items()})
        dates = planning.plan(spec, {name: members[name] for name in names}, timestamp(self.now))
        self.requests.append((spec, status := RequestStatus(origin=next(UIDS), dates=dates)))
        return status

    def members(self):
        return {n: planning.Member(each.status, each.policy.after, each.admitted) for n, each in self.pipelines.items()}

    def look(self, **later):
        self.now += timedelta(**later)
        members = self.members() if self.requests else {}
        for spec, status in self.requests:
            request_decisions.follow(status, spec, members, None)
            request_decisions.conclude(status, members, 1, False, self.now)
        self.requests = [pair for pair in self.requests if not pair[1].finished_at]
        for each in self.pipelines.values():
            each.look()

    def settle(self, failing=lambda name, time: False, **later):
        """Ends every run, until none starts. Gives each one's pipeline and logical time, in order."""
        ran, idle = [], 0
        self.look(**later)
        while idle < 2:
            active = [(each, run) for each in self.pipelines.values() for run in each.status.active]
            for each, run in active:
                ran.append((each.name, run.logical_time[5:16]))
                each.end(int(failing(*ran[-1])), run)
            idle = 0 if active else idle + 1
            self.look()
        return ran


class Timeline:
    """One pipeline."""

    def __init__(self, start=START, world=None, name="p", uses_logical_time=False, **policy):
        self.world, self.name, self.uses_logical_time = world or World(start), name, uses_logical_time
        self.policy, self.hash, self.problem = RunPolicy.read(policy), "one", None
        self.world.pipelines[name] = self
        self.create()

    def create(self, **annotations):
        metadata = {"name": self.name, "namespace": "n", "uid": next(UIDS), "generation": 1, "annotations": annotations}
        spec = self.policy.model_dump(by_alias=True)
        self.resource = {"metadata": metadata | {"creationTimestamp": timestamp(self.now)}, "spec": spec}
        self.status = adoption.status_of(self.resource)

    def restore(self):
        self.create(**{RECORD_ANNOTATION: records.of_pipeline(self.resource, self.status)})

    def edit(self, **policy):
        self.resource["metadata"]["generation"] += 1
        self.policy = RunPolicy.read(self.policy.model_dump(by_alias=True, exclude_unset=True) | policy)

    @property
    def now(self):
        return self.world.now

    @property
    def admitted(self):
        logical = self.uses_logical_time
        return Admitted(
            self.policy, "", self.hash, self.hash, logical, {"x": True}, REDACT, [], False, [], {}, {}, False
        )

    def asked(self):
        return [
            requests.Asked("r", status.origin, spec, phases, False)
            for spec, status in self.world.requests
            if (phases := {in_utc(d.logical_time): d.phase for d in status.dates if self._is_unfinished(d)})
        ]

    def _is_unfinished(self, date):
        return date.pipeline == self.name and date.phase in UNFINISHED

    def look(self, **later):
        """The reasons of the new gaps."""
        self.world.now += timedelta(**later)
        status, metadata, now, asked = self.status, self.resource["metadata"], timestamp(self.now), self.asked()
        upstreams = {name: (up := self.world.pipelines.get(name)) and up.status for name in self.policy.after}
        start = metadata["creationTimestamp"] if metadata["generation"] == 1 else now
        timetable = Timetable(status, self.policy, self.uses_logical_time, upstreams, now, start)
        requests.cancel(status, self.resource, asked, set())
        if not self.problem:
            triggers.Triggers(self.resource, self.admitted, timetable, asked, self.now).start_what_is_due()
        absent = [name for name, each in upstreams.items() if each is None]
        troubles.update(
            status, troubles.found_in(status, self.policy, self.problem, absent, timetable.note_holds(), now), self.now
        )
        for run in status.active:
            if run.phase == "Queued":
                RunProgression(status, run, self.policy, self.now).launch(self.hash, "job")
        return [gap.reason for gap in timetable.given_up]

    def prune(self):
        for run in decisions.expired_runs(self.status, self.policy, self.status.finished_runs):
            if not requests.is_awaited(run, self.asked()):
                self.status.earlier_runs.remove(run)

    def see(self, workload=JOB, report=None, pods=(), events=(), run=None, **later):
        self.world.now += timedelta(**later)
        progression = RunProgression(self.status, run or self.status.active[0], self.policy, self.now)
        progression.follow(RunView(workload, report, pods, events))
        return self.status.run

    def end(self, exit_code=0, run=None):
        report = RunReport(run_id="r")
        report.finish(exit_code, "boom" if exit_code else None)
        return self.see(report=report, run=run)

    def ticks(self, hours):
        for _ in range(hours * 6):
            self.look(minutes=10)
            if self.status.active:
                self.end()
        return [run.logical_time[5:] for run in self.status.runs]

    def conclude(self, problem=None):
        decisions.conclude(self.status, decisions.Situation(1, self.policy, problem, self.hash), self.now)
        return self.status.as_object()

    @property
    def gaps(self):
        return [(gap.first[5:16], gap.last[5:16], gap.reason) for gap in self.status.ticks.gaps]

    @property
    def troubles(self):
        return [each.kind for each in self.status.troubles if each.number and not each.ended_at]


REDACT = Redactor()
