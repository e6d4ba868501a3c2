"""Delta's Spark connector: its SQL, its catalog, and commits in S3 that replace no other writer's."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pyspark import SparkContext

from envelope_engine.runtime.jvm import java_sources
from envelope_engine.runtime.jvm.bridge import Jvm
from envelope_engine.runtime.jvm.setup import SparkSetup

LOG_STORE = Path(__file__).with_name("ConditionalLogStore.java")
LOG_TASKS = "spark.databricks.delta.snapshotPartitions"
LOG_STORE_KEY = "spark.delta.logStore.s3a.impl"


class DeltaSetup(SparkSetup):
    def build(self, builder: Any, context: SparkContext) -> None:
        java: Any = context._jvm
        # Delta would read even the shortest log in 50 tasks.
        if str(context.master).startswith("local") and not context.getConf().contains(LOG_TASKS):
            builder.config(LOG_TASKS, str(context.defaultParallelism))
        if "DeltaSparkSessionExtension" not in context.getConf().get("spark.sql.extensions", ""):
            builder.withExtensions(java.io.delta.sql.DeltaSparkSessionExtension())
            builder.config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")

    def attach(self, jvm: Jvm, connectors: Collection[str], until_closed: ExitStack) -> None:
        """Delta takes its log store from the context, and keeps it with each table that it has opened."""
        settings = jvm.java_class("org.apache.spark.SparkEnv").get().conf()
        if "s3" in connectors and not settings.contains(LOG_STORE_KEY):
            jvm.own_class("delta", LOG_STORE)
            java_sources.offer_to_all_threads(
                java_sources.jar_of(LOG_STORE, jvm.spark._jvm), "io.delta.storage.LogStore", jvm.spark._jvm
            )
            forget_tables = jvm.java_class("org.apache.spark.sql.delta.DeltaLog").clearCache
            until_closed.callback(forget_tables)
            until_closed.callback(settings.remove, LOG_STORE_KEY)
            settings.set(LOG_STORE_KEY, f"envelope.{LOG_STORE.stem}")
            forget_tables()
