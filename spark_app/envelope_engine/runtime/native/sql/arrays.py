"""Functions of arrays."""

from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.coercion import as_position, taken_as, unify
from envelope_engine.runtime.native.sql.nesting import element_type, unless_null
from envelope_engine.runtime.native.sql.operators import MAX_ARGUMENTS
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
    text_literal,
)
from envelope_engine.runtime.native.types import BOOLEAN, FLOATS, INT, LONG, NULL, STRING, is_nested

MAX_SLICE = 10_000_000
DISTINCT = "list_filter({0}, lambda e, n: list_position({0}, e) = n)"
HAS_NULL = "list_count({0}) < len({0})"
OF_TWO = {
    "ARRAY_UNION": "list_concat({0}, {1})",
    "ARRAY_INTERSECT": "list_filter({0}, lambda e: list_position({1}, e) IS NOT NULL)",
    "ARRAY_EXCEPT": "list_filter({0}, lambda e: list_position({1}, e) IS NULL)",
}
# What each gives, and how. None stands for the array's own type.
WITH_A_VALUE = {
    "ARRAY_CONTAINS": (BOOLEAN, f"CASE WHEN list_contains({{0}}, {{1}}) THEN true WHEN NOT {HAS_NULL} THEN false END"),
    "ARRAY_POSITION": (LONG, "CAST(coalesce(list_position({0}, {1}), 0) AS BIGINT)"),
    "ARRAY_REMOVE": (None, "list_filter({0}, lambda e: e IS DISTINCT FROM {1})"),
}


def _compared(array: Value, node: Any) -> Value:
    """Spark's functions differ on whether -0.0 is 0.0."""
    kind = element_type(array, node)
    return refuse(node) if kind in (*FLOATS, NULL) or is_nested(kind) else array


def of_known(sql: str, *values: Value) -> str:
    """Null if any of the values is."""
    known = " AND ".join(f"{{{index}}} IS NOT NULL" for index in range(len(values)))
    return let(f"CASE WHEN {known} THEN {sql} END".format, *(value.sql for value in values))


def array_of(values: list[Value]) -> Value:
    return Value(f"[{', '.join(value.sql for value in values)}]", T.ArrayType(values[0].type if values else NULL))


@rule(exp.Array, "ARRAY", parts="expressions", forms=["ARRAY({0}, {1})", "ARRAY({0})", "COALESCE({0}, ARRAY())"])
def _array(of: Expressions, node: Any) -> Value:
    return array_of(unify(list(map(of, arguments(node, 0, MAX_ARGUMENTS))), node))


@rule("SIZE", "CARDINALITY", "ARRAY_SIZE", forms=["{name}({0})"])
def _size(of: Expressions, node: Any) -> Value:
    value = of(*arguments(node, 1))
    if isinstance(value.type, T.MapType) and name_of(node) != "ARRAY_SIZE":
        return plain_cast(f"cardinality({value.sql})", INT)
    element_type(value, node)
    return plain_cast(f"len({value.sql})", INT)


def element(array: Value, index: Value, function: str, node: Any) -> Value:
    """As that function, or `[]`, picks it."""
    if index.type == NULL:
        refuse(node)
    kind, position = (
        element_type(array, node),
        Value(taken_as(index, INT, node) if "ELEMENT" in function else as_position(index, node), INT),
    )
    if function == "GET" and index.type == INT and int(index.literal or -1) >= 0:
        return Value(f"({array.sql})[{int(index.literal or 0) + 1}]", kind)
    outside = failure("'the index is outside the array'", kind)
    sql = {
        "[]": f"CASE WHEN {{1}} < 0 OR {{1}} >= len({{0}}) THEN {outside} ELSE {{0}}[{{1}} + 1] END",
        "GET": "CASE WHEN {1} >= 0 THEN {0}[CAST({1} AS BIGINT) + 1] END",
        "ELEMENT_AT": f"CASE WHEN {{1}} = 0 OR abs({{1}}) > len({{0}}) THEN {outside} ELSE {{0}}[{{1}}] END",
        "TRY_ELEMENT_AT": f"CASE WHEN {{1}} = 0 THEN {outside} ELSE {{0}}[{{1}}] END",
    }[function]
    return Value(of_known(sql, array, position), kind)


@rule("GET", forms=["GET({0}, {0|1|-1|7})", "GET({0}, {1})"])
def _get(of: Expressions, node: Any) -> Value:
    array, index = map(of, arguments(node, 2))
    return element(array, index, "GET", node)


@rule(*WITH_A_VALUE, forms=["{name}({ints, 7|ints, k|texts, 'a'|texts, s})", "{name}(ARRAY({0}, NULL), {0})"])
def _with_a_value(of: Expressions, node: Any) -> Value:
    array, value = map(of, arguments(node, 2))
    is_wider = value.type == INT and element_type(array, node) == LONG
    sought = value if element_type(_compared(array, node), node) == value.type or is_wider else refuse(node)
    kind, sql = WITH_A_VALUE[name_of(node) or ""]
    return Value(of_known(sql, array, plain_cast(sought.sql, element_type(array, node))), kind or array.type)


