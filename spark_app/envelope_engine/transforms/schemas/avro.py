"""The `avro` schema."""

import json
from typing import Any

from pyspark.sql import Column
from pyspark.sql.types import StructType

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schemas import Schema, struct_made_by
from envelope_engine.spec.formats.text_files import read_referenced_file
from envelope_engine.spec.options.schemas import AvroSchemaOptions


class AvroSchema(Schema[AvroSchemaOptions]):
    def struct(self, context: Context) -> StructType:
        return struct_of_record(context, self.record())

    def record(self) -> dict[str, Any]:
        source = self.options.filepath or "schema.literal"
        try:
            record = json.loads(self.options.literal or read_referenced_file(source))
        except json.JSONDecodeError as error:
            raise RunError(f"{source} is not an Avro schema in JSON: {error}") from None
        if not isinstance(record, dict) or record.get("type") != "record":
            raise RunError(f"{source} must be an Avro schema of type record")
        return record


def struct_of_record(context: Context, record: dict[str, Any]) -> StructType:
    return struct_made_by(context, from_avro(context, F.lit(b""), record))


def from_avro(
    context: Context, message: Column, writer: dict[str, Any], reader: dict[str, Any] | None = None
) -> Column:
    context.session.load_connector("avro")
    options = ["mode", "PERMISSIVE", *(["avroSchema", json.dumps(reader)] if reader and reader != writer else [])]
    return F.call_function("from_avro", message, F.lit(json.dumps(writer)), F.create_map(*map(F.lit, options)))
