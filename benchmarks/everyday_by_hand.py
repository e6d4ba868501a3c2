"""A competent script for one everyday case: EXPRESSION [CONNECTOR]. It writes the expression's rows to `by_hand`."""

import os
import sys
from functools import reduce
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from envelope_engine.runtime.jvm import jars

expression, connector = sys.argv[1:]
builder = (
    SparkSession.builder.master("local[*]")
    .config("spark.ui.enabled", "false")
    .config("spark.driver.memory", "6g")
    .config("spark.driver.extraJavaOptions", "-XX:+UseParallelGC")
    .config("spark.sql.shuffle.partitions", "8")
    .config("spark.sql.session.timeZone", "UTC")
    .config("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
    .config("spark.sql.legacy.parquet.nanosAsLong", "true")
)
if connector:
    builder.config("spark.driver.extraClassPath", os.pathsep.join(map(str, jars.provide([connector]))))
if connector == "delta":
    builder.config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    builder.config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
    builder.config("spark.databricks.delta.snapshotPartitions", "2")
if connector == "iceberg":
    for key, value in {
        "": "org.apache.iceberg.spark.SparkCatalog",
        ".type": "hadoop",
        ".warehouse": Path.cwd(),
    }.items():
        builder.config(f"spark.sql.catalog.here{key}", str(value))
spark = builder.getOrCreate()


def q(query: str, **tables: DataFrame) -> DataFrame:
    for name, rows in tables.items():
        rows.createOrReplaceTempView(name)
    return spark.sql(query)


def jdbc(url: str) -> DataFrame:
    login = {"user": os.environ["DB_USER"], "password": os.environ["DB_PASSWORD"], "fetchsize": "10000"}
    return spark.read.jdbc(url, "orders", properties=login)


def merge(rows: DataFrame, path: str) -> DataFrame:
    both = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    q(f"MERGE INTO delta.`{Path(path).absolute()}` t USING s ON t.id = s.id {both}", s=rows)
    return rows


def append(rows: DataFrame, table: str) -> DataFrame:
    rows.writeTo(table).append()
    return rows


def through(rows: DataFrame, path: str) -> DataFrame:
    rows.write.parquet(path, mode="overwrite")
    return spark.read.parquet(path)


names = {"spark": spark, "F": F, "DataFrame": DataFrame, "reduce": reduce, "q": q, "jdbc": jdbc, "merge": merge}
names |= {"append": append, "through": through}
if "=orders" in expression or expression.startswith("orders"):
    names["orders"] = spark.read.parquet("orders.parquet")
made = eval(expression, names)
(made.write if isinstance(made, DataFrame) else made).parquet("by_hand", mode="overwrite")
