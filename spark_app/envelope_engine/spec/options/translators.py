"""Options of translators."""

from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, model_validator

from envelope_engine.spec.options.base import Name, Names, key
from envelope_engine.spec.options.registry import EVERY_OPTION, Options, built_in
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


@built_in("json", "transforms.translators.json:JsonTranslator", native=EVERY_OPTION)
class JsonTranslatorOptions(SchemaTranslatorOptions):
    """Reads a JSON object."""


@built_in("avro", "transforms.translators.avro:AvroTranslator")
class AvroTranslatorOptions(SchemaTranslatorOptions):
    """Reads one binary Avro record. With a flat schema, each field is a union of null and its type."""

    takes_bytes = True


@built_in("protobuf", "transforms.translators.protobuf:ProtobufTranslator")
class ProtobufTranslatorOptions(SchemaTranslatorOptions):
    """Reads one Protobuf message."""

    takes_bytes = True

    @model_validator(mode="after")
    def _has_descriptor(self) -> Self:
        if self.declared_schema.type != "protobuf" and not self.declared_schema.is_opaque:
            raise ValueError("the protobuf translator needs a schema of type protobuf")
        return self


@built_in("raw", "transforms.translators.raw:RawTranslator", native=EVERY_OPTION)
class RawTranslatorOptions(TranslatorOptions):
    """Leaves the message as it is, in the field `value`."""
