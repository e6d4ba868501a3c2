"""The files that the native runtime may read."""

import io
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from envelope_engine.errors import NeedsSpark
from envelope_engine.runtime.native_types import BOOLEAN, DOUBLE, LONG, STRING, check_schema
from envelope_engine.runtime.session import FileOptions, FileSet

CSV_OPTIONS = ("sep", "header", "multiLine", "quote", "escape")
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
    for path in files.paths:
        if path.suffix.lower() in COMPRESSED or re.search(r"[\\*?\[\]{}%#\x00-\x1f]", str(path)):
            raise NeedsSpark(f"the compressed or unusually named file {path.name}")
    paths = [str(path) for path in files.paths]
    if file_format == "csv":
        assert schema is not None
        return spark.read.schema(schema).options(**{name: options[name] for name in CSV_OPTIONS}).csv(paths)
    if file_format == "json":
        if options["multiLine"]:
            raise NeedsSpark("JSON that is not one object a line")
        return spark.read.schema(_json_schema(files.paths, schema)).json(paths)
    _check_parquet(files.paths)
    return spark.read.parquet(*paths)


def _check_parquet(paths: list[Path]) -> None:
    try:
        footers = [pq.read_metadata(path) for path in paths]
        schemas = [footer.schema.to_arrow_schema() for footer in footers]
    except (pa.ArrowException, OSError):
        raise NeedsSpark("a file that does not look like Parquet") from None
    if any(not schema.equals(schemas[0]) for schema in schemas):
        raise NeedsSpark("Parquet files whose columns differ")
    for field in schemas[0]:
        if not _is_plain(field.type):
            raise NeedsSpark(f"the Parquet column '{field.name}' of type {field.type}")
    for notes in (footer.metadata or {} for footer in footers):
        if notes.get(b"org.apache.spark.version", b"3") < b"3" or b"org.apache.spark.legacyDateTime" in notes:
            raise NeedsSpark("Parquet in the calendar of Spark 2")


def _is_plain(arrow: Any) -> bool:
    text = (pa.string(), pa.large_string(), pa.string_view())
    plain = (*text, pa.bool_(), pa.float64(), pa.date32(), pa.timestamp("us", "UTC"))
    return bool(arrow in plain or pa.types.is_signed_integer(arrow) or pa.types.is_decimal128(arrow))


def _json_schema(paths: list[Path], declared: T.StructType | None) -> T.StructType:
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
