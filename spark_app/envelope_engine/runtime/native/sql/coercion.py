"""Spark's casts and common types, with ANSI mode on."""

import re
from collections.abc import Sequence
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.from_text import parsed
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    let,
    only,
    plain_cast,
    refuse,
    rule,
    unless,
)
from envelope_engine.runtime.native.sql.to_text import as_text, double_literal
from envelope_engine.runtime.native.types import (
    BOOLEAN,
    DATE,
    DOUBLE,
    INT,
    INTEGERS,
    LONG,
    MAX_PRECISION,
    NULL,
    STRING,
    TIMESTAMP,
    decimal_of,
    is_decimal,
    is_exact,
)

ZERO = double_literal(0.0)
# A double holds this many digits exactly.
DOUBLE_DIGITS = 15
# What a function that wants the first type converts without being told.
IMPLICIT: dict[T.DataType, Sequence[T.DataType]] = {
    DATE: (TIMESTAMP, STRING),
    TIMESTAMP: (DATE, STRING),
    INT: INTEGERS[:2],
    LONG: INTEGERS[:3],
}


def operand_type(value: Value) -> T.DecimalType:
    """Beside a decimal, a whole literal has only the digits that it needs."""
    is_whole_literal = value.literal and value.type in INTEGERS
    return T.DecimalType(len(str(abs(int(value.literal or 0)))), 0) if is_whole_literal else decimal_of(value.type)


def as_key(value: Value, node: Any) -> Value:
    """For grouping and sorting, where Spark turns -0.0 into 0.0."""
    if value.type == NULL:
        refuse(node)
    return Value(f"({value.sql} + {ZERO})", DOUBLE) if value.type == DOUBLE else value


def sort_direction(ordered: exp.Ordered) -> str:
    only(ordered, "this", "desc", "nulls_first")
    nulls = "FIRST" if ordered.args.get("nulls_first") else "LAST"
    return f"{'DESC' if ordered.args.get('desc') else 'ASC'} NULLS {nulls}"


def cast(value: Value, to: T.DataType, node: Any) -> Value:
    source = value.type
    if source == to:
        return value
    if source == STRING:
        return parsed(value, to, or_null=False)
    if to == STRING and source != NULL:
        return Value(as_text(value), to)
    if to == DOUBLE and is_exact(source):
        return _as_double(value)
    if source == DOUBLE and isinstance(to, T.DecimalType) and to.scale <= 8:
        return _double_as_decimal(value, to)
    if to in INTEGERS and (source == DOUBLE or is_decimal(source)):
        return plain_cast(f"trunc({value.sql})", to)  # DuckDB would round.
    is_plain = (
        source == NULL
        or (is_exact(source) and is_exact(to))
        or (source == BOOLEAN and to in INTEGERS)
        or {source, to} == {DATE, TIMESTAMP}
    )
    return plain_cast(value.sql, to) if is_plain else refuse(node)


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


def taken_as(value: Value, wanted: T.DataType, node: Any) -> str:
    return cast(value, wanted, node).sql if value.type in (wanted, *IMPLICIT.get(wanted, ())) else refuse(node)


def wider_decimal(kinds: Sequence[T.DecimalType], node: Any) -> T.DecimalType:
    """Past 38 digits, Spark gives up decimal places, two types at a time."""
    scale, whole = max(kind.scale for kind in kinds), max(kind.precision - kind.scale for kind in kinds)
    if whole + scale > MAX_PRECISION and len(kinds) > 2:
        refuse(node)
    return T.DecimalType(min(whole + scale, MAX_PRECISION), min(scale, MAX_PRECISION - whole))


def unify(values: Sequence[Value], node: Any) -> list[Value]:
    """Cast to the type that Spark gives the branches of a CASE."""
    types = {value.type for value in values} - {NULL}
    common: T.DataType
    if len(types) == 1:
        common = types.pop()
    elif types and types <= set(INTEGERS):
        common = max(types, key=INTEGERS.index)
    elif types and all(map(is_exact, types)):
        common = wider_decimal(list(map(decimal_of, types)), node)
    elif types and all(is_exact(kind) for kind in types - {DOUBLE}):
        common = DOUBLE
    elif types == {DATE, TIMESTAMP}:
        common = TIMESTAMP
    else:
        refuse(node)
    return [cast(value, common, node) for value in values]


def comparable(one: Value, other: Value, node: Any) -> list[str]:
    values = [one, other]
    types = {one.type, other.type}
    if STRING in types and (others := types - {STRING, NULL}):
        # Spark reads text as the widest type of the other side's family.
        [kind] = others
        if len({frozenset(re.findall(r"\bt[0-9]+[.]", value.sql)) for value in values} - {frozenset()}) > 1:
            refuse(node)  # In a join, the plan decides whether text that does not fit is ever read.
        common = kind if kind in (DATE, TIMESTAMP) else LONG if kind in INTEGERS else DOUBLE
        values = [cast(value, common, node) for value in values] if kind != BOOLEAN else refuse(node)
    elif any(map(is_decimal, types)) and all(map(is_exact, types)):
        common = wider_decimal([operand_type(value) for value in values], node)
        values = [cast(value, common, node) for value in values]
    return [value.sql for value in unify(values, node)]


def function(names: str, takes: Sequence[T.DataType], gives: T.DataType, sql: str) -> None:
    """The rule of a function with one signature. In `sql`, {0} is its first argument."""
    holes = [f"{{{index}}}" for index in range(len(takes))]
    repeats = any(sql.count(hole) > 1 for hole in holes)

    @rule(*names.split(), forms=[f"{{name}}({', '.join(holes)})"])
    def rewrite(of: Expressions, node: Any) -> Value:
        given = zip(arguments(node, len(takes)), takes, strict=True)
        operands = [taken_as(of(each), kind, node) for each, kind in given]
        return plain_cast(let(sql.format, *operands) if repeats else sql.format(*operands), gives)
