"""The types that Spark converts to without being told, with ANSI mode on."""

import re
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.casts import cast
from envelope_engine.runtime.native.sql.rules import Expressions, Value, arguments, let, only, plain_cast, refuse, rule
from envelope_engine.runtime.native.sql.to_text import double_literal
from envelope_engine.runtime.native.types import (
    BINARY,
    DOUBLE,
    FLOATS,
    INT,
    INTEGERS,
    LONG,
    MAX_PRECISION,
    NULL,
    STRING,
    TIMES,
    decimal_of,
    is_decimal,
    is_exact,
    is_nested,
    is_number,
    parts_of,
)

ZERO = double_literal(0.0)


def operand_type(value: Value) -> T.DecimalType:
    """Beside a decimal, a whole literal has only the digits that it needs."""
    is_whole_literal = value.literal and value.type in INTEGERS[1:]
    return T.DecimalType(len(str(abs(int(value.literal or 0)))), 0) if is_whole_literal else decimal_of(value.type)


def check_equatable(value: Value, node: Any) -> None:
    within = list(parts_of(value.type))
    if any(isinstance(kind, T.MapType) for kind in within) or any(kind in (*FLOATS, NULL) for kind in within[1:]):
        refuse(node)


def as_key(value: Value, node: Any) -> Value:
    """For grouping, where Spark turns -0.0 into 0.0."""
    check_equatable(refuse(node) if value.type == NULL else value, node)
    if value.type in FLOATS:
        return Value(f"({value.sql} + {plain_cast('0', value.type).sql})", value.type)
    return value


def sortable(value: Value, node: Any) -> Value:
    """Within an array or a struct, DuckDB puts nulls last."""
    return refuse(node) if is_nested(value.type) else value


def as_sort_key(value: Value, node: Any) -> Value:
    return as_key(sortable(value, node), node)


def sort_direction(ordered: exp.Ordered) -> str:
    only(ordered, "this", "desc", "nulls_first")
    nulls = "FIRST" if ordered.args.get("nulls_first") else "LAST"
    return f"{'DESC' if ordered.args.get('desc') else 'ASC'} NULLS {nulls}"


def taken_as(value: Value, wanted: T.DataType, node: Any) -> str:
    """As the argument of a function that wants that type."""
    kind = value.type
    is_converted = (
        kind in (wanted, NULL)
        or (wanted in TIMES and kind in (*TIMES, STRING))
        or (wanted in (INT, LONG) and kind in INTEGERS[: INTEGERS.index(wanted)])
        or (wanted == DOUBLE and (is_number(kind) or kind == STRING))
        or (wanted == STRING and kind != BINARY and not is_nested(kind))
    )
    return cast(value, wanted, node).sql if is_converted else refuse(node)


def as_position(value: Value, node: Any) -> str:
    """An INT, for the functions that also narrow a BIGINT to one."""
    return cast(value, INT, node).sql if value.type in INTEGERS else refuse(node)


def wider_decimal(kinds: Sequence[T.DecimalType]) -> T.DecimalType:
    """Past 38 digits, Spark gives up decimal places."""
    scale, whole = max(kind.scale for kind in kinds), max(kind.precision - kind.scale for kind in kinds)
    return T.DecimalType(min(whole + scale, MAX_PRECISION), min(scale, MAX_PRECISION - whole))


def _common_type(one: T.DataType, other: T.DataType, node: Any) -> T.DataType:
    types = {one, other} - {NULL}
    if len(types) < 2:
        return next(iter(types), NULL)
    for family in (INTEGERS, TIMES):
        if types <= set(family):
            return max(types, key=family.index)
    if all(map(is_number, types)):
        return wider_decimal(list(map(decimal_of, types))) if all(map(is_exact, types)) else DOUBLE
    if STRING in types:  # Spark reads text as the widest type of the other's family.
        [kind] = types - {STRING}
        return LONG if kind in INTEGERS else DOUBLE if is_number(kind) else refuse(node) if is_nested(kind) else kind
    if isinstance(one, T.ArrayType) and isinstance(other, T.ArrayType):
        return T.ArrayType(_common_type(one.elementType, other.elementType, node))
    if not (isinstance(one, T.StructType) and isinstance(other, T.StructType) and one.names == other.names):
        refuse(node)
    pairs = zip(one, other, strict=True)
    return T.StructType([T.StructField(a.name, _common_type(a.dataType, b.dataType, node)) for a, b in pairs])


def unify(values: Sequence[Value], node: Any) -> list[Value]:
    """Cast to the type that Spark gives the branches of a CASE."""
    types = list(dict.fromkeys(value.type for value in values if value.type != NULL))
    common = reduce(partial(_common_type, node=node), types or [NULL])
    # Spark goes two types at a time, and not everywhere in the same order.
    if len(types) > 2 and (STRING in types or (is_decimal(common) and decimal_of(common).precision == MAX_PRECISION)):
        refuse(node)
    return [cast(value, common, node) for value in values]


def unify_strictly(values: Sequence[Value], node: Any) -> list[Value]:
    """Where Spark does not read text as another type."""
    has_text = {STRING in parts_of(value.type) for value in values if value.type != NULL}
    return refuse(node) if len(has_text) > 1 else unify(values, node)


def comparable(one: Value, other: Value, node: Any, is_ordered: bool = False) -> list[str]:
    values, types = [one, other], {one.type, other.type} - {NULL}
    if any(map(is_nested, types)):
        check_equatable(refuse(node) if is_ordered or one.type != other.type else one, node)
    elif STRING in types and len(types) > 1:
        tables = {frozenset(re.findall(r"\bt[0-9]+[.]", value.sql)) for value in values} - {frozenset()}
        if len(tables) > 1:
            refuse(node)  # In a join, the plan decides whether text that does not fit is ever read.
    elif NULL not in (one.type, other.type) and any(map(is_decimal, types)) and all(map(is_exact, types)):
        common = wider_decimal([operand_type(value) for value in values])
        values = [cast(value, common, node) for value in values]
    return [value.sql for value in unify(values, node)]


def function(names: str, takes: Sequence[T.DataType], gives: T.DataType, sql: str, *forms: str) -> None:
    """The rule of a function with one signature. In `sql`, {0} is its first argument. `forms` add to the plain one."""
    holes = [f"{{{index}}}" for index in range(len(takes))]
    # As in `reordered`, each operand must be computed in its turn.
    needs_let = any(sql.count(hole) > 1 for hole in holes) or sorted(holes, key=sql.find) != holes

    @rule(*names.split(), forms=[f"{{name}}({', '.join(holes)})", *forms])
    def rewrite(of: Expressions, node: Any) -> Value:
        given = zip(arguments(node, len(takes)), takes, strict=True)
        operands = [taken_as(of(each), kind, node) for each, kind in given]
        return plain_cast(let(sql.format, *operands) if needs_let else sql.format(*operands), gives)
