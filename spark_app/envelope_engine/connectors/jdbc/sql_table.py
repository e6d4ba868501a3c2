"""Changing a database's table: the rows go to staging tables, and one transaction applies them."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar

from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from envelope_engine.connectors.jdbc.foreign_keys import ForeignKey
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import listed, quote
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.editing import with_key_in
from envelope_engine.sdk.outputs import JointCommit, refuse_lost_update, replaced_by
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.receipts import Receipt
from envelope_engine.sdk.tables import Conflict, Table
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.stores.jdbc import JdbcOutputOptions

LEDGER = "envelope_publishes"
# For how long a retry of a batch run is recognised.
LEDGER_KEEPS = timedelta(days=90)


def ledger_entry(context: Context, receipt: Receipt | None) -> tuple[str, int]:
    """`run_started` and `format_version`. Version 2 has a receipt, which starts with the time, in place of the time."""
    return (str(receipt), 2) if receipt else (context.attempt.started_at.isoformat(), 1)


class SqlCommit(JointCommit):
    def __init__(self, database: str) -> None:
        super().__init__(database)
        # The tables that the open transaction has yet to overwrite. What happens to their rows before that is no loss.
        self.to_overwrite: set[str] = set()


@dataclass(frozen=True)
class StagingTable:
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
    joint: SqlCommit
    keeps_receipts = moves_keys = True

    def __init__(self, context: Context, options: JdbcOutputOptions) -> None:
        self.context, self.options = context, options
        self.location = f"the table {options.table}"
        self._staged: list[tuple[Change, StagingTable]] = []
        # A query for the rows that a planner read, and a copy of what it gave.
        self._read: list[tuple[str, str]] = []
        # The condition on `t` of the rows that an overwrite replaces.
        self._slice = "true"

    @abstractmethod
    def describe(self) -> StructType | None:
        """The table's columns now."""

    @abstractmethod
    def execute(self, statement: str, *parameters: object) -> Any:
        """Gives the cursor."""

    @abstractmethod
    def lock(self, exclusive: bool) -> None:
        """Within the transaction. It creates the ledger, and if `exclusive`, keeps other writers out of the table."""

    @abstractmethod
    def has_ledger(self) -> bool: ...

    @abstractmethod
    def references(self) -> list[ForeignKey]:
        """The foreign keys of other tables that point at this one."""

    @abstractmethod
    def column_type(self, field: StructField) -> str: ...

    @abstractmethod
    def load(self, rows: DataFrame) -> StagingTable: ...

    @abstractmethod
    def keep(self, query: str, schema: StructType) -> str:
        """The name of a new staging table with the query's result."""

    @abstractmethod
    def fetch(self, source: str, schema: StructType) -> DataFrame:
        """The rows of a staging table, or of a query in brackets with an alias."""

    @abstractmethod
    def fingerprint(self) -> object:
        """Differs whenever the table's rows do."""

    def check_loaded(self, loaded: StagingTable) -> None:
        """Raise if a staging table has lost rows."""

    def selected(self, field: StructField) -> str:
        """The column of `t`, in a form that Spark reads as the field's type."""
        return f"t.{quote(field.name)}"

    def comparable(self, field: StructField, value: str, is_ordered: bool) -> str:
        """A value of the field's type, in a form that compares as it does in Spark."""
        return value

    def matching(self, keys: DataFrame) -> DataFrame:
        assert self.schema
        if self.context.storage.is_read_only:
            return with_key_in(self.every_row(self.schema.names), keys)
        wanted = f"SELECT {listed(keys.columns)} FROM {self.load(keys).source} AS k"
        return self._rows(self.schema, f"({listed(keys.columns, 't.')}) IN ({wanted})")

    def every_row(self, names: Sequence[str]) -> DataFrame:
        assert self.schema
        return self._rows(StructType([self.schema[name] for name in names]), "true")

    def _rows(self, schema: StructType, condition: str) -> DataFrame:
        columns = ", ".join(f"{self.selected(field)} AS {quote(field.name)}" for field in schema)
        query = f"SELECT {columns} FROM {self.name} AS t WHERE {condition}"
        if self.context.storage.is_read_only:
            return self.fetch(f"({query}) AS q", schema)
        self._read.append((query, self.keep(query, schema)))
        return self.fetch(self._read[-1][1], schema)

    def stage(self, changes: Sequence[Change]) -> None:
        self._staged = [(change, self.load(change.rows)) for change in changes]
        self.rows = sum(loaded.count for _, loaded in self._staged)
        for change in changes:
            if change.where:
                from envelope_engine.connectors.jdbc.slices import SqlSlice  # The parser is slow to import.

                constants = (found := SqlSlice(change.rows, change.where)).constants(self.context)
                staged = "" if constants is None else self.load(constants).source
                self._slice = found.condition(staged, self.selected, self.comparable)

    def _entries(self, condition: str = "", *values: str) -> list[tuple[int, str]]:
        query = f"SELECT batch, run_started FROM {self.ledger} WHERE table_name = {self.parameter}1 {condition}"
        return list(self.execute(query, self.name, *values).fetchall()) if self.has_ledger() else []

    def _own_entries(self) -> list[tuple[int, str]]:
        return self._entries(f"AND writer = {self.parameter}2", self.context.writer)

    def was_published(self) -> bool:
        return any(batch >= self.number(self.context) for batch, _ in self._own_entries())

    def earlier(self) -> Receipt | None:
        return next((Receipt.read(text) for _, text in self._own_entries()), None)

    def receipts(self) -> list[Receipt]:
        return [Receipt.read(text) for _, text in self._entries()]

    def has_stored_rows(self) -> bool:
        return bool(self.execute(f"SELECT 1 FROM {self.name} AS t WHERE {self._slice} LIMIT 1").fetchall())

    def reserve(self) -> None:
        replaces = replaced_by([change for change, _ in self._staged])
        self.lock(exclusive=bool(self._read) or replaces != "nothing")
        if replaces == "all":
            self.joint.to_overwrite.add(self.name)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self.joint.transaction():
            self.reserve()
            yield

    def check_unchanged(self) -> None:
        if self.describe() != self.schema or any(self._has_changed(*read) for read in self._read):
            raise Conflict

    def drop(self) -> None:
        self.execute(f"DROP TABLE {self.name}")

    def publish(self) -> None:
        with self.exclusive():
            self.joint.to_overwrite.discard(self.name)
            if not self.is_repeatable:  # A memory has just been checked, under its table's lock.
                self.is_repeat = self.was_published()
                if not self.is_repeat:
                    self.check_unchanged()
                    self.is_repeat = not self._claim()
                if self.is_repeat:
                    return
            if self.schema is None:
                self.create(self._staged[0][0])
            elif any(change.mutation is Mutation.OVERWRITE for change, _ in self._staged):
                refuse_lost_update(self.context, self.options, self.fingerprint)
            for (name, *_), old, _ in self.alterations:
                assert self.new_schema
                kind = self.column_type(self.new_schema[name])
                if old:
                    self.widen(name, kind)
                else:
                    self.execute(f"ALTER TABLE {self.name} ADD COLUMN {quote(name)} {kind}")
            for change, loaded in self._staged:
                self.check_loaded(loaded)
                self._apply(change, loaded)

    def widen(self, column: str, kind: str) -> None:
        self.execute(f"ALTER TABLE {self.name} ALTER COLUMN {quote(column)} TYPE {kind}")

    def create_ledger(self) -> None:
        self.execute(
            f"CREATE TABLE IF NOT EXISTS {self.ledger} (writer text, table_name text, batch bigint NOT NULL, "
            "run_started text NOT NULL, format_version integer NOT NULL, PRIMARY KEY (writer, table_name))"
        )

    def _claim(self) -> bool:
        """False if another attempt has just published."""
        context, mark = self.context, self.parameter
        claimed = self.execute(
            f"INSERT INTO {self.ledger} AS l VALUES ({mark}1, {mark}2, {mark}3, {mark}4, {mark}5) "
            "ON CONFLICT (writer, table_name) DO UPDATE SET batch = excluded.batch, "
            "run_started = excluded.run_started, format_version = excluded.format_version "
            "WHERE l.batch < excluded.batch",
            *(context.writer, self.name, self.number(context), *ledger_entry(context, self.receipt)),
        ).rowcount
        expired = (context.attempt.started_at - LEDGER_KEEPS).isoformat()
        self.execute(
            f"DELETE FROM {self.ledger} WHERE (batch = 0 OR format_version = 2) "
            f"AND table_name = {mark}1 AND run_started < {mark}2",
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

    def create(self, change: Change) -> None:
        key = [f"PRIMARY KEY ({listed(change.key)})"] if change.key else []
        self.execute(f"CREATE TABLE {self.name} ({', '.join(self.definitions(change.rows.schema) + key)})")

    def _apply(self, change: Change, loaded: StagingTable) -> None:
        references = [each for each in self.references() if each.child not in self.joint.to_overwrite]
        names, source = change.columns, f"{loaded.source} AS s"
        insert = f"INSERT INTO {self.name} ({listed(names)}) SELECT {listed(names)} FROM {source}"
        match change.mutation:
            case Mutation.OVERWRITE:
                self._overwrite(names, loaded, insert, references)
            case Mutation.INSERT:
                self.execute(insert)
            case Mutation.UPDATE:
                found = self._update(names, change.found_by, source, references)
                if found is not None and found < loaded.count:
                    raise RunError(f"rows to update were not found by {', '.join(change.key)}; are times spelt alike?")
            case Mutation.UPSERT:
                self._upsert(names, change.key, source, insert, references)
            case Mutation.DELETE:
                self._delete(f"({listed(change.key, 't.')}) IN (SELECT {listed(change.key)} FROM {source})", references)

    def _overwrite(
        self, names: Sequence[str], loaded: StagingTable, insert: str, references: Sequence[ForeignKey]
    ) -> None:
        """Unlike TRUNCATE, it lets readers see the old rows until the commit. Rows that are referred to stay."""
        keys = [self.primary_key, *(each.parent_columns for each in references)] if references else []
        key = next((key for key in keys if key and set(key) <= set(names)), None)
        if key is None:
            self._delete(self._slice, references)
            self.execute(insert)
            return
        source = f"{loaded.source} AS s"
        given = f"SELECT {listed(key)} FROM {source}"
        gone = f"SELECT {listed(key)} FROM {self.name} EXCEPT {given}"
        lacks_key = " OR ".join(f"t.{quote(name)} IS NULL" for name in key)
        outside = f"SELECT 1 FROM {self.name} AS t, {source} WHERE {_same(key)} AND ({self._slice}) IS NOT TRUE LIMIT 1"
        if self.execute(outside).fetchall():
            raise RunError(f"a row has the {', '.join(key)} of a stored row outside the slice")
        self._delete(f"({self._slice}) AND (({listed(key, 't.')}) IN ({gone}) OR {lacks_key})", references)
        self._upsert(names, key, source, insert, references)
        if self.execute(f"SELECT count(*) FROM {self.name} AS t WHERE {self._slice}").fetchone()[0] != loaded.count:
            raise RunError(f"several rows have the same {', '.join(key)}, which the table keeps unique")

    def _upsert(
        self, names: Sequence[str], key: Sequence[str], source: str, insert: str, references: Sequence[ForeignKey]
    ) -> None:
        self._update(names, dict(zip(key, key, strict=True)), source, references)
        self.execute(f"{insert} WHERE NOT EXISTS (SELECT 1 FROM {self.name} AS t WHERE {_same(key)})")

    def _update(
        self, names: Sequence[str], found_by: Mapping[str, str], source: str, references: Sequence[ForeignKey]
    ) -> int | None:
        """Gives the number of rows that it found, or None if it has nothing to set."""
        values = [name for name in names if found_by.get(name) != name]
        same_key = " AND ".join(f"t.{quote(name)} = s.{quote(own)}" for name, own in found_by.items())
        for each in references:
            if each.acts_on_update and (moved := [name for name in each.parent_columns if name in values]):
                condition = f"{same_key} AND ({_same(moved)}) IS NOT TRUE"
                self._spare(each, each.referring_rows(self.name, condition, source))
        settings = ", ".join(f"{quote(name)} = s.{quote(name)}" for name in values)
        update = f"UPDATE {self.name} AS t SET {settings} FROM {source} WHERE {same_key}"
        return int(self.execute(update).rowcount) if values else None

    def _delete(self, condition: str, references: Sequence[ForeignKey]) -> None:
        for each in references:
            if each.acts_on_delete:
                self._spare(each, each.referring_rows(self.name, condition))
        self.execute(f"DELETE FROM {self.name} AS t WHERE {condition}")

    def _spare(self, reference: ForeignKey, is_affected: str) -> None:
        if self.execute(is_affected).fetchone()[0]:
            raise RunError(
                f"through a foreign key, this would also delete or change rows of {reference.child}; "
                "change those in an earlier step, or keep the rows that they refer to"
            )


def _same(names: Sequence[str]) -> str:
    return " AND ".join(f"t.{quote(name)} = s.{quote(name)}" for name in names)
