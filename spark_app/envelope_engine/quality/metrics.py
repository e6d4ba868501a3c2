"""The metrics. Each declares its aggregates, and `measuring.py` computes all those of a step in one scan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from envelope_engine import conversion
from envelope_engine.columns import Aggregate, column, find_column, find_field
from envelope_engine.errors import RunError
from envelope_engine.quality.measurement import Measurement
from envelope_engine.spec.quality import MetricConfig, MetricName


@dataclass(frozen=True)
class Aggregation:
    aggregates: list[Aggregate]
    # Takes the aggregates' values, in order.
    finish: Callable[..., Measurement]


def row_count(rows: DataFrame, config: MetricConfig) -> Aggregation:
    return Aggregation([(F.count, F.lit(1))], Measurement.of)


def null_values(rows: DataFrame, config: MetricConfig) -> Aggregation:
    return Aggregation([(F.count, F.when(find_column(rows, config.columns[0]).isNull(), 1))], Measurement.of)


def avg_number(rows: DataFrame, config: MetricConfig) -> Aggregation:
    field = find_field(rows, config.columns[0])
    number = _as_number(field)

    def finish(average: Any, numbers: int, values: int) -> Measurement:
        skipped = f"{values - numbers:,} of {values:,} values are not numbers" if values > numbers else ""
        if not numbers:
            return Measurement(None, skipped or f"the column '{field.name}' has no values")
        return Measurement.of(average, skipped)

    return Aggregation([(F.avg, number), (F.count, number), (F.count, column(field.name))], finish)


def _as_number(field: T.StructField) -> Column:
    if isinstance(field.dataType, T.StringType):
        return conversion.convert(column(field.name), T.DoubleType())
    if not isinstance(field.dataType, T.NumericType):
        raise RunError(f"the column '{field.name}' holds {field.dataType.simpleString()}, not numbers")
    return column(field.name).cast("double")


METRICS: dict[MetricName, Callable[[DataFrame, MetricConfig], Aggregation]] = {
    "ROW_COUNT": row_count,
    "NULL_VALUES": null_values,
    "AVG_NUMBER": avg_number,
}
