"""How far an EnvelopeRun has come, given its pipelines' statuses. Pure."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime

from envelope_engine.spec.model.run_requests import RunRequestSpec
from envelope_operator.model.pipeline_status import RunStatus
from envelope_operator.model.request_status import UNFINISHED, DateStatus, RequestStatus
from envelope_operator.model.status import MAX_MESSAGE, timestamp
from envelope_operator.request.planning import Member, needed
from envelope_operator.ticks.clock import in_utc
from envelope_operator.ticks.coverage import hold_on

MAX_DATE_MESSAGE = 200
# The pipelines of its dates, and their upstreams. One that does not exist is absent.
Members = Mapping[str, Member]


def follow(status: RequestStatus, spec: RunRequestSpec, members: Members, stop: str | None) -> None:
    """With `stop`, dates that have not started never do, and that is their message."""
    runs = {
        (name, in_utc(run.logical_time)): run
        for name, member in members.items()
        for run in member.status.runs
        if run.request_origin == status.origin
    }
    planned = defaultdict[str, dict[str, DateStatus]](dict)
    for date in status.dates:
        planned[date.pipeline][in_utc(date.logical_time)] = date
    times = {name: list(dates) for name, dates in planned.items()}
    for name, dates in planned.items():
        for time, date in dates.items():
            if run := runs.get((name, time)):
                _take(date, run)
            elif date.phase in UNFINISHED and stop:
                date.phase, date.message = "Cancelled", stop[:MAX_DATE_MESSAGE]
            elif date.phase in UNFINISHED and name in members:
                _await_upstreams(date, spec, members, planned, times)
            elif date.phase in UNFINISHED:
                date.phase, date.message = "Waiting", f"there is no pipeline '{name}'"


def _take(date: DateStatus, run: RunStatus) -> None:
    date.run, date.message = run.name, None
    match run.phase:
        case "Succeeded":
            date.phase = "Succeeded"
        case "Failed" | "Blocked" | "Invalid" | "Cancelled":
            date.phase, date.message = run.phase, run.message[:MAX_DATE_MESSAGE]
        case _:
            date.phase = "Running"


def _await_upstreams(
    date: DateStatus,
    spec: RunRequestSpec,
    members: Members,
    planned: Mapping[str, Mapping[str, DateStatus]],
    times: Mapping[str, list[str]],
) -> None:
    member, time = members[date.pipeline], in_utc(date.logical_time)
    upstreams = {name: members[name] for name in member.after if name in members}
    before = [
        planned[name][each]
        for name, upstream in upstreams.items()
        for each in needed(member.clock, time, upstream.clock, times.get(name, ()))
    ]
    date.phase, date.message = "Queued", None
    if failed := next((each for each in before if each.phase not in ("Succeeded", *UNFINISHED)), None):
        date.phase, date.message = "Skipped", f"{failed.pipeline} did not succeed for {failed.logical_time}"
    elif any(each.phase != "Succeeded" for each in before):
        date.phase = "Waiting"
    elif member.clock and not spec.ignores_upstream:
        statuses = {name: each.status for name, each in upstreams.items()}
        if hold := hold_on(member.clock, time, statuses, is_requested=True):
            date.phase, date.message = "Waiting", f"it waits for {hold}"


def conclude(status: RequestStatus, members: Members, generation: int, is_cancelled: bool, now: datetime) -> None:
    """One that has ended, or is Invalid, keeps its phase and its message."""
    counts = Counter(date.phase for date in status.dates)
    is_active = any(counts[phase] for phase in UNFINISHED)
    status.progress = f"{counts['Succeeded']}/{len(status.dates)}" if status.dates else None
    if status.finished_at or status.phase == "Invalid":
        pass
    elif is_active:
        status.phase, status.message = "Running", _doing(status, members)
    elif status.dates and counts["Succeeded"] == len(status.dates):
        status.phase, status.message = "Succeeded", f"All {len(status.dates):,} run(s) succeeded"
    elif bad := next((each for each in status.dates if each.phase in ("Failed", "Blocked", "Invalid")), None):
        first = f"the first was {bad.pipeline} for {bad.logical_time}: {bad.message or bad.phase}"
        status.phase, status.message = "Failed", f"Only {status.progress} run(s) succeeded; {first}"
    elif status.dates or is_cancelled:
        status.phase, status.message = "Cancelled", f"Cancelled, after {counts['Succeeded']:,} run(s) had succeeded"
    is_over = status.phase not in ("Pending", "Running") and not is_active
    status.finished_at = status.finished_at or (timestamp(now) if is_over else None)
    status.message, is_stalled = status.message[:MAX_MESSAGE], status.phase in ("Failed", "Invalid")
    holds = {
        "Ready": is_over and not is_stalled,
        "Reconciling": not (is_over or is_stalled),
        "Stalled": is_stalled,
        "Succeeded": status.phase == "Succeeded",
        "Finished": is_over,
    }
    status.set_conditions(
        generation, [(kind, value, status.phase, status.message) for kind, value in holds.items()], now
    )


def _doing(status: RequestStatus, members: Members) -> str:
    if running := [f"{each.pipeline} for {each.logical_time}" for each in status.dates if each.phase == "Running"]:
        return f"Running {', '.join(running[:5])}"
    waiting = [each for each in status.dates if each.phase in UNFINISHED]
    date = next((each for each in waiting if each.phase == "Queued"), waiting[0])
    phase = members[date.pipeline].status.phase if date.pipeline in members else None
    why = f"the pipeline is {phase}" if phase in ("Suspended", "Invalid") else date.message or "it waits for its turn"
    return f"Next is {date.pipeline} for {date.logical_time}: {why}"
