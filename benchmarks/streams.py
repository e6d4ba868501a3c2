"""Kafka to PostgreSQL against a hand-written `foreachBatch` job, and memory over many batches."""

import io
import json
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import duckdb
import fastavro
import psutil
from timing import Process, check_same_rows, median, print_heading, print_row, race, ratio
from whole_process import ENVELOPE, ROOT

sys.path.append(str(ROOT / "tests"))

from support.kafka import Kafka
from support.pipelines import flat, sql, write
from support.postgres import Postgres
from support.schema_registry import SchemaRegistry

MESSAGES, PER_BATCH = 4_000_000, 400_000
TRANSLATOR = {"type": "json", "schema": flat(account="long", time="long", city="string", amount="long")}
TABLES = """DROP TABLE IF EXISTS accounts, cities;
    CREATE TABLE accounts (account bigint PRIMARY KEY, time bigint, amount bigint);
    CREATE TABLE cities (city text PRIMARY KEY, time bigint, amount bigint)"""


def payments(count: int):
    for n in range(count):
        account, city, amount = n * 7919 % 20_000, n * 31 % 500, n * 104_729 % 1_000_000
        yield f'{{"account": {account}, "time": {n}, "city": "city {city}", "amount": {amount}}}'.encode()


def save_pipeline(folder: Path, source: dict, jdbc: dict, outputs: int, application: dict) -> None:
    def latest(key: str, table: str) -> dict:
        query = f"SELECT {key}, max(time) AS time, max_by(amount, time) AS amount FROM payments GROUP BY {key}"
        return sql(query, "payments") | {"planner.type": "upsert", "output": jdbc | {"tablename": table}}

    steps = {
        "accounts": latest("account", "accounts"),
        "cities": latest("city", "cities"),
        "large": sql("SELECT * FROM payments WHERE amount > 990000", "payments") | write("large", planner="append"),
    }
    application = {"checkpoint.path": "progress", "driver.memory": "3g"} | application
    document = {"application": application, "steps": {"payments": source, **dict(list(steps.items())[:outputs])}}
    (folder / "stream.json").write_text(json.dumps(document))


def stream(folder: Path) -> None:
    with Kafka(folder) as kafka, Postgres(durable=True) as server, server.database() as database:
        topic, results = kafka.topic(partitions=2), []
        kafka.send(topic, payments(MESSAGES))

        def prepare() -> None:
            if (folder / "progress").exists():
                sums = (f"SELECT count(*), sum(hashtext(t::text)) FROM {name} t" for name in ("accounts", "cities"))
                files = [str(file) for file in folder.glob("large/*.parquet")]
                large = files and duckdb.read_parquet(files).query("t", "SELECT sum(hash(t)) FROM t").fetchall()
                results.append(str([*map(database, sums), large]))
            for name in ("progress", "large"):
                shutil.rmtree(folder / name, ignore_errors=True)
            database(TABLES)

        options = database.options(password=server.password)
        jdbc = json.dumps({"url": options["url"], "user": options["username"], "password": server.password})
        print_heading("Kafka to PostgreSQL", "`foreachBatch` job", "`envelope run`", "Faster by")
        for label, outputs in (("One upsert", 1), ("Two upserts and a file output", 3)):
            source = kafka.input(topic, TRANSLATOR, **{"batch.max.records": PER_BATCH})
            save_pipeline(folder, source, options, outputs, {"trigger": "available-now"})
            script = (sys.executable, Path(__file__).with_name("streams_by_hand.py"), kafka.brokers, topic)
            rivals = {
                "script": Process(folder, *script, PER_BATCH, outputs, jdbc, database.info, prepare=prepare),
                "ours": Process(folder, ENVELOPE, "run", "stream.json", prepare=prepare),
            }
            by_hand, ours = race(rivals, rounds=2).values()
            prepare()
            if len(set(results)) > 1:
                raise SystemExit("the tables differ")
            results.clear()
            print_row(label, median(by_hand), median(ours), ratio(by_hand, ours))


def framed_stream(folder: Path) -> None:
    """Kafka to Parquet: the same Avro records with and without a schema registry's header."""
    kinds = zip(*(TRANSLATOR["schema"][key] for key in ("field.names", "field.types")), strict=True)
    record = {"type": "record", "name": "r", "fields": [{"name": n, "type": ["null", t]} for n, t in kinds]}
    parsed, rivals = fastavro.parse_schema(record), {}

    def records(header: bytes):
        for payment in payments(MESSAGES):
            fastavro.schemaless_writer(buffer := io.BytesIO(), parsed, json.loads(payment))
            yield header + buffer.getvalue()

    with Kafka(folder) as kafka, SchemaRegistry(folder) as registry:
        framing = (registry.avro(record, {})[0][:5], {"registry.url": registry.url})
        for name, (header, more) in {"bare": (b"", {}), "framed": framing}.items():
            topic = kafka.topic(partitions=2)
            kafka.send(topic, records(header))
            source = kafka.input(topic, TRANSLATOR | {"type": "avro"} | more, **{"batch.max.records": PER_BATCH})
            application = {"checkpoint.path": f"{name}/progress", "trigger": "available-now", "driver.memory": "3g"}
            document = {"application": application, "steps": {"a": source | write(f"{name}/out", planner="append")}}
            (folder / f"{name}.json").write_text(json.dumps(document))
            prepare = partial(shutil.rmtree, folder / name, ignore_errors=True)
            rivals[name] = Process(folder, ENVELOPE, "run", f"{name}.json", prepare=prepare)
        bare, framed = race(rivals, rounds=3).values()
    check_same_rows(folder / "framed/out", folder / "bare/out")
    print_heading("Kafka to Parquet", "Bare", "Framed", "Framed over bare")
    print_row("Avro", median(bare), median(framed), ratio(framed, bare))


def long_stream(folder: Path) -> None:
    """Needs a JDK's `jcmd`, which collects garbage and adds up what is left."""
    with Kafka(folder) as kafka, Postgres() as server, server.database() as database, (folder / "log").open("w") as log:
        database(TABLES)
        topic = kafka.topic(*payments(10_000))
        source = kafka.input(topic, TRANSLATOR, **{"batch.max.records": 10, "group.id": topic})
        save_pipeline(folder, source, database.options(password=server.password), 1, {"batch.milliseconds": 10})
        driver = psutil.Popen([ENVELOPE, "run", "stream.json"], cwd=folder, stdout=log, stderr=log)
        print_heading("After batch", "Python, resident", "JVM, live heap")
        try:
            for batches in (100, 250, 500, 750, 1000):
                while database("SELECT count(*) FROM accounts")[0][0] < batches * 10:
                    if driver.poll() is not None:
                        raise SystemExit((folder / "log").read_text()[-3000:])
                    time.sleep(0.5)
                jvm = next(child for child in driver.children(True) if child.name() == "java")
                heap = int(subprocess.check_output(["jcmd", str(jvm.pid), "GC.class_histogram"]).split()[-1])
                print_row(batches, *(f"{size / 2**20:.0f} MB" for size in (driver.memory_info().rss, heap)))
        finally:
            driver.terminate()
            driver.wait()
