"""A session on Spark: its settings, and the connectors that the pipeline needs."""

import logging
import re
from contextlib import suppress
from pkgutil import resolve_name

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.logger import PySparkLogger
from pyspark.sql import DataFrame, SparkSession

from envelope_engine.core.debugging import is_debugging
from envelope_engine.core.errors import RunError
from envelope_engine.fs.storage import Storage
from envelope_engine.runtime.jvm import jars
from envelope_engine.runtime.jvm.bridge import Jvm
from envelope_engine.runtime.jvm.setup import SparkSetup
from envelope_engine.runtime.session import Session
from envelope_engine.runtime.spark import errors, launching, object_stores
from envelope_engine.runtime.spark import log as spark_log
from envelope_engine.runtime.spark.file_access import PARTITIONS, SparkFileAccess
from envelope_engine.runtime.spark.pinning import SparkPinning
from envelope_engine.runtime.spark.transfer import SparkTransfer
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.requirements import connectors_of, paths_of
from envelope_engine.spec.model.streams import streams_of
from envelope_engine.spec.options.connectors import CONNECTORS

SQL_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    # Spark would replace any ${...} that is left in a query, with an environment variable or with nothing.
    "spark.sql.variable.substitute": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.legacy.javaCharsets": "true",
    # A value that only Spark 2 would have read is a misfit like any other.
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    # The bounds of a cached batch leave NaN out, so a filter would skip it.
    "spark.sql.inMemoryColumnarStorage.partitionPruning": "false",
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
OF_A_SESSION = (*object_stores.HADOOP_KEYS, "spark.sql.catalog.")


def start_spark(pipeline: Pipeline, storage: Storage, callers: SparkSession | None, why_spark: str) -> Session:
    if not callers:
        launching.require_java(why_spark)
    try:
        return JvmSession(pipeline, storage, callers)
    except Exception as error:
        if cause := errors.explain(error):
            raise RunError(f"Spark did not start: {cause}") from error
        raise


def _context_for(pipeline: Pipeline) -> SparkContext:
    application = pipeline.spec.application
    memory = {"spark.driver.memory": heap} if (heap := pipeline.spec.driver_memory) else {}
    # The call sites that this records are the engine's, not the user's, and recording them is slow.
    static = {"spark.python.sql.dataFrameDebugging.enabled": "false"} | memory | launching.kerberos_settings(pipeline)
    static |= STREAM_SETTINGS if streams_of(pipeline.spec.steps) else {}
    # The context outlives the run, so what a session can hold by itself stays out of it.
    static |= {key: value for key, value in application.spark_conf.items() if not key.startswith(OF_A_SESSION)}
    return launching.spark_context(application.name or pipeline.name, static)


class JvmSession(Session):
    runtime = "spark"

    def __init__(self, pipeline: Pipeline, storage: Storage, callers: SparkSession | None = None) -> None:
        super().__init__(storage)
        for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            PySparkLogger.getLogger(logger).setLevel(logging.CRITICAL)
        conf, connectors = pipeline.spec.application.spark_conf, sorted(connectors_of(pipeline))
        declared = (CONNECTORS[name].spark_setup for name in connectors if name in CONNECTORS)
        setups: list[SparkSetup] = [resolve_name(f"envelope_engine.{name}")() for name in declared if name]
        jars.provide(connectors)
        context = callers.sparkContext if callers else _context_for(pipeline)
        is_local, is_ours = bool(re.match(r"local(\[|$)", str(context.master))), context in launching.started
        if is_ours and is_debugging():
            self._held.enter_context(spark_log.following(context._jvm, self._scratch / "log", pipeline.redactor))
        stores = object_stores.session_settings(context, storage.objects, connectors, conf, is_shared=not is_ours)
        if stores and is_ours:
            self._held.callback(lambda: object_stores.close_clients(self.jvm, storage.objects, paths_of(pipeline)))
        if callers:  # A copy has their views, functions and catalogs, and keeps ours from them.
            spark = SparkSession(context, callers._jsparkSession.cloneSession())
        else:
            spark = launching.new_session(context, conf | stores, setups)
            self._held.callback(launching.forget, spark)
        settings = SQL_SETTINGS | stores | (launching.local_sql_settings(context) if is_local and not callers else {})
        settings |= {
            key: value
            for key, value in conf.items()
            if key in settings or key.startswith("spark.sql.catalog.") or spark.conf.isModifiable(key)
        }
        self._jvm = Jvm(spark, settings, launching.class_path if is_local else ())
        sizes_partitions = not (callers or PARTITIONS in conf or context.getConf().contains(PARTITIONS))
        self.files = SparkFileAccess(self._scratch, spark, is_local, sizes_partitions)
        self.pinning, self.transfer = SparkPinning(spark), SparkTransfer(self.files, spark)
        for name in connectors:
            self.load_connector(name)
        for setup in setups:
            setup.attach(self._jvm, connectors, self._held)

    @property
    def jvm(self) -> Jvm:
        return self._jvm

    @property
    def spark(self) -> SparkSession:
        return self._jvm.spark

    def needs_spark(self, what: str) -> None:
        pass

    def sql(self, query: str) -> DataFrame:
        return self._jvm.sql(self.allowed(query))

    def register(self, name: str, rows: DataFrame) -> None:
        self._jvm.register(name, rows)

    def explain(self, error: Exception) -> str | None:
        return errors.explain(error)

    def failing_sql(self, error: Exception) -> str | None:
        contexts = error.getQueryContext() if isinstance(error, CapturedException) else []
        return next((context.fragment() for context in contexts), None)

    def cancel(self) -> None:
        launching.skip_class_archive()
        self.spark.interruptAll()  # Only this session's jobs, since a notebook may share the context.

    def close(self) -> None:
        with suppress(Py4JError, ConnectionError):  # The JVM may be what failed.
            super().close()
