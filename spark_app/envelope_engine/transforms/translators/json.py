"""The `json` translator."""

from pyspark.sql import Column
from pyspark.sql.types import StringType, StructField, StructType

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schemas import struct_of
from envelope_engine.sdk.translators import Translation, Translator
from envelope_engine.spec.options.translators import JsonTranslatorOptions
from envelope_engine.transforms.translators.json_fit import misreading

MALFORMED = "\ue000malformed"


class JsonTranslator(Translator[JsonTranslatorOptions]):
    def parse(self, context: Context, message: Column) -> Column:
        self.schema = struct_of(self.options.declared_schema, context)
        with_verdict = StructType([*self.schema, StructField(MALFORMED, StringType())])
        fields = F.from_json(message, with_verdict, {"mode": "PERMISSIVE", "columnNameOfCorruptRecord": MALFORMED})
        return F.struct(fields.alias("fields"), message.alias("message"))

    def translate(self, context: Context, parsed: Column) -> Translation:
        fields = parsed["fields"]
        error = (
            F.when(fields.isNull(), "the message is empty")
            .when(fields[MALFORMED].isNotNull(), "the message is not a JSON object that fits the schema")
            .otherwise(misreading(parsed["message"], fields, self.schema, {}))
        )
        return Translation({name: fields[name] for name in self.schema.names}, error)
