"""A PostgreSQL table as an output.

Staging tables are unlogged, and named `envelope_stage_<owner>_<number>`. The owner is an advisory lock that the run
holds while it lives, which is how a later run knows what a killed one left.
"""

import itertools
import re
import secrets
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, ClassVar

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.context import Context
from envelope_engine.errors import RunError
from envelope_engine.fitting import SECOND_DIGITS
from envelope_engine.outputs.sql_table import LEDGER, Loaded, SqlTable
from envelope_engine.spec.options.jdbc import JdbcOutputOptions
from envelope_engine.stores import jdbc, postgres
from envelope_engine.stores.sql import listed, name_parts, quote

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


class Owner:
    """One connection for each database, however many steps have staged rows in it."""

    _guard = threading.Lock()
    _live: ClassVar[dict[str, "Owner"]] = {}
    _users: ClassVar[Counter[str]] = Counter()

    def __init__(self, info: str) -> None:
        self.id = secrets.randbits(59)
        self.numbers = itertools.count()
        self.connection = postgres.connect(info)
        self.connection.execute("SELECT pg_advisory_lock($1::bigint)", [self.id])

    @classmethod
    @contextmanager
    def of(cls, info: str) -> Iterator["Owner"]:
        with cls._guard:
            owner = cls._live[info] = cls._live.get(info) or cls(info)
            cls._users[info] += 1
        try:
            yield owner
        finally:
            with cls._guard:
                cls._users[info] -= 1
                if not cls._users[info]:
                    cls._live.pop(info).connection.close()


def drop_abandoned(options: JdbcOutputOptions) -> None:
    with postgres.explained(), postgres.connect(postgres.connection_info(options)) as connection:
        for name, owner in connection.execute(STAGING).fetchall():
            if connection.execute("SELECT pg_try_advisory_lock($1::bigint)", [owner]).fetchall()[0][0]:
                connection.execute(f"DROP TABLE IF EXISTS {name}")


class PostgresTable(SqlTable):
    parameter = "$"

    def __init__(self, context: Context, options: JdbcOutputOptions) -> None:
        super().__init__(context, options)
        self._info = postgres.connection_info(options)
        self._connection: postgres.Connection | None = None
        self._held = ExitStack()
        self._owner: Owner | None = None
        self._types: dict[str, str] = {}
        with self._connected():
            schema, name = self._find()
            self.name = f"{quote(schema)}.{quote(name)}"
            self._work = quote(options.staging_schema or schema)
            self.ledger = f"{self._work}.{LEDGER}"
            self.schema = self.describe()

    def _find(self) -> tuple[str, str]:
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
    def _connected(self) -> Iterator[postgres.Connection]:
        with postgres.explained():
            if self._connection:
                yield self._connection
                return
            with postgres.connect(self._info) as self._connection:
                try:
                    yield self._connection
                finally:
                    self._connection = None

    def execute(self, statement: str, *parameters: object) -> Any:
        with self._connected() as connection:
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

    @contextmanager
    def transaction(self, exclusive: bool) -> Iterator[None]:
        with self._connected() as connection:
            if self.execute("SELECT to_regclass($1)", self.ledger).fetchone()[0] is None:
                with connection.transaction():
                    self._take_turns(self.ledger)
                    self.create_ledger()
            with connection.transaction():
                # Whatever the server's default: each statement must see what was committed before the lock.
                self.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL work_mem = '64MB'")
                if self.schema is None:
                    self._take_turns(self.name)
                elif exclusive:
                    self.execute(f"LOCK TABLE {self.name} IN SHARE ROW EXCLUSIVE MODE")
                yield

    def _take_turns(self, name: str) -> None:
        """Two transactions cannot create one table at once."""
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", name)

    def column_type(self, field: T.StructField) -> str:
        _check_length(field.name)
        return self._types.get(field.name) or postgres.type_name(field.dataType)

    def selected(self, field: T.StructField) -> str:
        return f"t.{quote(field.name)}::{postgres.type_name(field.dataType)}"

    def _new_staging(self) -> str:
        with postgres.explained():
            self._owner = self._owner or self._held.enter_context(Owner.of(self._info))
        name = f"{self._work}.envelope_stage_{self._owner.id}_{next(self._owner.numbers)}"
        self._held.callback(self.execute, f"DROP TABLE IF EXISTS {name}")
        return name

    def load(self, rows: DataFrame) -> Loaded:
        name = self._new_staging()
        definitions = ", ".join([*self.definitions(rows.schema), f"{quote(TASK)} bigint"])
        self.execute(f"CREATE UNLOGGED TABLE {name} ({definitions}) WITH (autovacuum_enabled = false)")
        copy = partial(postgres.copy_in, self._info, name, listed([*rows.columns, TASK]))
        texts = rows.select(*(postgres.for_copy(field).alias(f"c{n}") for n, field in enumerate(rows.schema)))
        counts = self.context.session.each_partition(texts, copy)
        self.execute(f"ANALYZE {name}")
        tasks = ",".join(map(str, counts))
        return Loaded(
            f"(SELECT * FROM {name} WHERE {quote(TASK)} = ANY('{{{tasks}}}'::bigint[]))", sum(counts.values())
        )

    def check_loaded(self, loaded: Loaded) -> None:
        """A server that crashes empties its unlogged tables."""
        if self.execute(f"SELECT count(*) FROM {loaded.source} AS s").fetchone()[0] != loaded.count:
            raise RunError("PostgreSQL lost the staged rows, as it does when it restarts; nothing was published")

    def keep(self, query: str) -> str:
        name = self._new_staging()
        self.execute(f"CREATE UNLOGGED TABLE {name} WITH (autovacuum_enabled = false) AS {query}")
        return name

    def fetch(self, staging: str) -> DataFrame:
        return jdbc.read(self.context, self.options, {"dbtable": staging})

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
