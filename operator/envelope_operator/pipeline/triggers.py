"""Which runs start now, and why. Pure. A new run is only recorded here, as Queued."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from envelope_operator.admission.rules import Admitted
from envelope_operator.model.pipeline_status import PipelineStatus, RunStatus, Success, Trigger
from envelope_operator.model.resources import (
    ACCEPT_ANNOTATION,
    RUN_NOW_ANNOTATION,
    Object,
    annotation,
    digest,
    run_name,
)
from envelope_operator.model.status import moment, timestamp
from envelope_operator.pipeline.requests import Asked
from envelope_operator.ticks.clock import in_utc
from envelope_operator.ticks.coverage import Hold, Upstreams
from envelope_operator.ticks.ledger import Ledger
from envelope_operator.ticks.timetable import Timetable

# Of its own under the policy Allow, and likewise of those that are asked for.
MAX_ACTIVE_RUNS = 20


def run_now_token(resource: Object) -> str | None:
    return annotation(resource, RUN_NOW_ANNOTATION)[:200] or None


def accept_token(resource: Object) -> str | None:
    return annotation(resource, ACCEPT_ANNOTATION)[:1000] or None


def is_asked_for(status: PipelineStatus, resource: Object) -> bool:
    return run_now_token(resource) not in (None, status.run_now_token)


def unfollowed(status: PipelineStatus, upstreams: Upstreams) -> dict[str, list[Success]]:
    """Each upstream's successes outside any tick that no run here has followed. At first sight, only its latest."""
    found = {}
    status.after = {name: run for name, run in status.after.items() if name in upstreams}
    for name, upstream in upstreams.items():
        successes = [each for each in upstream.successes if not each.is_requested] if upstream else []
        runs = [each.run for each in successes]
        if name not in status.after and (upstream is None or upstream.origin):
            is_latest = bool(upstream and upstream.last_success and upstream.last_success.run in runs[-1:])
            status.after[name] = ["", "", *runs][-1 - is_latest]
        last = status.after.get(name, "")
        found[name] = successes[runs.index(last) + 1 :] if last in runs else successes
    return found


