"""The parameters that every run has: `${logical_date}` and its like, also shifted as in `${logical_date-1d}`."""

import calendar
import re
from datetime import UTC, datetime, timedelta, tzinfo

from envelope_engine.core.errors import ConfigError

SHIFTED = re.compile(r"(logical_(?:date|time|year|month|day)) *([+-].*)")
SHIFT = re.compile(r"([+-]) *([0-9]{1,6}) *([A-Za-z]+) *")
MINUTES, DAYS, MONTHS = {"min": 1, "h": 60}, {"d": 1, "w": 7}, {"m": 1, "mo": 1, "y": 12}


def logical_parameters(moment: datetime) -> dict[str, str]:
    day = moment.date().isoformat()
    parts = dict(zip(("logical_year", "logical_month", "logical_day"), day.split("-"), strict=True))
    return {"logical_date": day, "logical_time": moment.isoformat(timespec="seconds")} | parts


def shifted_parameter(name: str, moment: datetime, zone: tzinfo) -> str | None:
    """None for any other name. Hours are elapsed time. Days and months keep the time on the clock."""
    if not (found := SHIFTED.fullmatch(name)):
        return None
    shifts = SHIFT.findall(found[2])
    is_unclear = found[1] == "logical_time" and any(unit == "m" for *_, unit in shifts)
    if SHIFT.sub("", found[2]) or is_unclear or any(unit.lower() not in MINUTES | DAYS | MONTHS for *_, unit in shifts):
        raise ConfigError(f"${{{name}}}: expected a shift such as -1d, in one of min, h, d, w, mo and y")
    # A time that comes with an offset alone knows nothing of daylight saving.
    if moment.astimezone(zone).utcoffset() == moment.utcoffset():
        moment = moment.astimezone(zone)
    try:
        for sign, number, unit in shifts:
            moment = _shifted(moment, int(sign + number), unit.lower())
    except (OverflowError, ValueError):
        raise ConfigError(f"${{{name}}} lies outside the years 1 to 9999") from None
    return logical_parameters(moment)[found[1]]


def _shifted(moment: datetime, number: int, unit: str) -> datetime:
    if unit in MINUTES:
        return (moment.astimezone(UTC) + timedelta(minutes=number * MINUTES[unit])).astimezone(moment.tzinfo)
    if unit in DAYS:
        moved = moment + timedelta(days=number * DAYS[unit])
    else:
        year, month = divmod(moment.year * 12 + moment.month - 1 + number * MONTHS[unit], 12)
        moved = moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))
    # A time that the clock skips becomes the one after the gap.
    return moved.astimezone(UTC).astimezone(moment.tzinfo)