@rule("ARRAY_APPEND", "ARRAY_PREPEND", forms=["{name}({ints, k|texts, s})", "{name}(ARRAY({0}), {0})"])
def _one_more(of: Expressions, node: Any) -> Value:
    array, value = map(of, arguments(node, 2))
    if element_type(array, node) != value.type or value.type == NULL:
        refuse(node)
    longer = "list_concat({0}, [{1}])" if name_of(node) == "ARRAY_APPEND" else "list_concat([{1}], {0})"
    return Value(let(f"CASE WHEN {{0}} IS NOT NULL THEN {longer} END".format, array.sql, value.sql), array.type)


@rule("ARRAY_REPEAT", forms=["ARRAY_REPEAT({0}, {0|1|3})"])
def _repeated(of: Expressions, node: Any) -> Value:
    given, count = arguments(node, 2)
    array = array_of([of(given)])
    return Value(f"repeat({array.sql}, {of.constant(count, 0, MAX_ARGUMENTS)})", array.type)


@rule(*OF_TWO, forms=["{name}(ints, ARRAY(k, 7{|, NULL}))", "{name}(ARRAY({0}, NULL), ARRAY({1}))"])
def _of_two(of: Expressions, node: Any) -> Value:
    one, other = map(of, arguments(node, 2))
    if one.type != other.type:
        refuse(node)
    return Value(let(DISTINCT.format, of_known(OF_TWO[name_of(node) or ""], _compared(one, node), other)), one.type)


@rule("ARRAYS_OVERLAP", forms=["ARRAYS_OVERLAP(ints, ARRAY(k, 7{|, NULL}))", "ARRAYS_OVERLAP({0}, {1})"])
def _overlap(of: Expressions, node: Any) -> Value:
    one, other = (_compared(of(each), node) for each in arguments(node, 2))
    is_certain = "len({0}) = 0 OR len({1}) = 0 OR list_count({0}) + list_count({1}) = len({0}) + len({1})"
    sql = f"CASE WHEN list_has_any({{0}}, {{1}}) THEN true WHEN {is_certain} THEN false END"
    return Value(of_known(sql, one, other), BOOLEAN) if one.type == other.type else refuse(node)


@rule("ARRAY_DISTINCT", forms=["ARRAY_DISTINCT({0})"])
def _distinct(of: Expressions, node: Any) -> Value:
    array = _compared(of(*arguments(node, 1)), node)
    return Value(let(DISTINCT.format, array.sql), array.type)


@rule("ARRAY_COMPACT", forms=["ARRAY_COMPACT({0})"])
def _compact(of: Expressions, node: Any) -> Value:
    element_type(array := of(*arguments(node, 1)), node)
    return Value(f"list_filter({array.sql}, lambda e: e IS NOT NULL)", array.type)


@rule("SORT_ARRAY", "ARRAY_SORT", forms=["{name}({0})", "SORT_ARRAY({0}, {TRUE|FALSE})"])
def _sorted(of: Expressions, node: Any) -> Value:
    given, *rising = arguments(node, 1, 2 if name_of(node) == "SORT_ARRAY" else 1)
    array, is_rising = _compared(of(given), node), all(type(e) is exp.Boolean and e.this for e in rising)
    if rising and type(rising[0]) is not exp.Boolean:
        refuse(node)
    nulls = "FIRST" if is_rising and name_of(node) == "SORT_ARRAY" else "LAST"
    return Value(f"list_sort({array.sql}, '{'ASC' if is_rising else 'DESC'}', 'NULLS {nulls}')", array.type)


@rule("ARRAY_MIN", "ARRAY_MAX", forms=["{name}({0})"])
def _extreme(of: Expressions, node: Any) -> Value:
    kind = element_type(array := of(*arguments(node, 1)), node)
    extreme = f"list_{node.name[-3:]}({{0}})"
    if kind in FLOATS:  # Of 0.0 and -0.0, the first.
        extreme = f"{{0}}[list_position({{0}}, {extreme})]"
    return refuse(node) if is_nested(kind) else plain_cast(let(extreme.format, array.sql), kind)


@rule("ARRAY_JOIN", forms=["ARRAY_JOIN({0}, '{,|| - }'{|, '?'})"])
def _joined(of: Expressions, node: Any) -> Value:
    given, *texts = arguments(node, 2, 3)
    between, *for_null = (text_literal(of.text(each)) for each in texts)
    array = of(given) if element_type(of(given), node) == STRING else refuse(node)
    filled = f"list_transform({array.sql}, lambda e: coalesce(e, {for_null[0]}))" if for_null else array.sql
    return unless_null(
        Value(filled, array.type),
        lambda own: Value(f"coalesce(list_aggr({own.sql}, 'string_agg', {between}), '')", STRING),
    )


@rule("FLATTEN", forms=["FLATTEN(ARRAY({0}, {0}, ARRAY()))"])
def _flatten(of: Expressions, node: Any) -> Value:
    kind = element_type(array := of(*arguments(node, 1)), node)
    sql = let(f"CASE WHEN NOT {HAS_NULL} THEN flatten({{0}}) END".format, array.sql)
    return Value(sql, kind) if isinstance(kind, T.ArrayType) else refuse(node)


@rule("SLICE", forms=["SLICE({0}, {1|2|5}, {0|1|3})"])
def _slice(of: Expressions, node: Any) -> Value:
    given, start, length = arguments(node, 3)
    element_type(array := of(given), node)
    first = of.constant(start, 1, MAX_SLICE)
    return Value(f"list_slice({array.sql}, {first}, {first + of.constant(length, 0, MAX_SLICE) - 1})", array.type)
