"""MySQL's types, as `information_schema` spells them, and Spark's."""

import re
from typing import Any

from pymysql.constants import FIELD_TYPE, FLAG
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError

BINARY_CHARSET = 63
# Signed, and unsigned.
INTEGERS: dict[str, tuple[T.DataType, T.DataType]] = {
    "tinyint": (T.ByteType(), T.ShortType()),
    "smallint": (T.ShortType(), T.IntegerType()),
    "mediumint": (T.IntegerType(), T.IntegerType()),
    "int": (T.IntegerType(), T.LongType()),
    "bigint": (T.LongType(), T.DecimalType(20, 0)),
    "year": (T.IntegerType(), T.IntegerType()),
}
OTHERS: dict[str, T.DataType] = {
    r"bit\(1\)": T.BooleanType(),
    "float": T.FloatType(),
    "double": T.DoubleType(),
    "datetime|timestamp": T.TimestampType(),
    "date": T.DateType(),
    r"bit|\w*(?:binary|blob|point|linestring|polygon)|geom": T.BinaryType(),
}
NAMES: dict[T.DataType, str] = {
    T.BooleanType(): "tinyint(1)",
    T.ByteType(): "tinyint",
    T.ShortType(): "smallint",
    T.IntegerType(): "int",
    T.LongType(): "bigint",
    T.FloatType(): "float",
    T.DoubleType(): "double",
    T.DateType(): "date",
    # TIMESTAMP ends in 2038.
    T.TimestampType(): "datetime(6)",
    T.TimestampNTZType(): "datetime(6)",
    T.StringType(): "longtext",
    T.BinaryType(): "longblob",
}
IN_RESULTS = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.BIT: "bit",
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.DATETIME: "datetime",
    FIELD_TYPE.TIMESTAMP: "timestamp",
    FIELD_TYPE.TIME: "time",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.NULL: "text",
}


def spark_type(declared: str, has_booleans: bool) -> T.DataType:
    """What Spark lacks, such as JSON, ENUM and TIME, travels as its text."""
    if declared == "tinyint(1)" and has_booleans:
        return T.BooleanType()
    if kinds := INTEGERS.get(re.split(r"\W", declared)[0]):
        return kinds["unsigned" in declared]
    if decimal := re.match(r"decimal\(([0-9]+),([0-9]+)\)", declared):
        return T.DecimalType(min(int(decimal[1]), 38), int(decimal[2]))
    return next((kind for pattern, kind in OTHERS.items() if re.match(pattern, declared)), T.StringType())


def declared_type(field: Any) -> str:
    """Of a column of a query's result."""
    is_unsigned = bool(field.flags & FLAG.UNSIGNED)
    if field.type_code == FIELD_TYPE.NEWDECIMAL:
        return f"decimal({max(field.length - bool(field.scale) - (not is_unsigned), field.scale, 1)},{field.scale})"
    if name := IN_RESULTS.get(field.type_code):
        return f"{name}({field.length}){' unsigned' * is_unsigned}" if name != "bit" else f"bit({field.length})"
    return "blob" if field.charsetnr == BINARY_CHARSET else "text"


def type_name(kind: T.DataType) -> str:
    if isinstance(kind, T.DecimalType) and kind.scale <= 30:
        return f"decimal({kind.precision},{kind.scale})"
    if kind not in NAMES:
        raise RunError(f"MySQL has no type for {kind.simpleString()}; use to_json or a cast in a sql step")
    return NAMES[kind]
