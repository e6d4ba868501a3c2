"""A MySQL or MariaDB table as an output. The driver writes it, through its connection's temporary tables."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.connectors.jdbc.foreign_keys import ForeignKey
from envelope_engine.connectors.jdbc.mysql import loading, types
from envelope_engine.connectors.jdbc.mysql.catalog import Catalog, Index, StoredColumn
from envelope_engine.connectors.jdbc.mysql.client import PARAMETER
from envelope_engine.connectors.jdbc.mysql.database import MySqlDatabase
from envelope_engine.connectors.jdbc.mysql.reading import Selection
from envelope_engine.connectors.jdbc.mysql.unfinished import WHOLE_TABLE, Unfinished
from envelope_engine.connectors.jdbc.shared_connections import shared
from envelope_engine.connectors.jdbc.sql_table import LEDGER, SqlTable, StagingTable, by_own_names
from envelope_engine.connectors.jdbc.table_names import mysql_name_parts
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import listed, quote
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.receipts import digest
from envelope_engine.sdk.schema_cast import SECOND_DIGITS
from envelope_engine.sdk.tables import MEMORY, Conflict
from envelope_engine.spec.options.stores.jdbc import JdbcOutputOptions
from envelope_engine.spec.options.stores.mysql_urls import MySqlUrl

P = PARAMETER
MAX_NAME_LENGTH = 64
# An index holds 3,072 bytes. Some are left for a key's other columns.
KEY_CHARACTERS = 720
ROW = '"envelope row"'


class MySqlTable(SqlTable):
    parameter = PARAMETER
    joint: MySqlDatabase
    # For a memory.
    belongs_to: "MySqlTable | None" = None

    def __init__(self, context: Context, options: JdbcOutputOptions) -> None:
        super().__init__(context, options)
        self._url = url = MySqlUrl.read(options.url)
        *schemas, self._bare_name = mysql_name_parts(options.table)
        if not (schema := schemas[0] if schemas else url.database):
            raise RunError(f"the URL names no database; write tablename as database.{self._bare_name}")
        self._schema_name, self._work = schema, options.staging_schema or schema
        self.ledger = f"{quote(self._work)}.{LEDGER}"
        self._stored: dict[str, StoredColumn] = {}
        self._indexes: list[Index] = []
        self._memory: MySqlTable | None = None
        # The columns that this run has created for its publish.
        self._unfinished_columns: list[str] = []
        with ExitStack() as held:
            server = f"mysql {url.host}:{url.port}"
            connect = partial(MySqlDatabase, server, options, context.storage.is_read_only)
            self.joint = held.enter_context(shared((context.session, server, options.login), connect))
            self._catalog = Catalog(self.joint.apart, schema, self._bare_name)
            self._unfinished = Unfinished(self.joint, self._work, schema, self._bare_name)
            self.name = self._catalog.name
            self._catalog.check_transactions()
            self.schema = self._shaped_as = self.describe()
            self._held = held.pop_all()

    def execute(self, statement: str, *parameters: object) -> Any:
        return self.joint.own.execute(statement, *parameters)

    def describe(self) -> T.StructType | None:
        self._stored = {each.name: each for each in self._catalog.columns()}
        self._indexes = self._catalog.indexes()
        self.automatic = {each.name for each in self._stored.values() if each.is_automatic}
        self.primary_key = [
            name for index in self._indexes if index.name == "PRIMARY" for name in index.columns if name
        ]
        return T.StructType(list(map(self._field, self._stored.values()))) if self._stored else None

    def _field(self, stored: StoredColumn) -> T.StructField:
        """Where one type serves for two of Spark's, the step's own column says which."""
        step = self.context.steps.get(self.context.step)
        given = next((f.dataType for f in (step.schema if step else ()) if f.name.lower() == stored.name.lower()), None)
        # FLOAT(7,2) rounds as a decimal does.
        declared = re.sub(r"^(float|double)(?=\([0-9]+,)", "decimal", stored.declared)
        kind = types.spark_type(declared, self._url.has_booleans and not isinstance(given, T.NumericType))
        notes = None
        if kind == T.TimestampType():
            kind = given if isinstance(given, T.TimestampNTZType) else kind
            digits = int(re.sub(r"\D", "", declared) or 0)
            notes = {SECOND_DIGITS: digits} if digits < 6 else None
        return T.StructField(stored.name, kind, not stored.is_required, notes)

    def references(self) -> list[ForeignKey]:
        return self._catalog.references()

    def _unseen_keys(self) -> set[str]:
        """The columns that a foreign key may refer to without this user's seeing it. It needs an index."""
        indexed = {name for index in self._indexes for name in index.columns if name}
        return indexed if indexed and not self.belongs_to and not self._catalog.shows_every_reference() else set()

    def _spare_unseen(self, sources: str, condition: str) -> None:
        if self.execute(f"SELECT 1 FROM {sources} WHERE {condition} LIMIT 1").rowcount:
            raise RunError(
                f"this would delete rows of {self.name} or change indexed values, and MySQL does not show this user "
                "whether a foreign key would carry that into another table; run: GRANT REFERENCES ON *.* TO the user"
            )

    def _delete(self, condition: str, references: Sequence[ForeignKey]) -> None:
        if self._unseen_keys():
            self._spare_unseen(f"{self.name} AS t", condition)
        super()._delete(condition, references)

    def _update(
        self, names: Sequence[str], found_by: Mapping[str, str], source: str, references: Sequence[ForeignKey]
    ) -> int | None:
        if moved := sorted(self._unseen_keys() & {name for name in names if found_by.get(name) != name}):
            # Nothing refers to a null.
            changes = (f"t.{quote(n)} IS NOT NULL AND ({self.same_key({n: n})}) IS NOT TRUE" for n in moved)
            self._spare_unseen(f"{self.name} AS t, {source}", f"{self.same_key(found_by)} AND ({' OR '.join(changes)})")
        return super()._update(names, found_by, source, references)

    def column_type(self, field: T.StructField) -> str:
        stored = self.schema[field.name].dataType if self.schema and field.name in self.schema.names else None
        if stored == field.dataType:
            return self._stored[field.name].definition
        return types.type_name(field.dataType) + self._collation_of(field)

    def _collation_of(self, field: T.StructField) -> str:
        return f" COLLATE {self.joint.exact_collation}" * (field.dataType == T.StringType())

    def _is_exact(self, name: str) -> bool:
        """Whether MySQL tells the column's values apart as Spark does."""
        return name not in self._stored or self._stored[name].collation in (None, self.joint.exact_collation)

    def key_values(self, alias: str, names: Sequence[str], own_names: Sequence[str] = ()) -> list[str]:
        """The plain value lets an index find the row, and its bytes tell 'a' from 'A'."""
        values = super().key_values(alias, names, own_names)
        inexact = (value for value, name in zip(values, names, strict=True) if not self._is_exact(name))
        return values + [_as_bytes(value) for value in inexact]

    def comparable(self, field: T.StructField, value: str, is_ordered: bool) -> str:
        return _as_bytes(value) if field.dataType == T.StringType() else value

    def constants(self, row: DataFrame) -> list[str]:
        """A statement can name a temporary table only once."""
        [values] = (batch for batch in loading.literals(self.context, row) if len(batch[0]))
        return [
            f"CAST({value[0]} AS {types.type_name(field.dataType)})"
            if isinstance(field.dataType, T.DecimalType)
            else value[0].as_py()
            for value, field in zip(values, row.schema, strict=True)
        ]

    def _finds_rows_by(self, key: Sequence[str]) -> bool:
        return any(index.columns[0] in key for index in self._indexes)

    def load(self, rows: DataFrame, key: Sequence[str] = ()) -> StagingTable:
        name = f"{quote(self._work)}.envelope_stage_{next(self.joint.numbers)}"
        kinds = {field.name: self.column_type(field) for field in rows.schema}
        parts = [f"{quote(own)} {kind} NULL" for own, kind in kinds.items()]
        # Some servers insist on a primary key.
        parts.append(f"{ROW} bigint AUTO_INCREMENT PRIMARY KEY")
        if key and self.schema and not self._finds_rows_by(key):
            parts.append(f"INDEX ({', '.join(_index_part(own, kinds[own]) for own in key[:8])})")
        self.execute(f"CREATE TEMPORARY TABLE {name} ({', '.join(parts)}) ENGINE = InnoDB")
        self._held.callback(self.execute, f"DROP TEMPORARY TABLE IF EXISTS {name}")
        # InnoDB keeps rows in their key's order, so it takes them fastest in that order.
        if order := self.primary_key if self.primary_key and set(self.primary_key) <= set(rows.columns) else key:
            rows = rows.orderBy(*map(column, order))
        count = 0
        for columns in loading.literals(self.context, rows):
            for values in loading.value_lists(columns):
                inserted = self.execute(f"INSERT INTO {name} ({listed(rows.columns)}) VALUES {values}")
                if inserted.warning_count:  # Even a strict server only notes that it has cut spaces or digits.
                    raise RunError(f"MySQL: {self.execute('SHOW WARNINGS').fetchone()[2]}")
                count += inserted.rowcount
        return StagingTable(name, count)

    def watched(self, schema: T.StructType, condition: str) -> tuple[DataFrame, Callable[[], bool]]:
        selection, seen = self._selection(schema, condition), Checksum()
        rows = selection.parsed(self.context, seen.adding(selection.lines(self.joint.own)))
        return rows, lambda: self._checksum(selection) != seen.value

    def _selection(self, schema: T.StructType, condition: str) -> Selection:
        return Selection(schema, f"{self.name} AS t WHERE {condition}", self._url.zero_dates_are_null)

    def _checksum(self, selection: Selection) -> tuple[int, int]:
        found = Checksum()
        for _ in found.adding(selection.lines(self.joint.own)):
            pass
        return found.value

    def fingerprint(self) -> object:
        return self.schema and self._checksum(self._selection(self.schema, "true"))

    def open_memory(self) -> "MySqlTable":
        name = f"{MEMORY}_{self._bare_name}"
        if len(name) > MAX_NAME_LENGTH or self._work != self._schema_name:
            name = f"{MEMORY}_{digest(self.name)}"
        options = self.options.model_copy(update={"table": f"{quote(self._work)}.{quote(name)}"})
        self._memory = MySqlTable(self.context, options)
        self._memory.belongs_to = self
        return self._memory

    def drop(self) -> None:
        def drop_if_empty() -> None:
            if not self.execute(f"SELECT 1 FROM {self.name} LIMIT 1").rowcount:
                self.execute(f"DROP TABLE {self.name}")

        if self.belongs_to and self.belongs_to.schema is None:
            self.joint.apart.execute(f"DROP TABLE {self.name}")
        else:
            self.execute(f"DELETE FROM {self.name}")
            self.joint.after_commit.append(drop_if_empty)

    def verify(self) -> None:
        """Does what would end the transaction."""
        with self.joint.own.holding(self.name):
            if not self.has_ledger():
                self.create_ledger()
            if not self.joint.is_open:
                self.joint.apart.execute(*self.expiry())
            for table in (self, self._memory):
                if table and table._staged and (table._shaped_as is None or table.alterations):
                    table._shape_apart()

    def _shape_apart(self) -> None:
        if self.describe() != self.schema:
            raise Conflict
        if self.joint.is_open and self.schema:  # It would wait for this run's own transaction.
            raise RunError(
                f"the columns of {self.name} changed during the publish; nothing was published, so run it again"
            )
        added = [name for (name, *_), old, _ in self.alterations if not old]
        self._unfinished_columns = added if self.schema else [WHOLE_TABLE]
        self._unfinished.note(self._unfinished_columns)
        self._held.callback(self.undo_unfinished)
        super().shape()
        self._shaped_as = self.describe()

    def undo_unfinished(self) -> None:
        if self._unfinished.abandoned():
            with self.joint.own.holding((self.belongs_to or self).name):
                self._unfinished.undo()

    def define(self, statement: str) -> None:
        self.joint.apart.execute(statement)

    def create(self, change: Change) -> None:
        fields = change.rows.schema
        long = [name for name in change.key if isinstance(fields[name].dataType, T.StringType | T.BinaryType)]
        length = KEY_CHARACTERS // max(len(long), 1)
        kinds = {field.name: self.column_type(field) for field in fields}
        for name in long:
            kinds[name] = (
                kinds[name].replace("longtext", f"varchar({length})").replace("longblob", f"varbinary({length})")
            )
        parts = [f"{quote(name)} {kind}" for name, kind in kinds.items()]
        parts += [f"PRIMARY KEY ({listed(change.key)})"] * bool(change.key)
        self.define(f"CREATE TABLE {self.name} ({', '.join(parts)}) ENGINE = InnoDB")

    def widen(self, column: str, kind: str) -> None:
        self.define(f"ALTER TABLE {self.name} MODIFY {self._catalog.redeclared(column, kind)}")

    def shape(self) -> None:
        self._unfinished.finish()

    def has_its_shape(self) -> bool:
        """A note is gone once another run has published, perhaps in what this one took to be empty."""
        return self.describe() == self._shaped_as and set(self._unfinished_columns) <= self._unfinished.owners().keys()

    def lock(self, exclusive: bool) -> None:
        self.joint.take_turns((self.belongs_to or self).name)

    def has_ledger(self) -> bool:
        return self.joint.has_table(self._work, LEDGER)

    def create_ledger(self) -> None:
        self.define(
            f"CREATE TABLE IF NOT EXISTS {self.ledger} (writer varchar(64), table_name varchar(300), "
            "batch bigint NOT NULL, run_started varchar(255) NOT NULL, format_version integer NOT NULL, "
            f"PRIMARY KEY (table_name, writer)) ENGINE = InnoDB COLLATE {self.joint.exact_collation}"
        )

    def read_ledger(self, query: str, *values: str) -> Any:
        """Within the transaction, it would lock the entries of other tables too."""
        return self.joint.apart.execute(query, *values)

    def claim(self) -> bool:
        """No other attempt can have published, since this one holds the table's lock."""
        self.execute(
            f"INSERT INTO {self.ledger} VALUES ({P}1, {P}2, {P}3, {P}4, {P}5) "
            f"ON DUPLICATE KEY UPDATE batch = {P}3, run_started = {P}4, format_version = {P}5",
            *self.ledger_row(),
        )
        return True

    def deletion(self, condition: str) -> str:
        return f"DELETE t FROM {self.name} AS t WHERE {condition}"

    def update(self, values: Sequence[str], source: str, condition: str) -> str:
        settings = ", ".join(f"t.{quote(name)} = s.{quote(name)}" for name in values)
        return f"UPDATE {self.name} AS t, {source} SET {settings} WHERE {condition}"

    def lacks_key(self, key: Sequence[str], source: str) -> str:
        given = " AND ".join(f"s.{quote(name)} IS NOT NULL" for name in key)
        return f"NOT {self.has_key(key, f'{source} WHERE {given}')}"

    def upsert(self, names: Sequence[str], key: Sequence[str], source: str, references: Sequence[ForeignKey]) -> None:
        unique = [set(index.columns) for index in self._indexes if index.is_unique]
        acts = any(each.acts_on_update and set(each.parent_columns) - set(key) for each in references)
        if unique == [set(key)] and all(map(self._is_exact, key)) and not acts and self._unseen_keys() <= set(key):
            settings = (f"{self.name}.{quote(n)} = s.{quote(n)}" for n in [n for n in names if n not in key] or key)
            self.execute(f"{self.insertion(names, source)} ON DUPLICATE KEY UPDATE {', '.join(settings)}")
            return
        # That statement would overwrite a row that shares any unique value, or a key in another case.
        self._update(names, by_own_names(key), source, references)
        self.execute(f"DELETE s FROM {source}, {self.name} AS t WHERE {self.same_key(by_own_names(key))}")
        self.execute(self.insertion(names, source))

    @classmethod
    def repair(cls, context: Context, options: JdbcOutputOptions) -> None:
        with closing(cls(context, options)) as table, closing(table.open_memory()) as memory:
            table.undo_unfinished()
            memory.undo_unfinished()

    def close(self) -> None:
        with suppress(RunError):  # The next run undoes what is left.
            self._held.close()


class Checksum:
    """The same for the same lines in any order, within one process."""

    def __init__(self) -> None:
        self.value = (0, 0)

    def adding(self, blocks: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
        for lines in blocks:
            self.value = (self.value[0] + len(lines), self.value[1] + sum(map(hash, lines)))
            yield lines


def _as_bytes(text: str) -> str:
    return f"CAST(CONVERT({text} USING utf8mb4) AS BINARY)"


def _index_part(name: str, kind: str) -> str:
    length = re.match(r"var(?:char|binary)\(([0-9]+)\)", kind)
    is_long = re.match(r"\w*(?:text|blob)", kind) or (length and int(length[1]) > 90)
    return quote(name) + "(90)" * bool(is_long)
