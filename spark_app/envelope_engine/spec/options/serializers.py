"""Options of serializers."""

from typing import Self

from pydantic import model_validator

from envelope_engine.spec.options.base import key
from envelope_engine.spec.options.registry import Options, built_in
from envelope_engine.spec.options.schema_registries import WritingRegistryOptions
from envelope_engine.spec.options.translators import Delimiter
from envelope_engine.spec.options.values import LocalPath


class SerializerOptions(Options):
    kind = "serializer"


@built_in("delimited", "transforms.serializers.delimited:DelimitedSerializer")
class DelimitedSerializerOptions(SerializerOptions):
    """Joins the values as text. Only the last may hold the delimiter."""

    delimiter: Delimiter = key("field.delimiter", "The delimiter, or its code points as in `chars:1`.")
    null_text: str = key("use.for.null", "The text that stands for null.", "")


@built_in("json", "transforms.serializers.json:JsonSerializer")
class JsonSerializerOptions(SerializerOptions):
    """Writes a JSON object."""


@built_in("avro", "transforms.serializers.avro:AvroSerializer")
class AvroSerializerOptions(SerializerOptions):
    """Writes one binary Avro record. Columns go by name if they have the fields' names, and else by position."""

    schema_path: LocalPath | None = key("schema.path", "A file with the schema. Unset, the subject's latest.", None)
    registry: WritingRegistryOptions | None = key(None, "A schema registry, for Confluent's framing.", None)

    @model_validator(mode="after")
    def _has_a_schema(self) -> Self:
        if not self.registry:
            self.require("unless 'registry' is set", "schema_path")
        return self
