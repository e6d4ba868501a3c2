"""Which of an upstream's runs a tick needs, and whether they have succeeded."""

from collections.abc import Mapping
from dataclasses import dataclass

from envelope_operator.model.pipeline_status import PipelineStatus
from envelope_operator.model.status import moment
from envelope_operator.ticks.clock import Clock, in_utc, remembered
from envelope_operator.ticks.ledger import Ledger

# Each pipeline of `after`, or None if there is no such pipeline.
Upstreams = Mapping[str, PipelineStatus | None]


@dataclass(frozen=True)
class Hold:
    """What a tick waits for."""

    upstream: str
    time: str
    # The upstream has gone on without it, so that only an EnvelopeRun can supply it.
    is_passed_over: bool = False

    def __str__(self) -> str:
        return f"{self.upstream} to succeed for {self.time}"


@remembered
def window(own: Clock, tick: str, upstream: Clock) -> tuple[str, str]:
    """The upstream's ticks that a tick covers: those after the first time, through the second.

    They are the ones since its previous tick or, if there are none, the latest.
    """
    start, end = _reach(own, own.before(tick), upstream), upstream.last_by(_reach(own, tick, upstream))
    return min(start, upstream.before(end)), end


def _reach(own: Clock, tick: str, upstream: Clock) -> str:
    """Of two daily pipelines, the one that is due a little earlier waits for the other's tick of the same date."""
    if own.is_at_most_daily and upstream.is_at_most_daily:
        coming, latest = upstream.after(tick), upstream.last_by(tick)
        is_nearer = moment(coming) - moment(tick) < moment(tick) - moment(latest)
        if is_nearer and upstream.local(coming).date() == own.local(tick).date():
            return coming
    return tick


@remembered
def tick_served_by(own: Clock, time: str) -> str:
    """For the run of an upstream with no ticks: the tick of its date if there is just one, or else the nearest."""
    first, last = own.day_of(time)
    if own.is_at_most_daily and own.first_from(first) <= last:
        return own.first_from(first)
    latest, coming = own.last_by(time), own.after(time)
    return latest if moment(time) - moment(latest) < moment(coming) - moment(time) else coming


def hold_on(own: Clock, tick: str, upstreams: Upstreams, is_requested: bool = False) -> Hold | None:
    """None if it may run. A run that was asked for waits only for what an upstream's record knows to be lacking."""
    for name, status in upstreams.items():
        if status and status.schedule and (ledger := Ledger.of(status)):
            hold = _by_ticks(name, ledger, status.schedule.next_run, window(own, tick, ledger.clock), is_requested)
        elif is_requested or (status and any(_serves(own, tick, each.logical_time) for each in status.successes)):
            hold = None
        else:
            hold = Hold(name, tick, is_passed_over=status is not None)
        if hold:
            return hold
    return None


def _serves(own: Clock, tick: str, logical_time: str) -> bool:
    return tick_served_by(own, in_utc(logical_time)) == tick


def _by_ticks(name: str, ledger: Ledger, coming: str, covered: tuple[str, str], is_requested: bool) -> Hold | None:
    (start, end), ticks, latest = covered, ledger.ticks, ledger.last_success
    for gap in ticks.gaps:
        # A pipeline that does not use its logical time makes up for skipped ticks with its next success.
        if gap.last > start and gap.first <= end and not (gap.reason == "Skipped" and latest > gap.last):
            return Hold(name, max(gap.first, ledger.clock.after(start)), is_passed_over=True)
    if waiting := next((tick for tick in ticks.open if start < tick <= end), None):
        return Hold(name, waiting, is_passed_over=latest > waiting)
    if end >= coming:
        return Hold(name, max(coming, ledger.clock.after(start)))
    if end < (ticks.since or coming) and not (is_requested or ledger.has_succeeded(end)):
        return Hold(name, end, is_passed_over=True)
    return None


def slowest(upstreams: Upstreams) -> PipelineStatus | None:
    """The upstream whose ticks a pipeline with no schedule takes for its own."""
    timed = [(Clock.of(each.schedule.rule), each) for each in upstreams.values() if each and each.schedule]
    return max(timed, key=lambda pair: pair[0].slowness(), default=(None, None))[1]
