"""Spark's logical plans."""

from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

TABLES = ("LogicalRelation", "DataSourceV2Relation", "HiveTableRelation")
SOURCES = ("UnresolvedRelation", "RelationTimeTravel", "UnresolvedTableValuedFunction")


def rows_of(spark: SparkSession, plan: Any) -> DataFrame:
    datasets = getattr(spark._jvm, "org.apache.spark.sql.classic.Dataset")
    return DataFrame(datasets.ofRows(spark._jsparkSession, plan), spark)


def plan_of(rows: DataFrame) -> Any:
    """A command has run by now, and its plan holds only its result."""
    return rows._jdf.queryExecution().commandExecuted()


def tables_in(plan: Any, steps: Container[str]) -> Iterator[Any]:
    """Not those behind the views of these steps, whose names are in lower case."""
    kind = plan.nodeName()
    if kind in TABLES:
        yield plan
    elif not (kind == "View" and plan.isTempView() and plan.desc().identifier().table().lower() in steps):
        for below in each_of(plan.children().concat(plan.subqueries())):
            yield from tables_in(below, steps)


def parsed(spark: SparkSession, command: str) -> Any:
    return spark._jsparkSession.sessionState().sqlParser().parsePlan(command)


def statement_of(spark: SparkSession, command: str) -> str:
    """For EXECUTE IMMEDIATE, the text that it will run."""
    if (plan := parsed(spark, command)).nodeName() != "UnresolvedExecuteImmediate":
        return command
    return str(spark.sql(f"SELECT {plan.sqlStmtStr().sql()}").collect()[0][0])


def sources_of(spark: SparkSession, command: str) -> Iterator[Any]:
    """The tables and views that it reads, found one by one, since Spark runs some commands while it analyses them."""
    pending = [parsed(spark, command)]
    while pending:
        plan = pending.pop()
        if (kind := _kind_of(spark, plan)) in SOURCES:
            with suppress(AnalysisException):  # A name that a WITH gives, or one that Spark will refuse.
                yield plan_of(rows_of(spark, plan))
        elif not kind.startswith("CreateView"):
            pending += each_of(plan.children().concat(plan.innerChildren()))


def _kind_of(spark: SparkSession, plan: Any) -> str:
    """IDENTIFIER(...) may stand for a table or for a whole command, which any name will tell."""
    if plan.nodeName() == "PlanWithUnresolvedIdentifier":
        java: Any = spark._jvm
        plan = plan.planBuilder().apply(java.PythonUtils.toSeq(["any"]), plan.children())
    return str(plan.nodeName())


def is_a_table(source: Any) -> bool:
    """And not a view."""
    return is_a_table(source.child()) if source.nodeName() == "SubqueryAlias" else source.nodeName() in TABLES


def each_of(sequence: Any) -> Iterator[Any]:
    return map(sequence.apply, range(sequence.size()))
