"""A competent hand-written `foreachBatch` job: BROKERS TOPIC RECORDS_PER_BATCH OUTPUTS JDBC_OPTIONS DSN."""

import json
import os
import sys

import psycopg
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from envelope_engine.runtime.jvm import jars

brokers, topic, per_batch, outputs, jdbc, dsn = sys.argv[1:]
spark = (
    SparkSession.builder.master("local[*]")
    .config("spark.ui.enabled", "false")
    .config("spark.driver.memory", "3g")
    .config("spark.driver.extraJavaOptions", "-XX:+UseParallelGC")
    .config("spark.sql.shuffle.partitions", "2")
    .config("spark.driver.extraClassPath", os.pathsep.join(map(str, jars.provide(["kafka", "postgresql"]))))
    .getOrCreate()
)
database = psycopg.connect(dsn, autocommit=True)


def upsert(rows: DataFrame, table: str) -> None:
    staging = rows.write.format("jdbc").options(**json.loads(jdbc), dbtable=f"{table}_staging", batchsize=10000)
    staging.options(truncate=True, reWriteBatchedInserts=True).mode("overwrite").save()
    key, *others = rows.columns
    settings = ", ".join(f"{name} = excluded.{name}" for name in others)
    database.execute(f"INSERT INTO {table} SELECT * FROM {table}_staging ON CONFLICT ({key}) DO UPDATE SET {settings}")


def each_batch(payments: DataFrame, _: int) -> None:
    latest = [F.max("time").alias("time"), F.max_by("amount", "time").alias("amount")]
    upsert(payments.groupBy("account").agg(*latest), "accounts")
    if outputs == "3":
        upsert(payments.groupBy("city").agg(*latest), "cities")
        payments.where("amount > 990000").write.mode("append").parquet("large")


source = spark.readStream.format("kafka").option("kafka.bootstrap.servers", brokers)
messages = source.options(subscribe=topic, startingOffsets="earliest", maxOffsetsPerTrigger=per_batch).load()
schema = "account long, time long, city string, amount long"
parsed = messages.select(F.from_json(F.col("value").cast("string"), schema).alias("row")).select("row.*")
query = parsed.writeStream.foreachBatch(each_batch).option("checkpointLocation", "progress")
query.trigger(availableNow=True).start().awaitTermination()
