"""Spark's logical plans."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

TABLES = ("LogicalRelation", "DataSourceV2Relation", "HiveTableRelation")


def rows_of(spark: SparkSession, plan: Any) -> DataFrame:
    datasets = getattr(spark._jvm, "org.apache.spark.sql.classic.Dataset")
    return DataFrame(datasets.ofRows(spark._jsparkSession, plan), spark)


def plan_of(rows: DataFrame) -> Any:
    """A command has run by now, and its plan holds only its result."""
    return rows._jdf.queryExecution().commandExecuted()


def tables_in(plan: Any) -> Iterator[Any]:
    """Not those of a step, which is a temporary view."""
    kind = plan.nodeName()
    if kind in TABLES:
        yield plan
    elif not (kind == "View" and plan.isTempView()):
        for below in each_of(plan.children().concat(plan.subqueries())):
            yield from tables_in(below)


def tables_named(spark: SparkSession, command: str) -> Iterator[Any]:
    """Found one by one, since Spark runs some commands while it analyses them."""
    pending = [spark._jsparkSession.sessionState().sqlParser().parsePlan(command)]
    while pending:
        plan = pending.pop()
        pending += each_of(plan.children().concat(plan.innerChildren()))
        if plan.nodeName() == "UnresolvedRelation":
            with suppress(AnalysisException):  # A name that a WITH gives, or one that Spark will refuse.
                yield from tables_in(plan_of(rows_of(spark, plan)))


def each_of(sequence: Any) -> Iterator[Any]:
    return map(sequence.apply, range(sequence.size()))
