"""Whether a run is due, and why. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cronsim import CronSim

from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_operator.model.notices import Notice
from envelope_operator.model.resources import ACCEPT_ANNOTATION, RUN_NOW_ANNOTATION, Object, run_name
from envelope_operator.model.status import (
    PipelineStatus,
    RunStatus,
    ScheduleStatus,
    Success,
    Trigger,
    moment,
    timestamp,
)

# Under the policy Allow.
MAX_ACTIVE_RUNS = 20


@dataclass(frozen=True)
class Occasion:
    """All that may start a run."""

    resource: Object
    policy: RunPolicy
    spec_hash: str
    # Each pipeline of `after`, with its latest successful run.
    upstream: Mapping[str, Success | None]
    now: datetime


def _token(resource: Object) -> str | None:
    text: str = resource["metadata"].get("annotations", {}).get(RUN_NOW_ANNOTATION, "")
    return text[:200] or None


def _take_accepted(status: PipelineStatus, resource: Object) -> list[str]:
    """Each value serves one run. What follows a # only makes it a new one."""
    text: str = resource["metadata"].get("annotations", {}).get(ACCEPT_ANNOTATION, "")[:1000]
    is_new, status.accept_token = text != status.accept_token, text or None
    return [name.strip() for name in text.partition("#")[0].split(",") if name.strip() and is_new]


def is_asked_for(status: PipelineStatus, resource: Object) -> bool:
    return _token(resource) not in (None, status.run_now_token)


def tick_after(policy: RunPolicy, start: datetime) -> datetime:
    return next(CronSim(policy.schedule or "", start.astimezone(policy.zone))).astimezone(UTC)


def latest_tick(policy: RunPolicy, first: datetime, now: datetime) -> datetime:
    """The last tick from `first`, which is one, to `now`. It looks back ever further, so an outage costs little."""
    reach = timedelta(minutes=1)
    while (tick := first if now - reach <= first else tick_after(policy, now - reach)) > now:
        reach *= 2
    while (following := tick_after(policy, tick)) <= now:
        tick = following
    return tick


def start_if_due(status: PipelineStatus, occasion: Occasion) -> list[Notice]:
    """Changes the status. A new run is only recorded here, as Queued."""
    policy, now = occasion.policy, occasion.now
    tick, notices = _due_tick(status, occasion)
    trigger = None if policy.suspend else _trigger(status, occasion, tick)
    if trigger is None or not _make_way(status, policy):
        return notices
    upstream = {name: success for name, success in occasion.upstream.items() if success}
    logical = tick if trigger == "Schedule" and tick else now
    if trigger == "After":
        logical = max(moment(success.logical_time) for success in upstream.values())
    sequence = status.run.sequence + 1 if status.run else 1
    status.add_run(
        RunStatus(
            name=run_name(occasion.resource, sequence),
            sequence=sequence,
            spec_hash=occasion.spec_hash,
            trigger=trigger,
            logical_time=logical.astimezone(policy.zone).isoformat(timespec="seconds"),
            created_at=timestamp(now),
            accepted=_take_accepted(status, occasion.resource),
        )
    )
    status.run_now_token = _token(occasion.resource) or status.run_now_token
    if trigger != "RunNow":
        status.after = {name: success.run for name, success in upstream.items()}
    if trigger == "Schedule" and tick and status.schedule:
        if (first := moment(status.schedule.next_run)) < tick:
            text = f"The runs due from {timestamp(first)} on were missed; only that of {timestamp(tick)} starts"
            notices.append(Notice(f"missed/{int(tick.timestamp())}", "RunsMissed", text, now, is_warning=True))
        status.schedule.last_tick, status.schedule.next_run = timestamp(tick), timestamp(tick_after(policy, tick))
    return notices


def _due_tick(status: PipelineStatus, occasion: Occasion) -> tuple[datetime | None, list[Notice]]:
    policy, now = occasion.policy, occasion.now
    if not policy.schedule:
        status.schedule = None
        return None, []
    rule = f"{policy.schedule} {policy.time_zone}"
    if status.schedule is None or status.schedule.rule != rule:
        # A new pipeline's ticks count from its creation, even if the operator was down then.
        is_new = occasion.resource["metadata"]["generation"] == 1
        start = moment(occasion.resource["metadata"]["creationTimestamp"]) if is_new else now
        last = status.schedule.last_tick if status.schedule else None
        status.schedule = ScheduleStatus(rule=rule, next_run=timestamp(tick_after(policy, start)), last_tick=last)
    if (first := moment(status.schedule.next_run)) > now or policy.suspend:
        return None, []
    tick = latest_tick(policy, first, now)
    if policy.deadline_seconds and (now - tick).total_seconds() > policy.deadline_seconds:
        status.schedule.next_run = timestamp(tick_after(policy, tick))
        text = f"The run due at {timestamp(tick)} was skipped: it could not start within {policy.deadline_seconds} s"
        return None, [Notice(f"missed/{int(tick.timestamp())}", "RunsMissed", text, now, is_warning=True)]
    return tick, []


def waiting_for(status: PipelineStatus, upstream: Mapping[str, Success | None]) -> list[str]:
    return [name for name, success in upstream.items() if not success or status.after.get(name) == success.run]


def _trigger(status: PipelineStatus, occasion: Occasion, tick: datetime | None) -> Trigger | None:
    upstream_is_new = not waiting_for(status, occasion.upstream)
    if tick and upstream_is_new:
        return "Schedule"
    if not occasion.policy.schedule:
        if occasion.upstream and upstream_is_new:
            return "After"
        # An edit always lets the active run finish.
        is_edited = (
            (run := status.run) is None
            or run.spec_hash != occasion.spec_hash
            or (run.reason in ("Superseded", "Suspended") and run.phase == "Cancelled")
        )
        if is_edited and all(occasion.upstream.values()) and not status.active:
            return "Edit"
    return "RunNow" if is_asked_for(status, occasion.resource) else None


def _make_way(status: PipelineStatus, policy: RunPolicy) -> bool:
    """Whether the new run may start now."""
    if policy.concurrency == "Replace":
        for run in (run for run in status.active if run.phase != "Stopping"):
            run.stop("Replaced", "A later run replaced it")
    return len(status.active) < (MAX_ACTIVE_RUNS if policy.concurrency == "Allow" else 1)
