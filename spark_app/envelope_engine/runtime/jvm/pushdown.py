"""Keeping filters on floats away from files' statistics, which leave NaN out and tell -0.0 from 0.0."""

import re
from collections.abc import Container, Iterator
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.types import DataType, DoubleType, FloatType, StructType

from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quoted
from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.jvm.plans import (
    each_of,
    is_a_table,
    parsed,
    plan_of,
    rows_of,
    sources_of,
    statement_of,
    tables_in,
)

SKIPPING_BY_STATISTICS = (
    "spark.sql.parquet.filterPushdown",
    "spark.sql.orc.filterPushdown",
    "spark.databricks.delta.stats.skipping",
    "spark.sql.iceberg.aggregate-push-down.enabled",
)
# In a command's text or a view's plan. Spark carries a filter across a join.
CONDITION = re.compile(r"(?i)\b(where|on|having|filter|join|intersect|except|minus)\b")
# The parts of a plan by which a condition reaches a column without naming it.
WITHOUT_NAMES = re.compile("Union|Intersect|Except|NaturalJoin|ColumnAliases")


def without_float_pushdown(rows: DataFrame) -> DataFrame:
    """Spark gives a source only the filters on bare columns. Multiplying by one changes no value."""
    fields = rows.schema.fields
    if not any(_has_floats(each.dataType) for each in fields):
        return rows
    columns = [(each, F.col(quoted(each.name))) for each in fields]
    return rows.select(
        *(
            _times_one(column, each.dataType).alias(each.name, metadata=each.metadata)
            if _has_floats(each.dataType)
            else column
            for each, column in columns
        )
    )


def query_without_float_pushdown(rows: DataFrame, steps: Container[str]) -> DataFrame:
    """For the tables that a query names itself. Each gives way to its rows, under the same columns' ids."""
    spark, plan = rows.sparkSession, plan_of(rows)
    java: Any = spark._jvm
    if not (tables := _with_floats(spark, plan, steps)):
        return rows
    catalyst, replacements = java.org.apache.spark.sql.catalyst, java.scala.collection.mutable.HashMap()
    for table in tables:
        anew = table.newInstance()
        apart = rows_of(spark, anew).toDF(*(f"c{each}" for each in range(anew.output().size())))
        guarded = without_float_pushdown(apart)._jdf.queryExecution().analyzed()
        columns = [
            catalyst.expressions.Alias(
                new,
                old.name(),
                old.exprId(),
                old.qualifier(),
                java.scala.Some(old.metadata()),
                java.PythonUtils.toSeq([]),
            )
            for old, new in zip(each_of(table.output()), each_of(guarded.output()), strict=True)
        ]
        replacements.put(table, catalyst.plans.logical.Project(java.PythonUtils.toSeq(columns), guarded))
    return rows_of(spark, plan.transformUpWithSubqueries(replacements))


def settings_for_command(spark: SparkSession, command: str, steps: Container[str]) -> dict[str, str]:
    """A command's tables cannot give way to their rows, so their statistics are switched off. Iceberg's cannot be."""
    command = statement_of(spark, command)
    tables = [(source, each) for source in sources_of(spark, command) for each in _with_floats(spark, source, steps)]
    for source, table in tables:
        if table.nodeName() == "DataSourceV2Relation" and ".iceberg." in table.table().getClass().getName():
            rows = without_float_pushdown(rows_of(spark, table))
            for path in _float_paths(rows.schema):
                value = F.col(".".join(map(quoted, path)))
                is_at_risk = _may_filter(spark, command, source, path[-1])
                if is_at_risk and not rows.where(value.cast("string").isin("NaN", "-0.0")).isEmpty():
                    raise RunError(
                        f"the column '{'.'.join(path)}' holds NaN or -0.0, which a command's condition may miss in "
                        f"{table.name()}; read the table with an input or a query, and change it with a planner"
                    )
    # A script may read a table that it has yet to make.
    is_script = parsed(spark, command).nodeName() == "CompoundBody"
    return dict.fromkeys(SKIPPING_BY_STATISTICS if tables or is_script else (), "false")


def _may_filter(spark: SparkSession, command: str, source: Any, column: str) -> bool:
    if not is_a_table(source):  # A view may have a condition of its own, and other names for the columns.
        return bool(CONDITION.search(command) or CONDITION.search(source.treeString()))
    is_named = re.search(rf"(?i)(?<!\w){re.escape(column)}(?!\w)", command)
    return bool(CONDITION.search(command) and (is_named or WITHOUT_NAMES.search(parsed(spark, command).treeString())))


def _with_floats(spark: SparkSession, plan: Any, steps: Container[str]) -> list[Any]:
    return [each for each in tables_in(plan, steps) if _has_floats(rows_of(spark, each).schema)]


def _has_floats(kind: DataType) -> bool:
    return any(True for _ in _float_paths(kind))


def _float_paths(kind: DataType) -> Iterator[tuple[str, ...]]:
    """Filters on arrays and maps are never pushed down."""
    if isinstance(kind, StructType):
        yield from ((each.name, *path) for each in kind for path in _float_paths(each.dataType))
    elif isinstance(kind, FloatType | DoubleType):
        yield ()


def _times_one(value: Column, kind: DataType) -> Column:
    if not isinstance(kind, StructType):
        return value * F.lit(1).cast(kind)
    changed = value
    for each in kind:
        if _has_floats(each.dataType):
            changed = changed.withField(quoted(each.name), _times_one(value[each.name], each.dataType))
    return changed
