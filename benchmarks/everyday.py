"""Everyday pipelines and TPC-DS, against hand-written PySpark and plain DuckDB."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import duckdb
from deltalake import write_deltalake
from everyday_cases import cases
from timing import WITHOUT, Process, print_heading, print_row, race
from whole_process import ENVELOPE

from envelope_engine.runtime.native.database import QueryFailed
from support import tpcds
from support.parity import native_session
from support.pipelines import read
from support.postgres import Postgres

ORDERS = """
SELECT *, CAST("at" AS DATE) AS day, strftime("at", '%Y-%m') AS month, strftime("at", '%d/%m/%Y') AS spelt FROM (
  SELECT range AS id, CAST(hash(range) % {customers} AS INT) AS customer,
    ['paid', 'open', 'void', 'sent'][CAST(hash(range, 1) % 4 + 1 AS INT)] AS state,
    CAST(hash(range, 2) % 100000 AS BIGINT) AS cents,
    TIMESTAMPTZ '2024-01-01 00:00:00+00' + to_seconds(range * 31000000 // {rows}) AS "at",
    CASE WHEN range % 7 > 0 THEN ' left at door ' || hash(range, 3) % 90 END AS note,
    'user' || hash(range) % {customers} || '@example.com' AS mail, ['t' || range % 5, 't' || range % 11] AS tags,
    '{{"device": {{"os": "os' || range % 6 || '", "v": ' || range % 20 || '}}, "retry": false}}' AS payload
  FROM range({rows}))"""
FEW = "SELECT id, customer, state, cents FROM orders"
EVENTS = "SELECT id, {'name': mail, 'city': 'c' || customer % 50} AS user, [{'sku': id % 99, 'cents': cents}] AS items"
FILES = {
    "'orders.parquet'": "FROM orders",
    "'customers.parquet'": "SELECT DISTINCT customer AS id, ['Oslo', 'Rome'][customer % 3] AS city FROM orders",
    "'orders.csv'": FEW,
    "'orders.csv.gz'": FEW,
    "'lines.txt' (HEADER false)": FEW,
    "'lines.json'": FEW,
    "'pandas.parquet'": """SELECT id, cents, CAST("at" AS TIMESTAMP_NS) AS "at" FROM orders""",
    "'events.json'": f"{EVENTS} FROM orders",
    "'by_month' (FORMAT parquet, PARTITION_BY month)": "SELECT id, customer, state, cents, day, month FROM orders",
}


def make_data(folder: Path, rows: int, database) -> None:
    os.chdir(folder)
    with duckdb.connect() as connection:
        connection.execute(
            f"SET TimeZone = 'UTC'; CREATE TABLE orders AS {ORDERS.format(rows=rows, customers=rows // 20)}"
        )
        for target, query in FILES.items():
            connection.execute(f"COPY ({query}) TO {target}")
        by_month = connection.sql("SELECT id, customer, state, cents, day, month FROM orders").to_arrow_table()
    write_deltalake("lake_at_first", by_month, partition_by=["month"])
    first = read("by_month", "parquet") | {"planner.type": "append", "output": {"type": "iceberg", "path": "ice"}}
    Path("first.json").write_text(json.dumps({"steps": {"a": first}}))
    subprocess.run([ENVELOPE, "run", "first.json"], check=True, capture_output=True)
    shutil.copytree("ice", "ice_at_first")
    with database.connect() as connection:
        connection.execute("CREATE TABLE orders (id bigint, customer int, state text, cents bigint)")
        with connection.cursor().copy("COPY orders FROM STDIN (FORMAT csv)") as copy:
            copy.write(Path("lines.txt").read_bytes())


def _rows_in(folder: str) -> object:
    """Spark's and our own files spell some types differently."""
    found = duckdb.sql(f"SELECT CAST(COLUMNS(*) AS STRING) FROM '{folder}/**/*.parquet'")
    return found.query("t", "SELECT count(*), sum(hash(t)) FROM t").fetchall()


def _start_over() -> None:
    for each in ("out", "between", "lake", "ice"):
        shutil.rmtree(each, ignore_errors=True)
    for each in ("lake", "ice"):
        shutil.copytree(f"{each}_at_first", each)


def everyday(folder: Path) -> None:
    """run.py everyday [ROWS [CASE...]]"""
    script = Path(__file__).with_name("everyday_by_hand.py")
    for rows in map(int, sys.argv[2:3] or (10_000, 5_000_000)):
        with Postgres() as server, server.database() as database:
            (data := folder / str(rows)).mkdir()
            make_data(data, rows, database)
            source, ratios = database.options(tablename="orders") | {"password": server.password}, []
            os.environ |= {"DB_PASSWORD": server.password, "DB_USER": source["username"]}
            print_heading(f"{rows:,} rows", "Script", "`auto`", "Faster by")
            for name, case in cases(source).items():
                if name in (sys.argv[3:] or [name]):
                    Path("case.json").write_text(json.dumps({"steps": case.steps}))
                    ours = Process(data, ENVELOPE, "run", "case.json", "--report", "report.json", prepare=_start_over)
                    theirs = Process(data, sys.executable, script, case.script, case.needs, prepare=_start_over)
                    seconds = {key: each[0] for key, each in race({"script": theirs, "auto": ours}, 1).items()}
                    if "script" not in WITHOUT and _rows_in("out") != _rows_in("by_hand"):
                        raise SystemExit(f"{name}: the rows differ")
                    ratios.append(seconds.get("script", 0) / seconds["auto"])
                    on_spark = " on Spark" * (json.loads(Path("report.json").read_text())["runtime"] == "spark")
                    times = (f"{seconds.get(key, 0):.2f} s" for key in ("script", "auto"))
                    print_row(name + on_spark, *times, f"{ratios[-1]:.1f}x")
            if all(ratios):
                print_row("Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.1f}x")


def decision_support(folder: Path) -> None:
    """Query time in one process, over the statements that both run."""
    tpcds.generate(folder, 1)
    totals, ran = [0.0, 0.0], 0
    with closing(native_session()) as session, duckdb.connect() as plain:
        tpcds.use_tables(session, folder)
        for file in folder.glob("*.parquet"):
            plain.read_parquet(str(file)).create_view(file.stem)
        for _, query in tpcds.statements():
            with suppress(duckdb.Error, QueryFailed):
                started = time.perf_counter()
                plain.execute(query.replace("`", '"')).fetchall()
                between = time.perf_counter()
                list(session.transfer.batches(session.sql(query)))
                totals, ran = [totals[0] + between - started, totals[1] + time.perf_counter() - between], ran + 1
    print_heading("TPC-DS at scale 1", "Plain DuckDB", "Native", "Ratio")
    print_row(f"{ran} statements", *(f"{each:.1f} s" for each in totals), f"{totals[1] / totals[0]:.2f}x")
