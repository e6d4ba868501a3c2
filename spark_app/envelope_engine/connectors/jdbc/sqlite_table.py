"""A SQLite table as an output. The driver writes it, through temporary tables that end with its connection."""

import hashlib
import itertools
import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.connectors.jdbc import sqlite
from envelope_engine.connectors.jdbc.copying_table import CopyingTable
from envelope_engine.connectors.jdbc.foreign_keys import REFUSING, ForeignKey
from envelope_engine.connectors.jdbc.shared_connections import shared
from envelope_engine.connectors.jdbc.sql_table import LEDGER, SqlCommit, StagingTable
from envelope_engine.connectors.jdbc.table_names import name_parts
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quote
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.tables import MEMORY
from envelope_engine.spec.options.stores.jdbc import JdbcOutputOptions

REFERENCES = """
SELECT m.name, json_group_array(k."from"), json_group_array(k."to"), k.on_delete, k.on_update
FROM main.sqlite_schema AS m, pragma_foreign_key_list(m.name) AS k
WHERE m.type = 'table' AND lower(k."table") = lower(?1) AND lower(m.name) <> lower(?1) GROUP BY m.name, k.id"""


class SqliteFile(SqlCommit):
    """One connection for all of a run's tables in a file, since only its own can see a temporary table."""

    def __init__(self, file: str, is_read_only: bool) -> None:
        super().__init__(os.path.realpath(file))
        self.file, self.numbers, self.turn = file, itertools.count(), threading.RLock()
        if not is_read_only:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
        with sqlite.explained(file):
            self.connection = sqlite.connect(
                file, ("ro" if Path(file).exists() else "memory") if is_read_only else "rwc"
            )
            self.connection.create_function("envelope_time", 1, sqlite.sortable_time, deterministic=True)
            self.connection.execute("PRAGMA foreign_keys = ON")

    @contextmanager
    def used(self) -> Iterator[sqlite3.Connection]:
        """By one step's thread at a time."""
        with self.turn, sqlite.explained(self.file):
            yield self.connection

    @contextmanager
    def begin(self) -> Iterator[None]:
        with self.used() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            self.to_overwrite, self._orphans_before = set(), self._orphans()
            yield

    def _orphans(self) -> set[tuple[Any, ...]]:
        """Only a deferred foreign key lets a statement leave any."""
        deferring = self.connection.execute(
            "SELECT name FROM main.sqlite_schema WHERE sql LIKE '%DEFERRED%'"
        ).fetchall()
        check = "SELECT * FROM pragma_foreign_key_check(?)"
        return {row for table in deferring for row in self.connection.execute(check, table)}

    def check(self) -> None:
        with self.used():
            if new := self._orphans() - self._orphans_before:
                raise RunError(f"SQLite, {self.file}: FOREIGN KEY constraint failed in {next(iter(new))[0]}")

    def close(self) -> None:
        self.connection.close()


