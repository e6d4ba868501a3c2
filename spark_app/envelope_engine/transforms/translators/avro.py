"""The `avro` translator."""

import json
from typing import Any

from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.translators import Translation, Translator
from envelope_engine.spec.options.translators import AvroTranslatorOptions
from envelope_engine.transforms.schemas.avro import AvroSchema, from_avro

# Spark gives a row of nulls for a malformed record, which a good one may also be. So a last field is added to the
# schema and its bytes to each message: it arrives intact only if the record ended exactly where the message does.
END_FIELD, END_BYTES = "envelope_end_of_record", b"\x89END\x00\xff\r\n"
PRIMITIVES: dict[T.DataType, Any] = {
    T.StringType(): "string",
    T.BinaryType(): "bytes",
    T.BooleanType(): "boolean",
    **dict.fromkeys((T.ByteType(), T.ShortType(), T.IntegerType()), "int"),
    T.LongType(): "long",
    T.FloatType(): "float",
    T.DoubleType(): "double",
    T.DateType(): {"type": "int", "logicalType": "date"},
    T.TimestampType(): {"type": "long", "logicalType": "timestamp-millis"},
}


class AvroTranslator(Translator[AvroTranslatorOptions]):
    def parse(self, context: Context, message: Column) -> Column:
        schema = self.options.declared_schema.create()
        self.fields = schema.struct(context)
        record = schema.record() if isinstance(schema, AvroSchema) else _record_for(self.fields)
        end = {"name": END_FIELD, "type": {"type": "fixed", "name": END_FIELD, "size": len(END_BYTES)}}
        marked = json.dumps(record | {"fields": [*record["fields"], end]})
        return from_avro(context, F.concat(message, F.lit(END_BYTES)), marked)

    def translate(self, context: Context, parsed: Column) -> Translation:
        error = F.when(
            ~parsed[END_FIELD].eqNullSafe(F.lit(END_BYTES)), "the message is not an Avro record of this schema"
        )
        return Translation({field.name: parsed[field.name] for field in self.fields}, error)


def _record_for(fields: T.StructType) -> dict[str, Any]:
    types = [{"name": field.name, "type": ["null", _avro_type(field.dataType)]} for field in fields]
    return {"type": "record", "name": "message", "fields": types}


def _avro_type(kind: T.DataType) -> Any:
    if isinstance(kind, T.DecimalType):
        return {"type": "bytes", "logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}
    if kind not in PRIMITIVES:
        raise RunError(f"the avro translator needs a schema of type avro for {kind.simpleString()}")
    return PRIMITIVES[kind]
