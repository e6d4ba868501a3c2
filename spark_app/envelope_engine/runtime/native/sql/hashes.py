"""`hash` and `xxhash64`: each argument as the number or the bytes that Spark hashes."""

from typing import Any

from pyspark.sql import types as T

from envelope_engine.runtime.native.sql.coercion import as_key
from envelope_engine.runtime.native.sql.nesting import packed
from envelope_engine.runtime.native.sql.numbers import SHORT_PRECISION, unscaled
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
from envelope_engine.runtime.native.types import BINARY, BOOLEAN, DATE, FLOATS, INT, INTEGERS, LONG, NULL, STRING, TIMES

# A batch takes as many turns as its longest value has words.
MAX_BYTES, MAX_HASHED = 8192, 1000


@rule(
    "HASH", "XXHASH64", forms=["{name}({0}{||, s, id})", "{name}({0}, {1})", "{name}(REPEAT({s|'é'}, {1|7|40}), {0})"]
)
def _hash(of: Expressions, node: Any) -> Value:
    values = {f"v{index}": _hashed(of(each), node) for index, each in enumerate(arguments(node, 1, MAX_HASHED))}
    return Value(f"spark_{name_of(node)}({packed(values).sql})", INT if name_of(node) == "HASH" else LONG)


def _hashed(value: Value, node: Any) -> Value:
    kind = value.type
    if kind in (STRING, BINARY):
        size = "strlen" if kind == STRING else "octet_length"
        return Value(
            let(unless(f"{size}({{0}}) > {MAX_BYTES}", "a hash of so much", "{0}", kind).format, value.sql), kind
        )
    if kind in FLOATS:  # Java has one NaN, and Spark one zero.
        one_nan = f"CASE WHEN isnan({{0}}) THEN {plain_cast(repr('NaN'), kind).sql} ELSE {{0}} END"
        return Value(let(one_nan.format, as_key(value, node).sql), kind)
    if kind in (NULL, BOOLEAN, *INTEGERS):
        return plain_cast(value.sql, LONG if kind == LONG else INT)
    if kind == DATE:
        return plain_cast(f"{value.sql} - DATE '1970-01-01'", INT)
    if kind in TIMES:
        return plain_cast(f"epoch_us({value.sql})", LONG)
    is_short = isinstance(kind, T.DecimalType) and kind.precision <= SHORT_PRECISION
    return plain_cast(unscaled(value), LONG) if is_short else refuse(node)
