"""The column that splits an input's read."""

from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.columns import find_field


def partition_field(schema: T.StructType, name: str) -> T.StructField:
    field = find_field(schema, name)
    if not isinstance(field.dataType, T.NumericType | T.DateType | T.TimestampType | T.TimestampNTZType):
        raise RunError(f"partition.column: '{field.name}' holds {field.dataType.simpleString()}, not numbers or times")
    return field
