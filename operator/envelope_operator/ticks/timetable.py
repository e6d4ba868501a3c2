"""Moves a pipeline's record of ticks on to the present, and says which tick is next to run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, time
from zoneinfo import ZoneInfo

from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_operator.model.pipeline_status import (
    GapReason,
    PipelineStatus,
    RunStatus,
    ScheduleStatus,
    Span,
    Success,
    Ticks,
)
from envelope_operator.model.status import timestamp
from envelope_operator.ticks.clock import Clock, in_utc, later
from envelope_operator.ticks.coverage import Hold, Upstreams, hold_on, slowest
from envelope_operator.ticks.ledger import Ledger

MAX_OPEN, MAX_SUCCESSES = 100, 50


@dataclass
class Timetable:
    status: PipelineStatus
    policy: RunPolicy
    uses_logical_time: bool
    upstreams: Upstreams
    now: str
    # From when its ticks count, if it has had no schedule so far.
    start: str
    # The gaps that this pass has made.
    given_up: list[Span] = field(default_factory=list)

    @property
    def catches_up(self) -> bool:
        by_default = self.uses_logical_time or not self.policy.schedule
        return by_default if self.policy.catch_up is None else self.policy.catch_up

    def advance(self) -> None:
        leader = None if self.policy.schedule else slowest(self.upstreams)
        # An upstream that is absent, or not yet looked at, may be the one that sets the pace.
        if not (self.policy.schedule or all(each and each.origin for each in self.upstreams.values())):
            return
        if self.policy.schedule:
            self._take_clock(Clock(self.policy.schedule, self.policy.time_zone), None)
        else:
            self._take_clock(Clock.of(leader.schedule.rule) if leader and leader.schedule else None, leader)
        if (ledger := Ledger.of(self.status)) and (schedule := self.status.schedule) and not self.policy.suspend:
            end = later(leader.schedule.next_run, -1) if leader and leader.schedule else self.now
            if leader and leader.ticks and leader.ticks.since and not (ledger.ticks.since or schedule.last_tick):
                schedule.next_run = leader.ticks.since  # It was there before its leader's first tick.
            skipped = self._skipped_by(leader)
            for gap in (gap for gap in skipped if gap.first <= schedule.next_run <= gap.last):
                self._give_up(ledger, schedule.next_run, gap.last, "Skipped")
                schedule.next_run = ledger.clock.after(gap.last)
            self._open_through(ledger, schedule, end)
            for tick in (t for t in self._idle(ledger) if any(gap.first <= t <= gap.last for gap in skipped)):
                self._give_up(ledger, tick, tick, "Skipped")

    def _skipped_by(self, leader: PipelineStatus | None) -> list[Span]:
        """Unless it uses its logical time, it would do the same work for each of them."""
        if not (leader and leader.ticks) or self.uses_logical_time or self.policy.catch_up:
            return []
        return [gap for gap in leader.ticks.gaps if gap.reason == "Skipped"]

    def ready(self) -> Iterator[str]:
        """The open ticks that may run now, in order. Without catching up, the latest takes the others' place."""
        if (ledger := Ledger.of(self.status)) is None:
            return
        ready = (tick for tick in self._idle(ledger) if not hold_on(ledger.clock, tick, self.upstreams))
        if self.catches_up:
            yield from ready
            return
        ticks = list(ready)
        for tick in ticks[:-1]:
            self._give_up(ledger, tick, tick, self._when_overtaken)
        yield from ticks[-1:]

    def note_holds(self) -> Hold | None:
        """Shows the ticks whose input is a gap, and gives what the first waiting tick waits for."""
        if not ((ledger := Ledger.of(self.status)) and self.status.schedule):
            return None
        holds = {tick: hold for tick in self._idle(ledger) if (hold := hold_on(ledger.clock, tick, self.upstreams))}
        # An upstream with no ticks may yet run for the latest.
        latest, timed = holds and ledger.clock.before(self.status.schedule.next_run), slowest(self.upstreams)
        ledger.ticks.held = [t for t, hold in holds.items() if hold.is_passed_over and (timed or t != latest)]
        return next(iter(holds.values()), None)

    @property
    def _when_overtaken(self) -> GapReason:
        return "Missed" if self.uses_logical_time else "Skipped"

    def _idle(self, ledger: Ledger) -> list[str]:
        running = {each for run in self.status.active for each in (run.tick, in_utc(run.logical_time))}
        return [tick for tick in ledger.ticks.open if tick not in running]

    def _give_up(self, ledger: Ledger, first: str, last: str, reason: GapReason) -> None:
        self.given_up += ledger.give_up(first, last, reason)

    def _open_through(self, ledger: Ledger, schedule: ScheduleStatus, end: str) -> None:
        clock = ledger.clock

        def pass_over(through: str, reason: GapReason) -> None:
            if (first := clock.first_from(schedule.next_run)) <= through:
                self._give_up(ledger, first, clock.last_by(through), reason)
                schedule.next_run = clock.after(through)

        if self.policy.deadline_seconds:
            too_old = later(self.now, -self.policy.deadline_seconds - 1)
            for tick in (tick for tick in self._idle(ledger) if tick <= too_old):
                self._give_up(ledger, tick, tick, "Missed")
            pass_over(too_old, "Missed")
        if schedule.next_run > end:
            return
        if not self.catches_up:
            pass_over(later(clock.last_by(end), -1), self._when_overtaken)
        schedule.next_run = clock.first_from(schedule.next_run)
        while schedule.next_run <= end and self._make_room(ledger):
            ledger.open(schedule.next_run)
            schedule.next_run = clock.after(schedule.next_run)

    def _make_room(self, ledger: Ledger) -> bool:
        """A backlog waits outside the record, unless ticks that may never run would keep it there."""
        for tick in self._idle(ledger) if len(ledger.ticks.open) >= MAX_OPEN else ():
            if (hold := hold_on(ledger.clock, tick, self.upstreams)) is None:
                return False
            if hold.is_passed_over:
                self._give_up(ledger, tick, tick, "NoInput")
                break
        return len(ledger.ticks.open) < MAX_OPEN

    def _take_clock(self, clock: Clock | None, leader: PipelineStatus | None) -> None:
        status, old = self.status, Ledger.of(self.status)
        if (clock and clock.rule) == (status.schedule and status.schedule.rule):
            return
        start = later(self.start, 1)
        if old and status.schedule:
            start = self._leave(old, status.schedule, clock)
        if clock is None:
            status.schedule = None
            return
        last = status.schedule.last_tick if status.schedule else None
        status.schedule = ScheduleStatus(rule=clock.rule, next_run=clock.first_from(start), last_tick=last)
        status.ticks = status.ticks or Ticks()
        if leader and not old:
            self._join(leader, status.schedule, clock)

    def _leave(self, old: Ledger, schedule: ScheduleStatus, new: Clock | None) -> str:
        """Settles what the old schedule still owed, and gives the time from which the new one counts."""
        self._open_through(old, schedule, self.now)
        if schedule.next_run <= self.now:
            self._give_up(old, schedule.next_run, old.clock.last_by(self.now), "Missed")
            schedule.next_run = old.clock.after(self.now)
        for tick in self._idle(old) if new is None else ():
            self._give_up(old, tick, tick, "Missed")
        # A daily run that moves to another hour neither loses its date nor has it twice.
        if new and _both_daily(old.clock, new) and old.ticks.since:
            return timestamp(datetime.combine(old.clock.local(schedule.next_run).date(), time(), ZoneInfo(new.zone)))
        return later(self.now, 1)

    def _join(self, leader: PipelineStatus, schedule: ScheduleStatus, clock: Clock) -> None:
        """It starts with the leader's latest tick, or with the first since it was made, unless it has run for that."""
        assert leader.schedule
        if not (leader.ticks and leader.ticks.since):
            schedule.next_run = leader.schedule.next_run
            return
        first = max(leader.ticks.since, min(schedule.next_run, clock.before(leader.schedule.next_run)))
        done = [in_utc(run.logical_time) for run in self.status.runs if run.trigger == "After"]
        if (success := leader.last_success) and success.run in self.status.after.values():
            done.append(in_utc(success.logical_time))
        schedule.next_run = max(first, clock.after(max(done))) if done else first
        schedule.last_tick = clock.before(schedule.next_run)


def _both_daily(one: Clock, other: Clock) -> bool:
    return all(each.is_at_most_daily and each.schedule.split()[2:] == ["*"] * 3 for each in (one, other))


def settle(status: PipelineStatus, run: RunStatus) -> None:
    """Puts a run that has ended into the record."""
    ledger = Ledger.of(status)
    if run.phase == "Succeeded" and run.finished_at:
        status.last_success = Success(run=run.name, logical_time=run.logical_time, time=run.finished_at)
        if ledger and run.tick:
            ledger.succeed(run.tick)
        elif not (ledger and run.request):
            success = status.last_success.model_copy(update={"is_requested": bool(run.request) or None})
            status.successes = [*status.successes, success][-MAX_SUCCESSES:]
    elif ledger and run.tick in ledger.ticks.open and run.tick:
        ledger.give_up(run.tick, run.tick, "Cancelled" if run.phase == "Cancelled" else "Failed")
    elif ledger and run.tick and run.request and run.phase != "Cancelled" and ledger.gap_at(run.tick):
        ledger.give_up(run.tick, run.tick, "FailedAgain")