class SqliteTable(CopyingTable):
    parameter = "?"
    ledger = f"main.{LEDGER}"
    joint: SqliteFile

    def __init__(self, context: Context, options: JdbcOutputOptions) -> None:
        super().__init__(context, options)
        file = str(options.sqlite_file)
        self._table = ".".join(name_parts(options.table.removeprefix("main."), fold=False))
        self.name = f"main.{quote(self._table)}"
        self._declared: dict[str, str] = {}
        with ExitStack() as held:
            connect = partial(SqliteFile, file, context.storage.is_read_only)
            self.joint = held.enter_context(shared((context.session, os.path.realpath(file)), connect))
            with self.joint.used():
                self.schema = self.describe()
            self._held = held.pop_all()

    @property
    def _connection(self) -> sqlite3.Connection:
        return self.joint.connection

    def execute(self, statement: str, *parameters: object) -> Any:
        with self.joint.used() as connection:
            return connection.execute(statement, parameters)

    def describe(self) -> T.StructType | None:
        columns = sqlite.columns_of(self._connection, self._table, "main")
        self._declared = {row["name"]: row["type"] for row in columns}
        self.primary_key = [row["name"] for row in sorted(columns, key=lambda row: row["pk"]) if row["pk"]]
        row_number = [name for name in self.primary_key if self._declared[name].upper() == "INTEGER"]
        self.automatic = {row["name"] for row in columns if row["dflt_value"] or row["hidden"]} | set(row_number)
        fields = [T.StructField(row["name"], self._kind(row["name"]), not row["notnull"]) for row in columns]
        return T.StructType(fields) if fields else None

    def _kind(self, name: str) -> T.DataType:
        kind = sqlite.spark_type(self._connection, self.name, name, self._declared[name])
        if isinstance(kind, T.DecimalType) and "TEXT" not in self._declared[name].upper():
            return T.DecimalType(min(kind.precision, sqlite.REAL_DIGITS), min(kind.scale, sqlite.REAL_DIGITS))
        return kind

    def lock(self, exclusive: bool) -> None:
        self.create_ledger()

    def has_ledger(self) -> bool:
        return bool(self.execute("SELECT 1 FROM main.sqlite_schema WHERE name = ?", LEDGER).fetchall())

    def references(self) -> list[ForeignKey]:
        spelt = {name.lower(): name for name in self._declared}
        return [
            ForeignKey(
                f"main.{quote(child)}",
                json.loads(columns),
                # A key that names no columns means the primary key.
                [spelt.get(name.lower(), name) for name in json.loads(parents) if name] or self.primary_key,
                on_delete not in REFUSING,
                on_update not in REFUSING,
            )
            for child, columns, parents, on_delete, on_update in self.execute(REFERENCES, self._table).fetchall()
        ]

    def column_type(self, field: T.StructField) -> str:
        return sqlite.type_name(field.dataType)

    def can_widen(self, old: T.DataType, new: T.DataType) -> bool:
        """Its integers and fractions are the widest already. A decimal can be widened while no value's form changes."""
        if not (isinstance(old, T.DecimalType) and isinstance(new, T.DecimalType)):
            return False
        return new.precision <= sqlite.REAL_DIGITS or (old.precision > sqlite.REAL_DIGITS and old.scale == new.scale)

    def widen(self, column: str, kind: str) -> None:
        with self.joint.used() as connection:
            sqlite.redeclare(connection, self._table, column, kind)

    def comparable(self, field: T.StructField, value: str, is_ordered: bool) -> str:
        if isinstance(field.dataType, T.TimestampType | T.TimestampNTZType):
            return f"envelope_time({value})"
        if isinstance(field.dataType, T.DecimalType) and field.dataType.precision > sqlite.REAL_DIGITS:
            raise RunError(f"planner.where: SQLite holds so long a decimal as text, and cannot compare '{field.name}'")
        return f"{value} COLLATE BINARY"

    def open_memory(self) -> "SqliteTable":
        name = quote(f"{MEMORY}_{self._table}")
        return SqliteTable(self.context, self.options.model_copy(update={"table": name}))

    def load(self, rows: DataFrame, key: Sequence[str] = ()) -> StagingTable:
        name, count = f"temp.staging{next(self.joint.numbers)}", 0
        self.execute(f"CREATE TABLE {name} ({', '.join(self.definitions(rows.schema))})")
        insert = f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows.columns))})"
        for batch in self.context.session.transfer.batches(rows):
            columns = [list(map(sqlite.to_stored, values.to_pylist())) for values in batch.columns]
            with self.joint.used() as connection:
                # Outside a transaction, each row would be one.
                connection.execute("SAVEPOINT loading")
                try:
                    count += connection.executemany(insert, zip(*columns, strict=True)).rowcount
                finally:
                    connection.execute("RELEASE loading")
        return StagingTable(name, count)

    def keep(self, query: str, schema: T.StructType) -> str:
        name = f"temp.staging{next(self.joint.numbers)}"
        self.execute(f"CREATE TABLE {name} AS {query}")
        return name

    def fetch(self, source: str, schema: T.StructType) -> DataFrame:
        with self.joint.used():
            batches = sqlite.batches(self.execute(f"SELECT * FROM {source}"), schema)
            return self.context.session.transfer.from_batches(schema, batches)

    def fingerprint(self) -> object:
        with self.joint.used():
            rows = self.execute(f"SELECT * FROM {self.name}") if self.schema else ()
            return sum(int.from_bytes(hashlib.blake2b(repr(row).encode(), digest_size=8).digest()) for row in rows)

    def close(self) -> None:
        self._held.close()
