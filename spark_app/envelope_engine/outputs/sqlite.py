"""A SQLite table as an output. The driver writes it, through temporary tables that end with its connection."""

import hashlib
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.context import Context
from envelope_engine.outputs.sql_table import LEDGER, Loaded, SqlTable
from envelope_engine.spec.options.jdbc import JdbcOutputOptions
from envelope_engine.stores import sqlite
from envelope_engine.stores.sql import name_parts, quote


class SqliteTable(SqlTable):
    parameter = "?"
    ledger = f"main.{LEDGER}"

    def __init__(self, context: Context, options: JdbcOutputOptions) -> None:
        super().__init__(context, options)
        self._file = str(options.sqlite_file)
        self._table = ".".join(name_parts(options.table.removeprefix("main."), fold=False))
        self.name = f"main.{quote(self._table)}"
        self._numbers = itertools.count()
        self._declared: dict[str, str] = {}
        Path(self._file).parent.mkdir(parents=True, exist_ok=True)
        with sqlite.explained(self._file):
            self._connection = sqlite.connect(self._file, "rwc")
            self._connection.execute("PRAGMA foreign_keys = ON")
            self.schema = self.describe()

    def execute(self, statement: str, *parameters: object) -> Any:
        with sqlite.explained(self._file):
            return self._connection.execute(statement, parameters)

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

    @contextmanager
    def transaction(self, exclusive: bool) -> Iterator[None]:
        with sqlite.explained(self._file), self._connection:
            self.execute("BEGIN IMMEDIATE")
            self.create_ledger()
            yield

    def column_type(self, field: T.StructField) -> str:
        return sqlite.type_name(field.dataType)

    def load(self, rows: DataFrame) -> Loaded:
        name, count = f"temp.staging{next(self._numbers)}", 0
        self.execute(f"CREATE TABLE {name} ({', '.join(self.definitions(rows.schema))})")
        insert = f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows.columns))})"
        with sqlite.explained(self._file), self._connection:
            self.execute("BEGIN")
            for batch in self.context.session.batches(rows):
                columns = (map(sqlite.to_stored, values.to_pylist()) for values in batch.columns)
                count += self._connection.executemany(insert, zip(*columns, strict=True)).rowcount
        return Loaded(name, count)

    def keep(self, query: str) -> str:
        name = f"temp.staging{next(self._numbers)}"
        self.execute(f"CREATE TABLE {name} AS {query}")
        return name

    def fetch(self, staging: str) -> DataFrame:
        assert self.schema
        return self.context.session.from_batches(
            self.schema, sqlite.batches(self.execute(f"SELECT * FROM {staging}"), self.schema)
        )

    def fingerprint(self) -> object:
        rows = self.execute(f"SELECT * FROM {self.name}") if self.schema else ()
        return sum(int.from_bytes(hashlib.blake2b(repr(row).encode(), digest_size=8).digest()) for row in rows)

    def close(self) -> None:
        self._connection.close()
