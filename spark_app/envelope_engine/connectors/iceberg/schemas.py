"""Between Iceberg's schemas, in which each field has an id, and Spark's."""

import itertools
from collections.abc import Iterator
from typing import Any

from pyiceberg import types as iceberg
from pyiceberg.schema import Schema
from pyspark.sql import types as T

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.file_access import FieldIds

PLAIN: dict[iceberg.IcebergType, T.DataType] = {
    iceberg.BooleanType(): T.BooleanType(),
    iceberg.IntegerType(): T.IntegerType(),
    iceberg.LongType(): T.LongType(),
    iceberg.FloatType(): T.FloatType(),
    iceberg.DoubleType(): T.DoubleType(),
    iceberg.DateType(): T.DateType(),
    iceberg.TimestampType(): T.TimestampNTZType(),
    iceberg.TimestamptzType(): T.TimestampType(),
    iceberg.StringType(): T.StringType(),
    iceberg.BinaryType(): T.BinaryType(),
}
FOR_SPARKS = {kind: own for own, kind in PLAIN.items()} | dict.fromkeys(
    (T.ByteType(), T.ShortType()), iceberg.IntegerType()
)


def spark_schema(schema: Schema) -> T.StructType:
    return T.StructType(
        [T.StructField(each.name, _spark_type(each.field_type), each.optional) for each in schema.fields]
    )


def _spark_type(kind: Any) -> T.DataType:
    if isinstance(kind, iceberg.DecimalType):
        return T.DecimalType(kind.precision, kind.scale)
    if isinstance(kind, iceberg.StructType):
        return spark_schema(Schema(*kind.fields))
    if isinstance(kind, iceberg.ListType):
        return T.ArrayType(_spark_type(kind.element_type), not kind.element_required)
    if isinstance(kind, iceberg.MapType):
        return T.MapType(_spark_type(kind.key_type), _spark_type(kind.value_type), not kind.value_required)
    if kind not in PLAIN:
        raise NeedsSpark(f"an Iceberg column of type {kind}")
    return PLAIN[kind]


def iceberg_schema(schema: T.StructType) -> Schema:
    """With nulls allowed everywhere, as in a table that Spark creates."""
    return Schema(*_iceberg_type(schema, itertools.count(1)).fields)


def _iceberg_type(kind: T.DataType, ids: Iterator[int]) -> Any:
    if isinstance(kind, T.DecimalType):
        return iceberg.DecimalType(kind.precision, kind.scale)
    if isinstance(kind, T.StructType):
        return iceberg.StructType(
            *(iceberg.NestedField(next(ids), each.name, _iceberg_type(each.dataType, ids), False) for each in kind)
        )
    if isinstance(kind, T.ArrayType):
        return iceberg.ListType(next(ids), _iceberg_type(kind.elementType, ids), False)
    if isinstance(kind, T.MapType):
        key, value = (_iceberg_type(each, ids) for each in (kind.keyType, kind.valueType))
        return iceberg.MapType(next(ids), key, next(ids), value, False)
    return FOR_SPARKS[kind]


def field_ids(kind: Any) -> FieldIds:
    """Of the fields within a schema or a type."""
    if isinstance(kind, iceberg.ListType):
        fields = [kind.element_field]
    elif isinstance(kind, iceberg.MapType):
        fields = [kind.key_field, kind.value_field]
    else:
        fields = getattr(kind, "fields", [])
    return {field.name: (field.field_id, field_ids(field.field_type)) for field in fields}
