"""Writing files as Spark would. DuckDB's own CSV and JSON spell doubles, times and nulls differently."""

import json
import re
import tempfile
from pathlib import Path

from pyspark.sql import types as T

from envelope_engine.core.quoting import quote
from envelope_engine.fs.local import LocalLocation
from envelope_engine.fs.location import Location
from envelope_engine.runtime.file_access import FileOptions
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.sql.rules import Value, let, text_literal
from envelope_engine.runtime.native.sql.tables import Relation
from envelope_engine.runtime.native.sql.to_text import as_text, with_sparks_year
from envelope_engine.runtime.native.types import DATE, DOUBLE, STRING, TIMESTAMP, check_schema

# A row group is built in memory, so long values need a bound in bytes.
PARQUET = "FORMAT parquet, COMPRESSION snappy, ROW_GROUP_SIZE_BYTES '32MB'"
TABLE_FILE_BYTES = 64 << 20
# Java writes a decimal with an exponent once more zeros than this follow the point.
PLAIN_PLACES = 6


def write(database: Database, table: Relation, file_format: str, folder: Location, options: FileOptions) -> int:
    """One file, in the rows' order."""
    check_schema(table.schema)
    if file_format == "parquet":
        return _copy(database, _for_parquet(table), folder, "part-00000.snappy.parquet", PARQUET)
    separator = str(options.get("sep"))
    line = _csv_line(table, separator) if file_format == "csv" else _json_line(table)
    header = _csv_header(table.schema, separator) if options.get("header") else ""
    settings = f"FORMAT csv, QUOTE '', ESCAPE '', HEADER {bool(header)}, COMPRESSION none"
    query = table.select([f"{line} AS {quote(header or 'line')}"])
    return _copy(database, query, folder, f"part-00000.{file_format}", settings)


def write_table_files(database: Database, table: Relation, folder: Location) -> None:
    """In any order, and of a size at which a later change rewrites little."""
    check_schema(table.schema)
    parts = (
        f"FILE_SIZE_BYTES {TABLE_FILE_BYTES}, FILENAME_PATTERN 'part-{{i}}', PRESERVE_ORDER false, OVERWRITE_OR_IGNORE"
    )
    # A larger dictionary saves few bytes, and is built for each row group before it is given up.
    encoding = "DICTIONARY_SIZE_LIMIT 8192, WRITE_BLOOM_FILTER false"
    _copy(database, _for_parquet(table), folder, "", f"{PARQUET}, {parts}, {encoding}")


def _copy(database: Database, query: str, folder: Location, name: str, settings: str) -> int:
    """For an object store, the files are written here first."""
    with tempfile.TemporaryDirectory(dir=database.scratch) as scratch:
        local = folder if folder.local else LocalLocation(Path(scratch))
        local.make_folder()
        [[count]] = database.rows(f"COPY ({query}) TO {text_literal(database.address(local / name))} ({settings})")
        for file in Path(scratch).iterdir():
            (folder / file.name).upload(file)
    return int(count)


def _for_parquet(table: Relation) -> str:
    return table.select(f"{_stored(value)} AS {quote(name)}" for name, value in _columns(table))


def _stored(value: Value) -> str:
    """In Parquet, a timestamp with no zone is another type."""
    return f"make_timestamptz(epoch_us({value.sql}))" if value.type == TIMESTAMP else value.sql


def _columns(table: Relation) -> list[tuple[str, Value]]:
    return list(zip(table.schema.names, table.values("r"), strict=True))


def _written(value: Value) -> str:
    if value.type == TIMESTAMP:
        return with_sparks_year(value.sql, f"strftime({value.sql}, '%Y-%m-%dT%H:%M:%S.%fZ')")
    if isinstance(kind := value.type, T.DecimalType) and kind.scale > PLAIN_PLACES:
        return let(lambda text: _with_exponent(text, kind.scale), as_text(value))
    return as_text(value)


def _with_exponent(text: str, scale: int) -> str:
    digits = f"coalesce(nullif(ltrim({text}, '-0.'), ''), '0')"
    sign, point = (
        f"CASE WHEN {text}[1] = '-' THEN '-' ELSE '' END",
        f"CASE WHEN strlen({digits}) > 1 THEN '.' ELSE '' END",
    )
    scientific = (
        f"{sign} || {digits}[1] || {point} || {digits}[2:] || 'E' || CAST(strlen({digits}) - 1 - {scale} AS STRING)"
    )
    return f"CASE WHEN starts_with(ltrim({text}, '-'), '0.{'0' * PLAIN_PLACES}') THEN {scientific} ELSE {text} END"


def _needs_quotes(separator: str, position: int) -> str:
    """A line that starts with # could be taken for a comment."""
    return rf'[{separator}"\r\n]|\A\z' + (r"|\A#" if position == 0 else "")


def _csv_header(schema: T.StructType, separator: str) -> str:
    def written(position: int, name: str) -> str:
        return quote(name) if re.search(_needs_quotes(separator, position).replace(r"\z", r"\Z"), name) else name

    return separator.join(written(position, name) for position, name in enumerate(schema.names))


def _csv_line(table: Relation, separator: str) -> str:
    def cell(position: int, value: Value) -> str:
        text = _written(value)
        if value.type == STRING:
            needs_quotes = f"regexp_matches({text}, {text_literal(_needs_quotes(separator, position))})"
            text = f"""CASE WHEN {needs_quotes} THEN '"' || replace({text}, '"', '""') || '"' ELSE {text} END"""
        return f"""coalesce({text}, '{'""' if len(table.schema) == 1 else ""}')"""

    return f"concat_ws({text_literal(separator)}, {', '.join(cell(*each) for each in enumerate(table.values('r')))})"


def _json_line(table: Relation) -> str:
    pairs = (
        f"{text_literal(json.dumps(name, ensure_ascii=False) + ':')} || {_json_value(value)}"
        for name, value in _columns(table)
    )
    return f"'{{' || concat_ws(',', {', '.join(pairs)}) || '}}'"


def _json_value(value: Value) -> str:
    """Null for null, which leaves the key out."""
    text = _written(value)
    in_quotes = f"""('"' || {text} || '"')"""
    if value.type == STRING:
        return f"CAST(to_json({text}) AS STRING)"
    if value.type == DOUBLE:
        return f"CASE WHEN isfinite({value.sql}) THEN {text} ELSE {in_quotes} END"
    return in_quotes if value.type in (DATE, TIMESTAMP) else text
