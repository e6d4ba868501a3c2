"""Checks that look at earlier runs: the band of USUAL, and groups, of which none may vanish."""

import math
from collections.abc import Mapping
from datetime import date, datetime
from itertools import islice

from envelope_engine.quality.bands import LEARNT_DAYS, WARM_UP_DAYS, band_for
from envelope_engine.quality.checks import compare, rounded, subject_of
from envelope_engine.quality.history import History, StoredMetric
from envelope_engine.quality.measurement import Measurement
from envelope_engine.spec.model.checks import Check

GROUPS_NAMED, GROUP_CHARACTERS = 5, 100
Verdict = tuple[bool | None, str]


def judge_against_runs(
    check: Check, found: Measurement, history: History, moment: datetime
) -> tuple[Verdict, dict[str, float | None]]:
    """With the first groups that fail."""
    name, today = check.subjects[0], moment.date()
    past = dict(islice(history.at_this_hour(check, moment), LEARNT_DAYS)) if check.subtype == "USUAL" else {}
    if found.groups is None:
        return _usual(check, found, today, values_of(past), 1), {}

    def judge(group: str, own: Measurement) -> Verdict:
        if own.value is None:
            return False, f"no value: {own.note}"
        if check.subtype != "USUAL":
            return compare(check, own, check.config.params.threshold or 0.0)
        return _usual(check, own, today, values_of(past, group), len(found.groups or ()))

    verdicts = {group: judge(group, own) for group, own in found.groups.items()}
    # A group may rest on some days of the week.
    alike = next((stored for day, stored in past.items() if day.weekday() == today.weekday()), None)
    expected = alike or history.latest(name, moment)
    gone = {
        group: (False, "it has vanished") for group in (expected and expected.groups) or () if group not in verdicts
    }
    verdicts = {**gone, **verdicts}
    failed = [group for group, (passed, _) in verdicts.items() if passed is False][:GROUPS_NAMED]
    return _summary(verdicts), {
        group[:GROUP_CHARACTERS]: None if group in gone else found.groups[group].value for group in failed
    }


def values_of(past: Mapping[date, StoredMetric], group: str | None = None) -> dict[date, float]:
    values = {day: each.value if group is None else (each.groups or {}).get(group) for day, each in past.items()}
    return {day: value for day, value in values.items() if value is not None}


def _usual(check: Check, found: Measurement, today: date, earlier: Mapping[date, float], groups: int) -> Verdict:
    subject = subject_of(check, found)
    if (band := band_for(today, earlier, groups)) is None:
        needs = f"{WARM_UP_DAYS} earlier days, two of them on this weekday"
        return None, f"{subject}; it is judged once there are {needs}, and there are {len(earlier)}"
    passed, (low, high) = band.low <= (value := found.value or 0.0) <= band.high, band
    if all(each == int(each) for each in (value, *earlier.values())):
        low, high = math.ceil(low), math.floor(high)
    return (
        passed,
        f"{subject}, {'within' if passed else 'outside'} the usual {rounded(low)} to {rounded(high)}",
    )


def _summary(verdicts: Mapping[str, Verdict]) -> Verdict:
    failed = [f"{group[:GROUP_CHARACTERS]}: {text}" for group, (passed, text) in verdicts.items() if passed is False]
    if failed:
        more = f"; and {len(failed) - GROUPS_NAMED:,} more" * (len(failed) > GROUPS_NAMED)
        return False, f"{len(failed):,} of {len(verdicts):,} group(s) failed. {'; '.join(failed[:GROUPS_NAMED])}{more}"
    waiting = [text for passed, text in verdicts.values() if passed is None]
    if waiting and len(waiting) == len(verdicts):
        return None, f"{len(waiting):,} group(s), not judged until each has {WARM_UP_DAYS} earlier days"
    return True, f"{len(verdicts) - len(waiting):,} group(s) passed" + f", and {len(waiting):,} are too new" * bool(
        waiting
    )
