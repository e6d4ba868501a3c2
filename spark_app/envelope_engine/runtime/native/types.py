"""The column types that the native runtime may hold."""

from pyspark.sql import types as T

from envelope_engine.core.errors import NeedsSpark

STRING, BOOLEAN, DOUBLE, DATE = T.StringType(), T.BooleanType(), T.DoubleType(), T.DateType()
BYTE, SHORT, INT, LONG = INTEGERS = T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType()
TIMESTAMP, NULL = T.TimestampType(), T.NullType()
PLAIN_TYPES = (STRING, BOOLEAN, DOUBLE, DATE, TIMESTAMP, *INTEGERS)
MAX_PRECISION = 38


def is_decimal(kind: T.DataType) -> bool:
    return isinstance(kind, T.DecimalType)


def is_exact(kind: T.DataType) -> bool:
    return kind in INTEGERS or is_decimal(kind)


def decimal_of(kind: T.DataType) -> T.DecimalType:
    """The type that Spark gives an integer beside a decimal."""
    if isinstance(kind, T.DecimalType):
        return kind
    return T.DecimalType(next(digits for each, digits in zip(INTEGERS, (3, 5, 10, 20), strict=True) if each == kind), 0)


def sql_name(kind: T.DataType) -> str:
    """Spark's names mean the same to DuckDB. Its TIMESTAMP has no zone, and here always holds UTC."""
    if kind not in PLAIN_TYPES and not is_decimal(kind):
        raise NeedsSpark(f"the type {kind.simpleString()}")
    return kind.simpleString().upper()


def check_schema(schema: T.StructType) -> None:
    for field in schema:
        if field.dataType not in PLAIN_TYPES and not is_decimal(field.dataType):
            raise NeedsSpark(f"the column '{field.name}' of type {field.dataType.simpleString()}")
        if any(letter in field.name for letter in "`\\\0") or not field.name:
            raise NeedsSpark(f"the column name '{field.name}'")
    if len({field.name.lower() for field in schema}) != len(schema) or not len(schema):
        raise NeedsSpark("two columns of one name, or no column")
