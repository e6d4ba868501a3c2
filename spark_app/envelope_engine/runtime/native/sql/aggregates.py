"""Aggregates, of a group or of a window."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.casts import DOUBLE_DIGITS, cast
from envelope_engine.runtime.native.sql.coercion import ZERO, as_key, sortable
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
    BYTE,
    DOUBLE,
    FLOATS,
    INTEGERS,
    LONG,
    MAX_PRECISION,
    NULL,
    STRING,
    is_exact,
)


class Over(Protocol):
    def __call__(self, function: str, argument: str, depends_on_order: bool = False, only_if: str = "") -> str:
        """The SQL for one of DuckDB's functions, over the group or over a window."""


Aggregate = Callable[[Sequence[Value], Over, Any], Value]
# The aggregates that a window may hold too: by name, the rule and its least and most arguments.
AGGREGATES: dict[str, tuple[Aggregate, tuple[int, int]]] = {}
GROUP_FUNCTIONS = {"GROUPING", "GROUPING_ID"}
TAKE_DISTINCT = ("COUNT", "SUM", "AVG", "MEAN", "MIN", "MAX")


def is_aggregate(node: Any) -> bool:
    """Of the group, and not of a window."""
    if name_of(node) not in GROUP_FUNCTIONS:
        return False
    while type(node.parent) in (exp.Filter, exp.IgnoreNulls) and node.arg_key == "this":
        node = node.parent
    return not (type(node.parent) is exp.Window and node.arg_key == "this")


def aggregating(
    *names: str, forms: Sequence[str] = ("{name}({0})",), takes: tuple[int, int] = (1, 1)
) -> Callable[[Aggregate], Aggregate]:
    def register(function: Aggregate) -> Aggregate:
        AGGREGATES.update(dict.fromkeys(names, (function, takes)))
        GROUP_FUNCTIONS.update(names)
        rule(*names, forms=forms)(_of_the_group)
        return function

    return register


def _of_the_group(of: Expressions, node: Any) -> Value:
    groups = of.groups or refuse(node)
    if not (node.expressions and type(distinct := node.expressions[0]) is exp.Distinct):
        return aggregate(groups.of_rows, node, groups.aggregate)
    only(distinct, "expressions")
    values = [as_key(groups.of_rows(each), node) for each in distinct.expressions]
    if name_of(node) not in TAKE_DISTINCT or node.expressions[1:] or (values[1:] and name_of(node) != "COUNT"):
        refuse(node)

    def over(function: str, argument: str, depends_on_order: bool = False, only_if: str = "") -> str:
        return groups.aggregate(function, f"DISTINCT {argument}", depends_on_order, only_if)

    return AGGREGATES[name_of(node) or ""][0](values, over, node)


def aggregate(of: Expressions, node: Any, over: Over) -> Value:
    function, takes = AGGREGATES[name_of(node) or ""]
    given = arguments(node, *takes)
    if name_of(node) == "COUNT" and type(given[0]) is exp.Star:
        only(given[0])
        return Value(over("count", "*"), LONG)
    values = list(map(of, given))
    return refuse(node) if any(value.type == NULL for value in values) else function(values, over, node)


@rule(exp.Filter, forms=["{COUNT|SUM|AVG|MAX}({|DISTINCT }{0}) FILTER (WHERE {b|id > 4|k = 9})"])
def _filtered(of: Expressions, node: exp.Filter) -> Value:
    groups = (of.groups if name_of(node.this) in AGGREGATES else None) or refuse(node)
    return _of_the_group(replace(of, groups=groups.filtered(groups.of_rows.condition(node.expression.this))), node.this)


@rule(exp.IgnoreNulls, parts="this", forms=["FIRST(k) IGNORE NULLS"])
def _ignoring_nulls(of: Expressions, node: exp.IgnoreNulls) -> Value:
    """The function itself looks for this around it."""
    is_taken = (name_of(node.this) or "").removesuffix("_VALUE") in ("FIRST", "LAST", "ANY")
    return _of_the_group(of, node.this) if is_taken and name_of(node.this) != "ANY" else refuse(node)


@rule("GROUPING", "GROUPING_ID", forms=[])
def _grouping(of: Expressions, node: Any) -> Value:
    groups = of.groups or refuse(node)
    if name_of(node) == "GROUPING":
        return plain_cast(groups.is_rolled_up(*arguments(node, 1)), BYTE)
    return plain_cast(groups.rolled_up_bits(node), LONG)


@aggregating("COUNT", forms=["COUNT({0})", "COUNT({*|DISTINCT 1})", "COUNT(DISTINCT {0})", "COUNT(DISTINCT {0}, {1})"])
def _count(values: Sequence[Value], over: Over, node: Any) -> Value:
    if not values[1:]:
        return Value(over("count", values[0].sql), LONG)
    are_known = " AND ".join(f"{value.sql} IS NOT NULL" for value in values)
    return Value(over("count", f"row({', '.join(value.sql for value in values)})", only_if=are_known), LONG)


@aggregating("COUNT_IF")
def _count_if(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over("count", f"nullif({values[0].sql}, false)"), LONG) if values[0].type == BOOLEAN else refuse(node)


@aggregating("SUM", forms=["SUM({|||DISTINCT }{0})"] * 3)
def _sum(values: Sequence[Value], over: Over, node: Any) -> Value:
    [value] = values
    if value.type in INTEGERS:
        return plain_cast(over("sum", value.sql), LONG)
    if not isinstance(kind := value.type, T.DecimalType):
        return _floating("sum", value, over, node)
    result, total = T.DecimalType(min(kind.precision + 10, MAX_PRECISION), kind.scale), over("sum", value.sql)
    # DuckDB lets a sum fill all its 128 bits, and reading its text checks the digits.
    return plain_cast(f"CAST({total} AS STRING)" if kind.precision + 10 > MAX_PRECISION else total, result)


@aggregating("AVG", "MEAN", forms=["{name}({|||DISTINCT }{0})"] * 2)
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
    if value.type not in (*FLOATS, STRING, LONG):
        refuse(node)
    term = cast(value, DOUBLE, node).sql
    if value.type == LONG:
        is_inexact = f"abs({{0}}) > {double_literal(2.0**53)}"
        term = let(unless(is_inexact, "the mean of integers that no double holds", "{0}", DOUBLE).format, term)
    return Value(f"({over(function, term, depends_on_order=True)} + {ZERO})", DOUBLE)


@aggregating("MIN", "MAX", forms=["{name}({0})"] * 2)
def _extreme(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over(name_of(node) or "", sortable(values[0], node).sql), values[0].type)


@aggregating("BIT_AND", "BIT_OR", "BIT_XOR")
def _bits(values: Sequence[Value], over: Over, node: Any) -> Value:
    return Value(over(node.name, values[0].sql), values[0].type) if values[0].type in INTEGERS else refuse(node)
