"""Apache Spark on the JVM. Its results define what is right."""

import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark import StorageLevel
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.logger import PySparkLogger
from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StringType, StructField, StructType

from envelope_engine import storage, stores
from envelope_engine.columns import quoted
from envelope_engine.debugging import is_debugging
from envelope_engine.errors import RunError
from envelope_engine.expressions import F
from envelope_engine.runtime import executor_work, jars, java_sources, jvm, spark_errors, spark_log, spark_plans
from envelope_engine.runtime.choice import Choice
from envelope_engine.runtime.session import FileOptions, FileSet, Session
from envelope_engine.spec.needs import connectors_of, paths_of, uses_hive
from envelope_engine.spec.options.values import S3
from envelope_engine.spec.pipeline import Pipeline
from envelope_engine.spec.streams import streams_of
from envelope_engine.storage import Location

SQL_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    # Spark would replace any ${...} that is left in a query, with an environment variable or with nothing.
    "spark.sql.variable.substitute": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.legacy.javaCharsets": "true",
    # A value that only Spark 2 would have read is a misfit like any other.
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    # A path with no scheme is local, as it is for the driver, whatever the Hadoop configuration says.
    "fs.defaultFS": "file:///",
    # The files are listed already.
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
}
# Spark remembers its jobs even with no UI, and frees shuffle files only at a garbage collection.
STREAM_SETTINGS = {
    **dict.fromkeys(("spark.ui.retainedJobs", "spark.ui.retainedStages", "spark.sql.ui.retainedExecutions"), "50"),
    "spark.cleaner.periodicGC.interval": "5min",
}
PARTITIONS, MAX_PARTITIONS, FILE_BYTES_A_PARTITION = "spark.sql.shuffle.partitions", 2000, 64 << 20
FILE = "\ue000file"
OF_A_SESSION = (jvm.S3_KEYS, "spark.sql.catalog.")
LOG_STORE = Path(stores.__file__).with_name("ConditionalLogStore.java")
LOG_STORE_KEY = "spark.delta.logStore.s3a.impl"


def start_spark(pipeline: Pipeline, choice: Choice) -> Session:
    if not choice.spark:
        jvm.require_java(choice.reason)
    try:
        return JvmSession(pipeline, choice.spark)
    except Exception as error:
        if cause := spark_errors.explain(error):
            raise RunError(f"Spark did not start: {cause}") from error
        raise


