"""Seeded daily series with a weekly pattern, growth and 5% noise, for judging a trend check."""

import random
from collections import Counter
from datetime import date, timedelta

DAYS, FIRST_JUDGED = 180, 21
FACTORS = {"normal": 1, "low": 0.7, "high": 1.3}


def verdicts_on_series(passes, seed, series):
    """The share of days on which `passes(day, history, value)` is false: as they are, and if they were 30% off."""
    chance, alarms = random.Random(seed), Counter()
    for _ in range(series):
        week = [chance.uniform(0.5, 1.3) for _ in range(7)]
        level, growth, history = 10 ** chance.uniform(2.5, 6), chance.uniform(0, 0.006), {}
        for number in range(DAYS):
            day = date(2025, 1, 1) + timedelta(number)
            value = round(level * week[day.weekday()] * (1 + growth) ** number * chance.gauss(1, 0.05))
            if number >= FIRST_JUDGED:
                alarms.update(name for name, factor in FACTORS.items() if not passes(day, history, value * factor))
            history[day] = value
    return {name: alarms[name] / series / (DAYS - FIRST_JUDGED) for name in FACTORS}
