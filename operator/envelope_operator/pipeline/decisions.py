"""What a pipeline's phase and conditions are, and which of its runs are kept. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_operator.model.pipeline_status import HOLDS_A_SLOT, Phase, PipelineStatus, RunStatus
from envelope_operator.model.resources import Object
from envelope_operator.model.status import MAX_MESSAGE

# However long their alerts wait, so that the status stays small.
MAX_KEPT_RUNS = 150


@dataclass(frozen=True)
class Situation:
    """What the status alone does not tell."""

    generation: int
    policy: RunPolicy
    # What is wrong with the specification, or else its hash. Both are None while it is being validated.
    problem: str | None
    spec_hash: str | None
    # What its next run waits for, such as "a to succeed".
    waiting_for: str = ""


def conclude(status: PipelineStatus, situation: Situation, now: datetime) -> None:
    policy, run = situation.policy, status.run
    phase, reason, message = _state(status, situation)
    status.phase, status.message = phase, message[:MAX_MESSAGE]
    # What stands by is ready as a CronJob is, whatever its runs do. An edit that mends it starts no run to wait for.
    stands_by = bool(policy.schedule or phase in ("Waiting", "Suspended")) and situation.spec_hash is not None
    is_stalled = phase == "Invalid" or (phase in ("Failed", "Blocked") and not stands_by)
    is_streaming = phase == "Running" and status.stream is not None and bool(run and run.is_stream)
    is_ready = not is_stalled and (stands_by or is_streaming or phase == "Succeeded")
    troubles = {each.kind: each.message for each in status.troubles if not each.ended_at}
    # After a failure it stays ready though overdue, or the edit that mends it could not be rolled out.
    is_held_up = status.active or troubles.get("Missing", "").startswith("after:")
    if is_held_up and (stuck := troubles.get("Missing") or troubles.get("Overdue")):
        is_ready, message = False, stuck
        status.message = status.message if status.active or is_stalled else stuck
    holds = {"Ready": is_ready, "Reconciling": not (is_ready or is_stalled), "Stalled": is_stalled}
    holds["Succeeded"] = bool(run and run.phase == "Succeeded" and phase in ("Succeeded", "Suspended"))
    wanted = [(kind, value, reason, message) for kind, value in holds.items()]
    if status.checks and not situation.problem:
        failed = [check.id for check in status.checks if check.status == "Failure"]
        unjudged = [check.id for check in status.checks if check.status == "NotJudged"]
        passed = f"None failed. Not judged: {', '.join(unjudged)}" if unjudged else "All checks passed"
        summary = f"Failed: {', '.join(failed)}" if failed else passed
        wanted.append(("ChecksPassed", not failed, "CheckFailed" if failed else "AllPassed", summary))
    if status.ticks:
        gaps = sorted([*(f"{g} ({g.reason})" for g in status.ticks.gaps), *(f"{t} (Held)" for t in status.ticks.held)])
        status.gaps, late = ", ".join([*["..."] * (len(gaps) > 3), *gaps[-3:]]) or None, troubles.get("Overdue")
        wanted.append(("Complete", not gaps, "HasGaps" if gaps else "NoGaps", status.gaps or "No tick is a gap"))
        wanted.append(("OnTime", not late, "Overdue" if late else "NotOverdue", late or "No run is overdue"))
    status.set_conditions(situation.generation, wanted, now)


def _state(status: PipelineStatus, situation: Situation) -> tuple[Phase, str, str]:
    if situation.problem:
        return "Invalid", "InvalidSpec", situation.problem
    if situation.spec_hash is None:
        return "Pending", "Validating", "Validating the pipeline"
    active = [run for run in status.active if not situation.policy.suspend or run.phase in HOLDS_A_SLOT]
    if active:
        return active[-1].phase, active[-1].reason, active[-1].message
    if situation.policy.suspend:
        return "Suspended", "Suspended", "No run starts while the pipeline is suspended"
    if (run := status.run) and run.spec_hash == situation.spec_hash and run.phase != "Cancelled":
        also = f". Waiting for {situation.waiting_for}" if situation.waiting_for and status.schedule else ""
        return run.phase, run.reason, run.message + also
    if situation.waiting_for:
        return "Waiting", "WaitingForOthers", f"Waiting for {situation.waiting_for}"
    if status.schedule:
        phase: Phase = "Scheduled" if situation.policy.schedule else "Waiting"
        return phase, phase, f"The next run is due at {status.schedule.next_run}"
    return "Waiting", "Idle", "No run is due"


def expired_runs(status: PipelineStatus, policy: RunPolicy, alerted_through: int) -> list[RunStatus]:
    """The latest run stays, as do the latest of the pipeline's own and any that a target has yet to look at."""
    room = {True: policy.keep_successful, False: policy.keep_failed}
    expired = []
    for age, run in enumerate(reversed(status.runs)):
        if run.finish_number:
            room[run.phase == "Succeeded"] -= 1
            is_awaited = run.finish_number > alerted_through and age < MAX_KEPT_RUNS
            if (
                room[run.phase == "Succeeded"] < 0
                and run is not status.run
                and run is not status.own_run
                and not is_awaited
            ):
                expired.append(run)
    return expired


def runs_seen(binding: Object) -> int:
    """By the slowest of a target's channels."""
    return int(min(place["runsSeen"] for place in (binding, *binding.get("backlogs", []))))


def queue_of(pipelines: Sequence[Object]) -> tuple[int, list[tuple[str, str, str]]]:
    """How many of a namespace's runs hold a slot, and those that wait for one: their time, name and pipeline."""
    busy, queue = 0, []
    for pipeline in pipelines:
        status = pipeline["status"]
        for run in filter(None, [*status.get("earlierRuns", []), status.get("run")]):
            busy += run["phase"] in HOLDS_A_SLOT and not run.get("isStream")
            if run["phase"] == "Queued" and status.get("phase") != "Invalid" and not pipeline["spec"].get("suspend"):
                queue.append((run["createdAt"], run["name"], pipeline["metadata"]["name"]))
    return busy, sorted(queue)


def cycle_through(name: str, after_of: Callable[[str], Sequence[str]]) -> list[str] | None:
    paths: Mapping[str, list[str]] = {name: [name]}
    seen = set[str]()
    while paths:
        paths = {other: [*path, other] for last, path in paths.items() for other in after_of(last) if other not in seen}
        if name in paths:
            return paths[name]
        seen.update(paths)
    return None
