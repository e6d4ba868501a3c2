"""Trend checks: this run's metric against those of earlier reference dates."""

from collections.abc import Mapping
from datetime import date, timedelta
from itertools import islice
from statistics import fmean

from envelope_engine.quality.checks import show
from envelope_engine.quality.history import History, StoredMetric
from envelope_engine.quality.measurement import Measurement
from envelope_engine.spec.model.checks import Check


def judge_trend(
    check: Check, measurements: Mapping[str, Measurement], history: History, today: date
) -> tuple[bool | None, str]:
    name, params, window = check.subjects[0], check.config.params, check.config.params.window or 1
    by_date = check.config.rule == "date"
    start = params.start_date or today
    first = start - timedelta(days=min(window, (start - date.min).days)) if by_date else date.min
    days = history.baseline(check.id, first, min(start, today - timedelta(days=1)))
    earlier = list(
        islice((day for day in days if name in day and day[name].value is not None), None if by_date else window)
    )
    if not earlier:
        where = f"in the {window} day(s) before {start}" if by_date else f"before {start}"
        return None, f"{name} has no history {where}, so it is not judged"
    if check.subtype == "TOP_N_RANK_CHECK":
        return _compare_ranks(check, measurements, earlier[0])
    passed, message = _compare_with_average(
        check, measurements[name].value or 0, [day[name].value or 0 for day in earlier]
    )
    short = f" (history has only {len(earlier)} of {window} {'days' if by_date else 'records'})"
    return passed, message + short * (len(earlier) < window)


def _compare_with_average(check: Check, value: float, earlier: list[float]) -> tuple[bool, str]:
    params, average = check.config.params, fmean(earlier)
    lower, upper = (params.lower, params.upper) if params.threshold is None else (-params.threshold, params.threshold)
    lowest, highest = (average + abs(average) * (change or 0) for change in (lower, upper))
    passed, bound = {
        "AVERAGE_BOUND_UPPER_CHECK": (value <= highest, f"at most {show(highest)}"),
        "AVERAGE_BOUND_LOWER_CHECK": (value >= lowest, f"at least {show(lowest)}"),
    }.get(check.subtype, (lowest <= value <= highest, f"between {show(lowest)} and {show(highest)}"))
    return (
        passed,
        f"{check.subjects[0]} is {show(value)}, {'' if passed else 'not '}{bound}; its average was {show(average)}",
    )


def _compare_ranks(
    check: Check, measurements: Mapping[str, Measurement], previous: Mapping[str, StoredMetric]
) -> tuple[bool, str]:
    now = {measurements[name].label for name in check.subjects} - {None}
    before = {previous[name].label for name in check.subjects if name in previous} - {None}
    distance, limit = len(now ^ before) / max(len(now | before), 1), check.config.params.threshold or 0
    verdict = "within" if distance <= limit else "more than"
    return (
        distance <= limit,
        f"the commonest values differ from the last ones by {show(distance)}, {verdict} {show(limit)}",
    )
