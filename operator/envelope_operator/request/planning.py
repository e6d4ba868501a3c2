"""The runs that an EnvelopeRun asks for, and which of them wait for which. Pure."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.model.run_requests import DATE_LENGTH, RunRequestSpec
from envelope_operator.admission.rules import Admitted
from envelope_operator.model.pipeline_status import PipelineStatus
from envelope_operator.model.request_status import DateStatus
from envelope_operator.model.status import moment, timestamp
from envelope_operator.ticks.clock import Clock
from envelope_operator.ticks.coverage import tick_served_by, window

# So that its status stays far below what the API server stores.
MAX_RUNS = 2500


@dataclass(frozen=True)
class Member:
    """A pipeline as an EnvelopeRun sees it."""

    status: PipelineStatus
    after: Sequence[str]
    # None while it is invalid.
    admitted: Admitted | None

    @property
    def clock(self) -> Clock | None:
        return Clock.of(self.status.schedule.rule) if self.status.schedule else None


def reached(spec: RunRequestSpec, after: Mapping[str, Sequence[str]]) -> list[str]:
    """The pipeline and, if asked, all that lie downstream, each after its upstreams."""
    names = {spec.pipeline_ref.name}
    while spec.downstream and (more := {name for name, ups in after.items() if names.intersection(ups)} - names):
        names |= more
    try:
        order = TopologicalSorter({name: sorted(names.intersection(after.get(name, ()))) for name in sorted(names)})
        return list(order.static_order())
    except CycleError:
        raise ConfigError("downstream: the pipelines form a cycle") from None


def plan(spec: RunRequestSpec, members: Mapping[str, Member], now: str) -> list[DateStatus]:
    """`members` are those that it reaches, in that order, and all valid."""
    check(spec, members)
    times, dates = dict[str, list[str]](), list[DateStatus]()
    for name, member in members.items():
        assert member.admitted
        if times:
            times[name] = _downstream_times(member, members, times, now)
        else:
            times[name] = list(islice(_asked_times(spec, member, now), MAX_RUNS + 1))
        local = (moment(each).astimezone(member.admitted.spec.zone).isoformat() for each in times[name])
        dates += [DateStatus(pipeline=name, logical_time=each) for each in local]
        if len(dates) > MAX_RUNS:
            raise ConfigError(f"it asks for more than {MAX_RUNS:,} runs; split the range")
    return dates


def check(spec: RunRequestSpec, members: Mapping[str, Member]) -> None:
    """It is made again as the pipelines are edited."""
    admitted = {name: member.admitted for name, member in members.items() if member.admitted}
    for name, pipeline in admitted.items():
        if pipeline.is_stream:
            raise ConfigError(f"pipelineRef: '{name}' is a stream, which has no dates")
        if closed := [key for key in spec.parameters if pipeline.parameters.get(key) is False]:
            why = "it may decide the pods, the code or a connection, which only the pipeline's author may set"
            raise ConfigError(f"parameters.{closed[0]}: in '{name}' {why}")
    if len(admitted) < len(members):
        return
    declared = {key for pipeline in admitted.values() for key in pipeline.parameters}
    for key in (key for key in spec.parameters if key not in declared):
        raise ConfigError(f"parameters.{key}: the pipeline's `parameters` has no such name{suggest(key, declared)}")
    for accepted in spec.accept:
        if not any(pipeline.may_have_check(accepted) for pipeline in admitted.values()):
            known = [each for pipeline in admitted.values() for each in pipeline.check_ids or ()]
            raise ConfigError(f"accept: there is no check '{accepted}'{suggest(accepted, known)}")


def _asked_times(spec: RunRequestSpec, member: Member, now: str) -> Iterator[str]:
    assert member.admitted
    zone, clock, key = member.admitted.spec.zone, member.clock, "date" if spec.date else "from"
    first, last = spec.bounds(zone)
    if clock is None:
        if spec.date and len(spec.date) > DATE_LENGTH:
            yield timestamp(first)
            return
        days = (first.date() + timedelta(n) for n in range((last.date() - first.date()).days + 1))
        yield from (timestamp(datetime.combine(day, time(), zone)) for day in days)
        return
    tick, end = clock.first_from(timestamp(first)), min(timestamp(last), now)
    if tick > timestamp(last):
        nearest = " and ".join(clock.local(each).isoformat() for each in (clock.before(tick), tick))
        raise ConfigError(f"{key}: the schedule has no tick then; the nearest are {nearest}")
    if tick > now:
        raise ConfigError(f"{key}: the tick of {clock.local(tick).isoformat()} has yet to come")
    while tick <= end:
        yield tick
        tick = clock.after(tick)


def _downstream_times(
    member: Member, members: Mapping[str, Member], times: Mapping[str, list[str]], now: str
) -> list[str]:
    found, clock = set[str](), member.clock
    for name in (name for name in member.after if times.get(name)):
        theirs, upstream = times[name], members[name].clock
        if clock is None:
            found.update(theirs)
        elif upstream is None:
            found.update(tick_served_by(clock, each) for each in theirs)
        else:
            tick = clock.before(theirs[0])
            while tick <= now and window(clock, tick, upstream)[0] < theirs[-1] and len(found) <= MAX_RUNS:
                found.update([tick] * bool(needed(clock, tick, upstream, theirs)))
                tick = clock.after(tick)
    return sorted(each for each in found if clock is None or each <= now)


def needed(own: Clock | None, tick: str, upstream: Clock | None, theirs: Sequence[str]) -> Sequence[str]:
    """Those of an upstream's times, which are in order, that a run waits for."""
    if own is None:
        return theirs[bisect_left(theirs, tick) : bisect_right(theirs, tick)]
    if upstream is None:
        near = theirs[bisect_left(theirs, own.before(tick)) : bisect_right(theirs, own.after(tick))]
        return [each for each in near if tick_served_by(own, each) == tick]
    start, end = window(own, tick, upstream)
    return theirs[bisect_right(theirs, start) : bisect_right(theirs, end)]
