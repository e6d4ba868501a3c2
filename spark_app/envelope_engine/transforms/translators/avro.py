"""The `avro` translator."""

from functools import partial
from typing import Any

from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.evolution import holds
from envelope_engine.sdk.translators import Translation
from envelope_engine.spec.options.translators import AvroTranslatorOptions
from envelope_engine.transforms.registries.avro_resolution import resolved
from envelope_engine.transforms.registries.avro_types import Record, record_of
from envelope_engine.transforms.registries.client import Misfit, Registered, registry_at
from envelope_engine.transforms.schemas.avro import AvroSchema, from_avro, struct_of_record
from envelope_engine.transforms.translators.framing import (
    NEEDS_REGISTRY,
    Parsers,
    RegistryTranslator,
    payload_of,
    seems_framed,
)

# Spark gives a row of nulls for a malformed record, which a good one may also be. So a last field is added to the
# schema and its bytes to each message: it arrives intact only if the record ended exactly where the message does.
END_FIELD, END_BYTES = "envelope_end_of_record", b"\x89END\x00\xff\r\n"
AMBIGUOUS = (
    "the message can be read both with and without a schema registry's header; set the translator's 'registry.url' if "
    "it was written through one, and 'bare: true' if not"
)
PRIMITIVES: dict[T.DataType, Any] = {
    T.StringType(): "string",
    T.BinaryType(): "bytes",
    T.BooleanType(): "boolean",
    **dict.fromkeys((T.ByteType(), T.ShortType(), T.IntegerType()), "int"),
    T.LongType(): "long",
    T.FloatType(): "float",
    T.DoubleType(): "double",
    T.DateType(): {"type": "int", "logicalType": "date"},
    T.TimestampType(): {"type": "long", "logicalType": "timestamp-millis"},
}


class AvroTranslator(RegistryTranslator[AvroTranslatorOptions]):
    schema_type = "AVRO"
    # What each writer's records are cast to.
    wanted: T.StructType | None = None

    def parse(self, context: Context, message: Column) -> Column:
        self._find_schema(context)
        return _decoded(context, message, self.record)

    def _find_schema(self, context: Context) -> None:
        self.is_flat, registry = False, self.options.registry
        if registry and registry.subject:
            self.record = record_of(registry_at(context, registry).by_subject(registry.subject, registry.version))
            return
        assert self.options.declared_schema
        schema = self.options.declared_schema.create()
        self.is_flat = not isinstance(schema, AvroSchema)
        self.record = _record_for(schema.struct(context)) if self.is_flat else schema.record()

    def resolve(self, context: Context, writer: Registered) -> Parsers:
        self.wanted = wanted = self.wanted or struct_of_record(context, _marked(self.record))
        parsers = {}
        for start, (written, read) in resolved(writer, self.record, self.is_flat).items():
            for found, field in zip(struct_of_record(context, _marked(read)), wanted, strict=True):
                if not holds(field.dataType, found.dataType):
                    kinds = (each.dataType.simpleString() for each in (found, field))
                    raise Misfit("its field '{}' holds {}, which does not fit {}".format(field.name, *kinds))
            parsers[start] = partial(_decoded, context, writer=written, reader=read, kind=wanted)
        return parsers

    def unframed_error(self, context: Context, message: Column, error: Column) -> Column:
        """A bare record may start as a header does, and a header may be read as a record's first fields."""
        if self.options.is_bare:
            return error
        # The record is skipped and not read, so that a wrong length takes no memory.
        skipped = _decoded(context, payload_of(message), self.record, self.record | {"fields": []})
        suspect = F.when(error.isNotNull(), NEEDS_REGISTRY).when(_is_whole(skipped), AMBIGUOUS)
        return F.when(seems_framed(message), suspect).otherwise(error)

    def translate(self, context: Context, parsed: Column) -> Translation:
        error = F.when(~_is_whole(parsed), "the message is not an Avro record of this schema")
        return Translation({field["name"]: parsed[field["name"]] for field in self.record["fields"]}, error)


def _marked(record: Record) -> Record:
    end = {"name": END_FIELD, "type": {"type": "fixed", "name": END_FIELD, "size": len(END_BYTES)}}
    return record | {"fields": [*record["fields"], end]}


def _decoded(
    context: Context, message: Column, writer: Record, reader: Record | None = None, kind: T.StructType | None = None
) -> Column:
    record = from_avro(context, F.concat(message, F.lit(END_BYTES)), _marked(writer), reader and _marked(reader))
    return record.cast(kind) if kind else record


def _is_whole(parsed: Column) -> Column:
    return parsed[END_FIELD].eqNullSafe(F.lit(END_BYTES))


def _record_for(fields: T.StructType) -> dict[str, Any]:
    types = [{"name": field.name, "type": ["null", _avro_type(field.dataType)]} for field in fields]
    return {"type": "record", "name": "message", "fields": types}


def _avro_type(kind: T.DataType) -> Any:
    if isinstance(kind, T.DecimalType):
        return {"type": "bytes", "logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}
    if kind not in PRIMITIVES:
        raise RunError(f"the avro translator needs a schema of type avro for {kind.simpleString()}")
    return PRIMITIVES[kind]
