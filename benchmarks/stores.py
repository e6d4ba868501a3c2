"""The `history` planner on Delta, and `upsert` on databases, whole process, against hand-written PySpark."""

import json
import shutil
import sys
from pathlib import Path

import duckdb
from deltalake import DeltaTable, write_deltalake
from timing import Process, median, print_heading, print_row, race, ratio
from whole_process import ENVELOPE, ROOT

sys.path.append(str(ROOT / "tests"))

from support.mysql import MySql
from support.postgres import Postgres

BY_HAND = (sys.executable, Path(__file__).with_name("stores_by_hand.py"))
PLANNER = {
    "type": "history",
    "fields": {"key": ["id"], "timestamp": ["time"], "values": ["name", "city", "balance"]},
    "fields.effective": {"from": ["start"], "to": ["end"]},
    "field.current.flag": "flag",
}


def values(seed: str) -> str:
    return f"""'customer ' || hash(id) % 9999999 AS name, 'city ' || hash(id, {seed}) % 5000 AS city,
        (hash(id, {seed}, 1) % 1000000)::BIGINT AS balance"""


def make_history(folder: Path, arriving: int, hot: bool) -> None:
    """Five stored rows for each arriving one. Of those, a fifth is late, a tenth a repeat, a tenth a new key."""
    keys = 1 if hot else arriving * 5 // 4
    depth = arriving * 5 // keys
    stored = duckdb.sql(
        f"""SELECT id, time, {values("time")}, time AS start, if(last, 253402214400000, time + 999) AS "end",
                   if(last, 'Y', 'N') AS flag
            FROM (SELECT i % {keys} AS id, i // {keys} * 1000 AS time, i // {keys} = {depth - 1} AS last
                  FROM range({arriving * 5}) t(i))"""
    )
    shutil.rmtree(folder / "before", ignore_errors=True)
    write_deltalake(folder / "before", stored.to_arrow_reader())
    latest = (depth - 1) * 1000
    identity = (
        "0::BIGINT AS id, i * 5000 + 500 AS time"
        if hot
        else f"""if(i % 10 = 0, {keys} + i, i * 7919 % {keys}) AS id,
                 if(i % 10 IN (1, 2), 500, {latest} + 1 + i % 900)::BIGINT AS time"""
    )
    duckdb.sql(
        f"""SELECT id, time, {values(f"if(i % 10 = 3, {latest}::BIGINT, time)")}
            FROM (SELECT i, {identity} FROM range({arriving}) t(i))"""
    ).write_parquet(str(folder / "arriving.parquet"))


def ours(folder: Path, planner: dict, output: dict, runtime: str, prepare) -> Process:
    step = {"input": {"type": "filesystem", "format": "parquet", "path": "arriving.parquet"}}
    application = {"driver.memory": "3g"}
    document = {"application": application, "steps": {"load": step | {"planner": planner, "output": output}}}
    (folder / f"{runtime}.json").write_text(json.dumps(document))
    return Process(folder, ENVELOPE, "run", f"{runtime}.json", "--runtime", runtime, prepare=prepare)


def history(folder: Path) -> None:
    def restore(name: str):
        def prepare() -> None:
            shutil.rmtree(folder / name, ignore_errors=True)
            shutil.copytree(folder / "before", folder / name)

        return prepare

    def digest(name: str) -> object:
        files = duckdb.read_parquet(DeltaTable(folder / name).file_uris())
        return tuple(files.query("t", "SELECT count(*), sum(hash(t)) FROM t").fetchall())

    def script(job: str) -> Process:
        return Process(folder, *BY_HAND, job, "arriving.parquet", folder / job, prepare=restore(job))

    labels = {"history": "PySpark script", "history-on-sail": "The script on Sail"}
    rivals = {job: script(job) for job in labels}
    rivals |= {n: ours(folder, PLANNER, {"type": "delta", "path": n}, n, restore(n)) for n in ("auto", "spark")}
    labels |= {"auto": "`auto`", "spark": "`--runtime spark`"}
    for arriving in map(int, sys.argv[2:] or (1000, 10**6, 10**7)):
        make_history(folder, arriving, hot=False)
        # At the largest size, the other two would add a quarter of an hour.
        seconds = race(rivals, 2) if arriving <= 10**6 else race({n: rivals[n] for n in ("history", "auto")}, 1)
        if len(set(map(digest, seconds))) > 1:
            raise SystemExit("the tables differ")
        print_heading(f"{arriving:,} rows against {5 * arriving:,}", "Time", "Faster than the script by", "Memory")
        for name, each in seconds.items():
            print_row(labels[name], median(each), ratio(seconds["history"], each), rivals[name].peak())


