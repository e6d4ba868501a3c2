"""FROM_JSON, and JSON's values as the types of a schema."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql import parsing
from envelope_engine.runtime.native.sql.casts import type_named
from envelope_engine.runtime.native.sql.from_text import ISO_DATE, ISO_TIMESTAMP
from envelope_engine.runtime.native.sql.json_paths import is_unproven, may_be_lenient, unquoted
from envelope_engine.runtime.native.sql.nesting import packed
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    let,
    plain_cast,
    refuse,
    rule,
    text_literal,
    unless,
    unproven,
)
from envelope_engine.runtime.native.types import (
    BOOLEAN,
    BYTE,
    DATE,
    DOUBLE,
    INTEGERS,
    STRING,
    TIMESTAMP,
    is_decimal,
    is_nested,
    sql_name,
)

ISO: dict[T.DataType, str] = {DATE: ISO_DATE, TIMESTAMP: ISO_TIMESTAMP}
SCHEMAS = ["a STRING, n INT", "a INT, n DOUBLE", "n DECIMAL(9, 2), t BOOLEAN", "STRUCT<b: STRUCT<c: BIGINT>>"]
SCHEMAS += ["l ARRAY<INT>, day DATE", "m MAP<STRING, STRING>", "MAP<STRING, STRING>"]
SCHEMAS += ["n DOUBLE, a STRING, t BOOLEAN", "n TINYINT, t BIGINT"]
# Spellings that are certain to fit, and that every parser reads alike.
USUAL: dict[T.DataType, str] = {
    STRING: r'"[^"\\\x00-\x1f]*"',
    BOOLEAN: "true|false",
    DOUBLE: r"0|-?[1-9][0-9]{0,14}|-?(?:0|[1-9][0-9]{0,14})\.[0-9]{1,17}",
} | {kind: f"0|-?[1-9][0-9]{{0,{digits - 1}}}" for kind, digits in zip(INTEGERS, (2, 4, 9, 18), strict=True)}
MAX_USUAL_FIELDS = 100


def time_from(text: str, kind: T.DataType) -> str:
    checked = unless(
        f"NOT regexp_full_match({{0}}, '{ISO[kind].replace('{', '{{').replace('}', '}}')}')",
        "such a time in JSON",
        plain_cast("{0}", kind).sql,
        kind,
    )
    return let(checked.format, text)


def _typed(fragment: str, kind: T.DataType, may_misfit: bool) -> str:
    """`fragment` is one value's JSON, and a simple name. With `may_misfit`, a value of the wrong kind is null."""
    is_text, is_number = f"""starts_with({fragment}, '"')""", f"({fragment} >= '-' AND {fragment} < ':')"
    is_whole = " AND NOT ".join([is_number, *(f"contains({fragment}, '{mark}')" for mark in ".eE")])
    is_scalar, is_truth = f"{fragment}[1] NOT IN ('[', '{{')", f"{fragment} IN ('true', 'false')"
    direct, misfit = plain_cast(fragment, kind).sql, "false"
    if kind == STRING:
        cases = {is_text: unquoted(fragment), f"{is_whole} OR {is_truth}": fragment}
    elif kind in INTEGERS:
        # Spark reads a TINYINT of 128 to 255 as negative.
        cases = {is_whole: f"TRY_CAST({fragment} AS {sql_name(kind)})" if may_misfit and kind != BYTE else direct}
        misfit = is_scalar
    elif kind == DOUBLE:
        cases, misfit = {is_number: direct}, f"{is_scalar} AND NOT regexp_matches({fragment}, '[NI]')"
    elif kind == BOOLEAN:
        cases, misfit = {is_truth: direct}, is_scalar
    elif is_decimal(kind):
        cases = {f"regexp_full_match({fragment}, '-?[0-9.]{{1,16}}')": direct}
    elif kind in ISO:
        cases = {is_text: time_from(f"{fragment}[2:-2]", kind)}
    elif is_nested(kind):
        cases = {f"starts_with({fragment}, '{'[' if isinstance(kind, T.ArrayType) else '{'}')": _nested(fragment, kind)}
    else:
        raise NeedsSpark(f"JSON as {kind.simpleString()}")
    cases[f"{fragment} IS NULL OR {fragment} = 'null' OR {misfit if may_misfit else 'false'}"] = "NULL"
    whens = " ".join(f"WHEN {test} THEN {value}" for test, value in cases.items())
    return f"CASE {whens} ELSE {unproven(f'such JSON as {kind.typeName()}', kind)} END"


def _nested(fragment: str, kind: T.DataType) -> str:
    def each_of(path: str, inner: T.DataType) -> str:
        found = f"CAST(json_extract({fragment}, '{path}') AS STRING[])"
        return f"list_transform({found}, lambda e: {_typed('e', inner, may_misfit=False)})"

    if isinstance(kind, T.ArrayType):
        return each_of("$[*]", kind.elementType)
    if isinstance(kind, T.StructType):
        return _object(fragment, kind, may_misfit=False)
    if not (isinstance(kind, T.MapType) and kind.keyType == STRING):
        raise NeedsSpark(f"JSON as {kind.simpleString()}")
    return f"map(json_keys({fragment}), {each_of('$.*', kind.valueType)})"