@dataclass
class Triggers:
    resource: Object
    admitted: Admitted
    timetable: Timetable
    requests: Sequence[Asked]
    now: datetime

    def __post_init__(self) -> None:
        self.status, self.policy = self.timetable.status, self.timetable.policy

    def start_what_is_due(self) -> None:
        """The pipeline's own runs come first, so that no backfill holds them up for longer than one run."""
        self._note_edit()
        self.timetable.advance()
        if self.policy.suspend:
            return
        for tick in self.timetable.ready():
            if not self._make_way(tick):
                return
            self._start_tick(tick)
        while self._follow_upstreams():
            pass
        if self._is_edited() and self._make_way(None):
            self._start_own("Edit", self.now)
        if is_asked_for(self.status, self.resource):
            if not self._make_way(timestamp(self.now)):
                return
            self._start_own("RunNow", self.now).tick = self._gap_made_up_now()
        for asked in self.requests:
            self._start_requested(asked)

    def _note_edit(self) -> None:
        admitted, run, ledger = self.admitted, self.status.own_run, Ledger.of(self.status)
        if run and run.spec_hash == admitted.spec_hash:
            run.work_hash = admitted.work_hash
        elif run and run.phase == "Succeeded" and run.work_hash == admitted.work_hash:
            run.spec_hash = admitted.spec_hash  # Only its pods would differ.
        elif run and run.tick and ledger and not self.policy.schedule and run.phase in ("Failed", "Blocked", "Invalid"):
            ledger.open(run.tick)

    def _is_edited(self) -> bool:
        """An edit always lets the active run finish."""
        run, upstreams = self.status.own_run, self.timetable.upstreams.values()
        if self.policy.schedule or self.status.schedule or (run and run.finish_number is None):
            return False
        if not all(each and each.last_success for each in upstreams):
            return False
        if run is None:
            return not upstreams
        is_interrupted = run.phase == "Cancelled" and run.reason in ("Superseded", "Suspended")
        return is_interrupted or run.spec_hash != self.admitted.spec_hash

    def _make_way(self, due_at: str | None) -> bool:
        """Whether a run of the pipeline's own may start. It replaces only runs that began before it was due."""
        own = [run for run in self.status.active if run.trigger != "Request"]
        if self.policy.concurrency == "Allow":
            return len(own) < MAX_ACTIVE_RUNS
        for run in own if self.policy.concurrency == "Replace" and due_at else ():
            if run.phase != "Stopping" and run.created_at <= (due_at or ""):
                run.stop("Replaced", "A later run replaced it")
        side_by_side = {asked.origin for asked in self.requests if asked.spec.parallelism > 1}
        return not own and all(run.request_origin in side_by_side for run in self.status.active)

    def _start_tick(self, tick: str) -> None:
        run = self._start_own("Schedule" if self.policy.schedule else "After", moment(tick))
        run.tick, run.publish_id = tick, self._publish_id(tick)
        if self.status.schedule:
            self.status.schedule.last_tick = max(tick, self.status.schedule.last_tick or tick)
        # An EnvelopeRun that has yet to run this tick takes this run's result, and does not publish it again.
        if asked := next((a for a in self.requests if a.is_plain and tick in a.unstarted(self.status)), None):
            run.request, run.request_origin = asked.name, asked.origin

    def _follow_upstreams(self) -> bool:
        if self.policy.schedule or not self.policy.after:
            return False
        new = unfollowed(self.status, self.timetable.upstreams)
        pairs = min(map(len, new.values()))
        if not pairs:
            return False
        # Counted from the latest, so that one upstream's extra run does not shift every later pair.
        taken = {name: each[-pairs if self.timetable.catches_up else -1] for name, each in new.items()}
        if not self._make_way(max(each.time for each in taken.values())):
            return False
        self.status.after = {name: each.run for name, each in taken.items()}
        run = self._start_own("After", max(moment(each.logical_time) for each in taken.values()))
        run.publish_id = self._publish_id(" ".join(sorted(self.status.after.values())))
        return True

    def _gap_made_up_now(self) -> str | None:
        """The latest tick, if it is a gap and a run for the present does the same work."""
        ledger, now = Ledger.of(self.status), timestamp(self.now)
        if ledger is None or not ledger.gap_at(tick := ledger.clock.last_by(now)):
            return None
        is_same_date = ledger.clock.is_at_most_daily and now <= ledger.clock.day_of(tick)[1]
        return tick if is_same_date or not self.admitted.uses_logical_time else None

    def _start_requested(self, asked: Asked) -> None:
        status, spec, ledger = self.status, asked.spec, Ledger.of(self.status)
        for time in asked.queued(status):
            others = [run for run in status.active if run.trigger == "Request"]
            is_alone = spec.parallelism == 1 and self.policy.concurrency != "Allow"
            if (is_alone and status.active) or len(others) >= MAX_ACTIVE_RUNS:
                return
            if sum(run.request_origin == asked.origin for run in others) >= spec.parallelism:
                return
            if any(time in (run.tick, in_utc(run.logical_time)) for run in status.active):
                continue
            run = self._add("Request", moment(time))
            run.request, run.request_origin = asked.name, asked.origin
            run.parameters = {n: v for n, v in spec.parameters.items() if n in self.admitted.parameters} or None
            run.accepted = [check for check in spec.accept if self.admitted.may_have_check(check)]
            run.publish_id = self._publish_id(f"{asked.origin} {time}")
            if ledger and status.schedule:
                self._count_for_tick(run, time, ledger, status.schedule.next_run)

    def _count_for_tick(self, run: RunStatus, tick: str, ledger: Ledger, coming: str) -> None:
        """A tick that has not succeeded may have published in part, so its first rerun finishes that publish."""
        gap, is_owed = ledger.gap_at(tick), tick in ledger.ticks.open or tick >= coming
        run.tick = None if is_owed and run.parameters else tick
        is_first_rerun = gap is not None and gap.reason not in ("FailedAgain", "Several")
        if (is_owed or is_first_rerun) and not (run.parameters or ledger.has_succeeded(tick)):
            run.publish_id = self._publish_id(tick)

    def _publish_id(self, occasion: str) -> str:
        metadata = self.resource["metadata"]
        return digest(f"{metadata['namespace']}/{metadata['name']}/{occasion}")[:24]

    def _start_own(self, trigger: Trigger, logical_time: datetime) -> RunStatus:
        """Each value of `accept` serves one run. What follows a # only makes it a new one."""
        status, run, token = self.status, self._add(trigger, logical_time), accept_token(self.resource)
        if token and token != status.accept_token:
            run.accepted = [name.strip() for name in token.partition("#")[0].split(",") if name.strip()]
        status.accept_token = token
        if trigger in ("Edit", "RunNow"):
            status.run_now_token = run_now_token(self.resource) or status.run_now_token
        return run

    def _add(self, trigger: Trigger, logical_time: datetime) -> RunStatus:
        sequence = self.status.run.sequence + 1 if self.status.run else 1
        run = RunStatus(
            name=run_name(self.resource, sequence),
            sequence=sequence,
            spec_hash=self.admitted.spec_hash,
            work_hash=self.admitted.work_hash,
            trigger=trigger,
            logical_time=logical_time.astimezone(self.policy.zone).isoformat(timespec="seconds"),
            created_at=timestamp(self.now),
        )
        self.status.add_run(run)
        return run


def awaited(timetable: Timetable, hold: Hold | None) -> str:
    """What its next run waits for, if that is an upstream."""
    if timetable.status.schedule:
        return str(hold or "")
    names = [name for name, new in unfollowed(timetable.status, timetable.upstreams).items() if not new]
    return f"{', '.join(names)} to succeed" if names else ""
