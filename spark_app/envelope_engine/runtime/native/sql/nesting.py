"""Taking arrays, structs and maps apart, and putting them together."""

from collections.abc import Callable, Mapping
from typing import Any

from pyspark.sql import types as T

from envelope_engine.core.quoting import quote
from envelope_engine.runtime.native.sql.rules import Value, let, refuse, text_literal
from envelope_engine.runtime.native.types import STRING, check_names

Change = Callable[[Value], Value]


def element_type(value: Value, node: Any) -> T.DataType:
    return value.type.elementType if isinstance(value.type, T.ArrayType) else refuse(node)


def each(array: Value, change: Change) -> Value:
    """`change` may refer to nothing but the element."""
    changed = change(Value("e", element_type(array, None)))
    sql = array.sql if changed.sql == "e" else f"list_transform({array.sql}, lambda e: {changed.sql})"
    return Value(sql, T.ArrayType(changed.type))


def keys_and_values(pairs: Value, node: Any = None) -> tuple[Value, Value]:
    kind = pairs.type if isinstance(pairs.type, T.MapType) else refuse(node)
    return (
        Value(f"map_keys({pairs.sql})", T.ArrayType(kind.keyType)),
        Value(f"map_values({pairs.sql})", T.ArrayType(kind.valueType)),
    )


def fields_of(struct: Value) -> dict[str, Value]:
    assert isinstance(struct.type, T.StructType)
    return {f.name: Value(f"struct_extract({struct.sql}, {text_literal(f.name)})", f.dataType) for f in struct.type}


def packed(fields: Mapping[str, Value]) -> Value:
    kind = T.StructType([T.StructField(name, value.type) for name, value in fields.items()])
    check_names(kind)
    return Value(f"struct_pack({', '.join(f'{quote(name)} := {value.sql}' for name, value in fields.items())})", kind)


def unless_null(value: Value, change: Change) -> Value:
    """`change` may use the value many times, and refer to nothing else."""
    made = []

    def body(sql: str) -> str:
        made.append(change(Value(sql, value.type)))
        return f"CASE WHEN {sql} IS NOT NULL THEN {made[0].sql} END"

    return Value(let(body, value.sql), made[0].type)


def member(value: Value, name: str, node: Any) -> Value:
    """What `value.name` means."""
    kind = value.type
    if isinstance(kind, T.StructType):
        return next((v for own, v in fields_of(value).items() if own.lower() == name.lower()), None) or refuse(node)
    if isinstance(kind, T.MapType) and kind.keyType == STRING:
        return Value(f"map_extract_value({value.sql}, {text_literal(name)})", kind.valueType)
    if not isinstance(element_type(value, node), T.StructType):
        refuse(node)
    return each(value, lambda element: member(element, name, node))
