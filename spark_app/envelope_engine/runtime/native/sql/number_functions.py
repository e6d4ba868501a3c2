"""Remainders, bits, roots, and the arithmetic that gives null instead of failing."""

from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql import numbers
from envelope_engine.runtime.native.sql.casts import cast
from envelope_engine.runtime.native.sql.coercion import function, operand_type, taken_as, unify, wider_decimal
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    let,
    name_of,
    plain_cast,
    refuse,
    rule,
    unless,
)
from envelope_engine.runtime.native.sql.to_text import double_literal
from envelope_engine.runtime.native.types import (
    BOOLEAN,
    DOUBLE,
    FLOATS,
    INTEGERS,
    LONG,
    MAX_PRECISION,
    is_decimal,
    is_number,
    sql_name,
)

NAN = double_literal(float("nan"))
BIT_OPERATORS = {exp.BitwiseAnd: "({} & {})", exp.BitwiseOr: "({} | {})", exp.BitwiseXor: "xor({}, {})"}
TRIED = {"TRY_ADD": "+", "TRY_SUBTRACT": "-", "TRY_MULTIPLY": "*"}

function("ISNAN", [DOUBLE], BOOLEAN, "coalesce(isnan({0}), false)")
function("SQRT", [DOUBLE], DOUBLE, f"CASE WHEN {{0}} < 0 THEN {NAN} ELSE sqrt({{0}}) END")
function("PI", [], DOUBLE, "pi()")
function("SIGN SIGNUM", [DOUBLE], DOUBLE, "CASE WHEN {0} = 0 OR isnan({0}) THEN {0} ELSE sign({0}) END")


@rule("WIDTH_BUCKET", forms=["WIDTH_BUCKET({0}, {0|-2|0.5}, {1|7|100.5}, {1|3|10})"])
def _bucket(of: Expressions, node: Any) -> Value:
    """Between two rising constants."""
    given, *ends, buckets = arguments(node, 4)
    low, high = (float(end.literal) if end.literal and is_number(end.type) else refuse(node) for end in map(of, ends))
    count, least = of.constant(buckets, 1, 10**6), double_literal(low if low < high else refuse(node))
    inner = f"CAST(trunc({count} * ({{0}} - {least}) / {double_literal(high - low)}) AS BIGINT) + 1"
    outer = f"WHEN {{0}} < {least} THEN 0 WHEN {{0}} >= {double_literal(high)} THEN {count + 1}"
    sql = f"CASE WHEN isnan({{0}}) THEN NULL {outer} ELSE {inner} END"
    return plain_cast(let(sql.format, taken_as(of(given), DOUBLE, node)), LONG)


@rule("NANVL", forms=["NANVL({0}, {1})"])
def _unless_nan(of: Expressions, node: Any) -> Value:
    one, other = map(of, arguments(node, 2))
    if one.type != DOUBLE or not is_number(other.type):
        refuse(node)
    either = "CASE WHEN isnan({0}) THEN {1} ELSE {0} END"
    return Value(let(either.format, one.sql, cast(other, DOUBLE, node).sql), DOUBLE)


@rule("POW", "POWER", forms=["{name}({0}, {2|3|0.5})", "{name}({2|10}, {0})"])
def _power(of: Expressions, node: Any) -> Value:
    """Only where the result is exact, or one operation's. Java's other last digits are not the C library's."""
    base, exponent = (taken_as(of(each), DOUBLE, node) for each in arguments(node, 2))
    is_whole = "{0} = trunc({0}) AND {1} = trunc({1}) AND {1} BETWEEN 0 AND 64 AND abs(pow({0}, {1})) < 9e15"
    other = unless(f"NOT ({is_whole})", "so inexact a power", "pow({0}, {1})", DOUBLE)
    sql = f"CASE WHEN {{1}} = 2 THEN {{0}} * {{0}} WHEN {{1}} = 0.5 AND {{0}} > 0 THEN sqrt({{0}}) ELSE {other} END"
    return Value(
        let(f"CASE WHEN {{0}} IS NOT NULL AND {{1}} IS NOT NULL THEN {sql} END".format, base, exponent), DOUBLE
    )


def _operands(of: Expressions, node: Any) -> list[Value]:
    values = list(map(of, arguments(node, 2) if name_of(node) else (node.this, node.expression)))
    return values if all(is_number(value.type) for value in values) else refuse(node)


@rule(exp.Mod, "MOD", "PMOD", parts="this expression safe", forms=["{0} % {1}", "{MOD|PMOD}({0}, {2|-7|300})"])
def _remainder(of: Expressions, node: Any) -> Value:
    values, is_positive = _operands(of, node), name_of(node) == "PMOD"
    if numbers.are_decimal(values) and not is_positive:
        one, other = map(operand_type, values)
        scale, common = max(one.scale, other.scale), wider_decimal([one, other])
        whole = min(one.precision - one.scale, other.precision - other.scale)
        left, right = (cast(value, common, node) for value in values)
        result = type(common)(whole + scale, scale) if common.precision < MAX_PRECISION else refuse(node)
    else:
        left, right = unify(values, node)
        result = left.type if left.type in INTEGERS or (left.type == DOUBLE and not is_positive) else refuse(node)  # type: ignore[assignment]
    rest = "CASE WHEN {0} % {1} < 0 THEN ({0} % {1} + {1}) % {1} ELSE {0} % {1} END" if is_positive else "{0} % {1}"
    return plain_cast(numbers.failing_by_zero(rest, left, right), result)


@rule(exp.IntDiv, forms=["{0} DIV {1}"])
def _whole_quotient(of: Expressions, node: exp.IntDiv) -> Value:
    left, right = (cast(v, LONG, node) if v.type in INTEGERS else refuse(node) for v in _operands(of, node))
    return Value(numbers.failing_by_zero("{0} // {1}", left, right), LONG)


@rule(*BIT_OPERATORS, forms=["{0} & {1}", "{0} ^ {1}", "({0}) | ({1})"])
def _bits(of: Expressions, node: Any) -> Value:
    left, right = unify(_operands(of, node), node)
    # sqlglot gives the three one precedence.
    if left.type not in INTEGERS or any(type(side) in BIT_OPERATORS for side in (node.this, node.expression)):
        refuse(node)
    return Value(BIT_OPERATORS[type(node)].format(left.sql, right.sql), left.type)


@rule(*TRIED, forms=["{name}({0}, {1})"])
def _tried(of: Expressions, node: Any) -> Value:
    """A decimal that overflows fails here."""
    values, operator = _operands(of, node), TRIED[name_of(node) or ""]
    if any(is_decimal(value.type) or value.type in FLOATS for value in values):
        return numbers.computed(values, operator, node)
    left, right = unify(values, node)
    exact = f"CAST({left.sql} AS HUGEINT) {operator} CAST({right.sql} AS HUGEINT)"
    return Value(f"TRY_CAST({exact} AS {sql_name(left.type)})", left.type)


@rule("TRY_DIVIDE", forms=["TRY_DIVIDE({0}, {1})"])
def _tried_quotient(of: Expressions, node: Any) -> Value:
    dividend, divisor = _operands(of, node)
    if not (divisor.literal and float(divisor.literal)):
        kept = let(lambda each: f"CASE WHEN {each} <> 0 THEN {each} END", divisor.sql)
        divisor = Value(kept, operand_type(divisor) if divisor.literal and is_decimal(dividend.type) else divisor.type)
    return numbers.divided([dividend, divisor], node)
