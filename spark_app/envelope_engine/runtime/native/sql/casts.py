"""Spark's casts, with ANSI mode on."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.from_text import parsed
from envelope_engine.runtime.native.sql.nesting import each, fields_of, packed, unless_null
from envelope_engine.runtime.native.sql.rules import Value, let, plain_cast, refuse, unless
from envelope_engine.runtime.native.sql.to_text import as_text, double_literal
from envelope_engine.runtime.native.types import (
    BINARY,
    BOOLEAN,
    DOUBLE,
    FLOAT,
    FLOATS,
    INT,
    INTEGERS,
    LONG,
    MAX_PRECISION,
    NULL,
    PLAIN_TYPES,
    STRING,
    TIMES,
    TIMESTAMP,
    decimal_of,
    is_decimal,
    is_exact,
    is_nested,
    is_number,
    nullable,
    sql_name,
)

# A double holds this many digits exactly.
DOUBLE_DIGITS = 15
NAMED_TYPES = {kind.simpleString().upper(): kind for kind in PLAIN_TYPES}


@dataclass(frozen=True)
class Given:
    """A component's type within a tree, where sqlglot would take a struct for a list of nodes."""

    type: T.DataType


def type_named(written: Any) -> T.DataType:
    if isinstance(known := written.args.get("kind"), Given):
        return nullable(known.type)
    parts, family = written.expressions, written.this
    if family is exp.DType.STRUCT and all(type(p) is exp.ColumnDef and not p.args.get("constraints") for p in parts):
        return T.StructType([T.StructField(part.name, type_named(part.args["kind"])) for part in parts])
    if (family, len(parts)) == (exp.DType.ARRAY, 1):
        return T.ArrayType(type_named(parts[0]))
    if (family, len(parts)) == (exp.DType.MAP, 2):
        return T.MapType(type_named(parts[0]), type_named(parts[1]))
    if family is exp.DType.DECIMAL and len(parts) <= 2 and all(part.name.isdigit() for part in parts):
        precision, scale = [*(int(part.name) for part in parts), *(10, 0)[len(parts) :]]
        return T.DecimalType(precision, scale) if max(scale, 1) <= precision <= MAX_PRECISION else refuse(written)
    return NAMED_TYPES.get(written.sql(dialect="spark")) or refuse(written)


def cast(value: Value, to: T.DataType, node: Any) -> Value:
    source = value.type
    if source == to:
        return value
    if source == NULL:
        return plain_cast(value.sql, to)
    if to == STRING:
        return Value(as_text(value), to)
    if is_nested(source) or is_nested(to):
        return _nested(value, to, node)
    if source == STRING:
        return Value(f"encode({value.sql})", to) if to == BINARY else parsed(value, to, or_null=False)
    if is_number(source) and is_number(to):
        return _between_numbers(value, to, node)
    if is_number(source) and to == BOOLEAN:
        return Value(f"({value.sql} <> 0)", to)
    if source == TIMESTAMP and to in (*INTEGERS, DOUBLE):
        micros = f"epoch_us({value.sql})"
        seconds = f"CAST({micros} AS DOUBLE) / {double_literal(1e6)}" if to == DOUBLE else floored(micros, 10**6)
        return plain_cast(seconds, to)
    if source in INTEGERS and to == TIMESTAMP:
        return Value(timestamp_at(f"multiply({plain_cast(value.sql, LONG).sql}, 1000000)"), to)
    is_plain = (source == BOOLEAN and to in (*INTEGERS, *FLOATS)) or (source in TIMES and to in TIMES)
    return plain_cast(value.sql, to) if is_plain else refuse(node)


def try_cast(value: Value, to: T.DataType, node: Any) -> Value:
    """Any other kind fails here where Spark would give null."""
    source = value.type
    if source == STRING and to not in (STRING, BINARY) and not is_nested(to):
        return parsed(value, to, or_null=True)
    if is_exact(source) and is_exact(to) and source != to:
        whole = _whole_part(value, to) if to in INTEGERS and is_decimal(source) else value.sql
        return Value(f"TRY_CAST({whole} AS {sql_name(to)})", to)
    return cast(value, to, node)


def floored(dividend: str, divisor: int) -> str:
    """Of a BIGINT. DuckDB's own division rounds toward zero."""
    return let(lambda each: f"{each} // {divisor} - CAST({each} % {divisor} < 0 AS INT)", dividend)


# Beyond about 290,000 years, DuckDB's times end, and it reads the very last value as infinity.
FARTHEST_MICROS = 9 * 10**18


