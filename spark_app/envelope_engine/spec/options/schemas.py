"""Options of schemas."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.options.base import Name, Names, key
from envelope_engine.spec.options.registry import Options, any_value, built_in
from envelope_engine.spec.options.values import LocalPath

FLAT_TYPES = (
    *("string", "byte", "short", "int", "long", "float", "double", "decimal"),
    *("boolean", "binary", "date", "timestamp"),
)
DECIMAL = re.compile(r"decimal\((\d{1,2}),(\d{1,2})\)")


def _flat_type(written: str) -> str:
    name = "".join(written.lower().split())
    if decimal := DECIMAL.fullmatch(name):
        if not (1 <= int(decimal[1]) <= 38 and int(decimal[2]) <= int(decimal[1])):
            raise ValueError(f"'{written}' needs a precision from 1 to 38 and a scale no larger than it")
    elif name not in FLAT_TYPES:
        raise ValueError(f"unknown field type '{written}'{suggest(name, FLAT_TYPES)}")
    return name


class SchemaOptions(Options):
    kind = "schema"


@built_in("flat", "transforms.schemas.flat:FlatSchema", native=any_value("names", "types"))
class FlatSchemaOptions(SchemaOptions):
    """Names and types in two lists."""

    names: Names = key("field.names", "The fields' names.")
    types: list[Annotated[str, AfterValidator(_flat_type)]] = key(
        "field.types", f"The fields' types: {', '.join(FLAT_TYPES)} or decimal(precision,scale)."
    )

    @model_validator(mode="after")
    def _matching_lists(self) -> Self:
        if len(self.names) != len(self.types):
            raise ValueError(f"'field.names' has {len(self.names)} entries but 'field.types' has {len(self.types)}")
        if len({name.casefold() for name in self.names}) != len(self.names):
            raise ValueError("'field.names' has a name twice (letter case does not tell names apart)")
        return self


@built_in("avro", "transforms.schemas.avro:AvroSchema")
class AvroSchemaOptions(SchemaOptions):
    """An Avro record schema."""

    filepath: LocalPath | None = key(None, "A file that holds the schema.", None)
    literal: Name | None = key(None, "The schema, as JSON.", None)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.exactly_one("filepath", "literal")
        return self


@built_in("protobuf", "transforms.schemas.protobuf:ProtobufSchema")
class ProtobufSchemaOptions(SchemaOptions):
    """A Protobuf message."""

    filepath: LocalPath = key("descriptor.filepath", "A file from `protoc --include_imports --descriptor_set_out`.")
    message: Name | None = key("descriptor.message", "The message's name, if the file has several.", None)
