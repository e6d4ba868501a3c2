"""The `json` translator."""

import json

from pyspark.sql import Column
from pyspark.sql.types import StringType, StructField, StructType

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schemas import struct_of
from envelope_engine.sdk.translators import Translation
from envelope_engine.spec.options.translators import JsonTranslatorOptions
from envelope_engine.transforms.registries.client import Misfit, Registered
from envelope_engine.transforms.translators.framing import Parsers, RegistryTranslator
from envelope_engine.transforms.translators.json_fit import misreading

MALFORMED = "\ue000malformed"
# With one of these, a JSON Schema's `properties` may not be all.
BEYOND_PROPERTIES = {"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties"}


class JsonTranslator(RegistryTranslator[JsonTranslatorOptions]):
    schema_type = "JSON"

    def parse(self, context: Context, message: Column) -> Column:
        self.schema = struct_of(self.options.declared_schema, context)
        with_verdict = StructType([*self.schema, StructField(MALFORMED, StringType())])
        fields = F.from_json(message, with_verdict, {"mode": "PERMISSIVE", "columnNameOfCorruptRecord": MALFORMED})
        return F.struct(fields.alias("fields"), message.alias("message"))

    def resolve(self, context: Context, writer: Registered) -> Parsers:
        """JSON has its own names and types, so the writer's schema only tells a record of another kind."""
        described = json.loads(writer.text)
        if isinstance(described, dict) and not described.keys() & BEYOND_PROPERTIES:
            names = described.get("properties", {}).keys()
            if names and not names & set(self.schema.names):
                raise Misfit("it has none of the schema's fields")
        return {b"": lambda payload: self.parse(context, payload.cast("string"))}

    def translate(self, context: Context, parsed: Column) -> Translation:
        fields = parsed["fields"]
        error = (
            F.when(fields.isNull(), "the message is empty")
            .when(fields[MALFORMED].isNotNull(), "the message is not a JSON object that fits the schema")
            .otherwise(misreading(parsed["message"], fields, self.schema, {}))
        )
        return Translation({name: fields[name] for name in self.schema.names}, error)
