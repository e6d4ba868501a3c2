"""Changing a database's table: the rows go to staging tables, and one transaction applies them."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar

from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from envelope_engine.context import Context
from envelope_engine.errors import RunError
from envelope_engine.outputs.base import refuse_lost_update
from envelope_engine.outputs.tables import Conflict, Table
from envelope_engine.planners.base import Change
from envelope_engine.spec.options.jdbc import JdbcOutputOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.stores.sql import listed, quote

LEDGER = "envelope_publishes"
# For how long a retry of a batch run is recognised.
LEDGER_KEEPS = timedelta(days=90)


@dataclass(frozen=True)
class Loaded:
    """Rows in a staging table."""

    # Something to select from.
    source: str
    count: int


class SqlTable(Table):
    # How the dialect writes a statement's first parameter, without its number.
    parameter: ClassVar[str]
    # Quoted, with their schemas.
    name: str
    ledger: str

    def __init__(self, context: Context, options: JdbcOutputOptions) -> None:
        self.context, self.options = context, options
        self.location = f"the table {options.table}"
        self._staged: list[tuple[Change, Loaded]] = []
        # A query for the rows that a planner read, and a copy of what it gave.
        self._read: list[tuple[str, str]] = []

    @abstractmethod
    def describe(self) -> StructType | None:
        """The table's columns now."""

    @abstractmethod
    def execute(self, statement: str, *parameters: object) -> Any:
        """Gives the cursor."""

    @abstractmethod
    def transaction(self, exclusive: bool) -> AbstractContextManager[object]:
        """An exclusive one keeps other writers out of the table."""

    @abstractmethod
    def column_type(self, field: StructField) -> str: ...

    @abstractmethod
    def load(self, rows: DataFrame) -> Loaded: ...

    @abstractmethod
    def keep(self, query: str) -> str:
        """The name of a new staging table with the query's result."""

    @abstractmethod
    def fetch(self, staging: str) -> DataFrame:
        """A staging table that has the table's own columns."""

    @abstractmethod
    def fingerprint(self) -> object:
        """Differs whenever the table's rows do."""

    def check_loaded(self, loaded: Loaded) -> None:
        """Raise if a staging table has lost rows."""

    def selected(self, field: StructField) -> str:
        """The column of `t`, in a form that Spark reads as the field's type."""
        return f"t.{quote(field.name)}"

    def matching(self, keys: DataFrame) -> DataFrame:
        assert self.schema
        wanted = f"SELECT {listed(keys.columns)} FROM {self.load(keys).source} AS k"
        columns = ", ".join(f"{self.selected(field)} AS {quote(field.name)}" for field in self.schema)
        query = f"SELECT {columns} FROM {self.name} AS t WHERE ({listed(keys.columns, 't.')}) IN ({wanted})"
        self._read.append((query, self.keep(query)))
        return self.fetch(self._read[-1][1])

    def stage(self, changes: Sequence[Change]) -> None:
        self._staged = [(change, self.load(change.rows)) for change in changes]
        self.rows = sum(loaded.count for _, loaded in self._staged)

    def publish(self) -> None:
        mutations = {change.mutation for change, _ in self._staged}
        with self.transaction(exclusive=bool(self._read) or mutations != {Mutation.INSERT}):
            if not self._claim():
                return
            if self.describe() != self.schema or any(self._has_changed(*read) for read in self._read):
                raise Conflict
            if self.schema is None:
                self._create(self._staged[0][0])
            elif Mutation.OVERWRITE in mutations:
                refuse_lost_update(self.context, self.options, self.fingerprint)
            for change, loaded in self._staged:
                self.check_loaded(loaded)
                self._apply(change, loaded)

    def create_ledger(self) -> None:
        self.execute(
            f"CREATE TABLE IF NOT EXISTS {self.ledger} (writer text, table_name text, batch bigint NOT NULL, "
            "run_started text NOT NULL, format_version integer NOT NULL, PRIMARY KEY (writer, table_name))"
        )

    def _claim(self) -> bool:
        """False if an earlier attempt has published."""
        context, mark = self.context, self.parameter
        claimed = self.execute(
            f"INSERT INTO {self.ledger} AS l VALUES ({mark}1, {mark}2, {mark}3, {mark}4, 1) "
            "ON CONFLICT (writer, table_name) DO UPDATE SET batch = excluded.batch WHERE l.batch < excluded.batch",
            *(context.writer, self.name, context.batch, context.started_at.isoformat()),
        ).rowcount
        expired = (context.started_at - LEDGER_KEEPS).isoformat()
        self.execute(
            f"DELETE FROM {self.ledger} WHERE batch = 0 AND table_name = {mark}1 AND run_started < {mark}2",
            *(self.name, expired),
        )
        return bool(claimed)

    def _has_changed(self, query: str, copy: str) -> bool:
        return bool(
            self.execute(
                f"WITH found AS ({query}) SELECT (SELECT count(*) FROM found) <> (SELECT count(*) FROM {copy}) "
                f"OR EXISTS (SELECT * FROM found EXCEPT SELECT * FROM {copy})"
            ).fetchone()[0]
        )

    def definitions(self, schema: StructType) -> list[str]:
        return [f"{quote(field.name)} {self.column_type(field)}" for field in schema]

    def _create(self, change: Change) -> None:
        key = [f"PRIMARY KEY ({listed(change.key)})"] if change.key else []
        self.execute(f"CREATE TABLE {self.name} ({', '.join(self.definitions(change.rows.schema) + key)})")

    def _apply(self, change: Change, loaded: Loaded) -> None:
        names, source = change.rows.columns, f"{loaded.source} AS s"
        same_key = " AND ".join(f"t.{quote(name)} = s.{quote(name)}" for name in change.key)
        settings = ", ".join(f"{quote(name)} = s.{quote(name)}" for name in names if name not in change.key)
        insert = f"INSERT INTO {self.name} ({listed(names)}) SELECT {listed(names)} FROM {source}"
        update = f"UPDATE {self.name} AS t SET {settings} FROM {source} WHERE {same_key}"
        match change.mutation:
            case Mutation.OVERWRITE:
                # Unlike TRUNCATE, it lets readers see the old rows until the commit.
                self.execute(f"DELETE FROM {self.name}")
                self.execute(insert)
            case Mutation.INSERT:
                self.execute(insert)
            case Mutation.UPDATE:
                if settings and self.execute(update).rowcount < loaded.count:
                    raise RunError(f"rows to update were not found by {', '.join(change.key)}; are times spelt alike?")
            case Mutation.UPSERT:
                if settings:
                    self.execute(update)
                self.execute(f"{insert} WHERE NOT EXISTS (SELECT 1 FROM {self.name} AS t WHERE {same_key})")
            case Mutation.DELETE:
                keys = listed(change.key)
                self.execute(f"DELETE FROM {self.name} WHERE ({keys}) IN (SELECT {keys} FROM {source})")
