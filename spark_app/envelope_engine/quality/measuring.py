"""Computes all the metrics of a step in one scan."""

from collections.abc import Sequence
from itertools import islice

from pyspark.sql import DataFrame

from envelope_engine.columns import aggregate
from envelope_engine.errors import RunError
from envelope_engine.quality.measurement import Measurement
from envelope_engine.quality.metrics import METRICS, Aggregation
from envelope_engine.spec.quality import Metric


def measure(rows: DataFrame, metrics: Sequence[Metric]) -> dict[str, Measurement]:
    results: dict[str, Measurement] = {}
    planned: dict[str, Aggregation] = {}
    for metric in metrics:
        try:
            planned[metric.id] = METRICS[metric.name](rows, metric.config)
        except RunError as error:
            results[metric.id] = Measurement(None, error.cause)
    if aggregates := [pair for each in planned.values() for pair in each.aggregates]:
        values = iter(aggregate(rows, aggregates))
        for name, aggregation in planned.items():
            results[name] = aggregation.finish(*islice(values, len(aggregation.aggregates)))
    return results
