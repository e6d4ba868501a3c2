"""The `avro` serializer."""

import json

from pyspark.sql import Column, DataFrame

from envelope_engine.context import Context
from envelope_engine.expressions import F
from envelope_engine.fitting import by_name_or_position, fit_value
from envelope_engine.schemas.avro import AvroSchema
from envelope_engine.serializers.base import Serializer
from envelope_engine.spec.options.kafka import AvroSerializerOptions
from envelope_engine.spec.options.schemas import AvroSchemaOptions


class AvroSerializer(Serializer[AvroSerializerOptions]):
    def serialize(self, context: Context, rows: DataFrame) -> Column:
        schema = AvroSchema(AvroSchemaOptions.read({"type": "avro", "filepath": self.options.schema_path}))
        fields = schema.struct(context)
        names = by_name_or_position(rows.columns, fields.names, "the schema", "select those")
        values = (
            fit_value(context, rows.schema[name], field).alias(field.name)
            for name, field in zip(names, fields, strict=True)
        )
        return F.call_function("to_avro", F.struct(*values), F.lit(json.dumps(schema.record())))
