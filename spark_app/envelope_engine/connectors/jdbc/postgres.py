"""Talking to PostgreSQL: connections from JDBC URLs, its types, and COPY."""

import io
import re
import selectors
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat, takewhile
from operator import itemgetter
from typing import Any
from urllib.parse import unquote

import psycopg
import pyarrow.csv
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import ExecStatus
from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column
from envelope_engine.spec.options.stores.jdbc import LIBPQ_NAMES, SERVER_TYPES, JdbcConnection, JdbcInputOptions

Connection = psycopg.Connection[Any]
TYPES: dict[str, T.DataType] = {
    "boolean": T.BooleanType(),
    "smallint": T.ShortType(),
    "integer": T.IntegerType(),
    "bigint": T.LongType(),
    "real": T.FloatType(),
    "double precision": T.DoubleType(),
    "date": T.DateType(),
    "timestamp with time zone": T.TimestampType(),
    "timestamp without time zone": T.TimestampNTZType(),
    "bytea": T.BinaryType(),
    "text": T.StringType(),
}
NAMES = {kind: name for name, kind in TYPES.items()} | {T.ByteType(): "smallint"}
SESSION = "-c TimeZone=UTC -c lock_timeout=600s -c client_connection_check_interval=2s"


def connection_info(database: JdbcConnection, is_read_only: bool = False) -> str:
    url = re.fullmatch(r"jdbc:postgresql:(?://([^/?]*)/?)?([^?]*)(?:\?.*)?", database.url, re.DOTALL)
    servers = [
        re.fullmatch(r"\[?(.*?)\]?(?::([0-9]+))?", server) for server in ((url and url[1]) or "localhost").split(",")
    ]
    given = database.parameters
    settings: dict[str, Any] = {"connect_timeout": 10, "application_name": "envelope", "client_encoding": "UTF8"}
    if given.get("ssl") in ("", "true"):
        settings["sslmode"] = "verify-full"
    settings |= {LIBPQ_NAMES[name]: value for name, value in given.items() if name in LIBPQ_NAMES}
    settings |= {name: value for name, value in (("user", database.username), ("password", database.password)) if value}
    if wanted := given.get("targetServerType"):
        # libpq cannot prefer a primary. Whoever only reads can do without one.
        may_do_without = wanted == "preferPrimary" and isinstance(database, JdbcInputOptions)
        settings["target_session_attrs"] = "any" if may_do_without else SERVER_TYPES.get(wanted, wanted)
    search_path = re.sub(r"[\\ ]", r"\\\g<0>", given.get("currentSchema", ""))
    settings["options"] = " ".join(
        [SESSION, *[f"-c search_path={search_path}"] * bool(search_path), given.get("options", "")]
        + ["-c default_transaction_read_only=on"] * is_read_only
    )
    return make_conninfo(
        host=",".join(server[1] for server in servers if server),
        port=",".join(server[2] or "5432" for server in servers if server),
        dbname=unquote(url[2]) if url else "",
        **settings,
    )


def connect(info: str) -> Connection:
    """The `options` are set after connecting, since a pool such as PgBouncer refuses them at the start."""
    given = conninfo_to_dict(info)
    settings = re.findall(r"(?:-c *|--)([\w.-]+)=((?:\\.|\S)*)", str(given.pop("options", "")))
    # A raw cursor takes $1, and leaves a % in a name alone.
    connection = psycopg.connect(
        make_conninfo("", **given), autocommit=True, cursor_factory=psycopg.RawCursor, prepare_threshold=None
    )
    names, values = [name.replace("-", "_") for name, _ in settings], [re.sub(r"\\(.)", r"\1", v) for _, v in settings]
    try:
        connection.execute(
            "SELECT set_config(n, v, false) FROM unnest($1::text[], $2::text[]) t(n, v)", [names, values]
        )
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise RunError(f"PostgreSQL: {' '.join(str(error).partition('LINE ')[0].split())}") from None


def spark_type(name: str) -> T.DataType | None:
    """None for a type that travels as its text, such as uuid, jsonb or an enum."""
    if name.endswith("[]"):
        return T.ArrayType(spark_type(name[:-2]) or T.StringType())
    if decimal := re.fullmatch(r"numeric(?:\(([0-9]+),([0-9]+)\))?", name):
        precision, scale = int(decimal[1] or 38), int(decimal[2] or 18)
        return T.DecimalType(precision, scale) if scale <= precision <= 38 else None
    return TYPES.get(re.sub(r"\([0-9]+\)", "", name))


def type_name(kind: T.DataType) -> str:
    if isinstance(kind, T.DecimalType):
        return f"numeric({kind.precision},{kind.scale})"
    if isinstance(kind, T.ArrayType) and not _is_nested(kind.elementType):
        return f"{type_name(kind.elementType)}[]"
    if kind not in NAMES:
        raise RunError(f"PostgreSQL has no type for {kind.simpleString()}; use to_json or a cast in a sql step")
    return NAMES[kind]


def _is_nested(kind: T.DataType) -> bool:
    return isinstance(kind, T.ArrayType | T.MapType | T.StructType)


def for_copy(field: T.StructField) -> Column:
    """Arrow writes the other types as PostgreSQL reads them."""
    value, kind = column(field.name), field.dataType
    if isinstance(kind, T.BinaryType):
        return _hex(value)
    if not isinstance(kind, T.ArrayType):
        return value

    def element(item: Column) -> Column:
        text = _hex(item) if isinstance(kind.elementType, T.BinaryType) else item.cast("string")
        return F.coalesce(F.concat(F.lit('"'), F.regexp_replace(text, r'["\\]', r"\\$0"), F.lit('"')), F.lit("NULL"))

    return F.concat(F.lit("{"), F.array_join(F.transform(value, element), ","), F.lit("}"))


def _hex(value: Column) -> Column:
    return F.concat(F.lit("\\x"), F.hex(value))


def copy_out(connection: Connection, statement: str) -> Iterator[bytes]:
    """Some whole rows at a time. Through libpq itself, since psycopg's own loop takes twice as long for each row."""
    wire, failure = connection.pgconn, None
    with selectors.DefaultSelector() as selector:
        selector.register(wire.socket, selectors.EVENT_READ)

        def receive() -> None:
            wire.flush()
            selector.select(0.1)
            wire.consume_input()

        def next_result() -> Any:
            while wire.is_busy():
                receive()
            return wire.get_result()

        wire.send_query(statement.encode())
        is_under_way = False
        # While there is more to copy, each result says so.
        for result in iter(next_result, None):
            failure = result if result.status == ExecStatus.FATAL_ERROR else failure
            if result.status == ExecStatus.COPY_OUT:
                if is_under_way:
                    receive()
                # The rows that have arrived, with no Python between them.
                yield b"".join(takewhile(bool, map(itemgetter(1), map(wire.get_copy_data, repeat(1)))))
                is_under_way = True
    if failure is not None:
        raise psycopg.errors.error_from_result(failure)


def copy_in(info: str, table: str, columns: str, task: int, batches: Iterator[Any]) -> int:
    """Runs on an executor. Each row is marked with the task's attempt, since Spark may run a task twice."""
    count = 0
    plain = pyarrow.csv.WriteOptions(include_header=False)
    statement = f"COPY {table} ({columns}) FROM STDIN (FORMAT csv)".encode()
    with explained(), connect(info) as connection, connection.cursor().copy(statement) as copy:
        for batch in batches:
            text = io.BytesIO()
            pyarrow.csv.write_csv(batch.append_column("task", pyarrow.repeat(task, batch.num_rows)), text, plain)
            copy.write(text.getbuffer())
            count += batch.num_rows
    return count
