"""Reading PostgreSQL with no JVM: COPY, parsed by Arrow, into the types that Spark's JDBC source gives."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from envelope_engine.connectors.jdbc import postgres
from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.session import Session
from envelope_engine.sdk.inputs import LowerBound

AS_TEXT = re.compile(r"character varying(?:\([0-9]+\))?|uuid|jsonb?")
NAMES_OF_TYPES = (
    "SELECT format_type(kind, size) FROM unnest($1::oid[], $2::int[]) WITH ORDINALITY t(kind, size, n) ORDER BY n"
)
SPELLINGS = "SET DateStyle = ISO; SET extra_float_digits = 3"
BLOCK_BYTES = 8 << 20


def read(session: Session, info: str, source: str, bound: LowerBound | None = None) -> DataFrame:
    """`source` is what follows FROM. One statement reads it all, so the rows are of one snapshot."""
    file = (session.files.new_folder() / "rows.csv").path
    with postgres.explained(), postgres.connect(info) as connection:
        connection.execute(SPELLINGS)
        schema = _schema_of(connection, source)
        names = [f"c{index}" for index in range(len(schema))]
        # Spark rounds a numeric of no stated size to its own.
        values = (
            f"{name}::{postgres.type_name(field.dataType)}" if isinstance(field.dataType, T.DecimalType) else name
            for name, field in zip(names, schema, strict=True)
        )
        rows = f"(SELECT * FROM {source}) AS s({', '.join(names)})"
        statement = f"COPY (SELECT {', '.join(values)} FROM {rows}{_condition(schema, bound)}) TO STDOUT (FORMAT csv)"
        with file.open("wb") as target:
            postgres.copy_out(connection, statement, target)
    try:
        return session.transfer.from_batches(schema, _batches(file, schema, names))
    except pa.ArrowInvalid as error:
        raise NeedsSpark("a value in PostgreSQL such as an infinite date") from error
    finally:
        file.unlink()


def _schema_of(connection: postgres.Connection, source: str) -> T.StructType:
    result: Any = connection.execute(f"SELECT * FROM {source} LIMIT 0".encode()).pgresult
    columns = range(result.nfields)
    kinds = connection.execute(NAMES_OF_TYPES, [list(map(result.ftype, columns)), list(map(result.fmod, columns))])
    schema = T.StructType()
    for index, [written] in enumerate(kinds):
        name = result.fname(index).decode()
        kind = T.StringType() if AS_TEXT.fullmatch(written) else postgres.spark_type(written)
        if kind is None or isinstance(kind, T.ArrayType | T.BinaryType):
            raise NeedsSpark(f"the PostgreSQL column '{name}' of type {written}")
        schema.add(name, kind)
    return schema


def _condition(schema: T.StructType, bound: LowerBound | None) -> str:
    """It may leave some rows below the bound."""
    for index, field in enumerate(schema):
        if bound and field.name.lower() == bound.column.lower() and field.dataType != T.StringType():
            least = bound.least if isinstance(field.dataType, T.NumericType) else f"'{bound.least}'"
            return f" WHERE c{index} >= {least} OR c{index} IS NULL"
    return ""


def _batches(file: Path, schema: T.StructType, names: list[str]) -> Iterator[Any]:
    kinds = {name: to_arrow_type(field.dataType) for name, field in zip(names, schema, strict=True)}
    reading = pyarrow.csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES)
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    converting = pyarrow.csv.ConvertOptions(
        column_types=kinds,
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
        true_values=["t"],
        false_values=["f"],
    )
    if file.stat().st_size:
        with file.open("rb") as text:
            # Arrow would drop a byte-order mark that starts the first value.
            if text.peek(3).startswith(b"\xef\xbb\xbf"):
                raise NeedsSpark("text that starts with a byte-order mark")
            yield from pyarrow.csv.open_csv(text, reading, parsing, converting)
