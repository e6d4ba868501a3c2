"""A PostgreSQL table as an output.

Staging tables are unlogged, and named `envelope_stage_<owner>_<number>`. The owner is an advisory lock that the run
holds while it lives, which is how a later run knows what a killed one left.
"""

import itertools
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.connectors.jdbc import postgres, postgres_copy, spark_source
from envelope_engine.connectors.jdbc.copying_table import CopyingTable
from envelope_engine.connectors.jdbc.foreign_keys import ForeignKey
from envelope_engine.connectors.jdbc.shared_connections import shared
from envelope_engine.connectors.jdbc.sql_table import LEDGER, SqlCommit, StagingTable
from envelope_engine.connectors.jdbc.table_names import name_parts
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import listed, quote
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.receipts import digest
from envelope_engine.sdk.schema_cast import SECOND_DIGITS
from envelope_engine.sdk.tables import MEMORY
from envelope_engine.spec.options.stores.jdbc import JdbcOutputOptions

TASK = "envelope task"
MAX_NAME_BYTES = 63
COLUMNS = """
SELECT a.attname, format_type(coalesce(nullif(t.typbasetype, 0), t.oid), greatest(a.atttypmod, t.typtypmod)),
       a.attnotnull, a.atthasdef OR a.attidentity <> '', array_position(i.indkey::int2[], a.attnum)
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_index i ON i.indrelid = a.attrelid AND i.indisprimary
WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
FIND = (
    "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)"
)
STAGING = r"""
SELECT oid::regclass::text, split_part(relname, '_', 3)::bigint FROM pg_class
WHERE relname ~ '^envelope_stage_[0-9]{1,18}_[0-9]+$' AND relkind = 'r' AND pg_has_role(relowner, 'USAGE')"""


REFERENCES = """
SELECT n.nspname, c.relname,
       ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY k(num, at)
             JOIN pg_attribute ON attrelid = conrelid AND attnum = num ORDER BY at),
       ARRAY(SELECT attname::text FROM unnest(confkey) WITH ORDINALITY k(num, at)
             JOIN pg_attribute ON attrelid = confrelid AND attnum = num ORDER BY at),
       confdeltype IN ('c', 'n', 'd'), confupdtype IN ('c', 'n', 'd')
FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE contype = 'f' AND confrelid = to_regclass($1) AND conrelid <> confrelid AND NOT c.relispartition"""
# The same for every spelling of a database's address.
WHERE_AM_I = "SELECT pg_postmaster_start_time() || current_database(), current_user, current_setting('search_path')"
GRANTEES = """
SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, aclexplode(relacl) WHERE oid = to_regclass($1) AND grantee <> relowner"""

WRITERS = """
SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
WHERE oid = to_regclass($1) AND privilege_type IN ('SELECT', 'INSERT') GROUP BY grantee
HAVING count(DISTINCT privilege_type) = 2"""


class PostgresDatabase(SqlCommit):
    """One connection for a run's tables in a database. It holds the owner's lock, and later the transaction."""

    def __init__(self, database: str, info: str) -> None:
        super().__init__(database)
        self.owner, self.numbers = secrets.randbits(59), itertools.count()
        self.connection = postgres.connect(info)
        self.connection.execute("SELECT pg_advisory_lock($1::bigint)", [self.owner])

    @contextmanager
    def begin(self) -> Iterator[None]:
        with postgres.explained(), self.connection.transaction():
            # Whatever the server's default: each statement must see what was committed before the lock.
            self.connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL work_mem = '64MB'")
            self.to_overwrite = set()
            yield

    def check(self) -> None:
        with postgres.explained():
            self.connection.execute("SET CONSTRAINTS ALL IMMEDIATE")

    def close(self) -> None:
        self.connection.close()


class PostgresTable(CopyingTable):
    parameter = "$"
    joint: PostgresDatabase
    # For a memory: the table whose writers alone may use it.
    belongs_to: str | None = None

    def __init__(self, context: Context, options: JdbcOutputOptions) -> None:
        super().__init__(context, options)
        self._info = postgres.connection_info(options, context.storage.is_read_only)
        self._types: dict[str, str] = {}
        with ExitStack() as held:
            with self._apart() as connection:
                [[database, user, self._search_path]] = connection.execute(WHERE_AM_I).fetchall()
                connect = partial(PostgresDatabase, database, self._info)
                self.joint = held.enter_context(shared((context.session, database, user), connect))
                self._opening: postgres.Connection | None = connection
                schema, self._bare_name = self._find()
                self.name = f"{quote(schema)}.{quote(self._bare_name)}"
                self._work = quote(options.staging_schema or schema)
                self.ledger = f"{self._work}.{LEDGER}"
                self.schema = self.describe()
            self._opening, self._held = None, held.pop_all()

    @classmethod
    def repair(cls, context: Context, options: JdbcOutputOptions) -> None:
        with postgres.explained(), postgres.connect(postgres.connection_info(options)) as connection:
            for name, owner in connection.execute(STAGING).fetchall():
                if connection.execute("SELECT pg_try_advisory_lock($1::bigint)", [owner]).fetchall()[0][0]:
                    connection.execute(f"DROP TABLE IF EXISTS {name}")

    def _find(self) -> tuple[str, str]:
        if self.joint.is_open:
            self._use_own_search_path()
        for fold in (True, False):
            parts = name_parts(self.options.table, fold)
            if found := self.execute(FIND, ".".join(map(quote, parts))).fetchone():
                return found[0], found[1]
        *schema, name = name_parts(self.options.table, fold=True)
        _check_length(name)
        if not (schema := schema or self.execute("SELECT current_schemas(false)").fetchone()[0]):
            raise RunError(f"the user has no schema to create {name} in; write tablename as schema.name")
        return schema[0], name

    @contextmanager
    def _apart(self) -> Iterator[postgres.Connection]:
        """Outside the transaction, so that executors see what it does."""
        with postgres.explained(), postgres.connect(self._info) as connection:
            yield connection

    def _execute_apart(self, statement: str) -> None:
        with self._apart() as connection:
            connection.execute(statement.encode())

    def execute(self, statement: str, *parameters: object) -> Any:
        with postgres.explained():
            connection = self.joint.connection if self.joint.is_open else self._opening or self.joint.connection
            return connection.execute(statement.encode(), parameters or None)

    def describe(self) -> T.StructType | None:
        columns = self.execute(COLUMNS, self.name).fetchall()
        self._types = {name: kind for name, kind, *_ in columns}
        self.automatic = {name for name, _, _, has_default, _ in columns if has_default}
        self.primary_key = [name for _, name in sorted((row[4], row[0]) for row in columns if row[4] is not None)]
        fields = []
        for name, kind, is_required, _, _ in columns:
            digits = re.fullmatch(r"timestamp\(([0-5])\) [a-z ]+", kind)
            notes = {SECOND_DIGITS: int(digits[1])} if digits else None
            fields.append(T.StructField(name, postgres.spark_type(kind) or T.StringType(), not is_required, notes))
        return T.StructType(fields) if fields else None

    def lock(self, exclusive: bool) -> None:
        self._use_own_search_path()
        if not self.has_ledger():
            self._take_turns(self.ledger)
            self.create_ledger()
        if self.schema is None:
            self._take_turns(self.name)
        elif exclusive:
            self.execute(f"LOCK TABLE {self.name} IN SHARE ROW EXCLUSIVE MODE")

    def _use_own_search_path(self) -> None:
        self.execute("SELECT set_config('search_path', $1, true)", self._search_path)

    def has_ledger(self) -> bool:
        return self.execute("SELECT to_regclass($1)", self.ledger).fetchone()[0] is not None

    def references(self) -> list[ForeignKey]:
        found = self.execute(REFERENCES, self.name).fetchall()
        return [ForeignKey(f"{quote(schema)}.{quote(name)}", *more) for schema, name, *more in found]

    def _take_turns(self, name: str) -> None:
        """Two transactions cannot create one table at once."""
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", name)

    def column_type(self, field: T.StructField) -> str:
        _check_length(field.name)
        stored = self.schema[field.name].dataType if self.schema and field.name in self.schema.names else T.NullType()
        is_unchanged = stored.simpleString() == field.dataType.simpleString()
        return (is_unchanged and self._types.get(field.name)) or postgres.type_name(field.dataType)

    def comparable(self, field: T.StructField, value: str, is_ordered: bool) -> str:
        return f'{value} COLLATE "C"' if is_ordered and field.dataType == T.StringType() else value

    def open_memory(self) -> "PostgresTable":
        name = f"{MEMORY}_{self._bare_name}"
        if len(name.encode()) > MAX_NAME_BYTES or not self.name.startswith(f"{self._work}."):
            name = f"{MEMORY}_{digest(self.name)}"
        memory = PostgresTable(self.context, self.options.model_copy(update={"table": f"{self._work}.{quote(name)}"}))
        memory.belongs_to = self.name
        return memory

    def create(self, change: Change) -> None:
        super().create(change)
        if self.belongs_to:
            for [grantee] in self.execute(GRANTEES, self.name).fetchall():
                self.execute(f"REVOKE ALL ON {self.name} FROM {grantee}")
            for [writer] in self.execute(WRITERS, self.belongs_to).fetchall():
                self.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {self.name} TO {writer}")

    def selected(self, field: T.StructField) -> str:
        return f"t.{quote(field.name)}::{postgres.type_name(field.dataType)}"

    def _new_staging(self, definitions: Iterable[str]) -> str:
        name = f"{self._work}.envelope_stage_{self.joint.owner}_{next(self.joint.numbers)}"
        self._held.callback(self._execute_apart, f"DROP TABLE IF EXISTS {name}")
        create = f"CREATE UNLOGGED TABLE {name} ({', '.join(definitions)}) WITH (autovacuum_enabled = false)"
        with self._apart() as connection:
            connection.execute(create.encode())
            # Default privileges may let in readers whom the table itself keeps out.
            for [grantee] in connection.execute(GRANTEES, [name]).fetchall():
                connection.execute(f"REVOKE ALL ON {name} FROM {grantee}".encode())
        return name

    def load(self, rows: DataFrame, key: Sequence[str] = ()) -> StagingTable:
        name = self._new_staging([*self.definitions(rows.schema), f"{quote(TASK)} bigint"])
        copy = partial(postgres.copy_in, self._info, name, listed([*rows.columns, TASK]))
        texts = rows.select(*(postgres.for_copy(field).alias(f"c{n}") for n, field in enumerate(rows.schema)))
        counts = self.context.session.transfer.each_partition(texts, copy)
        self._execute_apart(f"ANALYZE {name}")
        tasks = ",".join(map(str, counts))
        return StagingTable(
            f"(SELECT * FROM {name} WHERE {quote(TASK)} = ANY('{{{tasks}}}'::bigint[]))", sum(counts.values())
        )

    def check_loaded(self, loaded: StagingTable) -> None:
        """A server that crashes empties its unlogged tables."""
        if self.execute(f"SELECT count(*) FROM {loaded.source} AS s").fetchone()[0] != loaded.count:
            raise RunError("PostgreSQL lost the staged rows, as it does when it restarts; nothing was published")

    def keep(self, query: str, schema: T.StructType) -> str:
        name = self._new_staging(f"{quote(f.name)} {postgres.type_name(f.dataType)}" for f in schema)
        if not self.joint.is_open:
            self._execute_apart(f"INSERT INTO {name} {query}")
            return name
        # Only the transaction sees what earlier steps have changed, and only what is committed reaches Spark.
        with (
            self._apart() as apart,
            apart.cursor().copy(f"COPY {name} FROM STDIN (FORMAT binary)".encode()) as target,
            self.joint.connection.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT binary)".encode()) as source,
        ):
            for block in source:
                target.write(block)
        return name

    def fetch(self, source: str, schema: T.StructType) -> DataFrame:
        if self.context.session.runtime == "native":
            return postgres_copy.read(self.context, self._info, source)
        return spark_source.read(self.context, self.options, {"dbtable": source})

    def fingerprint(self) -> object:
        if self.schema is None:
            return None
        return self.execute(
            f"SELECT count(*), sum(hashtextextended(ROW(t.*)::text, 0)) FROM {self.name} AS t"
        ).fetchone()

    def close(self) -> None:
        with suppress(RunError):  # The next run drops what is left.
            self._held.close()


def _check_length(name: str) -> None:
    if len(name.encode()) > MAX_NAME_BYTES:
        raise RunError(f"PostgreSQL would cut the name '{name}' to {MAX_NAME_BYTES} bytes; choose a shorter one")
