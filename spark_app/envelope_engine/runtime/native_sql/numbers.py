"""Arithmetic. Sail wraps integers around and cuts decimals off, where Spark fails and rounds."""

from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native_sql import dates
from envelope_engine.runtime.native_sql.coercion import (
    INTEGERS,
    MAX_PRECISION,
    ZERO,
    cast,
    decimal_of,
    is_decimal,
    is_exact,
    operand_type,
    plain_cast,
    unify,
    widening_cast,
)
from envelope_engine.runtime.native_sql.operators import number
from envelope_engine.runtime.native_sql.rules import Expressions, Value, arguments, name_of, refuse, rule
from envelope_engine.runtime.native_types import DATE, DOUBLE, INT, LONG

OPERATORS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*"}
# The places that Spark keeps of a result with too many digits, and those that Sail's division adds.
MIN_SCALE, QUOTIENT_PLACES = 6, 4


def _adjusted(precision: int, scale: int) -> T.DecimalType:
    if precision <= MAX_PRECISION:
        return T.DecimalType(precision, scale)
    return T.DecimalType(MAX_PRECISION, max(MAX_PRECISION - (precision - scale), min(scale, MIN_SCALE)))


def _are_decimal(values: list[Value]) -> bool:
    return any(is_decimal(value.type) for value in values) and all(is_exact(value.type) for value in values)


@rule(
    *OPERATORS,
    forms=[
        "{0} {+|-|*} {1}",
        "{0} {+|-} INTERVAL '{68 days|1 year|2 hours}'",
        "{0} {+|-} INTERVAL {1|'3'|90|'400'} {YEAR|MONTHS|DAY|DAYS|HOUR|MINUTE|SECONDS}",
    ],
)
def _arithmetic(of: Expressions, node: Any) -> Value:
    operator, first = OPERATORS[type(node)], of(node.this)
    if operator != "*" and (type(node.expression) is exp.Interval or first.type == DATE):
        return dates.shifted(of, first, operator, node)
    values = [first, of(node.expression)]
    if _are_decimal(values):
        return _decimal_arithmetic(values, operator, node)
    left, right = unify(values, node)
    if left.type == DOUBLE:
        return Value(f"({left.sql} {operator} {right.sql})", DOUBLE)
    if left.type not in (INT, LONG):
        refuse(node)
    return plain_cast(f"{_widened(left)} {operator} {_widened(right)}", left.type)


def _widened(whole: Value) -> str:
    """Narrowing the result again fails on overflow."""
    return widening_cast(whole.sql, T.DecimalType(19, 0) if whole.type == LONG else LONG).sql


def _decimal_arithmetic(values: list[Value], operator: str, node: Any) -> Value:
    one, other = kinds = [operand_type(value) for value in values]
    if operator == "*":
        precision, scale = one.precision + other.precision + 1, one.scale + other.scale
    else:
        scale = max(one.scale, other.scale)
        precision = max(one.precision - one.scale, other.precision - other.scale) + scale + 1
    if scale > MAX_PRECISION:
        refuse(node)
    exact = f" {operator} ".join(cast(value, kind, node).sql for value, kind in zip(values, kinds, strict=True))
    result = _adjusted(precision, scale)
    if precision > MAX_PRECISION and result.scale == scale:
        # Sail checks the digits only in a cast that narrows.
        exact = plain_cast(exact, T.DecimalType(MAX_PRECISION - 1, min(scale, MAX_PRECISION - 1))).sql
    return plain_cast(exact, result)


def quotient(dividend: Value, divisor: str, result: T.DecimalType, node: Any) -> Value:
    """Cutting off one place later, and then rounding, is rounding."""
    scale = max(decimal_of(dividend.type).scale, result.scale + 1 - QUOTIENT_PLACES)
    if scale + QUOTIENT_PLACES > MAX_PRECISION:
        refuse(node)
    return plain_cast(f"{cast(dividend, T.DecimalType(MAX_PRECISION, scale), node).sql} / {divisor}", result)


