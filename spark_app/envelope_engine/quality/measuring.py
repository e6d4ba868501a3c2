"""Measuring a step: one scan for all its plain aggregates, and one broken metric never takes the others down."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import AtomicType

from envelope_engine.core.errors import NeedsSpark, RunError
from envelope_engine.quality.measurement import Measurement
from envelope_engine.quality.metrics.planning import PlannedMetric, function_of
from envelope_engine.quality.metrics.scan import MetricSettings, Scan
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_column, find_field
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.failures import failure_from
from envelope_engine.spec.model.metrics import WHOLE_ROW, Metric, MetricConfig

MAX_SAMPLED_CHARACTERS, FIRST_COLUMNS_SHOWN = 200, 8


def measure(
    context: Context, rows: DataFrame, metrics: Sequence[Metric], rules: MetricSettings
) -> dict[str, Measurement]:
    try:
        return _together(context, rows, metrics, rules)
    except NeedsSpark:
        raise
    except Exception as error:
        # If the rows themselves cannot be computed, that is the step's failure and not a metric's.
        _compute(rows)
        _leave_to_spark(context, "a metric", error)
    return _by_halves(context, rows, metrics, rules)


def _leave_to_spark(context: Context, what: str, error: Exception) -> None:
    """Where the native runtime failed, Spark may find a value. An error of our own fails the run."""
    if (cause := context.session.explain(error)) is None:
        raise error
    context.session.needs_spark(f"{what} that failed here: {cause}")


def _by_halves(
    context: Context, rows: DataFrame, metrics: Sequence[Metric], rules: MetricSettings
) -> dict[str, Measurement]:
    """Finds the broken ones in few scans."""
    results: dict[str, Measurement] = {}
    middle = (len(metrics) + 1) // 2
    for half in filter(None, (metrics[:middle], metrics[middle:])):
        try:
            results |= _together(context, rows, half, rules)
        except Exception as error:
            broken = Measurement(None, failure_from(error, None, context.session).cause)
            results |= (
                _by_halves(context, rows, half, rules) if len(half) > 1 else dict.fromkeys(half[0].result_ids, broken)
            )
    return results


def _together(
    context: Context, rows: DataFrame, metrics: Sequence[Metric], rules: MetricSettings
) -> dict[str, Measurement]:
    scan = Scan(context, rows, rules)
    plans, results = plan_metrics(scan, metrics)
    scan.run()
    for metric, planned in plans:
        found = planned.finish()
        if isinstance(found, Measurement) and planned.failing and (keys := metric.config.key_fields):
            if keys != [WHOLE_ROW]:
                found = replace(found, samples=_sample(planned.failing(), keys, rules.sample_size))
            elif found.value:
                failing = planned.failing()
                found = replace(found, samples=_sample(failing, _worth_showing(failing, metric), rules.sample_size))
        results |= dict(zip(metric.result_ids, [found] if isinstance(found, Measurement) else found, strict=True))
    measured = [metric for metric, _ in plans if metric.config.by and results[metric.id].value is not None]
    for by in dict.fromkeys(tuple(metric.config.by) for metric in measured):
        alike = [metric for metric in measured if tuple(metric.config.by) == by]
        results |= _with_groups(Scan(context, rows, rules), alike, results)
    return results


def _with_groups(scan: Scan, metrics: Sequence[Metric], totals: Mapping[str, Measurement]) -> dict[str, Measurement]:
    """The metrics have the same `by`, and share one more scan."""
    plans, _ = plan_metrics(scan, metrics)
    groups: dict[str, dict[str, Any]] = {metric.id: {} for metric in metrics}
    try:
        for group in scan.run_by(metrics[0].config.by):
            for metric, planned in plans:
                groups[metric.id][group] = planned.finish()
    except NeedsSpark:
        raise
    except RunError as error:
        return dict.fromkeys(groups, Measurement(None, error.cause))
    return {name: replace(totals[name], groups=dict(sorted(own.items()))) for name, own in groups.items()}


def _worth_showing(rows: DataFrame, metric: Metric) -> list[str]:
    """The first columns, and those that the metric is about."""
    plain = [field.name for field in rows.schema if isinstance(field.dataType, AtomicType)]
    words = {
        *map(str.lower, metric.config.columns),
        *re.findall(r"\w+", (metric.config.params.expression or "").lower()),
    }
    return [name for place, name in enumerate(plain) if place < FIRST_COLUMNS_SHOWN or name.lower() in words]


def plan_metrics(
    scan: Scan, metrics: Sequence[Metric]
) -> tuple[list[tuple[Metric, PlannedMetric]], dict[str, Measurement]]:
    """The planned metrics, and the results of those that do not suit the columns."""
    rows = scan.rows
    results: dict[str, Measurement] = {}
    plans: list[tuple[Metric, PlannedMetric]] = []
    for metric in metrics:
        try:
            for name in {*metric.config.key_fields, *metric.config.by} - {WHOLE_ROW}:
                find_field(rows, name)
            plans.append((metric, function_of(metric.name)(scan, _by_position(rows, metric.config))))
        except NeedsSpark:
            raise
        except RunError as error:
            results |= dict.fromkeys(metric.result_ids, Measurement(None, error.cause))
    return plans, results


def _by_position(rows: DataFrame, config: MetricConfig) -> MetricConfig:
    if not config.positions:
        return config
    names = rows.columns
    if max(config.positions) >= len(names):
        raise RunError(f"there is no position {max(config.positions)}: the {len(names)} column(s) count from 0")
    return config.model_copy(update={"columns": [names[position] for position in config.positions]})


def _sample(failing: DataFrame, keys: Sequence[str], size: int) -> list[dict[str, str | None]]:
    if not keys:
        return []
    texts = [find_column(failing, name).cast("string").alias(f"k{index}") for index, name in enumerate(keys)]
    found = failing.select(*texts).orderBy(*(f"k{index}" for index in range(len(keys)))).limit(size).collect()
    return [
        {name: value and value[:MAX_SAMPLED_CHARACTERS] for name, value in zip(keys, row, strict=True)} for row in found
    ]


def _compute(rows: DataFrame) -> None:
    unique = rows.toDF(*(f"c{index}" for index in range(len(rows.columns))))
    unique.agg(F.count(F.lit(1)), *(F.max(F.length(column(name).cast("string"))) for name in unique.columns)).collect()


def query_count(context: Context, query: str) -> Measurement:
    """The one number that a SQL check's query gives."""
    try:
        found = list(context.session.transfer.as_text(context.session.sql(query), 2))
    except NeedsSpark:
        raise
    except Exception as error:
        _leave_to_spark(context, "a SQL check", error)
        return Measurement(None, failure_from(error, None, context.session).cause)
    try:
        [[text]] = found
        return Measurement.of(float(text or ""))
    except ValueError:
        return Measurement(None, "the query must give one row with one number")
