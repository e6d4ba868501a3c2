"""Making structs and maps, and reaching into them and into arrays."""

import re
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.arrays import array_of, element, of_known
from envelope_engine.runtime.native.sql.coercion import taken_as, unify
from envelope_engine.runtime.native.sql.nesting import element_type, keys_and_values, member, packed
from envelope_engine.runtime.native.sql.operators import MAX_ARGUMENTS
from envelope_engine.runtime.native.sql.rules import Expressions, Value, arguments, name_of, refuse, rule
from envelope_engine.runtime.native.types import BOOLEAN, DATE, NULL, STRING, sql_name

MAX_MERGED = 100


@rule(exp.Dot, forms=["STRUCT({0} AS a, {1} AS b).{a|B}", "sts[0].n"])
def _field(of: Expressions, node: exp.Dot) -> Value:
    return member(of(node.this), node.name, node) if type(node.expression) is exp.Identifier else refuse(node)


@rule(exp.Bracket, parts="this expressions", forms=["({0})[{0|1|'a'|'n'}]", "({0})[{1}]"])
def _subscript(of: Expressions, node: exp.Bracket) -> Value:
    whole, key = of(node.this), of(*arguments(node, 1))
    if isinstance(whole.type, T.MapType):
        return _looked_up(whole, key, node)
    if key.type == STRING and key.literal is not None:
        return member(whole, key.literal, node)
    return element(whole, key, "[]", node)


@rule("ELEMENT_AT", "TRY_ELEMENT_AT", forms=["{name}({0}, {1|2|-1|'a'})", "{name}({0}, {1})"])
def _element_at(of: Expressions, node: Any) -> Value:
    whole, key = map(of, arguments(node, 2))
    is_map = isinstance(whole.type, T.MapType)
    return _looked_up(whole, key, node) if is_map else element(whole, key, name_of(node) or "", node)


def _key_of(pairs: Value, key: Value, node: Any) -> Value:
    kind = element_type(keys_and_values(pairs, node)[0], node)
    return refuse(node) if kind in (STRING, DATE) and key.type != kind else Value(taken_as(key, kind, node), kind)


def _looked_up(pairs: Value, key: Value, node: Any) -> Value:
    kind = element_type(keys_and_values(pairs)[1], node)
    return Value(f"map_extract_value({pairs.sql}, {_key_of(pairs, key, node).sql})", kind)


@rule("MAP_CONTAINS_KEY", forms=["MAP_CONTAINS_KEY({0}, {1})", "MAP_CONTAINS_KEY(mp, {s|'n'})"])
def _has_key(of: Expressions, node: Any) -> Value:
    pairs, key = map(of, arguments(node, 2))
    sought = refuse(node) if key.type == NULL else _key_of(pairs, key, node)
    return Value(of_known("map_contains({0}, {1})", pairs, sought), BOOLEAN)


@rule("MAP_KEYS", "MAP_VALUES", forms=["{name}({0})"])
def _side(of: Expressions, node: Any) -> Value:
    return keys_and_values(of(*arguments(node, 1)), node)[name_of(node) == "MAP_VALUES"]


@rule("MAP_ENTRIES", forms=["MAP_ENTRIES({0})"])
def _entries(of: Expressions, node: Any) -> Value:
    pairs = of(*arguments(node, 1))
    keys, values = (element_type(side, node) for side in keys_and_values(pairs, node))
    entry = T.StructType([T.StructField("key", keys), T.StructField("value", values)])
    return Value(f"map_entries({pairs.sql})", T.ArrayType(entry))


@rule("MAP_CONCAT", forms=["MAP_CONCAT({0}, {1})", "MAP_CONCAT(MAP('{a|b|z}', {0}), MAP('b', {0}))"])
def _merged(of: Expressions, node: Any) -> Value:
    """Both refuse a key that is repeated."""
    maps = list(map(of, arguments(node, 2, MAX_MERGED)))
    if len({each.type for each in maps}) > 1 or not isinstance(maps[0].type, T.MapType):
        refuse(node)
    entries = ", ".join(f"map_entries({{{index}}})" for index in range(len(maps)))
    return Value(of_known(f"map_from_entries(list_concat({entries}))", *maps), maps[0].type)


@rule(
    "MAP",
    "MAP_FROM_ARRAYS",
    forms=["MAP('a', {0}, '{b|b|A|a|é}', {1})", "MAP({0}, {1})", "MAP_FROM_ARRAYS(ARRAY(1), ARRAY({0}))"],
)
def _map(of: Expressions, node: Any) -> Value:
    """Both refuse a key that is null or repeated."""
    given = list(map(of, arguments(node, 2, MAX_ARGUMENTS)))
    if name_of(node) == "MAP" and len(given) % 2 == 0:
        names = [key.literal or "" for key in given[::2] if key.type == STRING]
        if 2 * len({name.lower() for name in names if re.fullmatch(r"[\w -]+", name, re.ASCII)}) == len(given):
            return _with_fixed_keys(dict(zip(names, unify(given[1::2], node), strict=True)))
        given = [array_of(unify(given[side::2], node)) for side in (0, 1)]
    keys, values = given if len(given) == 2 else refuse(node)
    kind = T.MapType(element_type(keys, node), element_type(values, node))
    return Value(f"CAST(map({keys.sql}, {values.sql}) AS {sql_name(kind)})", kind)


def _with_fixed_keys(values: dict[str, Value]) -> Value:
    """DuckDB's `map` would compare the keys in each row."""
    kind = T.MapType(STRING, next(iter(values.values())).type)
    return Value(f"CAST({packed(values).sql} AS {sql_name(kind)})", kind)


@rule("STRUCT", "NAMED_STRUCT", forms=["STRUCT(id, {0} AS a, 1)", "NAMED_STRUCT('a', {0}, 'b c', {1})"])
def _struct(of: Expressions, node: Any) -> Value:
    given = arguments(node, 1, MAX_ARGUMENTS)
    if name_of(node) == "NAMED_STRUCT":
        names, given = list(map(of.text, given[::2])), given[1::2]
    else:
        # Spark names some other expressions too, in ways of its own.
        plain = (exp.Alias, exp.Column, exp.Literal, exp.Anonymous)
        names = [
            refuse(node)
            if type(each) not in plain
            else each.alias or (each.name if type(each) is exp.Column else f"col{n}")
            for n, each in enumerate(given, 1)
        ]
    if len(set(names)) != len(given) or len(names) != len(given):
        refuse(node)
    made = packed({name: of(each.unalias()) for name, each in zip(names, given, strict=True)})
    sql_name(made.type)
    return made
