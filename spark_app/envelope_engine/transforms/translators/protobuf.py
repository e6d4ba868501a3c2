"""The `protobuf` translator."""

from pyspark.sql import Column

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.translators import Translation, Translator
from envelope_engine.spec.options.translators import ProtobufTranslatorOptions
from envelope_engine.transforms.schemas.protobuf import ProtobufSchema


class ProtobufTranslator(Translator[ProtobufTranslatorOptions]):
    def parse(self, context: Context, message: Column) -> Column:
        schema: ProtobufSchema = self.options.declared_schema.create()
        self.names = schema.struct(context).names
        return schema.decode(context, message)

    def translate(self, context: Context, parsed: Column) -> Translation:
        error = F.when(parsed.isNull(), "the message is not an uncompressed Protobuf message of this schema")
        return Translation({name: parsed[name] for name in self.names}, error)
