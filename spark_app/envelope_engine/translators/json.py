"""The `json` translator."""

from pyspark.sql import Column
from pyspark.sql.types import StringType, StructField, StructType

from envelope_engine.context import Context
from envelope_engine.expressions import F
from envelope_engine.schemas.base import struct_of
from envelope_engine.spec.options.translators import JsonTranslatorOptions
from envelope_engine.translators.base import Translation, Translator

MALFORMED = "\ue000malformed"


class JsonTranslator(Translator[JsonTranslatorOptions]):
    def parse(self, context: Context, message: Column) -> Column:
        self.schema = struct_of(self.options.declared_schema, context)
        with_verdict = StructType([*self.schema, StructField(MALFORMED, StringType())])
        return F.from_json(message, with_verdict, {"mode": "PERMISSIVE", "columnNameOfCorruptRecord": MALFORMED})

    def translate(self, context: Context, parsed: Column) -> Translation:
        error = F.when(parsed.isNull(), "the message is empty").when(
            parsed[MALFORMED].isNotNull(), "the message is not a JSON object that fits the schema"
        )
        return Translation({name: parsed[name] for name in self.schema.names}, error)
