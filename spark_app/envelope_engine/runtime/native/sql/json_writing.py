"""Values as Spark writes them into CSV and JSON. DuckDB spells doubles, times and nulls differently."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyspark.sql import types as T

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.core.spellings import TIMESTAMP_FORMAT
from envelope_engine.runtime.native.sql.nesting import each, fields_of, keys_and_values, unless_null
from envelope_engine.runtime.native.sql.rules import Expressions, Value, arguments, let, refuse, rule, text_literal
from envelope_engine.runtime.native.sql.time_patterns import formatted
from envelope_engine.runtime.native.sql.to_text import as_text, joined, with_sparks_year
from envelope_engine.runtime.native.types import (
    BINARY,
    DATE,
    FLOATS,
    STRING,
    TIMES,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    is_nested,
)

# Java writes a decimal with an exponent once more zeros than this follow the point.
PLAIN_PLACES = 6
# These hold any year.
IN_FULL = {f"{TIMESTAMP_FORMAT}XXX": "%Y-%m-%dT%H:%M:%S.%fZ", TIMESTAMP_FORMAT: "%Y-%m-%dT%H:%M:%S.%f"}
PATTERN_KEYS: dict[T.DataType, str] = {
    DATE: "dateFormat",
    TIMESTAMP: "timestampFormat",
    TIMESTAMP_NTZ: "timestampNTZFormat",
}
SPARKS_OWN = {"timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSS"}


@dataclass(frozen=True)
class Spelling:
    # Spark's, of which the patterns of dates and times matter here.
    options: Mapping[str, object]

    def text(self, value: Value) -> str:
        kind, pattern = value.type, self.options.get(PATTERN_KEYS.get(value.type, ""))
        if is_nested(kind) or kind == BINARY:
            raise NeedsSpark(f"writing {kind.simpleString()} as text")
        if pattern in IN_FULL and kind != DATE:
            return let(lambda time: with_sparks_year(time, f"strftime({time}, '{IN_FULL[str(pattern)]}')"), value.sql)
        if pattern:
            lacking = "HhmsSaXZx" if kind == DATE else "XZx" * (kind == TIMESTAMP_NTZ)
            if set(str(pattern)) & set(lacking):
                raise NeedsSpark(f"the datetime pattern {pattern} for a {kind.simpleString()}")
            return formatted(f"CAST({value.sql} AS TIMESTAMP)", str(pattern))
        if isinstance(kind, T.DecimalType) and kind.scale > PLAIN_PLACES:
            return let(lambda text: _with_exponent(text, kind.scale), as_text(value))
        return as_text(value)

    def json(self, value: Value) -> str:
        """Null for null."""
        kind = value.type
        if is_nested(kind):
            return unless_null(value, lambda known: Value(self._nested(known), STRING)).sql
        if kind in (STRING, *TIMES):
            return f"CAST(to_json({self.text(value)}) AS STRING)"
        if kind in FLOATS:
            quoted = """CASE WHEN contains({0}, 'N') OR contains({0}, 'I') THEN '"' || {0} || '"' ELSE {0} END"""
            return let(quoted.format, self.text(value))
        return self.text(value)

    def object(self, fields: Mapping[str, Value]) -> str:
        """A null leaves its key out."""
        keys = (text_literal(json.dumps(name, ensure_ascii=False) + ":") for name in fields)
        pairs = (f"{key} || {self.json(value)}" for key, value in zip(keys, fields.values(), strict=True))
        return f"'{{' || concat_ws(',', {', '.join(pairs)}) || '}}'"

    def _nested(self, value: Value) -> str:
        def element(own: Value) -> Value:
            return Value(f"coalesce({self.json(own)}, 'null')", STRING)

        if isinstance(value.type, T.StructType):
            return self.object(fields_of(value))
        if isinstance(value.type, T.ArrayType):
            return f"'[' || {joined(each(value, element).sql, ',')} || ']'"
        keys, values = keys_and_values(value)
        if keys.type != T.ArrayType(STRING):
            raise NeedsSpark("JSON of a map whose keys are not text")
        both = f"list_zip({each(keys, element).sql}, {each(values, element).sql})"
        pairs = f"list_transform({both}, lambda e: e[1] || ':' || e[2])"
        return f"'{{' || {joined(pairs, ',')} || '}}'"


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


@rule("TO_JSON", forms=["TO_JSON({0})", "TO_JSON(STRUCT({0} AS a, {1} AS b))", "TO_JSON(ARRAY({0}))"])
def _to_json(of: Expressions, node: Any) -> Value:
    value = of(*arguments(node, 1))
    return Value(Spelling(SPARKS_OWN).json(value), STRING) if is_nested(value.type) else refuse(node)
