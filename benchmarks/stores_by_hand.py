"""Competent hand-written PySpark jobs: `history|feed ARRIVING TABLE` on Delta, `[mysql-]upsert ARRIVING LOGIN`."""

import os
import sys

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

from envelope_engine.runtime.jvm import jars

job, source, destination = sys.argv[1:]
builder = (
    SparkSession.builder.master("local[*]")
    .config("spark.ui.enabled", "false")
    .config("spark.driver.memory", "3g")
    .config("spark.driver.extraJavaOptions", "-XX:+UseParallelGC")
    .config("spark.sql.shuffle.partitions", "8")
)
VALUES = ["name", "city", "balance"]


def on_spark() -> SparkSession:
    return (
        builder.config("spark.driver.extraClassPath", os.pathsep.join(map(str, jars.provide(["delta"]))))
        .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
        .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
        .config("spark.databricks.delta.snapshotPartitions", "2")
        .getOrCreate()
    )


def history(spark: SparkSession) -> None:
    arriving = spark.read.parquet(source)
    stored = spark.read.format("delta").load(destination).join(arriving, "id", "left_semi")
    both = stored.withColumn("new", F.lit(False)).unionByName(arriving.withColumn("new", F.lit(True)), True)
    order, values = Window.partitionBy("id").orderBy("time"), F.struct(*VALUES)
    kept = both.withColumn("same", F.col("new") & values.eqNullSafe(F.lag(values).over(order))).where("NOT same")
    following = F.lead("time").over(order)
    versions = kept.withColumns(
        {
            "start": F.col("time"),
            "until": F.coalesce(following - 1, F.lit(253402214400000)),
            "flag": F.when(following.isNull(), "Y").otherwise("N"),
        }
    )
    versions.where("new OR until != end").withColumn("end", F.col("until")).createTempView("changes")
    spark.sql(f"""MERGE INTO delta.`{destination}` t USING changes s ON t.id = s.id AND t.time = s.time
        WHEN MATCHED THEN UPDATE SET end = s.end, flag = s.flag WHEN NOT MATCHED THEN INSERT *""")


def feed(spark: SparkSession) -> None:
    """It forgets its deletes, so a stale update in a later load would revive a row."""
    nth = F.row_number().over(Window.partitionBy("id").orderBy(F.desc("time"), F.desc("lsn")))
    spark.read.parquet(source).withColumn("nth", nth).where("nth = 1").drop("nth").createTempView("changes")
    is_later = "(s.time, s.lsn) > (t.time, t.lsn)"
    spark.sql(f"""MERGE INTO delta.`{destination}` t USING changes s ON t.id = s.id
        WHEN MATCHED AND {is_later} AND s.op = 'D' THEN DELETE WHEN MATCHED AND {is_later} THEN UPDATE SET *
        WHEN NOT MATCHED AND s.op <> 'D' THEN INSERT *""")


def upsert_partition(rows) -> None:
    from itertools import islice

    import psycopg

    settings = ", ".join(f"{name} = excluded.{name}" for name in ["time", *VALUES])
    statement = f"INSERT INTO customers VALUES (%s, %s, %s, %s, %s) ON CONFLICT (id) DO UPDATE SET {settings}"
    with psycopg.connect(destination) as connection:
        # psycopg sends each batch as one pipeline of a prepared statement.
        while batch := list(islice(rows, 5000)):
            connection.cursor().executemany(statement, batch)


def mysql_upsert_partition(rows) -> None:
    import json
    from itertools import islice

    import pymysql

    login = json.loads(destination)
    settings = ", ".join(f"{name} = VALUES({name})" for name in ["time", *VALUES])
    statement = f"INSERT INTO customers VALUES (%s, %s, %s, %s, %s) ON DUPLICATE KEY UPDATE {settings}"
    with pymysql.connect(host="127.0.0.1", **login | {"password": login["password"].encode()}) as connection:
        # PyMySQL sends each batch as one statement.
        while batch := list(map(tuple, islice(rows, 5000))):
            connection.cursor().executemany(statement, batch)
        connection.commit()


if job == "history":
    history(on_spark())
elif job == "feed":
    feed(on_spark())
elif job == "history-on-sail":
    from pysail.spark import SparkConnectServer

    server = SparkConnectServer()
    server.start()
    sail = SparkSession.Builder().remote("sc://{}:{}".format(*server.listening_address)).getOrCreate()
    history(sail)
    sail.stop()
else:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    write = upsert_partition if job == "upsert" else mysql_upsert_partition
    builder.getOrCreate().read.parquet(source).foreachPartition(write)
