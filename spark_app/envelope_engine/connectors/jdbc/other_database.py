"""Appending to a database other than PostgreSQL, MySQL and SQLite, through its JDBC driver and in plain SQL."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.connectors.jdbc import spark_source
from envelope_engine.connectors.jdbc.shared_connections import shared
from envelope_engine.connectors.jdbc.spark_source import ROWS
from envelope_engine.connectors.jdbc.sql_table import LEDGER, LEDGER_KEEPS, ledger_entry
from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.outputs import JointCommit, Staged
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.receipts import Receipt
from envelope_engine.sdk.schema_cast import table_field
from envelope_engine.spec.options.stores.jdbc import JdbcOutputOptions

LEDGER_COLUMNS = (
    "writer VARCHAR(40) NOT NULL, table_name VARCHAR(255) NOT NULL, batch INTEGER NOT NULL, "
    "run_started VARCHAR(255) NOT NULL, format_version INTEGER NOT NULL, PRIMARY KEY (writer)"
)


class JavaConnection(JointCommit):
    def __init__(self, context: Context, options: JdbcOutputOptions) -> None:
        super().__init__(options.address_of(""))
        self.session = session = context.session
        settings = spark_source.spark_options(context, options) | {"dbtable": LEDGER}
        self.connection = session.jvm.own_class(None, ROWS).connect(
            session.jvm.java_class("org.apache.spark.api.python.PythonUtils").toScalaMap(settings)
        )

    def execute(self, statement: str, *parameters: object) -> list[tuple[str, str]]:
        """Gives the first two columns of a query."""
        prepared, found = self.connection.prepareStatement(statement), []
        try:
            for index, value in enumerate(parameters, 1):
                prepared.setObject(index, value)
            if prepared.execute():
                result = prepared.getResultSet()
                while result.next():
                    found.append((result.getString(1), result.getString(2)))
        finally:
            prepared.close()
        return found

    def has(self, table: str) -> bool:
        try:
            self.execute(f"SELECT 1, 2 FROM {table} WHERE 1 = 0")
        except Exception as error:
            if self.session.explain(error) is None:
                raise
            return False
        return True

    @contextmanager
    def begin(self) -> Iterator[None]:
        self.connection.setAutoCommit(False)
        try:
            yield
            self.connection.commit()
        finally:
            self.connection.rollback()
            self.connection.setAutoCommit(True)

    def close(self) -> None:
        self.connection.close()


class StagedInserts(Staged):
    keeps_receipts = True
    joint: JavaConnection

    def __init__(self, context: Context, options: JdbcOutputOptions, changes: Sequence[Change]) -> None:
        self.context, self.options, self.name = context, options, spark_source.foreign_name(options.table)
        self._rows = context.session.pinning.pin(reduce(DataFrame.unionByName, (change.rows for change in changes)))
        self.location, self.rows = f"the table {options.table}", self._rows.count()
        self._held, login = ExitStack(), (context.session, options.url, options.username)
        self.joint = self._held.enter_context(shared(login, lambda: JavaConnection(context, options)))
        self._ledger = (
            f"{spark_source.foreign_name(options.staging_schema)}.{LEDGER}" if options.staging_schema else LEDGER
        )
        self._columns = ""

    def _entries(self, column: str, value: str) -> list[tuple[str, str]]:
        query = f"SELECT batch, run_started FROM {self._ledger} WHERE {column} = ?"
        return self.joint.execute(query, value) if self._columns or self.joint.has(self._ledger) else []

    def earlier(self) -> Receipt | None:
        return next((Receipt.read(text) for _, text in self._entries("writer", self.context.writer)), None)

    def receipts(self) -> list[Receipt]:
        return [Receipt.read(text) for _, text in self._entries("table_name", self.name)]

    def verify(self) -> None:
        """Tables are created here, since many databases end a transaction to do so."""
        context, session = self.context, self.context.session
        if not self.joint.has(self._ledger):
            try:
                self.joint.execute(f"CREATE TABLE {self._ledger} ({LEDGER_COLUMNS})")
            except Exception as error:
                if not self.joint.has(self._ledger):
                    raise RunError(
                        f"the table {self._ledger}, which keeps a retry from appending twice, cannot be created: "
                        f"{session.explain(error)}; have it created with the columns {LEDGER_COLUMNS}"
                    ) from error
        dialect: Any = session.jvm.java_class("org.apache.spark.sql.jdbc.JdbcDialects").get(self.options.url)
        if not self.joint.has(self.name):
            columns = (f"{dialect.quoteIdentifier(f.name)} {self._type_of(f, dialect)}" for f in self._rows.schema)
            self.joint.execute(f"CREATE TABLE {self.name} ({', '.join(columns)})")
        stored = spark_source.read(context, self.options, {"dbtable": self.name}).schema
        self._columns = ", ".join(dialect.quoteIdentifier(table_field(stored, n).name) for n in self._rows.columns)

    def _type_of(self, field: T.StructField, dialect: Any) -> str:
        types = self.context.session.jvm.java_class("org.apache.spark.sql.execution.datasources.jdbc.JdbcUtils")
        kind = self._rows._jdf.schema().apply(field.name).dataType()
        return str(types.getJdbcType(kind, dialect).databaseTypeDefinition())

    def publish(self) -> None:
        if not self._columns:
            self.verify()
        context, execute = self.context, self.joint.execute
        with self.joint.transaction():
            number = self.number(context)
            self.is_repeat = any(int(batch) >= number for batch, _ in self._entries("writer", context.writer))
            if self.is_repeat:
                return
            expired = (context.attempt.started_at - LEDGER_KEEPS).isoformat()
            execute(
                f"DELETE FROM {self._ledger} WHERE (writer = ? AND batch < ?) "
                "OR (batch = 0 AND table_name = ? AND run_started < ?)",
                *(context.writer, number, self.name, expired),
            )
            entry = (context.writer, self.name, number, *ledger_entry(context, self.receipt))
            execute(f"INSERT INTO {self._ledger} VALUES (?, ?, ?, ?, ?)", *entry)
            inserter = context.session.jvm.own_class(None, ROWS)  # Each thread must be told where the class is.
            inserter.insert(self.joint.connection, self.name, self._columns, self._rows._jdf.toLocalIterator())

    def close(self) -> None:
        self._held.close()
