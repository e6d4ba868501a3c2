"""Judging checks. One whose metric has no value fails and says why, unless its step never ran."""

import operator
from collections.abc import Callable, Mapping

from envelope_engine.core.report import CheckResult, verdict
from envelope_engine.quality.measurement import Measurement
from envelope_engine.spec.model.checks import Check

COMPARISONS: dict[str, tuple[Callable[[float, float], bool], str]] = {
    "GREATER_THAN": (operator.gt, "greater than"),
    "LESS_THAN": (operator.lt, "less than"),
    "EQUAL_TO": (operator.eq, "equal to"),
    "GREATER_THAN_OR_EQUAL": (operator.ge, "at least"),
    "LESS_THAN_OR_EQUAL": (operator.le, "at most"),
    "NOT_EQUAL_TO": (operator.ne, "other than"),
}


def missing_value(check: Check, measurements: Mapping[str, Measurement]) -> tuple[bool | None, str] | None:
    # A ranking may be shorter than asked for.
    for name in check.metric_ids[:1] if check.subtype == "TOP_N_RANK_CHECK" else check.metric_ids:
        if (found := measurements[name]).value is None:
            return False if found.was_tried else None, f"{name} has no value: {found.note}"
    return None


def result_of(
    check: Check, step: str, measurements: Mapping[str, Measurement], passed: bool | None, message: str
) -> CheckResult:
    params = check.config.params
    partial = [name for name in check.metric_ids if measurements[name].note and measurements[name].value is not None]
    return CheckResult(
        status=verdict(passed),
        message=message + "".join(f" ({name}: {measurements[name].note})" for name in partial),
        subtype=check.comparison,
        description=check.description,
        step=step,
        compared_metric=params.compare_metric,
        compared_threshold=measurements[params.compare_metric].value if params.compare_metric else params.threshold,
        blocking=check.blocking,
    )


def judge_count(check: Check, count: Measurement) -> tuple[bool | None, str]:
    if count.value is None:
        return False if count.was_tried else None, f"the query has no value: {count.note}"
    wants_zero = check.subtype == "COUNT_EQ_ZERO"
    return (
        count.value == 0
    ) == wants_zero, f"the query gave {show(count.value)}; it must {'' if wants_zero else 'not '}be 0"


def judge_snapshot(check: Check, measurements: Mapping[str, Measurement]) -> tuple[bool, str]:
    params = check.config.params
    other = measurements[params.compare_metric].value if params.compare_metric else params.threshold
    return compare(check, measurements[check.subjects[0]], other or 0.0)


def subject_of(check: Check, found: Measurement) -> str:
    if not check.unit:
        return f"{check.subjects[0]} is {show(found.value or 0.0)}"
    return f"{rounded(found.value or 0.0)}{' ' * (check.unit[0] != '%')}{check.unit}" + f" ({found.label})" * bool(
        found.label
    )


def compare(check: Check, found: Measurement, other: float) -> tuple[bool, str]:
    params, value, subject = check.config.params, found.value or 0.0, subject_of(check, found)
    if check.unit and check.comparison == "EQUAL_TO" and params.threshold == 0:
        return value == 0, subject
    compared = f"{params.compare_metric} ({show(other)})" if params.compare_metric else show(other)
    if check.comparison in COMPARISONS:
        holds, words = COMPARISONS[check.comparison]
        passed = holds(value, other)
        return passed, f"{subject}, {'' if passed else 'not '}{words} {compared}"
    if other == 0:
        return False, f"{subject}, and a difference relative to {compared} would divide by zero"
    difference, limit = abs(value - other) / abs(other), params.threshold or 0
    words = "within" if difference <= limit else "more than"
    return difference <= limit, f"{subject}, differing from {compared} by {show(difference)}, {words} {show(limit)}"


def show(number: float) -> str:
    return repr(number).removesuffix(".0")


def rounded(number: float) -> str:
    """For people."""
    return f"{number:,.0f}" if abs(number) >= 1000 or number == int(number) else f"{number:.4g}"
