"""Each store that can update, with a reader of its own that shares no code with the engine."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder
from psycopg.rows import dict_row
from pyiceberg.table import StaticTable

from support.pipelines import pipeline, read, run

ON_SPARK = ["postgres", "mysql", "sqlite", "delta", "partitioned-delta", "iceberg"]
NATIVE = [f"{name} native" for name in ("delta", "sqlite", "postgres", "mysql", "partitioned-delta")]
EVERY_STORE = [
    *NATIVE,
    *(pytest.param(f"{name} spark", marks=pytest.mark.spark) for name in ON_SPARK),
]
# One for each way in which rows are read and written. Spark writes the others as the native runtime does.
SPARK_WRITE_PATHS = [f"{name} spark" for name in ("postgres", "partitioned-delta", "iceberg")]
WRITE_PATHS = [
    *NATIVE,
    *(pytest.param(name, marks=pytest.mark.spark) for name in SPARK_WRITE_PATHS),
]
BY_TIME = {"fields.key": ["key"], "fields.timestamp": ["time"], "fields.values": ["value"]}
LATEST = {"type": "eventtimeupsert", **BY_TIME}
FLAG = {"field.current.flag": "flag"}
HISTORY = {"type": "history", **BY_TIME, **FLAG, "fields.effective.from": ["start"], "fields.effective.to": ["end"]}
BITEMPORAL = {"type": "bitemporal", **BY_TIME, **FLAG} | {
    f"fields.{kind}.time.effective.{side}": [name]
    for kind, side, name in [
        ("event", "from", "start"),
        ("event", "to", "end"),
        ("system", "from", "since"),
        ("system", "to", "until"),
    ]
}
UPSERT, DELETE = ({"type": name, "fields.key": ["key"]} for name in ("upsert", "delete"))


def records(*rows):
    return [dict(zip(("key", "time", "value"), row, strict=True)) for row in rows]


def delta_rows(path="table"):
    found = (
        QueryBuilder()
        .register("t", DeltaTable(path, storage_options={"allow_http": "true"}))
        .execute("SELECT * FROM t")
    )
    return pa.table(found.read_all()).to_pylist()


def iceberg_table(path="table"):
    s3 = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": "us-east-1", "s3.resolve-region": "false"}
    return StaticTable.from_metadata(path if "://" in path else str(Path(path).absolute()), s3)


class Store:
    def __init__(self, request, name):
        self.kind, self.runtime = name.split()
        self.database = request.getfixturevalue(self.kind) if self.kind in ("postgres", "mysql") else None
        self.path, self.evolves = "table", False
        if self.kind.startswith("s3-"):
            self.s3 = request.getfixturevalue("s3")
            self.kind, self.path = self.kind.removeprefix("s3-"), self.s3 / "table"

    @property
    def input(self):
        if self.database:
            return self.database.options(tablename="t")
        if self.kind == "sqlite":
            return {"type": "jdbc", "url": "jdbc:sqlite:data.db", "tablename": "t"}
        return {"type": self.kind.removeprefix("partitioned-"), "path": self.path}

    @property
    def output(self):
        partitions = {"partition.by": ["part"]} if self.kind == "partitioned-delta" else {}
        return self.input | partitions | ({"evolve": True} if self.evolves else {})

    def step(self, planner, rows, file="batch.parquet", **more):
        """`rows` is an Arrow table, or a list of dicts."""
        table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
        if self.kind == "partitioned-delta":
            table = table.append_column("part", pa.repeat("one", len(table)))
        pq.write_table(table, file)
        planner = {"type": planner} if isinstance(planner, str) else planner
        return read(file) | {"planner": planner, "output": self.output} | more

    def empty(self, table):
        step = self.step("overwrite", table[:0])
        step["input"]["allow-empty"] = True
        step["output"] |= {"overwrite.partitions": "all"} if "partition.by" in step["output"] else {}
        assert run(pipeline({"load": step}), runtime=self.runtime)["error"] is None

    def attempt(self, planner, rows, run_id=None, day=None, **more):
        # Under `auto`, Spark words what the native runtime refuses.
        runtime = "spark" if self.runtime == "spark" else "auto"
        return run(pipeline({"load": self.step(planner, rows, **more)}), runtime=runtime, run_id=run_id, day=day)

    def apply(self, planner, rows, **more):
        report = self.attempt(planner, rows, **more)
        assert (report["error"], report["runtime"]) == (None, self.runtime), report["error"] or report["runtimeReason"]
        return report

    def execute(self, script):
        if self.database:
            return self.database(script)
        with closing(sqlite3.connect("data.db")) as connection:
            return connection.executescript(script)

    def query(self, query):
        if self.database:
            return self.database(query)
        with closing(sqlite3.connect("data.db")) as connection:
            return connection.execute(query).fetchall()

    def records(self):
        if self.kind == "mysql":
            return self.database.records("t")
        if self.database:
            with self.database.connect() as connection:
                return connection.cursor(row_factory=dict_row).execute("SELECT * FROM t").fetchall()
        if self.kind == "sqlite":
            with closing(sqlite3.connect("data.db")) as connection:
                connection.row_factory = sqlite3.Row
                return list(map(dict, connection.execute("SELECT * FROM t")))
        if self.kind == "iceberg":
            return iceberg_table(self.path).scan().to_arrow().to_pylist()
        return [{name: v for name, v in row.items() if name != "part"} for row in delta_rows(self.path)]

    def remembered(self, name):
        """A column of the memory of a plain Delta, a MySQL or a SQLite table, or None if there is no memory."""
        if self.kind == "mysql":
            exists = "envelope_memory_v1_t" in self.database.tables()
            return sorted(self.query(f"SELECT `{name}` FROM envelope_memory_v1_t")) if exists else None
        if self.kind == "sqlite":
            exists = self.query("SELECT 1 FROM sqlite_schema WHERE name = 'envelope_memory_v1_t'")
            return sorted(self.query(f"SELECT {name} FROM envelope_memory_v1_t")) if exists else None
        folder = Path(self.path, "_envelope_memory_v1")
        return sorted((row[name],) for row in delta_rows(str(folder))) if folder.exists() else None

    def rows(self, *names):
        return sorted((tuple(row[name] for name in names or row) for row in self.records()), key=repr)


def folder_as_catalog():
    """The `application` in which each Iceberg table of the working folder is `lake.<name>`."""
    keys = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": str(Path().absolute())}
    return {f"spark.conf.spark.sql.catalog.lake{key}": value for key, value in keys.items()}
