"""Aggregates, of a group or of a window."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.coercion import DOUBLE_DIGITS, ZERO, as_key, cast
from envelope_engine.runtime.native.sql.numbers import quotient, unscaled
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    let,
    name_of,
    only,
    plain_cast,
    refuse,
    rule,
    unless,
)
from envelope_engine.runtime.native.sql.to_text import double_literal
from envelope_engine.runtime.native.types import (
    BOOLEAN,
    DOUBLE,
    INTEGERS,
    LONG,
    MAX_PRECISION,
    NULL,
    STRING,
    is_exact,
)


class Over(Protocol):
    def __call__(self, function: str, argument: str, depends_on_order: bool = False) -> str:
        """The SQL for one of DuckDB's functions, over the group or over a window."""


Aggregate = Callable[[Sequence[Value], Over, Any], Value]
# The aggregates that a window may hold too: by name, the rule and its number of arguments.
AGGREGATES: dict[str, tuple[Aggregate, int]] = {}
GROUP_FUNCTIONS: set[str] = set()


def is_aggregate(node: Any) -> bool:
    """Of the group, and not of a window."""
    return name_of(node) in GROUP_FUNCTIONS and not (type(node.parent) is exp.Window and node.arg_key == "this")


def aggregating(
    *names: str, forms: Sequence[str] = ("{name}({0})",), takes: int = 1
) -> Callable[[Aggregate], Aggregate]:
    def register(function: Aggregate) -> Aggregate:
        AGGREGATES.update(dict.fromkeys(names, (function, takes)))
        GROUP_FUNCTIONS.update(names)
        rule(*names, forms=forms)(_of_the_group)
        return function

    return register


def _of_the_group(of: Expressions, node: Any) -> Value:
    groups = of.groups or refuse(node)
    if name_of(node) == "COUNT" and type(distinct := arguments(node, 1)[0]) is exp.Distinct:
        only(distinct, "expressions")
        value = as_key(groups.of_rows(*arguments(distinct, 1)), node)
        return Value(groups.aggregate("count", f"DISTINCT {value.sql}"), LONG)
    return aggregate(groups.of_rows, node, groups.aggregate)


def aggregate(of: Expressions, node: Any, over: Over) -> Value:
    function, takes = AGGREGATES[name_of(node) or ""]
    given = arguments(node, takes)
    if name_of(node) == "COUNT" and type(given[0]) is exp.Star:
        only(given[0])
        return Value(over("count", "*"), LONG)
    values = list(map(of, given))
    return refuse(node) if any(value.type == NULL for value in values) else function(values, over, node)


@aggregating("COUNT", forms=["COUNT({0})", "COUNT({*|DISTINCT 1})", "COUNT(DISTINCT {0})"])
def _count(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over("count", values[0].sql), LONG)


@aggregating("COUNT_IF")
def _count_if(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over("count", f"nullif({values[0].sql}, false)"), LONG) if values[0].type == BOOLEAN else refuse(node)


@aggregating("SUM", forms=["SUM({0})"] * 3)
def _sum(values: Sequence[Value], over: Over, node: Any) -> Value:
    [value] = values
    if value.type in INTEGERS:
        return plain_cast(over("sum", value.sql), LONG)
    if not isinstance(kind := value.type, T.DecimalType):
        return _floating("sum", value, over, node)
    result, total = T.DecimalType(min(kind.precision + 10, MAX_PRECISION), kind.scale), over("sum", value.sql)
    # DuckDB lets a sum fill all its 128 bits, and reading its text checks the digits.
    return plain_cast(f"CAST({total} AS STRING)" if kind.precision + 10 > MAX_PRECISION else total, result)


@aggregating("AVG", forms=["AVG({0})"] * 3)
def _average(values: Sequence[Value], over: Over, node: Any) -> Value:
    [value] = values
    if not is_exact(value.type) or value.type == LONG:
        return _floating("avg", value, over, node)
    total, count = _sum(values, over, node), Value(f"nullif({over('count', value.sql)}, 0)", LONG)
    if not isinstance(kind := value.type, T.DecimalType):
        return Value(f"(CAST({total.sql} AS DOUBLE) / CAST({count.sql} AS DOUBLE))", DOUBLE)
    if kind.scale + 4 > MAX_PRECISION:
        refuse(node)
    result = T.DecimalType(min(kind.precision + 4, MAX_PRECISION), kind.scale + 4)
    if result.precision > DOUBLE_DIGITS:
        return quotient(total, count, result, node)
    # Spark averages a short decimal's digits as doubles.
    digits = f"CAST(CAST({unscaled(total)} AS BIGINT) AS DOUBLE)"
    mean = f"({digits} / CAST({count.sql} AS DOUBLE) / {double_literal(10.0**kind.scale)})"
    return cast(Value(mean, DOUBLE), result, node)


def _floating(function: str, value: Value, over: Over, node: Any) -> Value:
    if value.type not in (DOUBLE, STRING, LONG):
        refuse(node)
    term = cast(value, DOUBLE, node).sql
    if value.type == LONG:
        is_inexact = f"abs({{0}}) > {double_literal(2.0**53)}"
        term = let(unless(is_inexact, "the mean of integers that no double holds", "{0}", DOUBLE).format, term)
    return Value(f"({over(function, term, depends_on_order=True)} + {ZERO})", DOUBLE)


@aggregating("MIN", "MAX", forms=["{name}({0})"] * 2)
def _extreme(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over(name_of(node) or "", values[0].sql), values[0].type)


@aggregating("BIT_AND")
def _common_bits(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over("bit_and", values[0].sql), values[0].type) if values[0].type in INTEGERS else refuse(node)
