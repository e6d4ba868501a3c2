"""The example pipeline as a competent hand-written PySpark script: DATA OUTPUT."""

import sys
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

data, output = sys.argv[1:]
spark = (
    SparkSession.builder.config("spark.ui.enabled", "false")
    .config("spark.driver.memory", "4g")
    .config("spark.sql.shuffle.partitions", "4")
    .getOrCreate()
)
schema = (
    "order_id STRING, ordered_on DATE, region STRING, product STRING, quantity INT, unit_price DOUBLE, email STRING"
)
orders = spark.read.csv(data, schema, header=True)

count, missing, average = orders.agg(F.count("*"), F.count_if(F.col("email").isNull()), F.avg("quantity")).collect()[0]
results = {"has_orders": count > 0, "plausible_quantities": average < 50, "everyone_has_email": missing == 0}
Path(f"{output}.csv").write_text("".join(f"{name},{passed}\n" for name, passed in results.items()))
if not results["has_orders"]:
    sys.exit(3)

revenue = (
    orders.where(F.col("ordered_on") >= "2026-01-01")
    .groupBy("region")
    .agg(F.count("*").alias("orders"), F.round(F.sum(F.col("quantity") * F.col("unit_price")), 2).alias("revenue"))
    .orderBy(F.desc("revenue"))
    .cache()
)
revenue.show()
revenue.write.mode("overwrite").parquet(output)
