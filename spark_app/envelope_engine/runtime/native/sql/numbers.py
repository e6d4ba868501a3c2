"""Arithmetic. DuckDB divides decimals as doubles and by zero, and keeps other digits than Spark."""

from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql import intervals
from envelope_engine.runtime.native.sql.casts import cast
from envelope_engine.runtime.native.sql.coercion import ZERO, operand_type, unify
from envelope_engine.runtime.native.sql.operators import number
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    failure,
    let,
    name_of,
    plain_cast,
    refuse,
    rule,
)
from envelope_engine.runtime.native.sql.to_text import double_literal
from envelope_engine.runtime.native.types import (
    DATE,
    DOUBLE,
    FLOAT,
    FLOATS,
    INTEGERS,
    LONG,
    MAX_PRECISION,
    decimal_of,
    is_decimal,
    is_exact,
)

OPERATORS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*"}
# Under these names, DuckDB does not turn `i + 1 > 5` into `i > 4`, which would hide an overflow.
CHECKED = {"+": "add", "-": "subtract", "*": "multiply"}
# The places that Spark keeps of a result with too many digits.
MIN_SCALE = 6
# Up to this many digits, DuckDB keeps a decimal in 64 bits, and its product too.
SHORT_PRECISION = 18


def _adjusted(precision: int, scale: int) -> T.DecimalType:
    if precision <= MAX_PRECISION:
        return T.DecimalType(precision, scale)
    return T.DecimalType(MAX_PRECISION, max(MAX_PRECISION - (precision - scale), min(scale, MIN_SCALE)))


def are_decimal(values: list[Value]) -> bool:
    return any(is_decimal(value.type) for value in values) and all(is_exact(value.type) for value in values)


@rule(
    *OPERATORS,
    forms=[
        "{0} {+|-|*} {1}",
        "{0} {+|-} INTERVAL '{68 days|1 year|2 hours}'",
        "{0} {+|-} INTERVAL {1|'3'|90|'-400'} {YEAR|MONTHS|WEEK|DAY|DAYS|HOUR|MINUTE|SECONDS}",
        "{0} {+|-} {k|i|l|-2} * INTERVAL {1|5} {YEAR|MONTH|WEEK|DAY|HOUR}",
        "{0} {+|-} (INTERVAL 1 {MONTH|DAY|SECOND} * {1})",
        "{0} {+|-} {MAKE_INTERVAL|MAKE_DT_INTERVAL}({k|0}{|, i|, 1, k|, 0, 0, i|, k, 1, 1, i, k})",
    ],
)
def _arithmetic(of: Expressions, node: Any) -> Value:
    operator, first = OPERATORS[type(node)], of(node.this)
    if operator != "*" and (intervals.is_interval(node.expression) or first.type == DATE):
        node.meta["is_a_call"] = True  # To Spark, which names it so.
        return intervals.shifted(of, first, operator, node)
    return computed([first, of(node.expression)], operator, node)


def computed(values: list[Value], operator: str, node: Any) -> Value:
    if are_decimal(values):
        return _decimal_arithmetic(values, operator, node)
    left, right = unify(values, node)
    if left.type in FLOATS:
        return Value(f"({left.sql} {operator} {right.sql})", left.type)
    if left.type not in INTEGERS:
        refuse(node)
    return Value(f"{CHECKED[operator]}({left.sql}, {right.sql})", left.type)


def _decimal_arithmetic(values: list[Value], operator: str, node: Any) -> Value:
    one, other = map(operand_type, values)
    if operator == "*":
        precision, scale = one.precision + other.precision + 1, one.scale + other.scale
    else:
        scale = max(one.scale, other.scale)
        precision = max(one.precision - one.scale, other.precision - other.scale) + scale + 1
    if scale >= MAX_PRECISION:
        refuse(node)
    if precision > SHORT_PRECISION:
        one = T.DecimalType(max(one.precision, SHORT_PRECISION + 1), one.scale)
    exact = f"{cast(values[0], one, node).sql} {operator} {cast(values[1], other, node).sql}"
    return plain_cast(exact, _adjusted(precision, scale))


def unscaled(decimal: Value) -> str:
    """A decimal's digits, as an integer."""
    kind = decimal_of(decimal.type)
    if kind.precision + kind.scale < MAX_PRECISION:
        return f"CAST(CAST({decimal.sql} AS DECIMAL({MAX_PRECISION}, {kind.scale})) * {10**kind.scale} AS HUGEINT)"
    return f"CAST(replace(CAST({decimal.sql} AS STRING), '.', '') AS HUGEINT)"


def quotient(dividend: Value, divisor: Value, result: T.DecimalType, node: Any) -> Value:
    """Cutting off one place later, and then rounding, is rounding."""
    places = result.scale + 1
    shift = places - decimal_of(dividend.type).scale + decimal_of(divisor.type).scale
    if places >= MAX_PRECISION or not 0 <= shift <= MAX_PRECISION:
        refuse(node)
    digits = f"multiply({unscaled(dividend)}, CAST('{10**shift}' AS HUGEINT)) // {unscaled(divisor)}"
    last_place = f"CAST('0.{1:0{places}}' AS DECIMAL({MAX_PRECISION}, {places}))"
    return plain_cast(f"CAST({digits} AS DECIMAL({MAX_PRECISION}, 0)) * {last_place}", result)


