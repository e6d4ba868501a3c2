"""The bounded record of what became of each tick."""

from bisect import insort
from dataclasses import dataclass

from envelope_operator.model.pipeline_status import GapReason, PipelineStatus, Span, Ticks
from envelope_operator.ticks.clock import Clock, later

MAX_SPANS = 100
# Gaps that no run has told anyone of.
GIVEN_UP = ("Skipped", "Missed", "NoInput")


@dataclass
class Ledger:
    ticks: Ticks
    clock: Clock

    @classmethod
    def of(cls, status: PipelineStatus) -> "Ledger | None":
        return cls(status.ticks, Clock.of(status.schedule.rule)) if status.ticks and status.schedule else None

    def has_succeeded(self, tick: str) -> bool:
        return any(span.first <= tick <= span.last for span in reversed(self.ticks.succeeded))

    def gap_at(self, tick: str) -> Span | None:
        return next((span for span in self.ticks.gaps if span.first <= tick <= span.last), None)

    @property
    def last_success(self) -> str:
        return self.ticks.succeeded[-1].last if self.ticks.succeeded else ""

    def open(self, tick: str) -> None:
        self._reach_back_to(tick)
        if tick not in self.ticks.open and not self.has_succeeded(tick):
            self._clear_gaps(tick, tick)
            insort(self.ticks.open, tick)

    def succeed(self, tick: str) -> None:
        ticks, clock = self.ticks, self.clock
        ticks.open = [each for each in ticks.open if each != tick]
        # It also stands for what an earlier schedule had in its place.
        self._clear_gaps(*(clock.day_of(tick) if clock.is_at_most_daily else (later(clock.before(tick), 1), tick)))
        ticks.succeeded = self._joined([*ticks.succeeded, _span(tick, tick, None)])[-MAX_SPANS:]
        if ticks.recovers_at and (tick >= ticks.recovers_at or not any(gap.reason in GIVEN_UP for gap in ticks.gaps)):
            ticks.recovers_at = None

    def give_up(self, first: str, last: str, reason: GapReason) -> list[Span]:
        """Gives the new gaps. Ticks among them that have succeeded stay so."""
        ticks, new = self.ticks, [_span(first, last, reason)]
        self._reach_back_to(first)
        ticks.open = [each for each in ticks.open if not first <= each <= last]
        for done in ticks.succeeded:
            new = self._without(new, done.first, done.last) if done.last >= first else new
        self._clear_gaps(first, last)
        gaps = self._joined([*ticks.gaps, *new])
        if (surplus := len(gaps) - MAX_SPANS) > 0:
            gaps[: surplus + 1] = [_span(gaps[0].first, gaps[surplus].last, "Several")]
        ticks.gaps = gaps
        if new and reason in GIVEN_UP:
            ticks.recovers_at = max(ticks.recovers_at or "", self.clock.after(max(last, self.last_success)))
        return new

    def _reach_back_to(self, tick: str) -> None:
        self.ticks.since = min(tick, self.ticks.since or tick)

    def _clear_gaps(self, first: str, last: str) -> None:
        self.ticks.gaps = self._without(self.ticks.gaps, first, last)

    def _without(self, spans: list[Span], first: str, last: str) -> list[Span]:
        kept = []
        for span in spans:
            if span.last < first or span.first > last:
                kept.append(span)
                continue
            if span.first < first:
                kept.append(_span(span.first, max(span.first, self.clock.before(first)), span.reason))
            if span.last > last:
                kept.append(_span(min(span.last, self.clock.after(last)), span.last, span.reason))
        return kept

    def _joined(self, spans: list[Span]) -> list[Span]:
        joined: list[Span] = []
        for span in sorted(spans, key=lambda span: span.first):
            if joined and joined[-1].reason == span.reason and self._touch(joined[-1], span):
                joined[-1] = _span(joined[-1].first, max(joined[-1].last, span.last), span.reason)
            else:
                joined.append(span)
        return joined

    def _touch(self, earlier: Span, span: Span) -> bool:
        """After a change of schedule, the old one's ticks may lie between two of the new one."""
        if self.clock.after(earlier.last) < span.first:
            return False
        others = (each.first for each in (*self.ticks.gaps, *self.ticks.succeeded))
        return not any(earlier.last < tick < span.first for tick in (*self.ticks.open, *others))


def _span(first: str, last: str, reason: GapReason | None) -> Span:
    return Span.model_validate({"from": first, "to": last, "reason": reason})
