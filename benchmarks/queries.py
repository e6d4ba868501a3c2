"""SQL pipelines on TPC-H, whole process, against the same queries in a script."""

import json
import math
import shutil
import sys
from pathlib import Path

from timing import Process, check_same_rows, median, print_heading, print_row, race, ratio
from whole_process import ENVELOPE, ROOT

from envelope_engine.runtime.jvm import jars
from envelope_engine.spec.formats.queries import tables_read

sys.path.append(str(ROOT / "tests"))

from support import tpch
from support.pipelines import check, metric, read, sql, write

SALES = """SELECT c_nationkey, c_mktsegment, o_orderdate, o_orderpriority, o_totalprice, c_acctbal, l_shipmode,
        l_quantity, l_tax, l_extendedprice * (1 - l_discount) AS revenue
    FROM lineitem JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey"""
NUMBERS = ["o_totalprice", "c_acctbal", "l_quantity", "l_tax", "revenue"]
# Each group is one action of the script.
CHECK_GROUPS = [
    {"NULL_VALUES": "count_if({} IS NULL)", "CASTED_NUMBER": "count({})"},
    {"MIN_NUMBER": "min({})", "MAX_NUMBER": "max({})"},
    {"SUM_NUMBER": "sum(double({}))", "AVG_NUMBER": "avg(double({}))"},
]
COMET = jars.Jar(
    "org.apache.datafusion",
    "comet-spark-spark4.1_2.13",
    "1.2.0",
    "5055c43dca9e8cce83c33b1ff25646d1436c94698ca48beb3475bf60843b8d37",
)


def comet_settings() -> dict:
    [jar] = jars.fetch([COMET], ROOT / ".tools" / "comet")
    settings = {
        "driver.extraClassPath": str(jar),
        "plugins": "org.apache.spark.CometPlugin",
        "shuffle.manager": "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
        "memory.offHeap.enabled": "true",
        "memory.offHeap.size": "4g",
    }
    return {f"spark.conf.spark.{key}": value for key, value in settings.items()}


def declarative_pipeline(folder: Path, job: dict) -> Process:
    """The same queries in Spark Declarative Pipelines. Each group of checks is one more table."""
    views = {name: f"SELECT * FROM parquet.`{folder / name}.parquet`" for name in job["tables"]} | job.get("views", {})
    tables = job["outputs"] | {f"checks{n}": query for n, query in enumerate(job.get("checks", []))}
    statements = [f"CREATE TEMPORARY VIEW {name} AS {query.rstrip().rstrip(';')};" for name, query in views.items()]
    statements += [
        f"CREATE MATERIALIZED VIEW {name} AS {query.rstrip().rstrip(';')};" for name, query in tables.items()
    ]
    (folder / "flows.sql").write_text("\n".join(statements))
    spec = {"name": "peer", "storage": (folder / "storage").as_uri(), "libraries": [{"glob": {"include": "flows.sql"}}]}
    (folder / "spark-pipeline.yml").write_text(json.dumps(spec))
    settings = ["ui.enabled=false", "sql.shuffle.partitions=8"]
    settings += [
        "driver.memory=6g",
        "driver.extraJavaOptions=-XX:+UseParallelGC",
        "connect.grpc.binding.address=127.0.0.1",
    ]
    command = ["env", f"PYSPARK_PYTHON={sys.executable}", ENVELOPE.with_name("spark-pipelines"), "run"]
    command += [part for each in settings for part in ("--conf", f"spark.{each}")]
    (folder / "declarative").symlink_to("spark-warehouse")
    return Process(folder, *command, prepare=lambda: shutil.rmtree(folder / "spark-warehouse", ignore_errors=True))


