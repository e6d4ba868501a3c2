"""What Spark's analysed plan of some rows says about them."""

import re
from typing import Any

from pyspark.sql import DataFrame

PLAN_NODE = re.compile(r"^[ :+|-]*([A-Za-z]+)", re.MULTILINE)
CHEAP_NODES = {"Project", "CollectMetrics", "Filter", "SubqueryAlias", "View", "ResolvedHint"}
CHEAP_SOURCES = {"Relation", "LogicalRDD", "LocalRelation", "OneRowRelation", "Range"}
ROW_FORMAT_SOURCE = re.compile(r"Relation .* (csv|json|text|avro)$", re.MULTILINE)
# The clock, and Spark's own JDBC source, which a query can reach with no input of ours.
CHANGING = re.compile(r"\b(current_(timestamp|date|time)|now|localtimestamp|curdate)\(|JDBCRelation")
# Spark analyses a step's whole ancestry each time, so a long chain is cut to keep the cost per step level.
MAX_PLAN_NODES = 120
SMALL_BYTES, SMALL_PARTITIONS = 16 << 20, 8


def plan_of(rows: DataFrame) -> Any:
    return rows._jdf.queryExecution().analyzed()


def file_bytes(rows: DataFrame) -> int:
    """For rows just as a reader gave them. With Spark's newer readers, which do not say, 0."""
    plan = plan_of(rows)
    return int(plan.relation().sizeInBytes()) if plan.nodeName() == "LogicalRelation" else 0


def varies(rows: DataFrame) -> bool:
    plan = plan_of(rows)
    return not plan.deterministic() or bool(CHANGING.search(_describe(plan)))


def worth_keeping(rows: DataFrame, uses: int) -> bool:
    plan = _describe(plan_of(rows))
    nodes = PLAN_NODE.findall(plan)
    if len(nodes) > MAX_PLAN_NODES:
        return True
    if not (CHEAP_NODES | CHEAP_SOURCES).issuperset(nodes):
        return uses > 1
    return uses > 2 and bool(ROW_FORMAT_SOURCE.search(plan))


def is_pinned(rows: DataFrame) -> bool:
    """Whether the rows are pinned, or are picked from pinned rows in the same way each time."""
    plan = plan_of(rows)
    return set(PLAN_NODE.findall(_describe(plan))) - CHEAP_NODES == {"LogicalRDD"} and not varies(rows)


def is_small(rows: DataFrame) -> bool:
    """Only pinned rows have a size that is known."""
    if not is_pinned(rows):
        return False
    kept, java = plan_of(rows).collectLeaves().head().rdd(), rows.sparkSession._jvm
    assert java
    if kept.getNumPartitions() > SMALL_PARTITIONS:
        return False
    spark, size = java.org.apache.spark, 0
    blocks = spark.SparkEnv.get().blockManager().master()
    for partition in range(kept.getNumPartitions()):
        copies = blocks.getBlockStatus(spark.storage.RDDBlockId(kept.id(), partition), False).values()
        if copies.isEmpty():
            return False
        size += copies.head().memSize() + copies.head().diskSize()
    return size < SMALL_BYTES


def _describe(plan: Any) -> str:
    """With every expression in full: the default cuts lists at 25."""
    return str(plan.treeString(False, False, 1_000_000, False, False))
