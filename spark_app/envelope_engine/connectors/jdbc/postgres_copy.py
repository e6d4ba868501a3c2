"""Reading PostgreSQL with no JVM: COPY, parsed by Arrow, into the types that Spark's JDBC source gives."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.csv
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from envelope_engine.connectors.jdbc import postgres
from envelope_engine.core.errors import NeedsSpark
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.inputs import LowerBound

AS_TEXT = re.compile(r"character varying(?:\([0-9]+\))?|uuid|jsonb?")
NAMES_OF_TYPES = (
    "SELECT format_type(kind, size) FROM unnest($1::oid[], $2::int[]) WITH ORDINALITY t(kind, size, n) ORDER BY n"
)
SPELLINGS = "SET DateStyle = ISO; SET extra_float_digits = 3"
BLOCK_BYTES = 8 << 20
# Without it, Arrow would drop a byte-order mark that starts a block's first value.
SKIPPED_LINE = b"-\n"


def read(context: Context, info: str, source: str, bound: LowerBound | None = None) -> DataFrame:
    """`source` is what follows FROM. One statement reads it all, so the rows are of one snapshot."""
    with postgres.explained(), closing(postgres.connect(info)) as connection:
        connection.execute(SPELLINGS)
        schema = _schema_of(connection, source)
        names = [f"c{index}" for index in range(len(schema))]
        is_used = context.uses_columns(schema.names)
        is_used = is_used if any(is_used) else [index == 0 for index in range(len(schema))]  # To count the rows.
        used, used_names = T.StructType(list(compress(schema, is_used))), list(compress(names, is_used))
        # Spark rounds a numeric of no stated size to its own.
        values = (
            f"{name}::{postgres.type_name(field.dataType)}" if isinstance(field.dataType, T.DecimalType) else name
            for name, field in zip(used_names, used, strict=True)
        )
        rows = f"(SELECT * FROM {source}) AS s({', '.join(names)})"
        statement = f"COPY (SELECT {', '.join(values)} FROM {rows}{_condition(schema, bound)}) TO STDOUT (FORMAT csv)"
        blocks = _in_blocks(postgres.copy_out(connection, statement))
        try:
            return context.session.transfer.from_some_columns(schema, is_used, _batches(blocks, used, used_names))
        except pa.ArrowInvalid as error:
            raise NeedsSpark("a value in PostgreSQL such as an infinite date") from error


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


def _in_blocks(pieces: Iterator[bytes]) -> Iterator[bytearray]:
    block = bytearray(SKIPPED_LINE)
    for piece in pieces:
        block += piece
        if len(block) >= BLOCK_BYTES:
            yield block
            block = bytearray(SKIPPED_LINE)
    if block != SKIPPED_LINE:
        yield block


def _batches(blocks: Iterator[bytearray], schema: T.StructType, names: list[str]) -> Iterator[Any]:
    """One block is parsed while the next arrives."""
    kinds = {name: to_arrow_type(field.dataType) for name, field in zip(names, schema, strict=True)}
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    converting = pyarrow.csv.ConvertOptions(
        column_types=kinds,
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
        true_values=["t"],
        false_values=["f"],
    )

    def parsed(block: bytearray) -> Any:
        reading = pyarrow.csv.ReadOptions(column_names=names, skip_rows=1, block_size=len(block), use_threads=False)
        return pyarrow.csv.read_csv(pa.BufferReader(block), reading, parsing, converting).to_batches()

    with ThreadPoolExecutor(1) as parser:
        earlier = parser.submit(list[Any])
        for block in blocks:
            later = parser.submit(parsed, block)
            yield from earlier.result()
            earlier = later
        yield from earlier.result()
