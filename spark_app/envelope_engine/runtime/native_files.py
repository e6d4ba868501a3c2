"""The files that the native runtime may read."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from envelope_engine import storage
from envelope_engine.errors import NeedsSpark
from envelope_engine.runtime.native_types import BOOLEAN, DOUBLE, LONG, STRING, check_schema
from envelope_engine.runtime.session import FileOptions, FileSet
from envelope_engine.storage import Location

CSV_OPTIONS = ("sep", "header", "multiLine", "quote", "escape")
TEXT = (pa.string(), pa.large_string(), pa.string_view())
COMPRESSED = (".gz", ".bz2", ".deflate", ".lz4", ".snappy", ".zst", ".zstd", ".xz")
# Inferring a JSON schema holds the file in memory.
MAX_JSON_BYTES = 256 << 20
# Sail and Spark disagree on numbers past 64 bits, on -0, on NaN and on half a surrogate pair.
UNPROVEN_JSON = r"[0-9]{19}|-0[^.0-9]|: *-?(NaN|Inf)|\\u[dD][89a-fA-F]|\r[^\n]"


def read(
    spark: SparkSession, file_format: str, files: FileSet, schema: T.StructType | None, options: FileOptions
) -> DataFrame:
    if files.partitions or not files.paths:
        raise NeedsSpark("a partitioned or empty folder")
    paths = _plain_names(files.paths)
    if file_format == "csv":
        assert schema is not None
        return spark.read.schema(schema).options(**{name: options[name] for name in CSV_OPTIONS}).csv(paths)
    if file_format == "json":
        if options["multiLine"]:
            raise NeedsSpark("JSON that is not one object a line")
        return spark.read.schema(_json_schema(files.paths, schema)).json(paths)
    schemas = _parquet_schemas(files.paths)
    if any(not each.equals(schemas[0]) for each in schemas):
        raise NeedsSpark("Parquet files whose columns differ")
    return spark.read.parquet(*paths)


def read_table(spark: SparkSession, files: Sequence[Location], schema: T.StructType) -> DataFrame:
    check_schema(schema)
    if not files:
        return spark.range(0).select(*(F.lit(None).cast(field.dataType).alias(field.name) for field in schema))
    kinds = {field.name: field.dataType for field in schema}
    for field in {field for each in _parquet_schemas(files) for field in each}:
        if kinds.get(field.name) != (STRING if field.type in TEXT else from_arrow_type(field.type)):
            raise NeedsSpark(f"a data file whose column '{field.name}' differs from the table's")
    return spark.read.schema(T.StructType([T.StructField(*pair) for pair in kinds.items()])).parquet(
        *_plain_names(files)
    )


def bytes_read(path: Location, mentions: str | None) -> int:
    """With `mentions`, only those of the Parquet columns that it names."""
    size = path.stat().st_size
    if mentions is not None:
        with suppress(pa.ArrowException, OSError):  # Reading it will say what is wrong.
            footer = storage.parquet_footer(path)
            unread = [n for n, name in enumerate(footer.schema.names) if name.lower() not in mentions]
            groups = map(footer.row_group, range(footer.num_row_groups))
            size -= sum(group.column(n).total_compressed_size for group in groups for n in unread)
    return size


def _plain_names(paths: Sequence[Location]) -> list[str]:
    for path in paths:
        if path.suffix.lower() in COMPRESSED or re.search(r"[\\*?\[\]{}%#\x00-\x1f]", str(path)):
            raise NeedsSpark(f"the compressed or unusually named file {path.name}")
    return [str(path) for path in paths]


def _parquet_schemas(paths: Sequence[Location]) -> list[Any]:
    try:
        footers = storage.each(storage.parquet_footer, paths)
        schemas = [footer.schema.to_arrow_schema() for footer in footers]
    except (pa.ArrowException, OSError):
        raise NeedsSpark("a file that does not look like Parquet") from None
    for field in (field for schema in schemas for field in schema):
        if not _is_plain(field.type):
            raise NeedsSpark(f"the Parquet column '{field.name}' of type {field.type}")
    for notes in (footer.metadata or {} for footer in footers):
        if notes.get(b"org.apache.spark.version", b"3") < b"3" or b"org.apache.spark.legacyDateTime" in notes:
            raise NeedsSpark("Parquet in the calendar of Spark 2")
    return schemas


def _is_plain(arrow: Any) -> bool:
    plain = (*TEXT, pa.bool_(), pa.float64(), pa.date32(), pa.timestamp("us", "UTC"))
    return bool(arrow in plain or pa.types.is_signed_integer(arrow) or pa.types.is_decimal128(arrow))


def _json_schema(paths: list[Location], declared: T.StructType | None) -> T.StructType:
    """The schema that Spark would use, for flat objects whose values keep to one type for each key."""
    if sum(path.stat().st_size for path in paths) > MAX_JSON_BYTES:
        raise NeedsSpark(f"more than {MAX_JSON_BYTES >> 20} MB of JSON")
    data = b"\n".join(path.read_bytes() for path in paths)
    whole = pa.array([data], pa.large_binary())
    try:
        table = pyarrow.json.read_json(io.BytesIO(data))
        table.validate(full=True)
    except pa.ArrowException:
        raise NeedsSpark("JSON that is malformed or has mixed types") from None
    objects = sum(line.lstrip().startswith(b"{") and line.rstrip().endswith(b"}") for line in io.BytesIO(data))
    if objects != table.num_rows or pc.match_substring_regex(whole, UNPROVEN_JSON)[0].as_py():
        raise NeedsSpark("JSON with unusual numbers, escapes or line breaks")
    found = {field.name: _json_type(field.name, field.type) for field in table.schema}
    if declared is None:
        # Spark sorts names as Java does, by UTF-16 code unit.
        names = sorted(found, key=lambda name: name.encode("utf-16-be"))
        declared = T.StructType([T.StructField(name, found[name] or STRING) for name in names])
    for field in declared:
        kind = found.get(field.name) or field.dataType
        fits = kind == field.dataType or (kind == LONG and field.dataType in (T.IntegerType(), DOUBLE))
        if not fits or field.dataType not in (STRING, BOOLEAN, DOUBLE, LONG, T.IntegerType()):
            raise NeedsSpark(f"the JSON field '{field.name}' as {field.dataType.simpleString()}")
    check_schema(declared)
    return declared


def _json_type(name: str, arrow: Any) -> T.DataType | None:
    if pa.types.is_nested(arrow):
        raise NeedsSpark(f"the nested JSON field '{name}'")
    if pa.types.is_null(arrow):
        return None
    return STRING if pa.types.is_timestamp(arrow) else from_arrow_type(arrow)