def timestamp_at(micros: str) -> str:
    is_far = f"{{0}} NOT BETWEEN -{FARTHEST_MICROS} AND {FARTHEST_MICROS}"
    return let(unless(is_far, "so distant a time", "make_timestamp({0})", TIMESTAMP).format, micros)


def _nested(value: Value, to: T.DataType, node: Any) -> Value:
    source = value.type
    if isinstance(source, T.ArrayType) and isinstance(to, T.ArrayType):
        if source.elementType == NULL:
            return plain_cast(value.sql, to)
        return each(value, partial(cast, to=to.elementType, node=node))
    if not (isinstance(source, T.StructType) and isinstance(to, T.StructType) and len(source) == len(to)):
        refuse(node)

    def by_position(struct: Value) -> Value:
        pairs = zip(to, fields_of(struct).values(), strict=True)
        return packed({field.name: cast(own, field.dataType, node) for field, own in pairs})

    return unless_null(value, by_position)


def _between_numbers(value: Value, to: T.DataType, node: Any) -> Value:
    source = value.type
    if to == DOUBLE and is_exact(source):
        return _as_double(value)
    if to == FLOAT and is_decimal(source):
        return plain_cast(f"CAST({value.sql} AS STRING)", to)
    if to == FLOAT and source in (INT, LONG):
        # Spark leaves this cast out if its plan brings it next to one to a double.
        rounds = "CAST(CAST({0} AS FLOAT) AS HUGEINT) <> {0}"
        return Value(
            let(unless(rounds, "a whole number that a float rounds", "CAST({0} AS FLOAT)", to).format, value.sql), to
        )
    if source in FLOATS and isinstance(to, T.DecimalType):
        return _double_as_decimal(cast(value, DOUBLE, node), to) if to.scale <= 8 else refuse(node)
    # DuckDB would round.
    return plain_cast(_whole_part(value, to) if to in INTEGERS and source not in INTEGERS else value.sql, to)


def _whole_part(number: Value, to: T.DataType) -> str:
    """Spark takes some decimals to an INT by way of a double, which may round up to the next whole number."""
    kind = number.type
    if to == LONG or not isinstance(kind, T.DecimalType) or kind.precision <= DOUBLE_DIGITS or kind.scale < 6:
        return f"trunc({number.sql})"

    def checked(each: str) -> str:
        is_near = f"abs(CAST({each} AS DOUBLE) - CAST(trunc({each}) AS DOUBLE)) > 1 - 1e-6"
        rounds = f"trunc({_as_double(Value(each, kind)).sql}) <> CAST(trunc({each}) AS DOUBLE)"
        whole = T.DecimalType(kind.precision, 0)
        return unless(f"{is_near} AND {rounds}", "a decimal so near a whole number", f"trunc({each})", whole)

    return let(checked, number.sql)


def _as_double(number: Value) -> Value:
    if number.literal:
        return Value(double_literal(float(number.literal)), DOUBLE, number.literal)
    kind = decimal_of(number.type)
    if number.type in INTEGERS or kind.precision <= DOUBLE_DIGITS:
        return plain_cast(number.sql, DOUBLE)
    if kind.scale > DOUBLE_DIGITS:
        return plain_cast(f"CAST({number.sql} AS STRING)", DOUBLE)
    # With more digits than a double holds, DuckDB's own cast rounds twice.
    bound = plain_cast(f"'{10 ** (DOUBLE_DIGITS - kind.scale)}'", kind).sql

    def nearest(each: str) -> str:
        by_text = f"CAST(CAST({each} AS STRING) AS DOUBLE)"
        return f"CASE WHEN abs({each}) < {bound} THEN CAST({each} AS DOUBLE) ELSE {by_text} END"

    return Value(let(nearest, number.sql), DOUBLE)


def _double_as_decimal(number: Value, to: T.DecimalType) -> Value:
    """Spark rounds the double's decimal text, and Java's last digits are not always DuckDB's."""
    large, small = double_literal(10.0 ** (DOUBLE_DIGITS - to.scale)), double_literal(1e-5)

    def text(each: str) -> str:
        is_unusual = f"abs({each}) >= {large} OR ({each} <> 0 AND abs({each}) < {small})"
        return unless(is_unusual, "a decimal of so large or small a double", f"CAST({each} AS STRING)", STRING)

    return plain_cast(plain_cast(let(text, number.sql), T.DecimalType(MAX_PRECISION, to.scale)).sql, to)
