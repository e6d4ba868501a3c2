"""A schedule's ticks. Times are text in UTC, as a status holds them, and so compare as they sort."""

from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim

from envelope_operator.model.status import moment, timestamp

remembered = lru_cache(maxsize=20_000)


@remembered
def in_utc(text: str) -> str:
    return timestamp(moment(text))


def later(text: str, seconds: float) -> str:
    return timestamp(moment(text) + timedelta(seconds=seconds))


class Clock(NamedTuple):
    schedule: str
    zone: str

    @classmethod
    def of(cls, rule: str) -> Self:
        return cls(*rule.rsplit(" ", 1))

    @property
    def rule(self) -> str:
        return f"{self.schedule} {self.zone}"

    @property
    def is_at_most_daily(self) -> bool:
        return all(field.isdecimal() for field in self.schedule.split()[:2])

    def local(self, tick: str) -> datetime:
        return moment(tick).astimezone(ZoneInfo(self.zone))

    def day_of(self, tick: str) -> tuple[str, str]:
        """The first and the last second of its date."""
        start = datetime.combine(self.local(tick).date(), time(), ZoneInfo(self.zone))
        return timestamp(start), later(timestamp(start + timedelta(1)), -1)

    @remembered
    def after(self, start: str) -> str:
        # In an hour that comes twice, cronsim may answer with the first.
        return next(tick for tick in map(timestamp, CronSim(self.schedule, self.local(start))) if tick > start)

    def first_from(self, start: str) -> str:
        return self.after(later(start, -1))

    @remembered
    def last_by(self, end: str) -> str:
        """It looks back ever further, so that a rare tick costs little."""
        reach = 60
        while (tick := self.after(later(end, -reach))) > end:
            reach *= 4
        while (following := self.after(tick)) <= end:
            tick = following
        return tick

    @remembered
    def before(self, tick: str) -> str:
        return self.last_by(later(tick, -1))

    @remembered
    def slowness(self) -> tuple[timedelta, time]:
        """Orders clocks by how rarely they tick, and then by how late in the day."""
        ticks = [self.after("2024-01-01T00:00:00Z")]
        while len(ticks) < 50:
            ticks.append(self.after(ticks[-1]))
        minutes = (moment(ticks[-1]) - moment(ticks[0])) // timedelta(minutes=len(ticks) - 1)
        # Whole hours, so that daylight saving does not tell two daily clocks apart.
        return timedelta(minutes=minutes if minutes < 600 else round(minutes / 60) * 60), moment(ticks[0]).time()
