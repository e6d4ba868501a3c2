"""What keeps a pipeline from running as it should, and since when. Pure."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_engine.spec.options.values import seconds_of
from envelope_operator.model.notices import Notice
from envelope_operator.model.pipeline_status import PipelineStatus, RunStatus, Trouble, TroubleKind
from envelope_operator.model.status import moment, timestamp
from envelope_operator.pipeline.diagnosis import NO_APPLICATION_KIND
from envelope_operator.ticks.clock import later
from envelope_operator.ticks.coverage import Hold
from envelope_operator.ticks.ledger import GIVEN_UP, Ledger

ENDED_KEPT, MAX_MESSAGE = 10, 1500
# Manifests that are applied together arrive one after another.
GRACE = timedelta(seconds=10)


def due_by(status: PipelineStatus, policy: RunPolicy) -> tuple[str, str] | None:
    """The earliest logical time after the latest success, and when that is overdue."""
    run, limit = status.own_run, policy.overdue_after and seconds_of(policy.overdue_after)
    if policy.suspend or (run and run.is_stream):
        return None
    if (ledger := Ledger.of(status)) and status.schedule:
        done = max([ledger.last_success, *(gap.last for gap in ledger.ticks.gaps if gap.reason == "Cancelled")])
        later_ticks = (*ledger.ticks.open, *(gap.first for gap in ledger.ticks.gaps), status.schedule.next_run)
        tick = min((each for each in later_ticks if each > done), default=status.schedule.next_run)
        return tick, later(tick, limit) if limit else ledger.clock.after(tick)
    if limit and run and run.phase not in ("Succeeded", "Cancelled"):
        return run.logical_time, later(run.created_at, limit)
    return None


def found_in(
    status: PipelineStatus, policy: RunPolicy, problem: str | None, absent: Sequence[str], hold: Hold | None, now: str
) -> dict[TroubleKind, str]:
    found: dict[TroubleKind, str] = {"Invalid": problem} if problem else {}
    lacking = [run.message for run in status.active if _lacks_something(run)]
    if absent and not policy.suspend:
        found["Missing"] = f"after: there is no pipeline {', '.join(map(repr, absent))} in this namespace"
    elif lacking:
        found["Missing"] = lacking[0]
    elif (known := _lasting(status, "Missing")) and _may_still_be_missing(status, known):
        found["Missing"] = known.message
    if status.ticks and status.ticks.recovers_at:
        gaps = [f"{gap} ({gap.reason})" for gap in status.ticks.gaps if gap.reason in GIVEN_UP]
        found["Missed"] = f"These ticks did not run: {', '.join(gaps[-5:])}. An EnvelopeRun can run them."
    # People who have heard why it does not run need not hear that it is late.
    if (due := due_by(status, policy)) and due[1] <= now and (not found or _lasting(status, "Overdue")):
        active = [f"the run {run.name} is {run.phase}" for run in status.active]
        why = next(iter(active), f"it waits for {hold}" if hold else "no run is active")
        found["Overdue"] = f"The run for {due[0]} had not succeeded by {due[1]}: {why}"
    return found


def _lacks_something(run: RunStatus) -> bool:
    """A Spark operator that has not taken a run up may only be busy."""
    return run.reason == "MissingReference" or run.message == NO_APPLICATION_KIND.message


def _may_still_be_missing(status: PipelineStatus, known: Trouble) -> bool:
    """The run that waited has timed out or been replaced. Only a driver that starts shows that the thing has come."""
    run = status.run
    has_started = run is not None and ((run.started_at or "") >= known.since or run.phase == "Succeeded")
    return not (has_started or known.message.startswith("after:"))


def _lasting(status: PipelineStatus, kind: TroubleKind) -> Trouble | None:
    return next((each for each in status.troubles if each.kind == kind and not each.ended_at), None)


def update(status: PipelineStatus, found: dict[TroubleKind, str], now: datetime) -> list[Notice]:
    notices, lasting = [], {each.kind: each for each in status.troubles if not each.ended_at}
    for kind, trouble in lasting.items():
        if kind not in found and trouble.number is None:
            status.troubles.remove(trouble)
        elif kind not in found:
            status.news += 1
            trouble.ended_at, trouble.end_number = timestamp(now), status.news
    for kind, message in found.items():
        if (trouble := lasting.get(kind) or Trouble(kind=kind, since=timestamp(now))) not in status.troubles:
            status.troubles.append(trouble)
        trouble.message = message[:MAX_MESSAGE]
        if trouble.number is None and news_at(trouble) <= now:
            trouble.number = status.news = status.news + 1
            if kind in ("Missing", "Overdue"):  # The others have Events of their own.
                notices.append(Notice(f"trouble/{trouble.number}", kind, message, now, is_warning=True))
    forgotten = [each for each in status.troubles if each.ended_at][:-ENDED_KEPT]
    status.troubles = [each for each in status.troubles if each not in forgotten]
    return notices


def news_at(trouble: Trouble) -> datetime:
    may_be_on_its_way = trouble.kind == "Missing" or trouble.message.startswith("configFrom.")
    return moment(trouble.since) + GRACE * may_be_on_its_way
