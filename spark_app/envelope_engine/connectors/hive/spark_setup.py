"""Spark's Hive support."""

from typing import Any

from pyspark import SparkContext

from envelope_engine.runtime.jvm.setup import SparkSetup


class HiveSetup(SparkSetup):
    def build(self, builder: Any, context: SparkContext) -> None:
        # The staging table of an insert has only dynamic partitions.
        builder.enableHiveSupport().config("hive.exec.dynamic.partition.mode", "nonstrict")
