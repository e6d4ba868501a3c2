"""Metrics of numbers. NaN, infinity, or text that is not a number leaves no value, unless such text is skipped."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Context as DecimalContext
from functools import partial
from typing import Any

from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.core import spellings
from envelope_engine.quality.measurement import NOT_FINITE, Measurement
from envelope_engine.quality.metrics.planning import PlannedMetric, counting, unless
from envelope_engine.quality.metrics.scan import Later, Scan, ScanValue
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk import conversion
from envelope_engine.spec.model.metrics import MetricConfig

EXACT = DecimalContext(prec=60)


def _skipped(scan: Scan, name: str) -> Callable[[], str]:
    values, numbers = scan.count(scan.raw(name)), scan.count(scan.number(name))
    return lambda: f"{values() - numbers():,} of {values():,} values are not numbers" if values() > numbers() else ""


def _of_numbers_only(scan: Scan, names: list[str], planned: PlannedMetric) -> PlannedMetric:
    misfits = {} if scan.rules.skips_non_numbers else {name: scan.misfit(name, scan.number(name)) for name in names}

    def finish() -> Measurement | Sequence[Measurement]:
        for name, misfit in misfits.items():
            if (text := misfit()) is not None:
                return Measurement(None, f"{text!r} in the column '{name}' is not a number")
        return planned.finish()

    return replace(planned, finish=finish)


def _statistic(scan: Scan, names: list[str], value: Later, too_few: str = "") -> PlannedMetric:
    counts = [(scan.count(scan.number(name)), scan.count(scan.finite(name))) for name in names]
    notes = [_skipped(scan, name) for name in names]

    def finish() -> Measurement:
        note = "; ".join(filter(None, (each() for each in notes)))
        if any(numbers() > finite() for numbers, finite in counts):
            return Measurement(None, NOT_FINITE)
        if empty := [name for name, (numbers, _) in zip(names, counts, strict=True) if not numbers()]:
            return Measurement(None, note or f"the column '{empty[0]}' has no values")
        return (
            Measurement(None, too_few or "the result is too large")
            if (result := value()) is None
            else Measurement.of(result, note)
        )

    return _of_numbers_only(scan, names, PlannedMetric(finish))


def _aggregate(function: Callable[[Column], Column], scan: Scan, config: MetricConfig) -> PlannedMetric:
    return _statistic(scan, config.columns, scan.ask(function, scan.finite(config.columns[0])))


def _ranked(value: Column, fraction: float, error: float) -> Column:
    """One of the values, whose rank is within `error` of the fraction."""
    return F.percentile_approx(value, fraction, max(10_000, math.ceil(1 / error)))


def _quantile(fraction: float | None, scan: Scan, config: MetricConfig) -> PlannedMetric:
    wanted = {"fraction": config.params.target if fraction is None else fraction, "error": config.params.accuracy}
    return _statistic(scan, config.columns, scan.ask(_ranked, scan.finite(config.columns[0]), **wanted))


min_number = partial(_aggregate, F.min)
max_number = partial(_aggregate, F.max)
sum_number = partial(_aggregate, F.sum)
avg_number = partial(_aggregate, F.avg)
std_number = partial(_aggregate, F.stddev_pop)
std_decimal_number = partial(_aggregate, F.stddev_pop)
first_quantile = partial(_quantile, 0.25)
median_value = partial(_quantile, 0.5)
third_quantile = partial(_quantile, 0.75)
get_quantile = partial(_quantile, None)


def get_percentile(scan: Scan, config: MetricConfig) -> PlannedMetric:
    numbers, target = scan.finite(config.columns[0]), (config.params.target or 0) + 0.0
    below, count = scan.count_where(numbers.then(("<=", target), lambda number: number <= target)), scan.count(numbers)
    return _statistic(scan, config.columns, lambda: below() / count())


def _decimal(is_mean: bool, scan: Scan, config: MetricConfig) -> PlannedMetric:
    """Summed exactly, and rounded once."""
    name = config.columns[0]
    kind, count = scan.field(name).dataType, scan.count(scan.number(name))
    if isinstance(kind, T.IntegralType) or (isinstance(kind, T.DecimalType) and kind.precision <= 28):
        exact = scan.raw(name).then(
            "exact", lambda n: n.cast("decimal(19,0)") if isinstance(kind, T.IntegralType) else n
        )
        total = scan.ask(F.sum, exact)
    else:
        scan.session.needs_spark(f"a decimal metric on {kind.simpleString()}")
        exact = scan.text(name).then(
            "exact", lambda t: F.when(conversion.matches(t, spellings.REAL), t.try_cast("decimal(38,18)"))
        )
        total = scan.ask(F.try_sum, exact)
    fitting = scan.count(exact)

    def value() -> Any:
        if total() is None or fitting() < count():
            return None
        return EXACT.divide(total(), count()) if is_mean else total()

    return _statistic(scan, config.columns, value)


sum_decimal_number = partial(_decimal, False)
avg_decimal_number = partial(_decimal, True)


def casted_number(scan: Scan, config: MetricConfig) -> PlannedMetric:
    name = config.columns[0]
    if isinstance(scan.field(name).dataType, T.NumericType | T.StringType):
        is_number = scan.number(name).then("cast", lambda number: number.isNotNull())
    else:
        is_number = ScanValue(("never",), F.lit(False))
    return counting(scan, is_number, unless(is_number))


def formatted_number(scan: Scan, config: MetricConfig) -> PlannedMetric:
    precision, scale = config.params.precision, config.params.scale

    def fits(text: Column) -> Column:
        holds = conversion.matches(text, r"[+-]?(?:[0-9]+(?:[.][0-9]*)?|[.][0-9]+)")
        if precision is not None:
            holds &= F.length(F.regexp_replace(text, "[^0-9]", "")) <= precision
        return holds if scale is None else holds & (F.length(F.split_part(F.trim(text), F.lit("."), F.lit(2))) <= scale)

    formatted = scan.text(config.columns[0]).then(("digits", precision, scale), fits)
    return counting(scan, formatted, unless(formatted))


def _in_domain(inside: bool, scan: Scan, config: MetricConfig) -> PlannedMetric:
    name, params = config.columns[0], config.params
    domain = tuple(
        float(text) + 0.0 for text in (params.domain if params.domain is not None else [params.compare_value or 0])
    )
    found = F.coalesce(scan.finite(name).column.isin(*domain), F.lit(False)) if domain else F.lit(False)
    counted = scan.number(name).then(
        (inside, domain), lambda number: number.isNotNull() & (found if inside else ~found)
    )
    failing = None if params.domain is None else unless(counted) if inside else counted.column
    return _of_numbers_only(scan, [name], counting(scan, counted, failing, _skipped(scan, name)))


number_in_domain = partial(_in_domain, True)
number_out_domain = partial(_in_domain, False)
number_values = partial(_in_domain, True)


def _covariance(factor: Callable[[int], float | None], scan: Scan, config: MetricConfig) -> PlannedMetric:
    """Over the rows in which both columns hold a number."""
    left, right = (scan.finite(name) for name in config.columns)
    pairs = scan.count_where(ScanValue((left.key, right.key), left.column.isNotNull() & right.column.isNotNull()))
    covariance = scan.ask(F.covar_pop, left, right)

    def value() -> float | None:
        times = factor(pairs()) if pairs() else None
        return None if times is None else covariance() * times

    return _statistic(scan, config.columns, value, too_few="too few rows have both numbers")


covariance = partial(_covariance, lambda pairs: 1)
co_moment = partial(_covariance, lambda pairs: pairs)
covariance_bessel = partial(_covariance, lambda pairs: pairs / (pairs - 1) if pairs > 1 else None)