@rule(exp.Div, parts="this expression safe", forms=["{0} / {1}"])
def _division(of: Expressions, node: exp.Div) -> Value:
    values = [of(node.this), of(node.expression)]
    if _are_decimal(values):
        one, other = map(operand_type, values)
        scale = max(MIN_SCALE, one.scale + other.precision + 1)
        result = _adjusted(one.precision - one.scale + other.scale + scale, scale)
        return quotient(values[0], cast(values[1], other, node).sql, result, node)
    if unify(values, node)[0].type not in (DOUBLE, *INTEGERS):
        refuse(node)
    left, right = (cast(value, DOUBLE, node) for value in values)
    return Value(f"({left.sql} / CASE WHEN {left.sql} IS NOT NULL THEN {right.sql} + {ZERO} END)", DOUBLE)


@rule(exp.Mod, parts="this expression safe", forms=["{0} % {2|7|300}"])
def _remainder(of: Expressions, node: exp.Mod) -> Value:
    """Only by a positive literal, which can neither be zero nor overflow."""
    value = of.typed(node.this, INT, LONG)
    return plain_cast(
        f"{value.sql} % CAST({of.constant(node.expression, 1, 2**31 - 1)} AS {value.type.simpleString()})", value.type
    )


@rule(exp.Neg, parts="this", forms=["- {0}", "{-1|-2147483648|-0.50}"])
def _negative(of: Expressions, node: exp.Neg) -> Value:
    if isinstance(node.this, exp.Literal) and not node.this.is_string:
        return number(f"-{node.this.this}", node)
    return _keeping_the_type("-", of(node.this), node)


@rule("ABS", forms=["ABS({0})"])
def _absolute(of: Expressions, node: Any) -> Value:
    return _keeping_the_type("abs", of(*arguments(node, 1)), node)


def _keeping_the_type(function: str, value: Value, node: Any) -> Value:
    # Java rounds a decimal of more than 34 digits here.
    if not (value.type in (DOUBLE, *INTEGERS) or (is_decimal(value.type) and decimal_of(value.type).precision <= 34)):
        refuse(node)
    return plain_cast(f"{function}({_widened(value) if value.type in INTEGERS else value.sql})", value.type)


@rule("FLOOR", "CEIL", "CEILING", forms=["{name}({0})"])
def _floor(of: Expressions, node: Any) -> Value:
    value, step = of(*arguments(node, 1)), "- 1" if name_of(node) == "FLOOR" else "+ 1"
    if value.type in INTEGERS:
        return plain_cast(value.sql, LONG)
    result: T.DataType = LONG
    if isinstance(value.type, T.DecimalType) and value.type.scale and value.type.precision < MAX_PRECISION:
        result = T.DecimalType(value.type.precision - value.type.scale + 1, 0)
    elif value.type != DOUBLE:
        refuse(node)
    cut = cast(value, LONG, node).sql
    went_past = f"{value.sql} {'<' if step == '- 1' else '>'} CAST({cut} AS {value.type.simpleString()})"
    is_zero = f"{value.sql} + {ZERO} = {ZERO}" if value.type == DOUBLE else "FALSE"
    wide = f"CAST({cut} AS DECIMAL(19, 0))"
    return plain_cast(f"CASE WHEN {went_past} AND NOT ({is_zero}) THEN {wide} {step} ELSE {wide} END", result)


@rule("ROUND", forms=["ROUND({0}{|, 0|, 1|, 2|, 3|, 4})"])
def _round(of: Expressions, node: Any) -> Value:
    """Spark rounds a double's decimal text half up, so 2.675 gives 2.68 although its bits lie just below."""
    given = arguments(node, 1, 2)
    value, places = of(given[0]), of.constant(given[1], 0, 4) if given[1:] else 0
    if isinstance(kind := value.type, T.DecimalType):
        scale = min(kind.scale, places)
        return plain_cast(value.sql, T.DecimalType(min(kind.precision - kind.scale + 1 + scale, MAX_PRECISION), scale))
    if kind != DOUBLE:
        return Value(value.sql, kind) if kind in INTEGERS else refuse(node)
    rounded = f"CAST(CAST(CAST(CAST({value.sql} AS STRING) AS DECIMAL(38, {places})) AS STRING) AS DOUBLE)"
    tiny, exact = (f"abs({value.sql}) < CAST('{bound}' AS DOUBLE)" for bound in ("1e-5", "1e16"))
    return Value(f"CASE WHEN {tiny} THEN {ZERO} WHEN {exact} THEN {rounded} ELSE {value.sql} END", DOUBLE)
