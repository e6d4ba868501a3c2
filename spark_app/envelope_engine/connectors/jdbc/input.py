"""The `jdbc` input."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.connectors.jdbc import spark_source, sqlite
from envelope_engine.connectors.jdbc.partitioning import partition_field
from envelope_engine.connectors.jdbc.table_names import mysql_name_parts, name_parts
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quote, quoted
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.inputs import Input, LowerBound
from envelope_engine.spec.options.stores.jdbc import LIBPQ_NAMES, JdbcInputOptions

ONE_CONNECTION = (
    "it is read over one connection, since several would not share a snapshot; "
    "if nothing writes to the table meanwhile, set partition.unchanging to true"
)


class JdbcInput(Input[JdbcInputOptions]):
    def read(self, context: Context) -> DataFrame:
        return self.read_from(context, None)

    def read_from(self, context: Context, bound: LowerBound | None) -> DataFrame:
        options, source = self.options, self._source()
        if options.sqlite_file:
            return _read_sqlite(context, options.sqlite_file, source, bound)
        if options.dialect == "mysql":
            rows = self._from_mysql(context, source, bound)
        elif options.dialect == "postgresql" and context.session.runtime == "native":
            rows = self._by_copy(context, source, bound)
        else:
            return self._through_jdbc(context, source, bound)
        return bound.narrow(rows) if bound else rows

    def _from_mysql(self, context: Context, source: str, bound: LowerBound | None) -> DataFrame:
        from envelope_engine.connectors.jdbc.mysql import reading  # Slow to import.

        if self.options.partition_column and not self.options.is_unchanging and context.session.runtime == "spark":
            context.warn(f"step '{context.step}': {ONE_CONNECTION}")
        return reading.read(context, self.options, source, bound)

    def _by_copy(self, context: Context, source: str, bound: LowerBound | None) -> DataFrame:
        from envelope_engine.connectors.jdbc import postgres, postgres_copy  # Slow to import.

        options = self.options
        if options.parameters.keys() - LIBPQ_NAMES.keys() - {"ssl", "currentSchema", "options"}:
            context.session.needs_spark("a parameter of PostgreSQL's Java driver")
        info = postgres.connection_info(options, context.storage.is_read_only)
        rows = postgres_copy.read(context, info, source, bound)
        if options.partition_column:
            partition_field(rows.schema, options.partition_column)
        return rows

    def _through_jdbc(self, context: Context, source: str, bound: LowerBound | None) -> DataFrame:
        options = self.options

        def read(settings: dict[str, str]) -> DataFrame:
            rows = spark_source.read(context, options, settings)
            return bound.narrow(rows) if bound else rows

        rows = read({"dbtable": source})
        if options.dialect == "postgresql":
            context.session.diagnoses[context.step] = partial(self._infinite_time, context, rows.schema)
        if not options.partition_column:
            return rows
        field = partition_field(rows.schema, options.partition_column)
        if options.dialect != "postgresql" and not options.is_unchanging:
            context.warn(f"step '{context.step}': {ONE_CONNECTION}")
            return rows
        name = quote(field.name) if options.dialect == "postgresql" else spark_source.foreign_name(field.name)
        ends = spark_source.read(
            context, options, {"dbtable": f"(SELECT min({name}) AS lo, max({name}) AS hi FROM {source}) b"}
        )
        kind = "long" if isinstance(field.dataType, T.NumericType) else field.dataType
        low, high = ends.select(*(ends[end].try_cast(kind).cast("string") for end in ends.columns)).collect()[0]
        if low is None or high is None:
            return context.session.pinning.pin(rows) if options.shares_a_snapshot else rows
        # The bounds only balance the parts: the outer ones are open, and the first takes the nulls.
        bounds = {"lowerBound": low, "upperBound": high, "numPartitions": str(options.partitions)}
        split = {"dbtable": source, "partitionColumn": field.name} | bounds
        if not options.shares_a_snapshot:
            return read(split)
        return self._from_one_snapshot(context, lambda joining: read(split | joining))

    def _infinite_time(self, context: Context, schema: T.StructType, cause: str) -> str | None:
        """Spark's message for one names neither the column nor the table."""
        if "long overflow" not in cause or "[ARITHMETIC_OVERFLOW]" in cause:
            return None
        for name in (quote(field.name) for field in schema if isinstance(field.dataType, T.TimestampNTZType)):
            query = f"SELECT {name}::text FROM {self._source()} WHERE NOT isfinite({name}) LIMIT 1"
            with suppress(Exception):  # The first failure then stands.
                for [value] in spark_source.read(context, self.options, {"query": query}).collect():
                    return (
                        f"the column {name} holds '{value}', which is no time that Spark has; "
                        f"read it with a 'query' that selects nullif({name}, '{value}')"
                    )
        return None

    def _from_one_snapshot(self, context: Context, read: Callable[[dict[str, str]], DataFrame]) -> DataFrame:
        """Otherwise a row that moves from one part to another would be read twice, or not at all."""
        from envelope_engine.connectors.jdbc import postgres  # Slow to import, and other databases do not need it.

        with postgres.explained(), postgres.connect(postgres.connection_info(self.options)) as connection:
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET idle_in_transaction_session_timeout = 0")
            [[snapshot]] = connection.execute("SELECT pg_export_snapshot()").fetchall()
            join = f"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{snapshot}'"
            return context.session.pinning.pin(read({"sessionInitStatement": join}))

    def _source(self) -> str:
        """What follows FROM."""
        options, table = self.options, (self.options.table or "").strip()
        if options.query:
            # The line break ends a comment.
            return f"({options.query.strip().rstrip(';')}\n) q"
        if table.startswith("("):
            return table  # A query with its alias, as Envelope and Spark take one.
        if options.dialect in ("postgresql", "sqlite"):
            return ".".join(map(quote, name_parts(table, fold=True)))
        if options.dialect == "mysql":
            return ".".join(map(quoted, mysql_name_parts(table)))
        return spark_source.foreign_name(table)


def _read_sqlite(context: Context, file: str, source: str, bound: LowerBound | None) -> DataFrame:
    if not Path(file).is_file():
        raise RunError(f"there is no SQLite database at {file}")
    with sqlite.explained(file), closing(sqlite.connect(file, "ro")) as connection:
        connection.execute(f"CREATE TEMP VIEW envelope_input AS SELECT * FROM {source}")
        schema = T.StructType()
        for row in sqlite.columns_of(connection, "envelope_input", "temp"):
            # A view says BLOB for a column that has no type.
            declared = "" if row["type"] == "BLOB" else row["type"]
            schema.add(row["name"], sqlite.spark_type(connection, "envelope_input", row["name"], declared))
        checksum, query, least = 0, "SELECT * FROM envelope_input", list[object]()
        # A decimal may be held as text.
        if bound and isinstance(bound.least, int | datetime) and bound.column.lower() in map(str.lower, schema.names):
            query += f" WHERE {quote(bound.column)} >= ? OR {quote(bound.column)} IS NULL"
            least = [bound.least if isinstance(bound.least, int) else bound.as_text]

        def batches() -> Iterator[Any]:
            nonlocal checksum
            for batch in sqlite.batches(connection.execute(query, least), schema):
                checksum = zlib.crc32(batch.serialize(), checksum)
                yield batch

        rows = context.session.transfer.from_batches(schema, batches())
        context.versions.of_inputs[context.step] = checksum
        return rows
