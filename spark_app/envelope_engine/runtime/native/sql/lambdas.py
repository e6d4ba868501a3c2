"""Functions that apply a lambda to an array's elements."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.nesting import element_type
from envelope_engine.runtime.native.sql.rules import VARIES, Expressions, Value, arguments, let, name_of, refuse, rule
from envelope_engine.runtime.native.types import BOOLEAN, INT, NULL


@rule(exp.Identifier, parts="this quoted", forms=[])
def _parameter(of: Expressions, node: exp.Identifier) -> Value:
    return of.parameters.get(node.name.lower()) or refuse(node)


def _applied(of: Expressions, function: Any, kinds: Sequence[T.DataType], is_indexed: bool = False) -> Value:
    """DuckDB's lambda, with the type of its result. A last parameter may be an element's index."""
    names = [each.name.lower() for each in function.expressions] if type(function) is exp.Lambda else refuse(function)
    hides_a_column = of.groups and any(of.groups.scope.find(exp.column(name)) for name in names)
    if len(set(names)) not in (len(kinds), len(kinds) + is_indexed) or hides_a_column or NULL in kinds:
        refuse(function)
    own = [f"x{len(list(function.walk()))}_{index}" for index in range(len(names))]
    values = [Value(*pair) for pair in zip(own, kinds, strict=False)] + [Value(f"CAST({own[-1]} - 1 AS INT)", INT)]
    parameters = {**of.parameters, **dict(zip(names, values, strict=False))}
    body = replace(of.without_windows(), subqueries=None, parameters=parameters)(function.this)
    return refuse(function) if VARIES in body.sql else Value(f"lambda {', '.join(own)}: {body.sql}", body.type)


@rule(
    "TRANSFORM", forms=["TRANSFORM({0}, x -> {x IS NULL|ARRAY(x, x)|CONCAT(x, s)})", "TRANSFORM({0}, (x, n) -> n + k)"]
)
def _transform(of: Expressions, node: Any) -> Value:
    given, function = arguments(node, 2)
    change = _applied(of, function, [element_type(array := of(given), node)], is_indexed=True)
    return Value(f"list_transform({array.sql}, {change.sql})", T.ArrayType(change.type))


@rule("FILTER", "EXISTS", "FORALL", forms=["{name}({0}, x -> x {>|=|<>} {1})", "FILTER({0}, (x, n) -> n > 0)"])
def _tested(of: Expressions, node: Any) -> Value:
    (given, function), name = arguments(node, 2), name_of(node)
    test = _applied(of, function, [element_type(array := of(given), node)], is_indexed=name == "FILTER")
    if test.type != BOOLEAN:
        refuse(node)
    if name == "FILTER":
        return Value(f"list_filter({array.sql}, {test.sql})", array.type)
    decides = name == "EXISTS"
    otherwise = f"WHEN list_count({{0}}) = len({{0}}) THEN {not decides}"
    verdict = f"CASE WHEN list_contains({{0}}, {decides}) THEN {decides} {otherwise} END"
    return Value(let(verdict.format, f"list_transform({array.sql}, {test.sql})"), BOOLEAN)


@rule("AGGREGATE", "REDUCE", forms=["{name}({0}, {0|0L|''}, (a, x) -> {a + x|CONCAT(a, x)|a + 1})"])
def _reduced(of: Expressions, node: Any) -> Value:
    given, first, function = arguments(node, 3)
    array, start = of(given), of(first)
    step = _applied(of, function, [start.type, element_type(array, node)])
    if not step.type == start.type == element_type(array, node):
        refuse(node)
    return Value(f"list_reduce({array.sql}, {step.sql}, {start.sql})", start.type)