def _object(document: str, kind: T.StructType, may_misfit: bool, verdict: str | None = None) -> str:
    """The field `verdict` gets a text if any other has a value of the wrong kind."""
    own = [field for field in kind if field.name != verdict]
    pointers = (text_literal("/" + field.name.replace("~", "~0").replace("/", "~1")) for field in own)

    def with_verdict(*parts: str) -> str:
        values = {f.name: Value(each, f.dataType) for f, each in zip(own, parts, strict=False)}
        misfits = [
            f"({value.sql} IS NULL AND {fragment} <> 'null')"
            for fragment, value in zip(parts[len(own) :], values.values(), strict=True)
            if value.type in (*INTEGERS, DOUBLE, BOOLEAN)
        ]
        found = Value(f"CASE WHEN {' OR '.join([*misfits, 'false'])} THEN 'misfit' END", STRING)
        return packed(values | {verdict or "": found}).sql

    def of_fragments(*fragments: str) -> str:
        values = [_typed(each, f.dataType, may_misfit) for f, each in zip(own, fragments, strict=True)]
        if verdict:
            return let(with_verdict, *values, *fragments)
        return packed({f.name: Value(each, f.dataType) for f, each in zip(own, values, strict=True)}).sql

    def of_lists(found: str, keys: str) -> str:
        """Of a key that comes twice, DuckDB takes the first value."""
        own_keys = f"list_filter({keys}, lambda k: k IN ({', '.join(text_literal(field.name) for field in own)}))"
        repeats = f"CASE WHEN len({keys}) > list_count({found}) THEN len({own_keys}) > list_count({found}) END"
        struct = let(of_fragments, *(f"{found}[{index + 1}]" for index in range(len(own))))
        return unless(repeats, "JSON with a repeated key", struct, kind)

    fragments = f"CAST(json_extract({document}, [{', '.join(pointers)}]) AS STRING[])"
    return let(of_lists, fragments, f"json_keys({document})")


def _when_usual(document: str, kind: T.StructType, verdict: str | None) -> str:
    """A branch for the object that programs mostly write: flat, with the schema's keys in order. It is parsed once."""
    own = [field for field in kind if field.name != verdict]
    is_flat = all(field.dataType in USUAL and re.fullmatch(r"\w+", field.name, re.ASCII) for field in own)
    if not (is_flat and 0 < len(own) <= MAX_USUAL_FIELDS):
        return ""
    first, *later = (f'"{field.name}": ?(?:null|{USUAL[field.dataType]})' for field in own)
    pattern = rf"\{{{first}{''.join(f'(?:, ?{each})?' for each in later)}\}}"
    structure = text_literal(json.dumps({field.name: sql_name(field.dataType) for field in kind}))
    return f"WHEN regexp_full_match({document}, {text_literal(pattern)}) THEN json_transform({document}, {structure}) "


def from_json(text: Value, kind: T.DataType, options: Mapping[str, str]) -> Value:
    """A component's `columnNameOfCorruptRecord` gets some text, and then the other fields may hold anything."""
    verdict, mode = options.get("columnNameOfCorruptRecord"), options.get("mode", "PERMISSIVE").upper()
    if options.keys() - {"mode", "columnNameOfCorruptRecord"} or mode not in ("PERMISSIVE", "FAILFAST"):
        raise NeedsSpark(f"the JSON options {', '.join(options)}")
    if not is_nested(kind) or (isinstance(kind, T.StructType) and "_corrupt_record" in kind.names):
        raise NeedsSpark(f"JSON as {kind.simpleString()}")
    odd, is_lenient = unproven("such JSON", kind), mode == "PERMISSIVE" and isinstance(kind, T.StructType)

    def body(document: str) -> str:
        bracket = "[" if isinstance(kind, T.ArrayType) else "{"
        opens = f"(starts_with({document}, '{bracket}') OR regexp_matches({document}, '\\A\\s*\\{bracket}'))"
        whole, malformed = _nested(document, kind), ""
        if is_lenient and isinstance(kind, T.StructType):
            whole = _object(document, kind, True, verdict)
            nulls = packed(
                {f.name: plain_cast("'malformed'" if f.name == verdict else "NULL", f.dataType) for f in kind}
            )
            # Of an object that breaks off, Spark keeps what it had read.
            is_hopeless = f"NOT {may_be_lenient(document)}" + ("" if verdict else f" AND NOT {opens}")
            malformed = f"WHEN {is_hopeless} THEN {nulls.sql}"
        usual = _when_usual(document, kind, verdict) if isinstance(kind, T.StructType) else ""
        return (
            f"CASE {usual}WHEN {document} IS NULL OR {document} = '' THEN NULL WHEN {is_unproven(document)} THEN {odd} "
            f"WHEN {opens} AND json_valid({document}) THEN {whole} "
            f"WHEN regexp_full_match({document}, '[\\x00-\\x20]*') THEN {odd} {malformed} ELSE {odd} END"
        )

    return plain_cast(let(body, text.sql), kind)


@rule("FROM_JSON", forms=[f"FROM_JSON({{js|js|s}}, '{each}')" for each in SCHEMAS])
def _from_json(of: Expressions, node: Any) -> Value:
    text, schema = arguments(node, 2)
    if type(schema) is exp.DataType:  # From a component, with its options.
        return from_json(of.typed(text, STRING), type_named(schema), schema.meta["options"])
    written = of.text(schema)
    is_a_type = re.match(r"(?i)\s*(?:array|struct|map)\s*<", written)
    parsed: Any = parsing.parse(f"CAST(x AS {written if is_a_type else f'STRUCT<{written}>'})")
    return from_json(of.typed(text, STRING), type_named(parsed.to), {}) if type(parsed) is exp.TryCast else refuse(node)
