"""Talking to SQLite. A column may hold values of any type, so each value is checked against the declared one."""

import math
import operator
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quote

BATCH_ROWS = 20_000
LOCK_SECONDS = 600
# A column of numeric affinity keeps this many digits. Longer decimals are kept as text.
REAL_DIGITS = 15
# In the order in which a declared type is tried.
DECLARED: dict[str, T.DataType] = {
    "INT": T.LongType(),
    "BOOL": T.BooleanType(),
    "TIMESTAMP_NTZ": T.TimestampNTZType(),
    "TIMESTAMP|DATETIME": T.TimestampType(),
    "DATE": T.DateType(),
    "CHAR|CLOB|TEXT": T.StringType(),
    "BLOB": T.BinaryType(),
    "REAL|FLOA|DOUB": T.DoubleType(),
}
NAMES: dict[type | tuple[type, ...], str] = {
    T.IntegralType: "INT",  # As a key, INTEGER would turn a null into a row number.
    T.BooleanType: "BOOLEAN",
    T.TimestampNTZType: "TIMESTAMP_NTZ",
    T.TimestampType: "TIMESTAMP",
    T.DateType: "DATE",
    T.StringType: "TEXT",
    T.BinaryType: "BLOB",
    (T.FloatType, T.DoubleType): "REAL",
}
STORED: dict[frozenset[str], T.DataType] = {
    frozenset({"integer"}): T.LongType(),
    frozenset({"real"}): T.DoubleType(),
    frozenset({"integer", "real"}): T.DoubleType(),
    frozenset({"blob"}): T.BinaryType(),
}


@contextmanager
def explained(file: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise RunError(f"SQLite, {file}: {error}") from None


def connect(file: str, mode: str) -> sqlite3.Connection:
    # Staging and publishing happen on different threads, one after the other.
    uri = f"{Path(file).absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True)


def columns_of(connection: sqlite3.Connection, table: str, database: str) -> list[sqlite3.Row]:
    cursor = connection.execute("SELECT * FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1", [table, database])
    cursor.row_factory = sqlite3.Row
    return cursor.fetchall()


def redeclare(connection: sqlite3.Connection, table: str, column: str, kind: str) -> None:
    """SQLite has no ALTER COLUMN. For a change that touches no stored value, its manual edits the table's own text."""
    where = "WHERE type = 'table' AND lower(name) = lower(?)"
    [[text]] = connection.execute(f"SELECT sql FROM main.sqlite_schema {where}", [table]).fetchall()
    declared = {row["name"]: row["type"] for row in columns_of(connection, table, "main")}
    for found in re.finditer(re.escape(declared[column]), text, re.IGNORECASE):
        edited = text[: found.start()] + kind + text[found.end() :]
        if _declared_by(edited, table) == declared | {column: kind}:
            [[version]] = connection.execute("PRAGMA main.schema_version").fetchall()
            connection.execute("PRAGMA writable_schema = ON")
            connection.execute(f"UPDATE main.sqlite_master SET sql = ? {where}", [edited, table])
            connection.execute(f"PRAGMA main.schema_version = {version + 1}")
            connection.execute("PRAGMA writable_schema = RESET")
            return
    raise RunError(f"the column '{column}' of {table} cannot be widened to {kind}; declare it so yourself")


def _declared_by(statement: str, table: str) -> dict[str, str]:
    with suppress(sqlite3.Error), closing(sqlite3.connect(":memory:")) as trial:
        trial.execute(statement)
        return {row["name"]: row["type"] for row in columns_of(trial, table, "main")}
    return {}


def spark_type(connection: sqlite3.Connection, table: str, name: str, declared: str) -> T.DataType:
    """Where the declared type says nothing, the values decide."""
    if decimal := re.fullmatch(r"(?:DECIMAL|NUMERIC)\w* ?\( ?([0-9]+) ?(?:, ?([0-9]+) ?)?\)", declared.upper()):
        return T.DecimalType(min(int(decimal[1]), 38), int(decimal[2] or 0))
    for pattern, kind in DECLARED.items():
        if re.search(pattern, declared, re.IGNORECASE):
            return kind
    found = frozenset(kind for [kind] in connection.execute(f"SELECT DISTINCT typeof({quote(name)}) FROM {table}"))
    by_default = T.DoubleType() if declared and found <= {"null"} else T.StringType()
    return STORED.get(found - {"null"}, by_default)


def type_name(kind: T.DataType) -> str:
    if isinstance(kind, T.DecimalType):
        return f"DECIMAL{'_TEXT' * (kind.precision > REAL_DIGITS)}({kind.precision},{kind.scale})"
    for family, name in NAMES.items():
        if isinstance(kind, family):
            return name
    raise RunError(f"SQLite has no type for {kind.simpleString()}; use to_json or a cast in a sql step")


def to_stored(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        raise RunError("SQLite would store NaN as null; replace it with nanvl in a sql step")
    if isinstance(value, datetime):
        return _without_zone(value).isoformat(" ")
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.isoformat() if isinstance(value, date) else value


def batches(cursor: sqlite3.Cursor, schema: T.StructType) -> Iterator[Any]:
    while rows := cursor.fetchmany(BATCH_ROWS):
        yield pa.record_batch(list(map(_array, schema, zip(*rows, strict=True))), schema.names)


def _array(field: T.StructField, values: tuple[Any, ...]) -> Any:
    parse, kind = _parser(field.dataType), to_arrow_type(field.dataType)
    try:
        return pa.array([None if value is None else parse(value) for value in values], kind)
    except (ArithmeticError, TypeError, ValueError, KeyError):
        if len(values) > 1:
            for value in values:
                _array(field, (value,))
        raise RunError(
            f"the column '{field.name}' holds {values[0]!r}, which is no {field.dataType.simpleString()}; "
            "mend it, or read it with CAST in a query"
        ) from None


def _parser(kind: T.DataType) -> Callable[[Any], Any]:
    match kind:
        case T.DecimalType():
            return lambda value: Decimal(str(value))
        case T.BooleanType():
            return {0: False, 1: True}.__getitem__
        case T.DateType():
            return date.fromisoformat
        case T.TimestampType() | T.TimestampNTZType():
            return _in_utc
        case T.StringType():
            return lambda value: value.decode() if isinstance(value, bytes) else str(value)
        case T.LongType():
            return operator.index
    return lambda value: value


def sortable_time(text: str | None) -> str | None:
    """SQLite holds a time as any text."""
    return text and _in_utc(text).isoformat(timespec="microseconds")


def _in_utc(text: str) -> datetime:
    return _without_zone(datetime.fromisoformat(text))


def _without_zone(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
