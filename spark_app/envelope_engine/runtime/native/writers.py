"""Writing files as Spark would. DuckDB's own CSV and JSON spell doubles, times and nulls differently."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from pyspark.sql import types as T

from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.sql.rules import Value, let, text_literal
from envelope_engine.runtime.native.sql.tables import Table
from envelope_engine.runtime.native.sql.to_text import as_text, with_sparks_year
from envelope_engine.runtime.native.types import DATE, DOUBLE, STRING, TIMESTAMP, check_schema
from envelope_engine.runtime.session import FileOptions
from envelope_engine.storage import Location, make_folder
from envelope_engine.stores.sql import quote

# Java writes a decimal with an exponent once more zeros than this follow the point.
PLAIN_PLACES = 6


def write(database: Database, table: Table, file_format: str, folder: Location, options: FileOptions) -> int:
    """One file, in the rows' order."""
    check_schema(table.schema)
    if file_format == "parquet":
        selected = (f"{_stored(value)} AS {quote(name)}" for name, value in _columns(table))
        name, query, settings = (
            "part-00000.snappy.parquet",
            table.select(selected),
            "FORMAT parquet, COMPRESSION snappy",
        )
    else:
        separator = str(options.get("sep"))
        line = _csv_line(table, separator) if file_format == "csv" else _json_line(table)
        header = _csv_header(table.schema, separator) if options.get("header") else ""
        name, query = f"part-00000.{file_format}", table.select([f"{line} AS {quote(header or 'line')}"])
        settings = f"FORMAT csv, QUOTE '', ESCAPE '', HEADER {bool(header)}, COMPRESSION none"
    make_folder(folder)
    with _on_this_machine(folder / name, database.scratch) as file:
        [[count]] = database.rows(f"COPY ({query}) TO {text_literal(database.address(file))} ({settings})")
    return int(count)


def _stored(value: Value) -> str:
    """In Parquet, a timestamp with no zone is another type."""
    return f"make_timestamptz(epoch_us({value.sql}))" if value.type == TIMESTAMP else value.sql


@contextmanager
def _on_this_machine(destination: Location, scratch: Path) -> Iterator[Path]:
    if isinstance(destination, Path):
        yield destination
        return
    file = scratch / uuid4().hex
    yield file
    with file.open("rb") as source, destination.open("wb") as upload:
        shutil.copyfileobj(source, upload)
    file.unlink()


def _columns(table: Table) -> list[tuple[str, Value]]:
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


def _csv_line(table: Table, separator: str) -> str:
    def cell(position: int, value: Value) -> str:
        text = _written(value)
        if value.type == STRING:
            needs_quotes = f"regexp_matches({text}, {text_literal(_needs_quotes(separator, position))})"
            text = f"""CASE WHEN {needs_quotes} THEN '"' || replace({text}, '"', '""') || '"' ELSE {text} END"""
        return f"""coalesce({text}, '{'""' if len(table.schema) == 1 else ""}')"""

    return f"concat_ws({text_literal(separator)}, {', '.join(cell(*each) for each in enumerate(table.values('r')))})"


def _json_line(table: Table) -> str:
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
