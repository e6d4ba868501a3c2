"""What `evolve` may do to a table's schema: add fields at any depth, and widen types without loss."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column

INTEGERS: list[T.DataType] = [T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType()]
FRACTIONS: list[T.DataType] = [T.FloatType(), T.DoubleType()]
MAX_PRECISION = 38
# Whether a store can change a column from the first type to the second.
CanWiden = Callable[[T.DataType, T.DataType], bool]


class Alteration(NamedTuple):
    # As Spark's ALTER TABLE names it, with `element` within an array and `value` within a map.
    path: tuple[str, ...]
    # None for a new field.
    old: T.DataType | None
    new: T.DataType

    def __str__(self) -> str:
        name, new = ".".join(self.path), self.new.simpleString()
        return f"widen '{name}' from {self.old.simpleString()} to {new}" if self.old else f"add '{name}' ({new})"


def holding_both(one: T.DataType, other: T.DataType) -> T.DataType | None:
    """The narrowest type of their family that holds every value of both."""
    for family in (INTEGERS, FRACTIONS):
        if one in family and other in family:
            return max(one, other, key=family.index)
    if isinstance(one, T.DecimalType) and isinstance(other, T.DecimalType):
        scale, whole = max(one.scale, other.scale), max(one.precision - one.scale, other.precision - other.scale)
        return T.DecimalType(whole + scale, scale) if whole + scale <= MAX_PRECISION else None
    return one if one == other else None


def evolved(schema: T.StructType, given: T.StructType, can_widen: CanWiden = lambda old, new: True) -> T.StructType:
    """What cannot evolve stays as it is, so fitting the rows to the result names the misfit."""

    def grown(old: T.DataType, new: T.DataType) -> T.DataType:
        if isinstance(old, T.StructType) and isinstance(new, T.StructType):
            return evolved(old, new, can_widen)
        if isinstance(old, T.ArrayType) and isinstance(new, T.ArrayType):
            return T.ArrayType(grown(old.elementType, new.elementType), old.containsNull)
        if isinstance(old, T.MapType) and isinstance(new, T.MapType):
            return T.MapType(old.keyType, grown(old.valueType, new.valueType), old.valueContainsNull)
        wider = holding_both(old, new) or old
        return wider if wider == old or can_widen(old, wider) else old

    new = {field.name.lower(): field for field in given.toNullable()}
    kept = [
        T.StructField(f.name, grown(f.dataType, new.pop(f.name.lower(), f).dataType), f.nullable, f.metadata)
        for f in schema
    ]
    added = [T.StructField(field.name, field.dataType) for field in new.values() if field.dataType != T.NullType()]
    return T.StructType(kept + added)


def alterations(old: T.DataType, new: T.DataType, path: tuple[str, ...] = ()) -> Iterator[Alteration]:
    """`new` has evolved from `old`."""
    if isinstance(old, T.StructType) and isinstance(new, T.StructType):
        for before, after in zip(old, new, strict=False):
            yield from alterations(before.dataType, after.dataType, (*path, before.name))
        yield from (Alteration((*path, field.name), None, field.dataType) for field in new.fields[len(old) :])
    elif isinstance(old, T.ArrayType) and isinstance(new, T.ArrayType):
        yield from alterations(old.elementType, new.elementType, (*path, "element"))
    elif isinstance(old, T.MapType) and isinstance(new, T.MapType):
        yield from alterations(old.valueType, new.valueType, (*path, "value"))
    elif old != new:
        yield Alteration(path, old, new)


def holds(kind: T.DataType, source: T.DataType) -> bool:
    """Whether every value of `source` fits, with nested fields matched by name and none left null."""
    if isinstance(kind, T.StructType) and isinstance(source, T.StructType):
        own, given = ({field.name.lower(): field.dataType for field in each} for each in (kind, source))
        return own.keys() == given.keys() and all(holds(own[name], given[name]) for name in own)
    if isinstance(kind, T.ArrayType) and isinstance(source, T.ArrayType):
        return holds(kind.elementType, source.elementType)
    if isinstance(kind, T.MapType) and isinstance(source, T.MapType):
        return kind.keyType == source.keyType and holds(kind.valueType, source.valueType)
    return source == T.NullType() or holding_both(kind, source) == kind


def reshaped(value: Column, source: T.DataType, kind: T.DataType) -> Column:
    """A cast that matches nested fields by name, where Spark's goes by position. A field that it lacks is null."""
    if source.simpleString() == kind.simpleString():
        return value
    if isinstance(kind, T.StructType) and isinstance(source, T.StructType):
        return F.when(value.isNotNull(), F.struct(*_fields(value.getField, source, kind)))
    if isinstance(kind, T.ArrayType) and isinstance(source, T.ArrayType):
        return F.transform(value, lambda each: reshaped(each, source.elementType, kind.elementType))
    if isinstance(kind, T.MapType) and isinstance(source, T.MapType):
        return F.transform_values(value, lambda _, each: reshaped(each, source.valueType, kind.valueType))
    return value.cast(kind)


def completed(rows: DataFrame, schema: T.StructType) -> DataFrame:
    """The rows with just these columns, in this order and of these types. A column that they lack is null."""
    return rows.select(*_fields(column, rows.schema, schema))


def _fields(named: Callable[[str], Column], source: T.StructType, kind: T.StructType) -> Iterator[Column]:
    given = {field.name.lower(): field for field in source} | {field.name: field for field in source}
    for field in kind:
        own = given.get(field.name) or given.get(field.name.lower())
        value = reshaped(named(own.name), own.dataType, field.dataType) if own else F.lit(None).cast(field.dataType)
        yield value.alias(field.name)
