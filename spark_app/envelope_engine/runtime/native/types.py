"""The column types that the native runtime may hold."""

from collections.abc import Iterator

from pyspark.sql import types as T

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.core.quoting import quote

STRING, BOOLEAN, DOUBLE, DATE = T.StringType(), T.BooleanType(), T.DoubleType(), T.DateType()
BYTE, SHORT, INT, LONG = INTEGERS = T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType()
TIMESTAMP, NULL = T.TimestampType(), T.NullType()
FLOAT, BINARY, TIMESTAMP_NTZ = T.FloatType(), T.BinaryType(), T.TimestampNTZType()
FLOATS, TIMES = (FLOAT, DOUBLE), (DATE, TIMESTAMP_NTZ, TIMESTAMP)
PLAIN_TYPES = (STRING, BOOLEAN, BINARY, *FLOATS, *TIMES, *INTEGERS)
MAX_PRECISION = 38
NESTED = (T.ArrayType, T.StructType, T.MapType)


def is_decimal(kind: T.DataType) -> bool:
    return isinstance(kind, T.DecimalType)


def is_exact(kind: T.DataType) -> bool:
    return kind in INTEGERS or is_decimal(kind)


def is_number(kind: T.DataType) -> bool:
    return isinstance(kind, T.NumericType)


def is_nested(kind: T.DataType) -> bool:
    return isinstance(kind, NESTED)


def parts_of(kind: T.DataType) -> Iterator[T.DataType]:
    """The type, and all that are within it."""
    yield kind
    if isinstance(kind, T.ArrayType):
        yield from parts_of(kind.elementType)
    elif isinstance(kind, T.MapType):
        yield from (*parts_of(kind.keyType), *parts_of(kind.valueType))
    elif isinstance(kind, T.StructType):
        yield from (part for field in kind for part in parts_of(field.dataType))


def nullable(kind: T.DataType) -> T.DataType:
    """Without what it says of nulls and notes, so that types that hold the same values are equal."""
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(nullable(kind.elementType))
    if isinstance(kind, T.MapType):
        return T.MapType(nullable(kind.keyType), nullable(kind.valueType))
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(field.name, nullable(field.dataType)) for field in kind])
    return kind


def decimal_of(kind: T.DataType) -> T.DecimalType:
    """The type that Spark gives an integer beside a decimal."""
    if isinstance(kind, T.DecimalType):
        return kind
    return T.DecimalType(next(digits for each, digits in zip(INTEGERS, (3, 5, 10, 20), strict=True) if each == kind), 0)


def sql_name(kind: T.DataType, timestamp: str = "TIMESTAMP") -> str:
    """DuckDB's TIMESTAMP has no zone. It stands for both of Spark's, since a native run's zone is UTC."""
    if isinstance(kind, T.ArrayType):
        return f"{sql_name(kind.elementType, timestamp)}[]"
    if isinstance(kind, T.MapType) and kind.keyType in (STRING, DATE, *INTEGERS):
        return f"MAP({sql_name(kind.keyType)}, {sql_name(kind.valueType, timestamp)})"
    if isinstance(kind, T.StructType):
        check_names(kind)
        return f"STRUCT({', '.join(f'{quote(each.name)} {sql_name(each.dataType, timestamp)}' for each in kind)})"
    if kind not in PLAIN_TYPES and not is_decimal(kind):
        raise NeedsSpark(f"the type {kind.simpleString()}")
    return timestamp if kind == TIMESTAMP else "TIMESTAMP" if kind == TIMESTAMP_NTZ else kind.simpleString().upper()


def check_types(schema: T.StructType) -> None:
    for field in schema:
        try:
            sql_name(field.dataType)
        except NeedsSpark:
            raise NeedsSpark(f"the column '{field.name}' of type {field.dataType.simpleString()}") from None


def check_names(schema: T.StructType) -> None:
    for name in schema.names:
        if any(letter in name for letter in "`\\\0") or not name:
            raise NeedsSpark(f"the column name '{name}'")
    if len({field.name.lower() for field in schema}) != len(schema) or not len(schema):
        raise NeedsSpark("two columns of one name, or no column")


def check_schema(schema: T.StructType) -> None:
    check_types(schema)
    check_names(schema)
