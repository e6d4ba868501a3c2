"""A step's `repartition`, `coalesce` and `partitioner`."""

from dataclasses import replace

from pyspark.sql import DataFrame

from envelope_engine.sdk.columns import column, find_column
from envelope_engine.sdk.planners import Change
from envelope_engine.spec.model.steps import DataStep


def partition(step: DataStep, rows: DataFrame) -> DataFrame:
    columns = [find_column(rows, name) for name in step.partition_columns or []]
    if step.partitions:
        return rows.repartition(step.partitions, *columns)
    if columns:
        return rows.repartition(*columns)
    return rows.coalesce(step.coalesce) if step.coalesce else rows


def spread(step: DataStep, change: Change) -> Change:
    if step.partitioner is None or not change.key:
        return change
    key = [column(name) for name in (change.key[:1] if step.partitioner.type == "uuid" else change.key)]
    rows = change.rows.repartition(*key) if step.partitioner.type == "hash" else change.rows.repartitionByRange(*key)
    return replace(change, rows=rows)
