"""Where a metric is expected to lie, from its level, its trend and its weekly pattern.

Medians find the outliers first, so that a few bad days that were published move nothing. Positive numbers are taken as
logarithms, since their noise and their growth go with their size.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from itertools import combinations
from statistics import NormalDist, fmean, median, median_low
from typing import NamedTuple

WARM_UP_DAYS, LEARNT_DAYS = 21, 56
# The share of normal runs that may alarm, over all of a check's groups.
FALSE_ALARMS = 0.007
# However steady the past, a change of this share, or of one in a whole number, is usual.
LEAST_SHARE = 0.02
# Of the difference between two days. In normal noise, this many medians are four deviations.
OUTLIER_MEDIANS = 4.2
# Each at its day, counted from the one to forecast.
Points = list[tuple[int, float]]


class Band(NamedTuple):
    low: float
    high: float


def band_for(day: date, history: Mapping[date, float], groups: int = 1) -> Band | None:
    """None while it warms up. Only earlier days count."""
    earlier = {each: history[each] for each in sorted(each for each in history if each < day)[-LEARNT_DAYS:]}
    alike = [value for each, value in earlier.items() if each.weekday() == day.weekday()]
    if len(earlier) < WARM_UP_DAYS or len(alike) < 2:
        return None
    # A weekend of zeros must not hide the size of a weekday's noise.
    is_positive = min(earlier.values()) >= 0 and sum(value > 0 for value in alike) > max(1, len(alike) * 0.7)
    weekdays: dict[int, Points] = defaultdict(list)
    for each, value in earlier.items():
        if value > 0 or not is_positive:
            weekdays[each.weekday()].append(((each - day).days, math.log(value) if is_positive else value))
    expected, margin = _forecast(weekdays, day.weekday(), groups)
    low, middle, high = (
        math.exp(min(each, 700)) if is_positive else each for each in (expected - margin, expected, expected + margin)
    )
    least = max(LEAST_SHARE * abs(middle), all(value == int(value) for value in earlier.values()))
    low, high = (float(f"{each:.12g}") for each in (min(low, middle - least), max(high, middle + least)))
    return Band(max(low, 0) if min(earlier.values()) >= 0 else low, high)


def _forecast(weekdays: Mapping[int, Points], weekday: int, groups: int) -> tuple[float, float]:
    """The value and its margin, from a line for each weekday, all of one slope."""
    usual = _without_outliers(weekdays)
    centres = {each: (fmean(x for x, _ in points), fmean(y for _, y in points)) for each, points in usual.items()}
    centred = [(x - centres[each][0], y - centres[each][1]) for each, points in usual.items() for x, y in points]
    spread, freedom = sum(x * x for x, _ in centred) or 1, max(1, len(centred) - len(usual) - 1)
    slope = sum(x * y for x, y in centred) / spread
    noise = math.sqrt(sum((y - slope * x) * (y - slope * x) for x, y in centred) / freedom)
    x, y = centres[weekday]
    # The forecast is itself unsure: of its level, and of its slope.
    doubt = 1 / len(usual[weekday]) + x * x / spread
    return y - slope * x, _students_t(1 - FALSE_ALARMS / 2 / groups, freedom) * noise * math.sqrt(1 + doubt)


def _without_outliers(weekdays: Mapping[int, Points]) -> dict[int, Points]:
    slope = median((y2 - y1) / (x2 - x1) for each in weekdays.values() for (x1, y1), (x2, y2) in combinations(each, 2))
    levels = {weekday: [y - slope * x for x, y in points] for weekday, points in weekdays.items()}
    # Between two days, so that the fit cannot flatter the noise.
    farthest = OUTLIER_MEDIANS * median(abs(b - a) for each in levels.values() for a, b in combinations(each, 2))
    return {
        weekday: [point for point, level in zip(points, own, strict=True) if abs(level - median_low(own)) <= farthest]
        for (weekday, points), own in zip(weekdays.items(), levels.values(), strict=True)
    }


def _students_t(share: float, freedom: int) -> float:
    """By the first terms of its series."""
    z = NormalDist().inv_cdf(share)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
