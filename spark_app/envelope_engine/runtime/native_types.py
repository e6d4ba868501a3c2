"""The column types that the native runtime may hold."""

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from envelope_engine.errors import NeedsSpark

STRING, BOOLEAN, DOUBLE, DATE = T.StringType(), T.BooleanType(), T.DoubleType(), T.DateType()
INT, LONG, TIMESTAMP = T.IntegerType(), T.LongType(), T.TimestampType()
PLAIN_TYPES = (STRING, BOOLEAN, DOUBLE, DATE, INT, LONG, T.ShortType(), T.ByteType(), TIMESTAMP)


def check_schema(schema: T.StructType) -> None:
    for field in schema:
        if field.dataType not in PLAIN_TYPES and not isinstance(field.dataType, T.DecimalType):
            raise NeedsSpark(f"the column '{field.name}' of type {field.dataType.simpleString()}")
        if any(letter in field.name for letter in "`\\") or not field.name:
            raise NeedsSpark(f"the column name '{field.name}'")
    if len({field.name.lower() for field in schema}) != len(schema) or not len(schema):
        raise NeedsSpark("two columns of one name, or no column")


def comparable(value: Column, kind: T.DataType) -> Column:
    """Spark has one zero and one NaN."""
    return F.when(F.isnan(value), float("nan")).otherwise(value + 0.0) if kind == DOUBLE else value
