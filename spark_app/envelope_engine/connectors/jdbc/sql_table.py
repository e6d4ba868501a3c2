"""Changing a database's table: the rows go to staging tables, and one transaction applies them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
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
        # For each read of a planner's: whether those rows have changed since.
        self._read: list[Callable[[], bool]] = []
        # The condition on `t` of the rows that an overwrite replaces.
        self._slice = "true"

    @classmethod
    def repair(cls, context: Context, options: JdbcOutputOptions) -> None:
        """Removes what a killed run left."""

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
    def load(self, rows: DataFrame, key: Sequence[str] = ()) -> StagingTable:
        """They will be joined to the table by `key`."""

    @abstractmethod
    def watched(self, schema: StructType, condition: str) -> tuple[DataFrame, Callable[[], bool]]:
        """These columns of the rows `t` that meet the condition, and a function that says if they have changed."""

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

    def key_values(self, alias: str, names: Sequence[str], own_names: Sequence[str] = ()) -> list[str]:
        """What is equal in two rows with one key. The source `alias` may have its own names for the columns."""
        return [f"{alias}.{quote(name)}" for name in own_names or names]

    def same_key(self, found_by: Mapping[str, str]) -> str:
        """Of a row `t` and a staged row `s`."""
        names = list(found_by)
        pairs = zip(self.key_values("t", names), self.key_values("s", names, list(found_by.values())), strict=True)
        return " AND ".join(f"{stored} = {staged}" for stored, staged in pairs)

    def has_key(self, key: Sequence[str], source: str) -> str:
        """Whether a row `t` has a key of the staged rows `s`."""
        stored, staged = (", ".join(self.key_values(alias, key)) for alias in "ts")
        return f"(({stored}) IN (SELECT {staged} FROM {source}))"

    def lacks_key(self, key: Sequence[str], source: str) -> str:
        """The opposite, where the row's key is not null."""
        gone = f"SELECT {listed(key)} FROM {self.name} EXCEPT SELECT {listed(key)} FROM {source}"
        return f"({listed(key, 't.')}) IN ({gone})"

    def matching(self, keys: DataFrame) -> DataFrame:
        assert self.schema
        if self.context.storage.is_read_only:
            return with_key_in(self.every_row(self.schema.names), keys)
        return self._rows(self.schema, self.has_key(keys.columns, f"{self.load(keys, keys.columns).source} AS s"))

    def every_row(self, names: Sequence[str]) -> DataFrame:
        assert self.schema
        return self._rows(StructType([self.schema[name] for name in names]), "true")

    def _rows(self, schema: StructType, condition: str) -> DataFrame:
        rows, has_changed = self.watched(schema, condition)
        self._read.append(has_changed)
        return rows

    def stage(self, changes: Sequence[Change]) -> None:
        self._staged = [(change, self.load(change.rows, self._joined_by(change))) for change in changes]
        self.rows = sum(loaded.count for _, loaded in self._staged)
        for change in changes:
            if change.where:
                from envelope_engine.connectors.jdbc.slices import SqlSlice  # The parser is slow to import.

                row = (found := SqlSlice(change.rows, change.where)).constants(self.context)
                self._slice = found.condition(
                    [] if row is None else self.constants(row), self.selected, self.comparable
                )

    @staticmethod
    def _joined_by(change: Change) -> list[str]:
        return list(change.found_by.values()) if change.is_edit else []

    def constants(self, row: DataFrame) -> list[str]:
        """An expression for each of the one row's values."""
        source = self.load(row).source
        return [f"(SELECT {quote(name)} FROM {source} AS c)" for name in row.columns]

    def read_ledger(self, query: str, *values: str) -> Any:
        return self.execute(query, *values)

    def _entries(self, condition: str = "", *values: str) -> list[tuple[int, str]]:
        query = f"SELECT batch, run_started FROM {self.ledger} WHERE table_name = {self.parameter}1 {condition}"
        return list(self.read_ledger(query, self.name, *values).fetchall()) if self.has_ledger() else []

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

    def has_its_shape(self) -> bool:
        return self.describe() == self.schema

    def check_unchanged(self) -> None:
        if not self.has_its_shape() or any(has_changed() for has_changed in self._read):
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
                    self.is_repeat = not self.claim()
                if self.is_repeat:
                    return
            if self.schema and any(change.mutation is Mutation.OVERWRITE for change, _ in self._staged):
                refuse_lost_update(self.context, self.options, self.fingerprint)
            self.shape()
            for change, loaded in self._staged:
                self.check_loaded(loaded)
                self._apply(change, loaded)

    def shape(self) -> None:
        """Creates the table, or gives it its new columns and types."""
        if self.schema is None:
            self.create(self._staged[0][0])
        for (name, *_), old, _ in self.alterations:
            assert self.new_schema
            kind = self.column_type(self.new_schema[name])
            if old:
                self.widen(name, kind)
            else:
                self.define(f"ALTER TABLE {self.name} ADD COLUMN {quote(name)} {kind}")

    def define(self, statement: str) -> None:
        self.execute(statement)

    def widen(self, column: str, kind: str) -> None:
        self.execute(f"ALTER TABLE {self.name} ALTER COLUMN {quote(column)} TYPE {kind}")

    def create_ledger(self) -> None:
        self.execute(
            f"CREATE TABLE IF NOT EXISTS {self.ledger} (writer text, table_name text, batch bigint NOT NULL, "
            "run_started text NOT NULL, format_version integer NOT NULL, PRIMARY KEY (writer, table_name))"
        )

    def claim(self) -> bool:
        """False if another attempt has just published."""
        mark = self.parameter
        claimed = self.execute(
            f"INSERT INTO {self.ledger} AS l VALUES ({mark}1, {mark}2, {mark}3, {mark}4, {mark}5) "
            "ON CONFLICT (writer, table_name) DO UPDATE SET batch = excluded.batch, "
            "run_started = excluded.run_started, format_version = excluded.format_version "
            "WHERE l.batch < excluded.batch",
            *self.ledger_row(),
        ).rowcount
        self.execute(*self.expiry())
        return bool(claimed)

    def ledger_row(self) -> tuple[object, ...]:
        return self.context.writer, self.name, self.number(self.context), *ledger_entry(self.context, self.receipt)

    def expiry(self) -> tuple[str, str, str]:
        """A statement, and its parameters."""
        return (
            f"DELETE FROM {self.ledger} WHERE (batch = 0 OR format_version = 2) "
            f"AND table_name = {self.parameter}1 AND run_started < {self.parameter}2",
            self.name,
            (self.context.attempt.started_at - LEDGER_KEEPS).isoformat(),
        )

    def definitions(self, schema: StructType) -> list[str]:
        return [f"{quote(field.name)} {self.column_type(field)}" for field in schema]

    def create(self, change: Change) -> None:
        key = [f"PRIMARY KEY ({listed(change.key)})"] if change.key else []
        self.execute(f"CREATE TABLE {self.name} ({', '.join(self.definitions(change.rows.schema) + key)})")

    def insertion(self, names: Sequence[str], source: str) -> str:
        return f"INSERT INTO {self.name} ({listed(names)}) SELECT {listed(names)} FROM {source}"

    def update(self, values: Sequence[str], source: str, condition: str) -> str:
        settings = ", ".join(f"{quote(name)} = s.{quote(name)}" for name in values)
        return f"UPDATE {self.name} AS t SET {settings} FROM {source} WHERE {condition}"

    def deletion(self, condition: str) -> str:
        return f"DELETE FROM {self.name} AS t WHERE {condition}"

    def _apply(self, change: Change, loaded: StagingTable) -> None:
        references = [each for each in self.references() if each.child not in self.joint.to_overwrite]
        names, source = change.columns, f"{loaded.source} AS s"
        match change.mutation:
            case Mutation.OVERWRITE:
                self._overwrite(names, loaded, references)
            case Mutation.INSERT:
                self.execute(self.insertion(names, source))
            case Mutation.UPDATE:
                found = self._update(names, change.found_by, source, references)
                if found is not None and found < loaded.count:
                    raise RunError(f"rows to update were not found by {', '.join(change.key)}; are times spelt alike?")
            case Mutation.UPSERT:
                self.upsert(names, change.key, source, references)
            case Mutation.DELETE:
                self._delete(self.has_key(change.key, source), references)

    def _overwrite(self, names: Sequence[str], loaded: StagingTable, references: Sequence[ForeignKey]) -> None:
        """Unlike TRUNCATE, it lets readers see the old rows until the commit. Rows that are referred to stay."""
        keys = [self.primary_key, *(each.parent_columns for each in references)] if references else []
        key = next((key for key in keys if key and set(key) <= set(names)), None)
        source = f"{loaded.source} AS s"
        if key is None:
            self._delete(self._slice, references)
            self.execute(self.insertion(names, source))
            return
        has_null = " OR ".join(f"t.{quote(name)} IS NULL" for name in key)
        outside = f"{self.same_key(by_own_names(key))} AND ({self._slice}) IS NOT TRUE"
        if self.execute(f"SELECT 1 FROM {self.name} AS t, {source} WHERE {outside} LIMIT 1").fetchall():
            raise RunError(f"a row has the {', '.join(key)} of a stored row outside the slice")
        self._delete(f"({self._slice}) AND ({self.lacks_key(key, source)} OR {has_null})", references)
        self.upsert(names, key, source, references)
        if self.execute(f"SELECT count(*) FROM {self.name} AS t WHERE {self._slice}").fetchone()[0] != loaded.count:
            raise RunError(f"several rows have the same {', '.join(key)}, which the table keeps unique")

    def upsert(self, names: Sequence[str], key: Sequence[str], source: str, references: Sequence[ForeignKey]) -> None:
        self._update(names, by_own_names(key), source, references)
        stored = f"SELECT 1 FROM {self.name} AS t WHERE {self.same_key(by_own_names(key))}"
        self.execute(f"{self.insertion(names, source)} WHERE NOT EXISTS ({stored})")

    def _update(
        self, names: Sequence[str], found_by: Mapping[str, str], source: str, references: Sequence[ForeignKey]
    ) -> int | None:
        """Gives the number of rows that it found, or None if it has nothing to set."""
        values = [name for name in names if found_by.get(name) != name]
        for each in references:
            if each.acts_on_update and (moved := [name for name in each.parent_columns if name in values]):
                condition = f"{self.same_key(found_by)} AND ({self.same_key(by_own_names(moved))}) IS NOT TRUE"
                self._spare(each, each.referring_rows(self.name, condition, source))
        return int(self.execute(self.update(values, source, self.same_key(found_by))).rowcount) if values else None

    def _delete(self, condition: str, references: Sequence[ForeignKey]) -> None:
        for each in references:
            if each.acts_on_delete:
                self._spare(each, each.referring_rows(self.name, condition))
        self.execute(self.deletion(condition))

    def _spare(self, reference: ForeignKey, is_affected: str) -> None:
        if self.execute(is_affected).fetchone()[0]:
            raise RunError(
                f"through a foreign key, this would also delete or change rows of {reference.child}; "
                "change those in an earlier step, or keep the rows that they refer to"
            )


def by_own_names(key: Sequence[str]) -> dict[str, str]:
    return dict(zip(key, key, strict=True))
