"""Options of translators."""

from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, model_validator

from envelope_engine.spec.options.base import Name, Names, key
from envelope_engine.spec.options.registry import EVERY_OPTION, Options, any_value, built_in
from envelope_engine.spec.options.schema_registries import ReadingRegistryOptions, RegistryOptions
from envelope_engine.spec.options.schemas import SchemaOptions


def _delimiter(text: str) -> str:
    if not text.startswith("chars:"):
        return text
    try:
        return "".join(chr(int(code)) for code in text.removeprefix("chars:").split(","))
    except (ValueError, OverflowError):
        raise ValueError("expected decimal code points after 'chars:', such as chars:1") from None


Delimiter = Annotated[Name, AfterValidator(_delimiter)]
FORMATS = "Joda patterns for timestamps, tried in order. Unset, ISO 8601."
REGISTRY = "The schema registry through which the messages were written, in Confluent's framing."


class TranslatorOptions(Options):
    kind = "translator"
    takes_bytes: ClassVar[bool] = False

    append_raw: bool = key(
        "append.raw.enabled", "Also keep the raw value, as `_value`, and from Kafka `_key`, `_offset` and so on.", False
    )


class SchemaTranslatorOptions(TranslatorOptions):
    declared_schema: SchemaOptions = key("schema", "The fields and their types.")


@built_in("delimited", "transforms.translators.delimited:DelimitedTranslator", native=EVERY_OPTION)
class DelimitedTranslatorOptions(SchemaTranslatorOptions):
    """Splits text at a delimiter. Missing fields are null, and the last field takes any surplus."""

    delimiter: Delimiter = key(None, "The delimiter, or its code points as in `chars:1`.")
    is_regex: bool = key("delimiter-regex", "The delimiter is a Java regular expression.", False)
    timestamp_formats: Names | None = key("timestamp.formats", FORMATS, None)


@built_in("kvp", "transforms.translators.kvp:KVPTranslator", native=EVERY_OPTION)
class KvpTranslatorOptions(SchemaTranslatorOptions):
    """Reads key-value pairs. Absent keys are null, and of a repeated key the last counts."""

    between_pairs: Delimiter = key("delimiter.kvp", "What stands between two pairs.")
    within_pair: Delimiter = key("delimiter.field", "What stands between a key and its value.")
    timestamp_formats: Names | None = key("timestamp.formats", FORMATS, None)


@built_in("json", "transforms.translators.json:JsonTranslator", native=any_value("declared_schema", "append_raw"))
class JsonTranslatorOptions(SchemaTranslatorOptions):
    """Reads a JSON object."""

    registry: RegistryOptions | None = key(None, REGISTRY, None)


@built_in("debezium", "transforms.translators.debezium:DebeziumTranslator")
class DebeziumTranslatorOptions(SchemaTranslatorOptions):
    """Reads a change event of Debezium's, in JSON with its schema: the row's columns, `_op`, `_changed` and `_lsn`."""

    keeps_placeholders: bool = key(
        "keep-placeholders", "Pass on the mark of an unchanged large value, for a planner's `unchanged.value`.", False
    )


@built_in("avro", "transforms.translators.avro:AvroTranslator")
class AvroTranslatorOptions(TranslatorOptions):
    """Reads one binary Avro record. With a flat schema and no registry, each field is a union of null and its type."""

    takes_bytes = True

    declared_schema: SchemaOptions | None = key("schema", "The fields and their types.", None)
    registry: ReadingRegistryOptions | None = key(None, REGISTRY, None)
    is_bare: bool = key("bare", "No message has a registry's header, so read those too that seem to have one.", False)

    @model_validator(mode="after")
    def _one_schema(self) -> Self:
        if self.registry:
            self.forbid("with 'registry'", "is_bare")
        if self.registry and self.registry.subject:
            self.forbid("with 'registry.subject'", "declared_schema")
        else:
            self.require("unless 'registry.subject' is set", "declared_schema")
        return self


@built_in("protobuf", "transforms.translators.protobuf:ProtobufTranslator")
class ProtobufTranslatorOptions(SchemaTranslatorOptions):
    """Reads one Protobuf message."""

    takes_bytes = True

    registry: RegistryOptions | None = key(None, REGISTRY, None)

    @model_validator(mode="after")
    def _has_descriptor(self) -> Self:
        if self.declared_schema.type != "protobuf" and not self.declared_schema.is_opaque:
            raise ValueError("the protobuf translator needs a schema of type protobuf")
        return self


@built_in("raw", "transforms.translators.raw:RawTranslator", native=EVERY_OPTION)
class RawTranslatorOptions(TranslatorOptions):
    """Leaves the message as it is, in the field `value`."""
