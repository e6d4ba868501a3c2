"""Aggregates, of a group or of a window."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native_sql.coercion import (
    DOUBLE_DIGITS,
    INTEGERS,
    MAX_PRECISION,
    NAN,
    NULL,
    ZERO,
    cast,
    plain_cast,
    sortable,
    widening_cast,
)
from envelope_engine.runtime.native_sql.numbers import quotient
from envelope_engine.runtime.native_sql.rules import Expressions, Value, arguments, name_of, only, refuse, rule, unless
from envelope_engine.runtime.native_types import DOUBLE, LONG, STRING

# Sail does not notice when a sum overflows. One of such numbers cannot, in fewer than ten billion rows.
SUMMED_DIGITS = 28


@dataclass(frozen=True)
class Over:
    """Which rows are aggregated. With no text, the group."""

    text: str = ""
    # Sail subtracts the rows that leave such a window, which is exact only for exact numbers.
    slides: bool = False

    def __call__(self, function: str, argument: str) -> str:
        return f"{function}({argument}){self.text}"


@rule(
    *("COUNT", "SUM", "AVG", "MIN", "MAX"),
    forms=["{name}({0})", "{name}({0})", "{name}({0})", "COUNT({*|DISTINCT 1})", "COUNT(DISTINCT {0})"],
)
def _of_the_group(of: Expressions, node: Any) -> Value:
    if not of.may_aggregate:
        refuse(node)
    of.aggregates = True
    return aggregate(Expressions(of.resolve), node, Over())


def aggregate(of: Expressions, node: Any, over: Over) -> Value:
    [given] = arguments(node, 1)
    if name_of(node) == "COUNT" and type(given) is exp.Star:
        only(given)
        return Value(over("count", "*"), LONG)
    if name_of(node) == "COUNT" and type(given) is exp.Distinct and not over.text:
        only(given, "expressions")
        value = of(*arguments(given, 1))
        return refuse(node) if value.type == NULL else Value(f"count(DISTINCT {sortable(value)})", LONG)
    value = of(given)
    return refuse(node) if value.type == NULL else AGGREGATES[name_of(node) or ""](value, over, node)


def _sum(value: Value, over: Over, node: Any) -> Value:
    if value.type in INTEGERS:
        return plain_cast(over("sum", widening_cast(value.sql, T.DecimalType(19, 0)).sql), LONG)
    if not isinstance(kind := value.type, T.DecimalType):
        return _floating("sum", value, over, node)
    if kind.scale > SUMMED_DIGITS:
        refuse(node)
    terms = cast(value, T.DecimalType(min(kind.precision, SUMMED_DIGITS), kind.scale), node)
    return plain_cast(over("sum", terms.sql), T.DecimalType(min(kind.precision + 10, MAX_PRECISION), kind.scale))


def _average(value: Value, over: Over, node: Any) -> Value:
    count = f"nullif({over('count', value.sql)}, 0)"
    if value.type in INTEGERS[:3]:
        return Value(f"(CAST({_sum(value, over, node).sql} AS DOUBLE) / CAST({count} AS DOUBLE))", DOUBLE)
    if not isinstance(kind := value.type, T.DecimalType):
        return _floating("avg", value, over, node)
    total, result = _sum(value, over, node), T.DecimalType(min(kind.precision + 4, MAX_PRECISION), kind.scale + 4)
    if result.precision > DOUBLE_DIGITS:
        return quotient(total, f"CAST({count} AS DECIMAL(20, 0))", result, node)
    # Spark averages a short decimal's digits as doubles.
    digits = f"CAST(CAST({total.sql} * CAST({10**kind.scale} AS DECIMAL(12, 0)) AS BIGINT) AS DOUBLE)"
    return cast(Value(f"({digits} / CAST({count} AS DOUBLE) / CAST({10**kind.scale} AS DOUBLE))", DOUBLE), result, node)


def _floating(function: str, value: Value, over: Over, node: Any) -> Value:
    if over.slides or value.type not in (DOUBLE, STRING, LONG):
        refuse(node)
    term = cast(value, DOUBLE, node).sql
    if value.type == LONG:
        term = unless(f"abs({term}) > CAST({2**53} AS DOUBLE)", "the mean of integers that no double holds", term)
    return Value(f"({over(function, term)} + {ZERO})", DOUBLE)


def _extreme(value: Value, over: Over, node: Any) -> Value:
    function = name_of(node) or ""
    if value.type != DOUBLE:
        return Value(over(function, value.sql), value.type)
    # Sail's result depends on where a NaN or an infinity comes, so those are ranked apart from the finite values.
    x, infinity = value.sql, "CAST('Infinity' AS DOUBLE)"
    unusual = f"WHEN isnan({x}) THEN 3 WHEN {x} = {infinity} THEN 2 WHEN {x} = -{infinity} THEN 0"
    rank = over(function, f"CASE {unusual} WHEN {x} IS NOT NULL THEN 1 END")
    finite = over(function, f"CASE WHEN abs({x}) < {infinity} THEN {x} END")
    cases = f"WHEN 0 THEN -{infinity} WHEN 1 THEN {finite} WHEN 2 THEN {infinity} WHEN 3 THEN {NAN}"
    return Value(f"CASE {rank} {cases} END", DOUBLE)


AGGREGATES: dict[str, Callable[[Value, Over, Any], Value]] = {
    "COUNT": lambda value, over, _: Value(over("count", value.sql), LONG),
    "SUM": _sum,
    "AVG": _average,
    "MIN": _extreme,
    "MAX": _extreme,
}
