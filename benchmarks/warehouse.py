"""Loading a warehouse on Delta, whole process: a day's increment against the full load, and a change feed."""

import json
import shutil
import sys
from pathlib import Path

import duckdb
from deltalake import DeltaTable, write_deltalake
from timing import Process, median, print_heading, print_row, race, ratio
from whole_process import ENVELOPE

from stores import BY_HAND, ours, values

FEED = {
    "type": "upsert",
    "fields": {"key": ["id"], "timestamp": ["time"], "sequence": ["lsn"]},
    "delete.when": "op = 'D'",
}


def increment(folder: Path) -> None:
    """Of the day's 1%, four fifths are new keys, and the rest update recent ones."""
    count = int(sys.argv[2]) if sys.argv[2:] else 50_000_000
    source = {"type": "delta", "path": "source", "incremental": {"column": "time"}}
    planner, output = {"type": "upsert", "fields.key": ["id"]}, {"type": "delta", "path": "table"}
    document = {
        "application": {"driver.memory": "3g"},
        "steps": {"load": {"input": source, "planner": planner, "output": output}},
    }
    (folder / "load.json").write_text(json.dumps(document))
    run, seconds = Process(folder, ENVELOPE, "run", "load.json"), {}
    print_heading(f"{count:,} rows", "Time", "Of the full load", "Files rewritten", "Memory")
    for label, first, rows in [("The full load", 0, count), ("A day", count - count // 500, count // 100)]:
        given = f"SELECT {first} + i AS id, {count if first else 0} + i AS time FROM range({rows}) t(i)"
        write_deltalake(
            folder / "source", duckdb.sql(f"SELECT *, {values('time')} FROM ({given})").to_arrow_reader(), mode="append"
        )
        before = set(DeltaTable(folder / "table").file_uris()) if first else set()
        seconds[label] = race({label: run}, rounds=1)[label]
        files = DeltaTable(folder / "table").file_uris()
        share = f"{seconds[label][0] / seconds['The full load'][0]:.1%}"
        print_row(label, median(seconds[label]), share, f"{len(before - set(files))} of {len(before)}", run.peak())
    if duckdb.read_parquet(files).count("*").fetchall() != [(first + rows,)]:
        raise SystemExit("rows are missing")


def partition(folder: Path) -> None:
    """A hundred days as one load, and then the last of them again as a slice."""
    count = int(sys.argv[2]) if sys.argv[2:] else 50_000_000
    rows = f"SELECT id, (id // {count // 100})::INT AS day, {values('1')} FROM range({count}) t(id)"
    duckdb.sql(rows).write_parquet(str(folder / "source.parquet"))
    print_heading(f"{count:,} rows in 100 partitions", "Time", "Of the full load", "Files rewritten")
    seconds = {}
    for label, where in [("The full load", "day >= 0"), ("A day", "day = 99")]:
        load = {
            "dependencies": ["source"],
            "deriver": {"type": "sql", "query.literal": f"SELECT * FROM source WHERE {where}"},
            "planner": {"type": "overwrite", "where": where},
            "output": {"type": "delta", "path": "table", "partition.by": ["day"]},
        }
        source = {"input": {"type": "filesystem", "format": "parquet", "path": "source.parquet"}}
        (folder / "load.json").write_text(json.dumps({"steps": {"source": source, "load": load}}))
        before = set(DeltaTable(folder / "table").file_uris()) if seconds else set()
        seconds[label] = race({label: Process(folder, ENVELOPE, "run", "load.json")}, rounds=1)[label]
        rewritten = before - set(DeltaTable(folder / "table").file_uris())
        share = f"{seconds[label][0] / seconds['The full load'][0]:.1%}"
        print_row(label, median(seconds[label]), share, f"{len(rewritten)} of {len(before)}")


def feed(folder: Path) -> None:
    """A million changes against 5 million rows. A tenth each is a delete, a new key, stale, or a key's second."""
    stored = f"SELECT id, 100::BIGINT AS time, id AS lsn, {values('1')}, 'I' AS op FROM range(5000000) t(id)"
    write_deltalake(folder / "before", duckdb.sql(stored).to_arrow_reader())
    keys = """SELECT i,
        CASE i % 10 WHEN 1 THEN 5000000 + i WHEN 5 THEN (i - 1) * 7919 % 5000000 ELSE i * 7919 % 5000000 END
        AS id FROM range(1000000) t(i)"""
    duckdb.sql(
        f"""SELECT id, if(i % 10 = 2, 50, 200)::BIGINT AS time, 5000000 + i AS lsn, {values("i")},
            if(i % 10 = 0, 'D', 'U') AS op FROM ({keys})"""
    ).write_parquet(str(folder / "arriving.parquet"))

    def restore(name: str):
        return lambda: (
            shutil.rmtree(folder / name, ignore_errors=True),
            shutil.copytree(folder / "before", folder / name),
        )

    rivals = {"feed": Process(folder, *BY_HAND, "feed", "arriving.parquet", folder / "feed", prepare=restore("feed"))}
    rivals |= {n: ours(folder, FEED, {"type": "delta", "path": n}, n, restore(n)) for n in ("auto", "spark")}
    seconds = race(rivals, rounds=1)
    tables = (duckdb.read_parquet(DeltaTable(folder / name).file_uris()) for name in seconds)
    if len({tuple(each.query("t", "SELECT count(*), sum(hash(t)) FROM t").fetchall()) for each in tables}) > 1:
        raise SystemExit("the tables differ")
    print_heading("A change feed", "Time", "Faster than the script by", "Memory")
    for name, each in seconds.items():
        print_row(
            "PySpark script" if name == "feed" else f"`{name}`",
            median(each),
            ratio(seconds["feed"], each),
            rivals[name].peak(),
        )
