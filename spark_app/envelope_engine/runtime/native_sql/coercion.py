"""Spark's casts and common types, with ANSI mode on."""

import re
from collections.abc import Sequence
from typing import Any

from pyspark.sql import types as T

from envelope_engine import conversion
from envelope_engine.errors import NeedsSpark
from envelope_engine.runtime.native_sql.rules import Expressions, Value, arguments, refuse, rule, unless
from envelope_engine.runtime.native_types import BOOLEAN, DATE, DOUBLE, INT, LONG, STRING, TIMESTAMP

NULL = T.NullType()
NAN, ZERO = "CAST('NaN' AS DOUBLE)", "CAST(0 AS DOUBLE)"
INTEGERS = (T.ByteType(), T.ShortType(), INT, LONG)
DIGITS: dict[T.DataType, int] = dict(zip(INTEGERS, (3, 5, 10, 20), strict=True))
MAX_PRECISION = 38
# A double holds this many digits exactly.
DOUBLE_DIGITS = 15
ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
ISO_TIMESTAMP = ISO_DATE + "(?:[ T](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:[.][0-9]{1,6})?Z?)?"
TEXT_PATTERNS: dict[T.DataType, str] = {DOUBLE: conversion.FLOATING, DATE: conversion.DATE, TIMESTAMP: ISO_TIMESTAMP}
# What a function that wants the first type converts without being told.
IMPLICIT: dict[T.DataType, Sequence[T.DataType]] = {
    DATE: (TIMESTAMP, STRING),
    TIMESTAMP: (DATE, STRING),
    INT: INTEGERS[:2],
}


def is_decimal(kind: T.DataType) -> bool:
    return isinstance(kind, T.DecimalType)


def is_exact(kind: T.DataType) -> bool:
    return kind in INTEGERS or is_decimal(kind)


def decimal_of(kind: T.DataType) -> T.DecimalType:
    return kind if isinstance(kind, T.DecimalType) else T.DecimalType(DIGITS[kind], 0)


def operand_type(value: Value) -> T.DecimalType:
    """Beside a decimal, a whole literal has only the digits that it needs."""
    is_whole_literal = value.literal and value.type in INTEGERS
    return T.DecimalType(len(str(abs(int(value.literal or 0)))), 0) if is_whole_literal else decimal_of(value.type)


def plain_cast(sql: str, to: T.DataType) -> Value:
    """Sail drops a cast that is compared with a constant, even one that rounds or fails. `nullif` hides it."""
    name = to.simpleString()
    return Value(f"nullif(CAST({sql} AS {name}), CAST(NULL AS {name}))", to)


def widening_cast(sql: str, to: T.DataType) -> Value:
    return Value(f"CAST({sql} AS {to.simpleString()})", to)


def _holds_all(to: T.DataType, source: T.DataType) -> bool:
    if not (is_exact(source) and is_exact(to)) or (is_decimal(source) and not is_decimal(to)):
        return False
    wide, narrow = decimal_of(to), decimal_of(source)
    return wide.scale >= narrow.scale and wide.precision - wide.scale >= narrow.precision - narrow.scale


def sortable(value: Value) -> str:
    """To Spark, -0.0 equals 0.0 and every NaN is the largest double. Sail orders doubles by their bits."""
    return f"nanvl({value.sql} + {ZERO}, {NAN})" if value.type == DOUBLE and not value.literal else value.sql


def sort_direction(descending: bool, nulls_first: bool) -> str:
    return f"{'DESC' if descending else 'ASC'} NULLS {'FIRST' if nulls_first else 'LAST'}"


def cast(value: Value, to: T.DataType, node: Any) -> Value:
    source = value.type
    if source == to:
        return value
    if source == STRING and (to in (INT, LONG, *TEXT_PATTERNS) or is_decimal(to)):
        return _parse(value, to)
    if to == DOUBLE and value.literal and len(value.literal) <= DOUBLE_DIGITS:
        return Value(f"CAST('{value.literal}' AS DOUBLE)", to, value.literal)
    if to == DOUBLE and is_decimal(source) and decimal_of(source).precision > DOUBLE_DIGITS:
        return plain_cast(f"CAST({value.sql} AS STRING)", to)
    if source == DOUBLE and isinstance(to, T.DecimalType) and to.scale <= 8:
        # Spark rounds the double's decimal text, and Java's last digits are not always Rust's.
        bounds = (f"CAST('1e{power}' AS DOUBLE)" for power in (DOUBLE_DIGITS - to.scale, -5))
        unusual = "{x} >= {} OR isnan({x}) OR ({x} > 0 AND {x} < {})".format(*bounds, x=f"abs({value.sql})")
        return plain_cast(
            unless(unusual, "a decimal of so large or small a double", f"CAST({value.sql} AS STRING)"), to
        )
    if source == NULL or _holds_all(to, source):
        return widening_cast(value.sql, to)
    is_plain = (
        (is_exact(source) and (is_exact(to) or to in (DOUBLE, STRING)))
        or (source in (BOOLEAN, DATE, TIMESTAMP) and to == STRING)
        or (source in (BOOLEAN, DOUBLE) and to in (INT, LONG))
        or {source, to} == {DATE, TIMESTAMP}
    )
    return plain_cast(value.sql, to) if is_plain else refuse(node)


def _parse(text: Value, to: T.DataType) -> Value:
    """Text outside the pattern fails here even where Spark accepts it."""
    if to == DATE and re.fullmatch(ISO_DATE, text.literal or ""):
        return plain_cast(text.sql, to)
    pattern = "[+-]?[0-9]{1,18}(?:[.][0-9]{1,18})?" if is_decimal(to) else TEXT_PATTERNS.get(to, conversion.INTEGER)
    if text.literal is not None and not re.fullmatch(f" *(?:{pattern}) *", text.literal):
        raise NeedsSpark(f"the text '{text.literal}' as {to.simpleString().upper()}")
    fits = f"{text.sql} RLIKE '^ *(?:{pattern}) *$'"
    failure = f"raise_error(concat('the value \"', {text.sql}, '\" cannot be cast to {to.simpleString().upper()}'))"
    timed = f"WHEN {text.sql} RLIKE '^{ISO_TIMESTAMP}$' THEN left({text.sql}, 10)" if to == DATE else ""
    return plain_cast(f"CASE WHEN {text.sql} IS NULL OR {fits} THEN trim({text.sql}) {timed} ELSE {failure} END", to)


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
    return [sortable(value) for value in unify(values, node)]


def function(names: str, takes: Sequence[T.DataType], gives: T.DataType, sql: str) -> None:
    """The rule of a function with one signature. In `sql`, {0} is its first argument."""
    holes = ", ".join(f"{{{index}}}" for index in range(len(takes)))

    @rule(*names.split(), forms=[f"{{name}}({holes})"])
    def rewrite(of: Expressions, node: Any) -> Value:
        given = zip(arguments(node, len(takes)), takes, strict=True)
        return plain_cast(sql.format(*(taken_as(of(each), kind, node) for each, kind in given)), gives)
