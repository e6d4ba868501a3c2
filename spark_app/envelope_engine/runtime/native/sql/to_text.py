"""Values as Spark casts them to text."""

from pyspark.sql import types as T

from envelope_engine.runtime.native.sql.nesting import each, fields_of, keys_and_values, unless_null
from envelope_engine.runtime.native.sql.rules import Value, let, unless
from envelope_engine.runtime.native.types import (
    BINARY,
    DOUBLE,
    FLOAT,
    NULL,
    STRING,
    TIMES,
    decimal_of,
    is_decimal,
    is_nested,
)

SMALLEST_NORMAL = 2.0**-1022


def double_literal(number: float) -> str:
    return f"CAST('{number!r}' AS DOUBLE)"


def as_text(value: Value) -> str:
    if value.type == STRING:
        return value.sql
    if value.type == DOUBLE:
        return let(_double, value.sql)
    if value.type == FLOAT:
        return let(_float, value.sql)
    if value.type == BINARY:
        return f"decode({value.sql})"  # It fails on what is not UTF-8.
    if is_nested(value.type):
        return unless_null(value, _nested).sql
    if value.type in TIMES:
        return let(lambda time: with_sparks_year(time, f"CAST({time} AS STRING)"), value.sql)
    text = f"CAST({value.sql} AS STRING)"
    if is_decimal(value.type) and decimal_of(value.type).precision == decimal_of(value.type).scale:
        return f"replace({text}, '.', '0.')"
    return text


def joined(texts: str, between: str) -> str:
    return f"coalesce(list_aggr({texts}, 'string_agg', '{between}'), '')"


def _nested(value: Value) -> Value:
    def shown(own: Value) -> Value:
        return Value("'null'" if own.type == NULL else f"coalesce({as_text(own)}, 'null')", STRING)

    if isinstance(value.type, T.ArrayType):
        return Value(f"'[' || {joined(each(value, shown).sql, ', ')} || ']'", STRING)
    if isinstance(value.type, T.StructType):
        parts = " || ', ' || ".join(shown(field).sql for field in fields_of(value).values())
    else:
        keys, values = (each(side, shown).sql for side in keys_and_values(value))
        parts = joined(f"list_transform(list_zip({keys}, {values}), lambda e: e[1] || ' -> ' || e[2])", ", ")
    return Value(f"'{{' || {parts} || '}}'", STRING)


def _float(number: str) -> str:
    """From 2 to the 24th on, and for tiny ones, Java 17 often writes more digits than it needs."""
    size = f"abs({number})"
    is_odd = f"isfinite({number}) AND {size} <> 0 AND {size} NOT BETWEEN 1e-7 AND {2**24}"
    shortest = unless(is_odd, "the text of so large or small a float", f"CAST({number} AS STRING)", STRING)
    return let(_double, f"CAST({shortest} AS DOUBLE)")


def with_sparks_year(time: str, text: str) -> str:
    """`text` starts with the year. Before the year 1 Spark counts 0, -1 and so on, where DuckDB says BC."""
    year = f"CASE WHEN year({time}) < 0 THEN '-' ELSE '' END || printf('%04d', abs(year({time})))"
    early = f"{year} || regexp_replace(replace({text}, ' (BC)', ''), '^-?[0-9]+', '')"
    return (
        f"CASE WHEN {time} < DATE '0001-01-01' THEN {early} WHEN {time} < DATE '10000-01-01' THEN {text} "
        f"ELSE '+' || {text} END"
    )


def _double(number: str) -> str:
    """Java writes 1.0E7 and 1.0E-4 where DuckDB writes 10000000.0 and 0.0001."""
    size, infinity = f"abs({number})", double_literal(float("inf"))
    is_plain = f"{size} = 0 OR ({size} >= {double_literal(1e-3)} AND {size} < {double_literal(1e7)})"
    # DuckDB writes the fewest digits that tell the double from others. For these, Java 17 often writes more.
    is_power_of_two = f"{size} = pow(2, round(log2({size})))"
    may_differ = (
        f"{size} < {double_literal(SMALLEST_NORMAL)} OR {size} BETWEEN {double_literal(2.0**53)} AND "
        f"{double_literal(1e27)} OR ({size} NOT BETWEEN {double_literal(1e-7)} AND {double_literal(2.0**53)} "
        f"AND {is_power_of_two})"
    )
    digits = f"CASE WHEN {may_differ} THEN java_digits({size}) ELSE CAST({size} AS STRING) END"
    sign = f"CASE WHEN {number} < 0 THEN '-' ELSE '' END"
    return (
        f"CASE WHEN {number} IS NULL OR {is_plain} THEN CAST({number} AS STRING) WHEN isnan({number}) THEN 'NaN' "
        f"WHEN {size} = {infinity} THEN {sign} || 'Infinity' ELSE {sign} || {let(_scientific, digits)} END"
    )


def _scientific(text: str) -> str:
    digits = f"replace(split_part({text}, 'e', 1), '.', '')"
    zeros = f"strlen({digits}) - strlen(ltrim({digits}, '0'))"
    whole_digits = f"strlen(split_part(split_part({text}, 'e', 1), '.', 1))"
    power = f"coalesce(TRY_CAST(split_part({text}, 'e', 2) AS INT), 0) + {whole_digits} - 1 - ({zeros})"
    significant = f"trim({digits}, '0')"
    fraction = f"coalesce(nullif({significant}[2:], ''), '0')"
    return f"{significant}[1] || '.' || {fraction} || 'E' || CAST({power} AS STRING)"
