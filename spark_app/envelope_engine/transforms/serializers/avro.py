"""The `avro` serializer."""

import json

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schema_cast import by_name_or_position, fit_value
from envelope_engine.sdk.serializers import Serializer
from envelope_engine.spec.options.schemas import AvroSchemaOptions
from envelope_engine.spec.options.serializers import AvroSerializerOptions
from envelope_engine.transforms.schemas.avro import AvroSchema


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