class JvmSession(Session):
    runtime = "spark"
    _compiling = threading.Lock()

    def __init__(self, pipeline: Pipeline, callers: SparkSession | None = None) -> None:
        super().__init__()
        for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            PySparkLogger.getLogger(logger).setLevel(logging.CRITICAL)
        application, connectors = pipeline.spec.application, connectors_of(pipeline)
        memory = {"spark.driver.memory": heap} if (heap := pipeline.spec.driver_memory) else {}
        # The call sites that this records are the engine's, not the user's, and recording them is slow.
        static = {"spark.python.sql.dataFrameDebugging.enabled": "false"} | memory | jvm.kerberos_settings(pipeline)
        static |= STREAM_SETTINGS if streams_of(pipeline.spec.steps) else {}
        # The context outlives the run, so what a session can hold by itself stays out of it.
        static |= {key: value for key, value in application.spark_conf.items() if not key.startswith(OF_A_SESSION)}
        jars.provide(connectors)
        context = callers.sparkContext if callers else jvm.spark_context(application.name or pipeline.name, static)
        self._pins: list[DataFrame] | None = None
        self._is_local = bool(re.match(r"local(\[|$)", str(context.master)))
        self._folders: list[Path] | None = None
        self._held = ExitStack()
        self._held.callback(self.scratch.cleanup)  # Spark frees a session's pinned rows once nothing refers to them.
        is_ours = context in jvm.started
        if is_ours and is_debugging():
            self._held.enter_context(spark_log.following(context._jvm, self.new_folder() / "log", pipeline.redactor))
        s3 = jvm.s3_settings(context, application.spark_conf) if "s3" in connectors else {}
        # Hadoop keeps a bucket's client, with its endpoint and keys, for whoever asks next.
        if s3 and is_ours:
            self._held.callback(self._close_clients, pipeline)
        elif any(key.startswith(jvm.S3_KEYS) for key in application.spark_conf):
            s3["fs.s3a.impl.disable.cache"] = "true"
        if callers:  # A copy has their views, functions and catalogs, and keeps ours from them.
            self._spark = SparkSession(context, callers._jsparkSession.cloneSession())
        else:
            self._spark = jvm.new_session(
                context, application.spark_conf | s3, "delta" in connectors, uses_hive(pipeline)
            )
            self._held.callback(jvm.forget, self._spark)
        self._settings = SQL_SETTINGS | s3
        if self._is_local and not callers:
            self._settings |= jvm.local_sql_settings(context)
        self._settings |= {
            key: value
            for key, value in application.spark_conf.items()
            if key in self._settings or key.startswith("spark.sql.catalog.") or self.spark.conf.isModifiable(key)
        }
        self._configure(self.spark)
        self._sizes_partitions = not (
            callers or PARTITIONS in application.spark_conf or context.getConf().contains(PARTITIONS)
        )
        for name in sorted(connectors):
            self.load_connector(name)
        if {"delta", "s3"} <= connectors:
            self._commit_conditionally()

    def _close_clients(self, pipeline: Pipeline) -> None:
        settings = self.java_session().sessionState().newHadoopConf()
        for bucket in {found[0] for path in paths_of(pipeline) if (found := re.match(rf"{S3}[\w.-]+/", path))}:
            self.java_class("org.apache.hadoop.fs.Path")(bucket).getFileSystem(settings).close()

    def _commit_conditionally(self) -> None:
        """Delta takes its log store from the context, and keeps it with each table that it has opened."""
        settings = self.java_class("org.apache.spark.SparkEnv").get().conf()
        if not settings.contains(LOG_STORE_KEY):
            self.own_java_class("delta", LOG_STORE)
            java_sources.offer_to_all_threads(LOG_STORE, "io.delta.storage.LogStore", self.spark._jvm)
            forget_tables = self.java_class("org.apache.spark.sql.delta.DeltaLog").clearCache
            self._held.callback(forget_tables)
            self._held.callback(settings.remove, LOG_STORE_KEY)
            settings.set(LOG_STORE_KEY, f"envelope.{LOG_STORE.stem}")
            forget_tables()

    @property
    def is_local(self) -> bool:
        return self._is_local

    def new_folder(self) -> Path:
        folder = super().new_folder()
        if self._folders is not None:
            self._folders.append(folder)
        return folder

    @property
    def spark(self) -> SparkSession:
        return self._spark

    def _configure(self, spark: SparkSession) -> SparkSession:
        for key, value in self._settings.items():
            spark.conf.set(key, value)
        return spark

    def needs_spark(self, what: str) -> None:
        pass

    def load_connector(self, name: str) -> None:
        for path in jars.provide([name]):
            if not (self._is_local and path in jvm.class_path):
                # Each time, because it also sets the class loader of the calling thread.
                self.java_session().sessionState().resourceLoader().addJar(str(path))

    def java_session(self) -> Any:
        return self.spark._jsparkSession

    def java_class(self, name: str) -> Any:
        return getattr(self.spark._jvm, name)

    def own_java_class(self, connector: str | None, source: Path) -> Any:
        if connector:
            self.load_connector(connector)
        with self._compiling:
            jar = java_sources.jar_of(source, self.spark._jvm)
        self.java_session().sessionState().resourceLoader().addJar(str(jar))
        return self.java_class(f"envelope.{source.stem}")

    def map_in_java(self, rows: DataFrame, function: Any, result: StructType) -> DataFrame:
        schema = self.java_session().parseDataType(result.json())
        encoder = self.java_class("org.apache.spark.sql.Encoders").row(schema)
        return DataFrame(rows._jdf.mapPartitions(function, encoder), self.spark)

    def sql_without_steps(self, query: str) -> DataFrame:
        apart = SparkSession(self.spark.sparkContext, self.java_session().newSession())
        return self.adopt(self._configure(apart).sql(query))

    def adopt(self, rows: DataFrame) -> DataFrame:
        datasets = self.java_class("org.apache.spark.sql.classic.Dataset")
        return DataFrame(datasets.ofRows(self.java_session(), spark_plans.plan_of(rows)), self.spark)

    @property
    def overwrites_dynamically(self) -> bool:
        return str(self.spark.conf.get("spark.sql.sources.partitionOverwriteMode")).lower() == "dynamic"

    def read_parquet(self, files: Sequence[Location], schema: StructType) -> DataFrame:
        return self.read("parquet", FileSet(list(files)), schema, {})

    def write_parquet(self, rows: DataFrame, folder: Location) -> None:
        rows.write.parquet(str(folder))

    def files_with_rows(
        self, files: Sequence[Location], schema: StructType, narrow: Callable[[DataFrame], DataFrame]
    ) -> list[Location]:
        if not files:
            return []
        rows = self.read_parquet(files, schema)
        named = narrow(rows.withColumn(FILE, rows.metadataColumn("_metadata")["file_name"]))
        names = {unquote(name) for [name] in named.select(FILE).distinct().collect()}
        return [file for file in files if file.name in names]

    def batches(self, rows: DataFrame) -> Iterator[Any]:
        if spark_plans.is_small(rows):  # Starting a Python worker would take longer than the work.
            yield from rows.toArrow().to_batches()
            return
        for [packed] in rows.mapInArrow(executor_work.pack, "packed binary").toLocalIterator(True):
            yield from pa.ipc.open_stream(bytes(packed))

    def each_partition(self, rows: DataFrame, work: Callable[[int, Iterator[Any]], int]) -> dict[int, int]:
        if spark_plans.is_small(rows):
            return super().each_partition(rows, work)
        results = rows.mapInArrow(partial(executor_work.attempt, work), "attempt long, result long")
        return {row["attempt"]: row["result"] for row in results.collect()}

    def gathered(self, rows: DataFrame) -> DataFrame:
        return rows.coalesce(1) if spark_plans.is_small(rows) else rows

    def from_batches(self, schema: StructType, batches: Iterable[Any]) -> DataFrame:
        if self._is_local:
            return super().from_batches(schema, batches)
        # Executors cannot read the driver's disk.
        return self.spark.createDataFrame(pa.Table.from_batches(batches, to_arrow_schema(schema.toNullable())))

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
        rows = (reader.schema(schema) if schema else reader).load(paths)
        self._make_room_for(spark_plans.file_bytes(rows))
        return rows

    def _make_room_for(self, size: int) -> None:
        """Spark joins partitions that turn out small, and never splits those of an aggregate or a sort."""
        wanted = min(MAX_PARTITIONS, size // FILE_BYTES_A_PARTITION)
        if self._sizes_partitions and wanted > int(self.spark.conf.get(PARTITIONS) or 0):
            self.spark.conf.set(PARTITIONS, wanted)

    def write(
        self, rows: DataFrame, file_format: str, folder: Location, options: FileOptions, partition_by: Sequence[str]
    ) -> int:
        counted = Observation()
        writer = rows.observe(counted, F.count(F.lit(1)).alias("rows")).write.format(file_format).options(**options)
        writer.partitionBy(*partition_by).save(str(folder))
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
        pinned = rows.localCheckpoint(eager=True, storageLevel=level)
        if self._pins is not None:
            self._pins.append(pinned)
        return pinned

    def pin_and_measure(self, rows: DataFrame, aggregates: Sequence[Column]) -> tuple[DataFrame, Mapping[str, Any]]:
        seen = Observation()
        return self.pin(rows.observe(seen, *aggregates)), seen.get

    @contextmanager
    def keeping_nothing(self) -> Iterator[None]:
        """Spark would free it only at a full garbage collection."""
        self._pins, self._folders = pins, folders = list[DataFrame](), list[Path]()
        try:
            yield
        finally:
            self._pins = self._folders = None
        for folder in folders:
            storage.remove_tree(folder)
        for pinned in pins:
            spark_plans.plan_of(pinned).rdd().unpersist(False)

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
        return spark_plans.varies(rows)

    def worth_keeping(self, rows: DataFrame, uses: int) -> bool:
        return spark_plans.worth_keeping(rows, uses)

    def as_text(self, rows: DataFrame, limit: int | None = None) -> Iterator[Sequence[str | None]]:
        unique = (rows.limit(limit) if limit else rows).toDF(*(f"c{index}" for index in range(len(rows.columns))))
        return unique.select(*(F.col(name).cast("string") for name in unique.columns)).toLocalIterator()

    def explain(self, error: Exception) -> str | None:
        return spark_errors.explain(error)

    def failing_sql(self, error: Exception) -> str | None:
        contexts = error.getQueryContext() if isinstance(error, CapturedException) else []
        return next((context.fragment() for context in contexts), None)

    def cancel(self) -> None:
        self.spark.interruptAll()  # Only this session's jobs, since a notebook may share the context.

    def close(self) -> None:
        with suppress(Py4JError, ConnectionError):  # The JVM may be what failed.
            self._held.close()