@rule(exp.Div, parts="this expression safe", forms=["{0} / {1}", "{0} / {2|100|1024|7}"])
def _division(of: Expressions, node: exp.Div) -> Value:
    return divided([of(node.this), of(node.expression)], node)


def _reciprocal(divisor: Value, most_places: int, most_digits: int) -> Value | None:
    """Of a constant such as 2 or 100, if it is exact. A product needs no 128-bit division."""
    whole = int(divisor.literal) if divisor.literal and divisor.type in INTEGERS else 0
    for places in range(1, min(most_places, most_digits) + 1) if whole > 1 else ():
        if 10**places % whole == 0:
            return plain_cast(f"'0.{10**places // whole:0{places}}'", T.DecimalType(places, places))
    return None


def divided(values: list[Value], node: Any) -> Value:
    if are_decimal(values):
        one, other = map(operand_type, values)
        scale = max(MIN_SCALE, one.scale + other.precision + 1)
        result = _adjusted(one.precision - one.scale + other.scale + scale, scale)
        if factor := _reciprocal(values[1], result.scale - one.scale, MAX_PRECISION - 1 - one.precision):
            return plain_cast(_decimal_arithmetic([cast(values[0], one, node), factor], "*", node).sql, result)

        def body(divisor: str, dividend: str) -> str:
            return quotient(Value(dividend, one), Value(divisor, other), result, node).sql

        return Value(let(body, cast(values[1], other, node).sql, cast(values[0], one, node).sql), result)
    values = unify(values, node)
    if values[0].type not in (*FLOATS, *INTEGERS):
        refuse(node)
    left, right = (cast(value, DOUBLE, node) for value in values)
    return Value(failing_by_zero("{0} / {1}", left, right), DOUBLE)


def failing_by_zero(sql: str, dividend: Value, divisor: Value) -> str:
    """In `sql`, {0} and {1} stand for the two, which have its type."""
    by_zero = failure("'division by zero'", dividend.type)
    checked = f"CASE WHEN {{1}} = 0 AND {{0}} IS NOT NULL THEN {by_zero} ELSE {sql} END"
    return let(checked.format, dividend.sql, divisor.sql)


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
    if not (value.type in (*FLOATS, *INTEGERS) or (is_decimal(value.type) and decimal_of(value.type).precision <= 34)):
        refuse(node)
    return plain_cast(
        f"{function}(CAST({value.sql} AS HUGEINT))" if value.type in INTEGERS else f"{function}({value.sql})",
        value.type,
    )


@rule("FLOOR", "CEIL", "CEILING", forms=["{name}({0})"])
def _floor(of: Expressions, node: Any) -> Value:
    value = of(*arguments(node, 1))
    if value.type in INTEGERS:
        return plain_cast(value.sql, LONG)
    result: T.DataType = LONG
    if isinstance(value.type, T.DecimalType) and value.type.scale and value.type.precision < MAX_PRECISION:
        result = T.DecimalType(value.type.precision - value.type.scale + 1, 0)
    elif value.type not in FLOATS:
        refuse(node)
    return plain_cast(f"{name_of(node)}({value.sql})", result)


@rule("ROUND", forms=["ROUND({0}{|, 0|, 1|, 2|, 3|, 4|, 6|, 9})"])
def _round(of: Expressions, node: Any) -> Value:
    """Spark rounds a double's decimal text half up, so 2.675 gives 2.68 although its bits lie just below."""
    given = arguments(node, 1, 2)
    value, places = of(given[0]), of.constant(given[1], 0, 10) if given[1:] else 0
    if isinstance(kind := value.type, T.DecimalType):
        scale = min(kind.scale, places)
        return plain_cast(value.sql, T.DecimalType(min(kind.precision - kind.scale + 1 + scale, MAX_PRECISION), scale))
    if kind == FLOAT:
        return plain_cast(_rounded(cast(value, DOUBLE, node).sql, places), FLOAT)
    if kind != DOUBLE:
        return Value(value.sql, kind) if kind in INTEGERS else refuse(node)
    return Value(_rounded(value.sql, places), DOUBLE)


def _rounded(number: str, places: int) -> str:
    def rounded(each: str) -> str:
        scaled = f"({each} * {double_literal(10.0**places)})"
        # Only near a half do the text's digits decide, and going through text is slow.
        is_clear = f"abs({scaled}) < 1e11 AND abs(abs({scaled} - round({scaled})) - 0.5) > 1e-3"
        by_text = f"CAST(CAST(CAST(CAST({each} AS STRING) AS DECIMAL(38, {places})) AS STRING) AS DOUBLE)"
        return (
            f"CASE WHEN {is_clear} THEN round({scaled}) / {double_literal(10.0**places)} + {ZERO} "
            f"WHEN abs({each}) < 1e16 THEN {by_text} ELSE {each} END"
        )

    return let(rounded, number)