def history_growth(folder: Path) -> None:
    run = ours(folder, PLANNER, {"type": "delta", "path": "before"}, "auto", lambda: None)
    print_heading("`history` under `auto`", "Time", "Against the first", "Memory")
    first = None
    for label, arriving, hot in [
        ("1 million against 5 million", 10**6, False),
        ("The same, all of one key", 10**6, True),
        ("10 million against 50 million", 10**7, False),
    ]:
        make_history(folder, arriving, hot)
        seconds = race({label: run}, rounds=1)[label]
        first = first or seconds[0]
        print_row(label, median(seconds), f"{seconds[0] / first:.1f}x", run.peak())


def upsert(folder: Path) -> None:
    with Postgres(durable=True) as server, server.database() as database:

        def fill() -> None:
            database("""CREATE TABLE customers AS SELECT id::bigint, 1::bigint AS time, 'customer ' || id AS name,
                    'city' AS city, 0::bigint AS balance FROM generate_series(0, 999999) id;
                ALTER TABLE customers ADD PRIMARY KEY (id)""")
            database("VACUUM ANALYZE customers")
            database("CHECKPOINT")

        script = ("upsert", "arriving.parquet", database.info)
        race_upserts(folder, "PostgreSQL", database, server.password, fill, "hashtext(c::text)", script)


def mysql_upsert(folder: Path) -> None:
    with MySql(folder, durable=True) as server, server.database() as database:

        def fill() -> None:
            database("""SET cte_max_recursion_depth = 1000;
                CREATE TABLE customers (id bigint PRIMARY KEY, time bigint, name varchar(40), city varchar(40),
                    balance bigint)
                WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
                SELECT a.i * 1000 + b.i AS id, 1 AS time, concat('customer ', b.i) AS name, 'city' AS city,
                    0 AS balance FROM n a, n b ORDER BY 1""")

        login = {"port": server.port, "database": database.name, "user": "loader", "password": server.password}
        script = ("mysql-upsert", "arriving.parquet", json.dumps(login))
        digest = "crc32(concat_ws(',', id, time, name, city, balance))"
        race_upserts(folder, "MySQL", database, server.password, fill, digest, script)


def race_upserts(folder: Path, store: str, database, password: str, fill, digest: str, script: tuple) -> None:
    """Half of the million rows have a key among the table's million."""
    keys = "SELECT 500000 + i * 7919 % 1000000 AS id FROM range(1000000) t(i)"
    query = f"SELECT id, 2::BIGINT AS time, {values('2')} FROM ({keys})"
    duckdb.sql(query).write_parquet(str(folder / "arriving.parquet"))
    results = set()

    def take_result() -> None:
        if "customers" in database.tables():
            results.add(database(f"SELECT count(*), sum({digest}) FROM customers c")[0])
            database("DROP TABLE customers")

    def prepare() -> None:
        take_result()
        fill()

    output = database.options(tablename="customers", password=password)
    rivals = {"Batched statements": Process(folder, *BY_HAND, *script, prepare=prepare)}
    rivals |= {f"`{name}`": ours(folder, {"type": "upsert"}, output, name, prepare) for name in ("auto", "spark")}
    seconds = race(rivals, rounds=2)
    take_result()
    if len(results) > 1:
        raise SystemExit("the tables differ")
    print_heading(f"Upsert of 1 million rows into {store}", "Time", "Faster by")
    for name, each in seconds.items():
        print_row(name, median(each), ratio(next(iter(seconds.values())), each))
