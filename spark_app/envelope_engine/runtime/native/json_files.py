"""Reading JSON objects whose values keep to one type for each key."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import compress, islice
from typing import Any

import pyarrow as pa
from pyspark.sql import types as T

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs import text_files
from envelope_engine.fs.local import LocalLocation
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.runtime.file_access import FileSet
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.files import FILE, check_names, listed, naming_files, place_of
from envelope_engine.runtime.native.sql.casts import cast
from envelope_engine.runtime.native.sql.json_reading import ISO, time_from
from envelope_engine.runtime.native.sql.nesting import each, fields_of, packed, unless_null
from envelope_engine.runtime.native.sql.rules import Value, plain_cast, text_literal
from envelope_engine.runtime.native.sql.tables import Relation, projection
from envelope_engine.runtime.native.types import (
    BOOLEAN,
    DOUBLE,
    INTEGERS,
    LONG,
    NULL,
    STRING,
    check_schema,
    is_decimal,
    parts_of,
    sql_name,
)

OBJECT_LINES = r"\A(?:[ \t]*(?:\{[^\r\n]*\}[ \t]*)?(?:\r?\n|\z))*\z"
# DuckDB and Spark disagree on numbers past 64 bits, on -0, on NaN and on half a surrogate pair.
UNPROVEN = r"[0-9]{19}|[:,\[]\s*(?:-0[^.0-9]|-?NaN|-?Inf)|\\u[dD][89a-fA-F]"
# A decimal passes through a double.
TOO_MANY_DIGITS = r"[:,\[]\s*-?[0-9.]{17}"
TYPES = {pa.null(): NULL, pa.bool_(): BOOLEAN, pa.int64(): LONG, pa.float64(): DOUBLE, pa.string(): STRING}
# Arrow takes some text for times.
TYPES[pa.timestamp("s")] = STRING
# None of them is unproven.
PLAIN_VALUES = {
    NULL: "null",
    BOOLEAN: "true|false",
    LONG: "0|-?[1-9][0-9]{0,17}",
    DOUBLE: r"(?:0|-?0\.[0-9]{1,18}|-?[1-9][0-9]{0,17}(?:\.[0-9]{1,18})?)(?:[eE][+-]?[0-9]{1,2})?",
    STRING: r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?:[0-9a-cefA-CEF][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2})*"',
}
CHUNKS_AT_ONCE, MAX_PATTERN = 16, 200_000
MIXED = "JSON that is malformed or has mixed types"


def as_lines(database: Database, files: FileSet, folder: LocalLocation) -> FileSet:
    """Copies of files that each hold one object, or one array of them."""
    copies: list[Location] = []
    for path in files.paths:
        if text_files.matches(b"".join(text_files.chunks(path)), rf"{UNPROVEN}|,\s*[\]}}]|[:,\[]\s*-?(?i:nan|inf)"):
            raise NeedsSpark("JSON with unusual numbers or escapes")
        objects = "CASE WHEN json_type(content) = 'ARRAY' THEN json_extract(content, '$[*]') ELSE [json(content)] END"
        query = f"SELECT CAST(unnest({objects}) AS STRING) FROM read_text({listed(database, [path])})"
        copies.append(place_of(path, folder))
        database.rows(
            f"COPY ({query}) TO {text_literal(str(copies[-1]))} (FORMAT csv, QUOTE '', ESCAPE '', HEADER false)"
        )
    return replace(files, paths=copies)


def read(database: Database, paths: Sequence[Location], declared: T.StructType | None, names_files: bool) -> Relation:
    check_names(paths)
    found = _types_in(paths, has_decimals=any(map(is_decimal, parts_of(declared or NULL))))
    schema: Any = declared or _as_spark_infers(found)
    check_schema(schema)
    stored: Any = _as_spark_infers(_needed(found, schema))
    columns = ", ".join(f"{text_literal(field.name)}: {text_literal(sql_name(field.dataType))}" for field in stored)
    settings = (
        f"format = 'newline_delimited', records = 'true', compression = 'uncompressed', {naming_files(names_files)}"
    )
    names = [f"j{index}" for index in range(len(stored) + names_files)]
    source = f"read_json({listed(database, paths)}, columns = {{{columns}}}, {settings}) AS j({', '.join(names)})"
    given = {field.name: Value(name, field.dataType) for field, name in zip(stored, names, strict=False)}
    values = [_converted(given[field.name], field.dataType).sql for field in schema] + names[len(stored) :]
    schema = T.StructType([*schema, *[T.StructField(FILE, STRING)] * names_files])
    return Relation(f"SELECT {', '.join(projection(values))} FROM {source}", schema)


def _needed(found: T.DataType, wanted: T.DataType) -> T.DataType:
    """What is found of the wanted fields. One that has no value anywhere is read as it is wanted."""
    if isinstance(found, T.StructType) and isinstance(wanted, T.StructType):
        kinds = {field.name: field.dataType for field in found}
        return T.StructType([T.StructField(f.name, _needed(kinds.get(f.name, NULL), f.dataType)) for f in wanted])
    if isinstance(found, T.ArrayType) and isinstance(wanted, T.ArrayType):
        return T.ArrayType(_needed(found.elementType, wanted.elementType))
    return wanted if found == NULL else found


def _converted(value: Value, to: T.DataType) -> Value:
    source = value.type
    if source == to:
        return value
    if isinstance(source, T.StructType) and isinstance(to, T.StructType):
        return unless_null(
            value, lambda own: packed({f.name: _converted(fields_of(own)[f.name], f.dataType) for f in to})
        )
    if isinstance(source, T.ArrayType) and isinstance(to, T.ArrayType):
        return each(value, partial(_converted, to=to.elementType))
    if source == STRING and to in ISO:
        return Value(time_from(value.sql, to), to)
    if source in (LONG, BOOLEAN) and (
        to == STRING or (source == LONG and (to in (*INTEGERS, DOUBLE) or is_decimal(to)))
    ):
        return plain_cast(value.sql, to)
    if source == DOUBLE and isinstance(to, T.DecimalType) and to.scale <= 8:
        return cast(value, to, None)
    raise NeedsSpark(f"JSON of {source.simpleString()} as {to.simpleString()}")


def _as_spark_infers(kind: T.DataType) -> T.DataType:
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_as_spark_infers(kind.elementType))
    if isinstance(kind, T.StructType):
        # Spark sorts names as Java does, by UTF-16 code unit.
        fields = sorted(kind, key=lambda field: field.name.encode("utf-16-be"))
        return T.StructType([T.StructField(field.name, _as_spark_infers(field.dataType)) for field in fields])
    return STRING if kind == NULL else kind


def _types_in(paths: Sequence[Location], has_decimals: bool) -> T.DataType:
    found: T.DataType = T.StructType()
    for path in paths:
        with text_files.reading(path):
            chunks = text_files.utf8_chunks(path)
            while some := list(islice(chunks, CHUNKS_AT_ONCE if found != T.StructType() else 1)):
                is_new = in_parallel(partial(_has_news, known=_lines_of(found), has_decimals=has_decimals), some)
                found = reduce(_common, map(_type_of, in_parallel(_fields_of, list(compress(some, is_new)))), found)
    return found


def _has_news(chunk: bytes, known: str | None, has_decimals: bool) -> bool:
    """Whether the lines may hold a key or a type that is not known yet. A pattern tells that faster than a parser."""
    is_known = False
    with suppress(OverflowError):  # The pattern is too large.
        is_known = known is not None and text_files.matches(chunk, known)
    unproven = [TOO_MANY_DIGITS] * has_decimals + [UNPROVEN] * (not is_known)
    if unproven and text_files.matches(chunk, "|".join(unproven)):
        raise NeedsSpark("JSON with unusual numbers or escapes")
    return not is_known


def _lines_of(kind: T.DataType) -> str | None:
    with suppress(OverflowError):
        return rf"\A(?:{_pattern_of(kind)}(?:\r?\n|\z))*\z"
    return None


def _pattern_of(kind: T.DataType) -> str:
    """DuckDB refuses a repeated key itself."""
    if isinstance(kind, T.StructType):
        named = (field for field in kind if re.fullmatch(r"[\w @$-]+", field.name, re.ASCII))
        keys = [rf'"{re.escape(field.name)}": ?(?:null|{_pattern_of(field.dataType)})' for field in named]
        return rf"\{{{_listing('|'.join(keys)) if keys else ''}\}}"
    if isinstance(kind, T.ArrayType):
        return rf"\[{_listing(f'null|{_pattern_of(kind.elementType)}')}\]"
    return PLAIN_VALUES[kind]


def _listing(item: str) -> str:
    if len(item) > MAX_PATTERN:
        raise OverflowError
    return f"(?:(?:(?:{item}), ?)*(?:{item}))?"


def _fields_of(chunk: bytes) -> Any:
    from pyarrow import json

    if not text_files.matches(chunk, OBJECT_LINES):
        raise NeedsSpark("JSON with unusual line breaks")
    try:
        return pa.struct(json.read_json(pa.BufferReader(chunk)).schema if chunk.strip() else ())
    except pa.ArrowException:
        raise NeedsSpark(MIXED) from None


def _type_of(kind: Any) -> T.DataType:
    if pa.types.is_struct(kind):
        return T.StructType([T.StructField(field.name, _type_of(field.type)) for field in kind])
    return T.ArrayType(_type_of(kind.value_type)) if pa.types.is_list(kind) else TYPES[kind]


def _common(one: T.DataType, other: T.DataType) -> T.DataType:
    if isinstance(one, T.StructType) and isinstance(other, T.StructType):
        kinds = {field.name: field.dataType for field in one}
        kinds |= {field.name: _common(kinds.get(field.name, NULL), field.dataType) for field in other}
        return T.StructType([T.StructField(*pair) for pair in kinds.items()])
    if isinstance(one, T.ArrayType) and isinstance(other, T.ArrayType):
        return T.ArrayType(_common(one.elementType, other.elementType))
    types = {one, other} - {NULL}
    if len(types) > 1 and types != {LONG, DOUBLE}:
        raise NeedsSpark(MIXED)
    return DOUBLE if DOUBLE in types else next(iter(types), NULL)