def rivals_for(folder: Path, job: dict, engines: list[str], quality: dict) -> dict[str, Process]:
    queries = job.get("views", {}) | job["outputs"]
    job["tables"] = sorted({table for query in queries.values() for table in tables_read(query)} - queries.keys())
    (folder / "job.json").write_text(json.dumps(job))
    script = Path(__file__).with_name("queries_by_hand.py")
    rivals = {engine: Process(folder, sys.executable, script, engine, "job.json") for engine in engines}
    rivals["declarative"] = declarative_pipeline(folder, job)
    for runtime in ("auto", "spark", "comet"):
        steps = {table: read(f"{table}.parquet") for table in job["tables"]}
        for name, query in queries.items():
            steps[name] = sql(query, *tables_read(query))
            steps[name] |= write(f"our-{runtime}/{name}") if name in job["outputs"] else {}
        document = {
            "application": {"driver.memory": "6g"} | (comet_settings() if runtime == "comet" else {}),
            "steps": steps,
            "quality": quality,
        }
        (folder / f"{runtime}.json").write_text(json.dumps(document))
        arguments = (
            f"{runtime}.json",
            "--runtime",
            runtime.replace("comet", "spark"),
            "--report",
            f"{runtime}-report.json",
        )
        rivals[f"our-{runtime}"] = Process(folder, ENVELOPE, "run", *arguments)
    return rivals


def compare(folder: Path, title: str, job: dict, rivals: dict[str, Process], rounds: int) -> None:
    labels = {"spark": "PySpark script", "sail": "The script on Sail", "duckdb": "The script on DuckDB"}
    labels |= {"our-auto": "`auto`", "our-spark": "`--runtime spark`", "our-comet": "The same with Comet"}
    labels["declarative"] = "Spark Declarative Pipelines"
    seconds = race(rivals, rounds)
    print_heading(title, "Time", "Faster than the script by", "Memory")
    for name, each in seconds.items():
        for output in job["outputs"]:
            check_same_rows(folder / "spark" / output, folder / name / output)
        print_row(labels[name], median(each), ratio(seconds["spark"], each), rivals[name].peak())


def join(folder: Path) -> None:
    for scale in map(int, sys.argv[2:] or (1, 10)):
        (data := folder / str(scale)).mkdir()
        tpch.generate(data, scale, "--tables=lineitem,orders,customer,nation")
        job = {"outputs": {"returns": tpch.query(10)}}
        rivals = rivals_for(data, job, ["spark", "sail", "duckdb"], {})
        compare(data, f"TPC-H query 10 at scale {scale}", job, rivals, rounds=2 if scale == 1 else 1)


def shared_step(folder: Path) -> None:
    tpch.generate(folder, 1, "--tables=lineitem,orders,customer")
    keys = {"by_market": "c_nationkey, c_mktsegment", "by_day": "o_orderdate", "by_way": "l_shipmode, o_orderpriority"}
    outputs = {name: f"SELECT {by}, sum(revenue) AS revenue FROM sales GROUP BY {by}" for name, by in keys.items()}
    groups = [[(name, column, text) for name, text in group.items() for column in NUMBERS] for group in CHECK_GROUPS]
    selected = (", ".join(f"{text.format(column)} AS {name}_{column}" for name, column, text in g) for g in groups)
    checks = [f"SELECT {each} FROM sales" for each in selected]
    metrics = [metric(f"{name}_{column}", name, "sales", column) for group in groups for name, column, _ in group]
    quality = {"metrics": metrics, "checks": [check(f"c{m['id']}", "GREATER_THAN", m["id"], -1000) for m in metrics]}
    job = {"views": {"sales": SALES}, "outputs": outputs, "checks": checks}
    rivals = rivals_for(folder, job, ["spark"], quality)
    compare(folder, "One join, 3 outputs and 30 checks", job, rivals, rounds=2)
    expected = json.loads((folder / "spark-values.json").read_text())
    for report in folder.glob("*-report.json"):
        found = json.loads(report.read_text())["metrics"].values()
        if not all(math.isclose(*pair, rel_tol=1e-9) for pair in zip(found, expected, strict=True)):
            raise SystemExit(f"the metrics differ in {report.name}")
