"""Functions that make rows of an array, a map, JSON or a list of values."""

import math
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.arrays import array_of
from envelope_engine.runtime.native.sql.coercion import unify
from envelope_engine.runtime.native.sql.json_paths import json_tuple
from envelope_engine.runtime.native.sql.nesting import element_type, fields_of, keys_and_values
from envelope_engine.runtime.native.sql.operators import MAX_ARGUMENTS
from envelope_engine.runtime.native.sql.rules import Expressions, Value, arguments, name_of, refuse
from envelope_engine.runtime.native.sql.scopes import Named
from envelope_engine.runtime.native.types import INT, NULL

GENERATORS = tuple(name + outer for name in ("EXPLODE", "POSEXPLODE", "INLINE") for outer in ("", "_OUTER"))
GENERATORS += ("JSON_TUPLE", "STACK")


def is_generator(item: Any) -> bool:
    return name_of(item.this if type(item) in (exp.Alias, exp.Aliases) else item) in GENERATORS


def check_select(node: exp.Select, may_generate: bool) -> bool:
    """Whether it has one. DuckDB would pair the rows of two, where Spark crosses them."""
    count = sum(map(is_generator, node.expressions))
    return refuse(node) if count > may_generate else bool(count)


def selected(item: Any, of: Expressions) -> list[Named]:
    names = [item.alias] if type(item) is exp.Alias else [e.name for e in item.expressions if type(item) is exp.Aliases]
    return generated(item.this if names else item, of, "", names)


def generated(call: Any, of: Expressions, table: str, names: list[str], is_outer: bool = False) -> list[Named]:
    """Values that may stand only in a SELECT list, where DuckDB unnests them side by side."""
    name = name_of(call) or ""
    if name == "JSON_TUPLE":
        columns = {f"c{index}": value for index, value in enumerate(json_tuple(of, call))}
    elif name == "STACK":
        columns = _stacked(call, of)
    else:
        columns = _exploded(call, of, name, is_outer or "OUTER" in name) if name in GENERATORS else refuse(call)
    if names and len(names) != len(columns):
        refuse(call)
    return [Named(table, *pair) for pair in zip(names or columns, columns.values(), strict=True)]


def _stacked(call: Any, of: Expressions) -> dict[str, Value]:
    """Spark widens no type here."""
    count, *given = arguments(call, 2, MAX_ARGUMENTS)
    rows = of.constant(count, 1, MAX_ARGUMENTS)
    width, columns = math.ceil(len(given) / rows), {}
    values = [*map(of, given), *[Value("NULL", NULL)] * (width * rows - len(given))]
    for index in range(width):
        if len({each.type for each in values[index::width]} - {NULL}) != 1:
            refuse(call)
        array = array_of(unify(values[index::width], call))
        columns[f"col{index}"] = Value(f"unnest({array.sql})", element_type(array, call))
    return columns


def _exploded(call: Any, of: Expressions, name: str, is_outer: bool) -> dict[str, Value]:
    given = of(*arguments(call, 1))

    def row_of(array: Value) -> Value:
        sql = f"CASE WHEN len({array.sql}) > 0 THEN {array.sql} ELSE [NULL] END" if is_outer else array.sql
        return Value(f"unnest({sql})", element_type(array, call))

    arrays = {"col": given}
    if isinstance(given.type, T.MapType) and "INLINE" not in name:
        arrays = dict(zip(("key", "value"), keys_and_values(given), strict=True))
    columns = {own: row_of(array) for own, array in arrays.items()}
    if name.startswith("INLINE"):
        columns = fields_of(columns["col"]) if isinstance(columns["col"].type, T.StructType) else refuse(call)
    elif name.startswith("POS"):
        positions = f"CAST(range(len({next(iter(arrays.values())).sql})) AS INT[])"
        columns = {"pos": row_of(Value(positions, T.ArrayType(INT)))} | columns
    return columns
