"""The `flat` schema."""

from pyspark.sql import types as T

from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schemas import Schema
from envelope_engine.spec.options.schemas import DECIMAL, FlatSchemaOptions

TYPES: dict[str, T.DataType] = {
    "string": T.StringType(),
    "byte": T.ByteType(),
    "short": T.ShortType(),
    "int": T.IntegerType(),
    "long": T.LongType(),
    "float": T.FloatType(),
    "double": T.DoubleType(),
    "decimal": T.DecimalType(10, 0),
    "boolean": T.BooleanType(),
    "binary": T.BinaryType(),
    "date": T.DateType(),
    "timestamp": T.TimestampType(),
}


class FlatSchema(Schema[FlatSchemaOptions]):
    def struct(self, context: Context) -> T.StructType:
        pairs = zip(self.options.names, self.options.types, strict=True)
        return T.StructType([T.StructField(name, _data_type(kind)) for name, kind in pairs])


def _data_type(name: str) -> T.DataType:
    decimal = DECIMAL.fullmatch(name)
    return T.DecimalType(int(decimal[1]), int(decimal[2])) if decimal else TYPES[name]
