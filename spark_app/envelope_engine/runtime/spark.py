"""Apache Spark on the JVM. Its results define what is right."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pyspark import StorageLevel
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.logger import PySparkLogger
from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from envelope_engine.columns import quoted
from envelope_engine.errors import RunError
from envelope_engine.runtime import jars, spark_errors
from envelope_engine.runtime.jvm import spark_context
from envelope_engine.runtime.session import FileOptions, FileSet, Session
from envelope_engine.spec.application import Application
from envelope_engine.spec.pipeline import PipelineSpec

SQL_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    # Spark would replace any ${...} that is left in a query, with an environment variable or with nothing.
    "spark.sql.variable.substitute": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.legacy.javaCharsets": "true",
    # A value that only Spark 2 would have read is a misfit like any other.
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    # The files are listed already.
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
}
PLAN_NODE = re.compile(r"^[ :+|-]*([A-Za-z]+)", re.MULTILINE)
CHEAP_NODES = {"Project", "CollectMetrics", "Filter", "SubqueryAlias", "View", "ResolvedHint"}
CHEAP_SOURCES = {"Relation", "LogicalRDD", "LocalRelation", "OneRowRelation", "Range"}
ROW_FORMAT_SOURCE = re.compile(r"Relation .* (csv|json|text|avro)$", re.MULTILINE)
CLOCK = re.compile(r"\b(current_(timestamp|date|time)|now|localtimestamp|curdate)\(")
# Spark analyses a step's whole ancestry each time, so a long chain is cut to keep the cost per step level.
MAX_PLAN_NODES = 120


def start_spark(name: str, spec: PipelineSpec) -> Session:
    try:
        return JvmSession(name, spec.application)
    except Exception as error:
        if cause := spark_errors.explain(error):
            raise RunError(f"Spark did not start: {cause}") from error
        raise


class JvmSession(Session):
    runtime = "spark"

    def __init__(self, name: str, application: Application) -> None:
        for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            PySparkLogger.getLogger(logger).setLevel(logging.CRITICAL)
        memory = {"spark.driver.memory": application.driver_memory} if application.driver_memory else {}
        # The call sites that this records are the engine's, not the user's, and recording them is slow.
        static = {"spark.python.sql.dataFrameDebugging.enabled": "false"} | memory | application.spark_conf
        context = spark_context(application.name or name, static)
        self.spark = SparkSession.builder.getOrCreate().newSession()
        settings = dict(SQL_SETTINGS)
        if str(context.master).startswith("local"):
            settings["spark.sql.shuffle.partitions"] = str(4 * context.defaultParallelism)
        for key, value in (settings | application.spark_conf).items():
            if key in settings or self.spark.conf.isModifiable(key):
                self.spark.conf.set(key, value)

    def needs_spark(self, what: str) -> None:
        pass

    def load_connector(self, name: str) -> None:
        jar = jars.CONNECTORS[name]
        if not (jars.SPARK_JARS / jar.file_name).exists():
            # Each time, because it also sets the class loader of the calling thread.
            self.spark._jsparkSession.sessionState().resourceLoader().addJar(str(jars.fetch(jar, jars.cache_folder())))

    def read(self, file_format: str, files: FileSet, schema: StructType | None, options: FileOptions) -> DataFrame:
        reader = self.spark.read.format(file_format).options(**options)
        paths = [re.sub(r"([\\*?\[\]{}])", r"\\\1", str(path)) for path in files.paths]
        if files.base:
            reader = reader.option("basePath", str(files.base))
        # Spark would read the folder `month=01` as the number 1.
        padded = [name for name, values in files.partitions.items() if any(re.match(r"0\d", v) for v in values)]
        if padded:
            found = (reader.schema(schema) if schema else reader).load(paths).schema
            declared = schema.names if schema else []
            as_text = [StructField(name, StringType()) for name in padded if name not in declared]
            schema = StructType(
                [field for field in found if field.name not in padded or field.name in declared] + as_text
            )
        return (reader.schema(schema) if schema else reader).load(paths)

    def write(
        self, rows: DataFrame, file_format: str, folder: Path, options: FileOptions, partition_by: Sequence[str]
    ) -> int:
        counted = Observation()
        writer = rows.observe(counted, F.count(F.lit(1)).alias("rows")).write.format(file_format).options(**options)
        writer.partitionBy(*partition_by).save(folder.as_posix())
        return int(counted.get.get("rows", 0))

    def sql(self, query: str) -> DataFrame:
        return self.spark.sql(query)

    def register(self, name: str, rows: DataFrame) -> None:
        rows.createOrReplaceTempView(quoted(name))

    def pin(self, rows: DataFrame, storage_level: str = "MEMORY_AND_DISK") -> DataFrame:
        level = StorageLevel(
            useDisk=True,  # Evicted rows cannot be computed again, since they might differ.
            useMemory=not storage_level.startswith("DISK"),
            useOffHeap=storage_level == "OFF_HEAP",
            deserialized=storage_level.startswith("MEMORY") and "SER" not in storage_level,
            replication=2 if storage_level.endswith("_2") else 1,
        )
        return rows.localCheckpoint(eager=True, storageLevel=level)

    def count_in_passing(self, rows: DataFrame, condition: Column) -> tuple[DataFrame, Callable[[], int]]:
        seen: Any = Observation()

        def count() -> int:
            self.spark._jsc.sc().listenerBus().waitUntilEmpty()
            # A LIMIT sees fewer rows, and a sort sees some twice. Counting all rows is cheap: it needs no column.
            result = seen._jo.future().value()
            if result.isDefined() and result.get().get().size() and seen.get["all"] == rows.count():
                return int(seen.get["met"])
            return rows.where(condition).count()

        # It also keeps later filters from being pushed below it, where each would repeat the expressions.
        return rows.observe(seen, F.count(F.lit(1)).alias("all"), F.count_if(condition).alias("met")), count

    def varies(self, rows: DataFrame) -> bool:
        plan = _plan(rows)
        return not plan.deterministic() or bool(CLOCK.search(_describe(plan)))

    def worth_keeping(self, rows: DataFrame, uses: int) -> bool:
        plan = _describe(_plan(rows))
        nodes = PLAN_NODE.findall(plan)
        if len(nodes) > MAX_PLAN_NODES:
            return True
        if not (CHEAP_NODES | CHEAP_SOURCES).issuperset(nodes):
            return uses > 1
        return uses > 2 and bool(ROW_FORMAT_SOURCE.search(plan))

    def as_text(self, rows: DataFrame, limit: int | None = None) -> Iterator[Sequence[str | None]]:
        unique = (rows.limit(limit) if limit else rows).toDF(*(f"c{index}" for index in range(len(rows.columns))))
        return unique.select(*(F.col(name).cast("string") for name in unique.columns)).toLocalIterator()

    def explain(self, error: Exception) -> str | None:
        return spark_errors.explain(error)

    def failing_sql(self, error: Exception) -> str | None:
        contexts = error.getQueryContext() if isinstance(error, CapturedException) else []
        return next((context.fragment() for context in contexts), None)

    def cancel(self) -> None:
        self.spark.sparkContext.cancelAllJobs()

    def close(self) -> None:
        pass  # Spark frees a session's pinned rows once nothing refers to them.


def _plan(rows: DataFrame) -> Any:
    return rows._jdf.queryExecution().analyzed()


def _describe(plan: Any) -> str:
    """With every expression in full: the default cuts lists at 25."""
    return str(plan.treeString(False, False, 1_000_000, False, False))
