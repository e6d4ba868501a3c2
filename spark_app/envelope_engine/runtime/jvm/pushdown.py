"""Keeping filters on floats away from files' statistics, which leave NaN out and tell -0.0 from 0.0."""

from collections.abc import Iterator
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import DataType, DoubleType, FloatType, StructType

from envelope_engine.core.quoting import quoted
from envelope_engine.runtime.expressions import F

TABLES = ("LogicalRelation", "DataSourceV2Relation", "HiveTableRelation")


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


def query_without_float_pushdown(rows: DataFrame) -> DataFrame:
    """For the tables that a query names itself. Each gives way to its rows, under the same columns' ids."""
    # A command has run by now, and this plan holds only its result.
    spark, plan = rows.sparkSession, rows._jdf.queryExecution().commandExecuted()
    java: Any = spark._jvm

    def rows_of(plan: Any) -> DataFrame:
        return DataFrame(java.org.apache.spark.sql.classic.Dataset.ofRows(spark._jsparkSession, plan), spark)

    tables = [each for each in _tables(plan) if _has_floats(rows_of(each).schema)]
    if not tables:
        return rows
    catalyst, replacements = java.org.apache.spark.sql.catalyst, java.scala.collection.mutable.HashMap()
    for table in tables:
        anew = table.newInstance()
        apart = rows_of(anew).toDF(*(f"c{each}" for each in range(anew.output().size())))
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
            for old, new in zip(_each(table.output()), _each(guarded.output()), strict=True)
        ]
        replacements.put(table, catalyst.plans.logical.Project(java.PythonUtils.toSeq(columns), guarded))
    return rows_of(plan.transformUpWithSubqueries(replacements))


def _tables(plan: Any) -> Iterator[Any]:
    """A step is a temporary view, and its input has seen to its own files."""
    kind = plan.nodeName()
    if kind in TABLES:
        yield plan
    elif not (kind == "View" and plan.isTempView()):
        for below in _each(plan.children().concat(plan.subqueries())):
            yield from _tables(below)


def _each(sequence: Any) -> Iterator[Any]:
    return map(sequence.apply, range(sequence.size()))


def _has_floats(kind: DataType) -> bool:
    """Filters on arrays and maps are never pushed down."""
    if isinstance(kind, StructType):
        return any(_has_floats(each.dataType) for each in kind)
    return isinstance(kind, FloatType | DoubleType)


def _times_one(value: Column, kind: DataType) -> Column:
    if not isinstance(kind, StructType):
        return value * F.lit(1).cast(kind)
    changed = value
    for each in kind:
        if _has_floats(each.dataType):
            changed = changed.withField(quoted(each.name), _times_one(value[each.name], each.dataType))
    return changed
