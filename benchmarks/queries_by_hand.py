"""A competent script: spark|sail|duckdb JOB. The job's file names tables, views, outputs and checks."""

import json
import sys
from pathlib import Path

engine, job = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())

if engine == "duckdb":
    import duckdb

    for name in job["tables"]:
        duckdb.read_parquet(f"{name}.parquet").create_view(name)
    for name, query in job["outputs"].items():
        Path(engine, name).mkdir(parents=True, exist_ok=True)
        duckdb.sql(query).write_parquet(f"{engine}/{name}/part.parquet")
    sys.exit()

from pyspark.sql import SparkSession  # noqa: E402

if engine == "sail":
    from pysail.spark import SparkConnectServer

    server = SparkConnectServer()
    server.start()
    builder = SparkSession.builder.remote("sc://{}:{}".format(*server.listening_address))
else:
    builder = (
        SparkSession.builder.master("local[*]")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.memory", "6g")
        .config("spark.driver.extraJavaOptions", "-XX:+UseParallelGC")
        .config("spark.sql.shuffle.partitions", "8")
    )
spark = builder.getOrCreate()
for name in job["tables"]:
    spark.read.parquet(f"{name}.parquet").createTempView(name)
for name, query in job.get("views", {}).items():
    spark.sql(query).createTempView(name)
values = [value for query in job.get("checks", []) for value in spark.sql(query).first()]
for name, query in job["outputs"].items():
    spark.sql(query).write.mode("overwrite").parquet(f"{Path(engine, name).absolute()}/")
Path(f"{engine}-values.json").write_text(json.dumps(values, default=float))
spark.stop()
