"""The `avro` serializer."""

import json

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schema_cast import by_name_or_position, fit_value
from envelope_engine.sdk.serializers import Serializer
from envelope_engine.spec.options.schemas import AvroSchemaOptions
from envelope_engine.spec.options.serializers import AvroSerializerOptions
from envelope_engine.transforms.registries.avro_types import record_of
from envelope_engine.transforms.registries.client import header_of, registry_at
from envelope_engine.transforms.schemas.avro import AvroSchema, struct_of_record


class AvroSerializer(Serializer[AvroSerializerOptions]):
    def prepare(self, context: Context, topic: str) -> None:
        path, registry = self.options.schema_path, self.options.registry
        if path:
            self.record = AvroSchema(AvroSchemaOptions.read({"type": "avro", "filepath": path})).record()
        if not registry:
            return
        self.registry, self.subject = registry_at(context, registry), registry.subject or f"{topic}-value"
        if path:
            self.schema_id = self.registry.id_of(self.subject, json.dumps(self.record), registry.registers)
        else:
            latest = self.registry.by_subject(self.subject)
            self.record, self.schema_id = record_of(latest), latest.id

    def header(self) -> bytes:
        if not self.options.registry:
            return b""
        return header_of(self.schema_id or self.registry.register(self.subject, json.dumps(self.record)))

    def serialize(self, context: Context, rows: DataFrame) -> Column:
        fields = struct_of_record(context, self.record)
        names = by_name_or_position(rows.columns, fields.names, "the schema", "select those")
        values = (
            fit_value(context, rows.schema[name], field).alias(field.name)
            for name, field in zip(names, fields, strict=True)
        )
        return F.call_function("to_avro", F.struct(*values), F.lit(json.dumps(self.record)))
