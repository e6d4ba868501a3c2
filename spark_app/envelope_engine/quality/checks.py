"""Judging checks. One whose metric has no value fails, and says why."""

import operator
from collections.abc import Callable, Mapping

from envelope_engine.events.report import CheckResult
from envelope_engine.quality.measurement import Measurement
from envelope_engine.spec.quality import Check

COMPARISONS: dict[str, tuple[Callable[[float, float], bool], str]] = {
    "GREATER_THAN": (operator.gt, "greater than"),
    "LESS_THAN": (operator.lt, "less than"),
    "EQUAL_TO": (operator.eq, "equal to"),
}


def judge(check: Check, step: str, measurements: Mapping[str, Measurement]) -> CheckResult:
    params = check.config.params
    other = measurements[params.compare_metric].value if params.compare_metric else params.threshold
    value = measurements[check.subjects[0]].value
    if value is None or other is None:
        missing = next(name for name in check.metric_ids if measurements[name].value is None)
        passed, message = False, f"{missing} has no value: {measurements[missing].note}"
    else:
        passed, message = _compare(check, value, other)
        message += "".join(
            f" ({name}: {measurements[name].note})" for name in check.metric_ids if measurements[name].note
        )
    return CheckResult(
        status="Success" if passed else "Failure",
        message=message,
        subtype=check.subtype,
        description=check.description,
        step=step,
        compared_metric=params.compare_metric,
        compared_threshold=other,
        blocking=check.blocking,
    )


def _compare(check: Check, value: float, other: float) -> tuple[bool, str]:
    params = check.config.params
    subject = f"{check.subjects[0]} is {show(value)}"
    compared = f"{params.compare_metric} ({show(other)})" if params.compare_metric else show(other)
    if check.subtype in COMPARISONS:
        holds, words = COMPARISONS[check.subtype]
        passed = holds(value, other)
        return passed, f"{subject}, {'' if passed else 'not '}{words} {compared}"
    if other == 0:
        return False, f"{subject}, and a difference relative to {compared} would divide by zero"
    difference, limit = abs(value - other) / abs(other), params.threshold or 0
    verdict = "within" if difference <= limit else "more than"
    return difference <= limit, f"{subject}, differing from {compared} by {show(difference)}, {verdict} {show(limit)}"


def show(number: float) -> str:
    return repr(number).removesuffix(".0")
