"""The `protobuf` schema."""

from functools import cached_property
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import DecodeError
from pyspark.sql import Column
from pyspark.sql.types import StructType

from envelope_engine.core.errors import RunError
from envelope_engine.core.suggestions import suggest
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schemas import Schema, struct_made_by
from envelope_engine.spec.options.schemas import ProtobufSchemaOptions

OPTIONS = {
    "mode": "PERMISSIVE",
    # Protobuf 3 does not send a zero or an empty string, and Spark would give null for it.
    "emit.default.values": "true",
    "upcast.unsigned.ints": "true",
}


class ProtobufSchema(Schema[ProtobufSchemaOptions]):
    def struct(self, context: Context) -> StructType:
        return struct_made_by(context, self.decode(context, F.lit(b"")))

    def decode(self, context: Context, message: Column) -> Column:
        """Null for a malformed message."""
        name = self.full_name
        context.session.load_connector("protobuf")
        options = F.create_map(*(F.lit(text) for pair in OPTIONS.items() for text in pair))
        return F.call_function("from_protobuf", message, F.lit(name), F.lit(self.descriptors), options)

    @cached_property
    def descriptors(self) -> bytes:
        return Path(self.options.filepath).read_bytes()

    @cached_property
    def full_name(self) -> str:
        path, wanted = self.options.filepath, self.options.message
        try:
            files = FileDescriptorSet.FromString(self.descriptors).file
        except DecodeError:
            raise RunError(
                f"{path} is not a descriptor; make one with protoc --include_imports --descriptor_set_out"
            ) from None
        # protoc lists a file after those that it imports.
        searched = files if wanted else files[-1:]
        names = [f"{file.package}.{message.name}".lstrip(".") for file in searched for message in file.message_type]
        found = [name for name in names if wanted in (None, name, name.rpartition(".")[2])]
        if len(found) != 1:
            raise RunError(f"set descriptor.message to one message of {path}{suggest(wanted or '', names)}")
        return found[0]
