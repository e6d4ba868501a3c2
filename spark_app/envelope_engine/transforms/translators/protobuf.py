"""The `protobuf` translator."""

from functools import partial

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from pyspark.sql import Column

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.translators import Translation
from envelope_engine.spec.options.translators import ProtobufTranslatorOptions
from envelope_engine.transforms.registries.client import Registered
from envelope_engine.transforms.registries.protobuf_resolution import indexes_for
from envelope_engine.transforms.schemas.protobuf import ProtobufSchema
from envelope_engine.transforms.translators.framing import Parsers, RegistryTranslator


class ProtobufTranslator(RegistryTranslator[ProtobufTranslatorOptions]):
    schema_type = "PROTOBUF"

    def parse(self, context: Context, message: Column) -> Column:
        schema: ProtobufSchema = self.options.declared_schema.create()
        self.schema, self.names = schema, schema.struct(context).names
        return schema.decode(context, message)

    def resolve(self, context: Context, writer: Registered) -> Parsers:
        """Fields go by number, so the reader's descriptor decodes whatever agrees with it."""
        files = FileDescriptorSet.FromString(self.schema.descriptors).file
        return dict.fromkeys(indexes_for(writer, files, self.schema.full_name), partial(self.schema.decode, context))

    def translate(self, context: Context, parsed: Column) -> Translation:
        error = F.when(parsed.isNull(), "the message is not an uncompressed Protobuf message of this schema")
        return Translation({name: parsed[name] for name in self.names}, error)
