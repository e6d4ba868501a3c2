"""Reading JSON of flat objects, one a line, whose values keep to one type for each key."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import types as T

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.files import check_names, listed
from envelope_engine.runtime.native.sql.rules import text_literal
from envelope_engine.runtime.native.sql.tables import Relation, schema_of
from envelope_engine.runtime.native.types import BOOLEAN, DOUBLE, INT, LONG, NULL, STRING, check_schema, sql_name

OBJECT_LINES = r"\A(?:[ \t]*(?:\{[^\r\n]*\}[ \t]*)?(?:\r?\n|\z))*\z"
# DuckDB and Spark disagree on numbers past 64 bits, on -0, on NaN and on half a surrogate pair.
UNPROVEN = r"[0-9]{19}|:\s*(?:-0[^.0-9]|-?NaN|-?Inf)|\\u[dD][89a-fA-F]"
TYPES = {pa.null(): NULL, pa.bool_(): BOOLEAN, pa.int64(): LONG, pa.float64(): DOUBLE, pa.string(): STRING}
# Arrow takes some text for times.
TYPES[pa.timestamp("s")] = STRING


def read(database: Database, paths: Sequence[Location], declared: T.StructType | None) -> Relation:
    check_names(paths)
    found = _types_in(paths)
    if declared is None:
        # Spark sorts names as Java does, by UTF-16 code unit.
        names = sorted(found, key=lambda name: name.encode("utf-16-be"))
        declared = schema_of(names, (STRING if found[name] == NULL else found[name] for name in names))
    for field in declared:
        kind = found.get(field.name, NULL)
        fits = kind in (field.dataType, NULL) or (kind == LONG and field.dataType in (INT, DOUBLE))
        if not fits or field.dataType not in (STRING, BOOLEAN, DOUBLE, LONG, INT):
            raise NeedsSpark(f"the JSON field '{field.name}' as {field.dataType.simpleString()}")
    check_schema(declared)
    columns = ", ".join(f"{text_literal(field.name)}: '{sql_name(field.dataType)}'" for field in declared)
    settings = "format = 'newline_delimited', records = 'true', hive_partitioning = false, compression = 'uncompressed'"
    positions = ", ".join(f"c{index}" for index in range(len(declared)))
    return Relation(
        f"FROM read_json({listed(database, paths)}, columns = {{{columns}}}, {settings}) AS j({positions})", declared
    )


def _types_in(paths: Sequence[Location]) -> dict[str, T.DataType]:
    found: dict[str, T.DataType] = {}
    for path in paths:
        with text_files.reading(path):
            for chunk in text_files.utf8_chunks(path):
                for field in _fields_of(chunk):
                    if field.type not in TYPES:
                        raise NeedsSpark(f"the nested JSON field '{field.name}'")
                    found[field.name] = _common(found.get(field.name, NULL), TYPES[field.type])
    return found


def _fields_of(chunk: bytes) -> Any:
    from pyarrow import json

    if not text_files.matches(chunk, OBJECT_LINES) or text_files.matches(chunk, UNPROVEN):
        raise NeedsSpark("JSON with unusual numbers, escapes or line breaks")
    try:
        return json.read_json(pa.BufferReader(chunk)).schema if chunk.strip() else ()
    except pa.ArrowException:
        raise NeedsSpark("JSON that is malformed or has mixed types") from None


def _common(one: T.DataType, other: T.DataType) -> T.DataType:
    kinds = {one, other} - {NULL}
    if len(kinds) > 1 and kinds != {LONG, DOUBLE}:
        raise NeedsSpark("JSON that is malformed or has mixed types")
    return DOUBLE if DOUBLE in kinds else next(iter(kinds), NULL)
