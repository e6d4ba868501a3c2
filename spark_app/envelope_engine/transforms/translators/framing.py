"""Confluent's framing of a message: a zero byte, the id of the writer's schema in four bytes, and the payload."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from functools import reduce
from operator import or_
from typing import Any, ClassVar

from pyspark.sql import Column, DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.translators import OptionsT, Translator
from envelope_engine.spec.options.schema_registries import RegistryOptions
from envelope_engine.spec.options.translators import TranslatorOptions
from envelope_engine.transforms.registries.client import Misfit, Registered, Registry, header_of

HEADER_SIZE, MOST_IDS = 5, 1000
NEEDS_REGISTRY = "the message starts with a schema registry's header; set the translator's 'registry.url'"
NO_HEADER = "the message has no schema registry's header; to read such messages, remove the translator's 'registry'"
# By the bytes between the header and the payload, what parses that payload.
Parsers = Mapping[bytes, Callable[[Column], Column]]


class RegistryTranslator(Translator[OptionsT]):
    """One that can read what was written through a schema registry."""

    # The registry's name for the format.
    schema_type: ClassVar[str]

    @abstractmethod
    def resolve(self, context: Context, writer: Registered) -> Parsers:
        """Each gives the type that `parse` does, which has been called. Raises Misfit."""

    def unframed_error(self, context: Context, message: Column, error: Column) -> Column:
        """With no registry. Neither JSON nor Protobuf can start with a zero byte."""
        text = message.cast("string")
        return F.when((F.ascii(text) == 0) & (F.length(text) >= HEADER_SIZE), NEEDS_REGISTRY).otherwise(error)


def registry_of(options: TranslatorOptions | None) -> RegistryOptions | None:
    registry = getattr(options, "registry", None)
    return registry if isinstance(registry, RegistryOptions) else None


def seems_framed(message: Column) -> Column:
    """Registries count their ids from 1, so this takes only those below 2**24."""
    return F.startswith(message, F.lit(b"\0\0")) & _has_header(message) & ~F.startswith(message, F.lit(header_of(0)))


def payload_of(message: Column, after: int = HEADER_SIZE) -> Column:
    return F.substring(message, after + 1, 2**31 - 1)


def _has_header(message: Column) -> Column:
    return F.startswith(message, F.lit(b"\0")) & (F.length(message) >= HEADER_SIZE)


def schema_ids_in(rows: DataFrame, message: Column) -> set[int]:
    headers = rows.where(_has_header(message)).select(F.substring(message, 1, HEADER_SIZE)).distinct()
    if len(found := headers.coalesce(1).take(MOST_IDS + 1)) > MOST_IDS:
        raise RunError(f"the messages name over {MOST_IDS:,} schemas, so they were not written through a registry")
    return {int.from_bytes(header[1:], "big", signed=True) for [header] in found}


def _as_text(translator: Translator[Any], message: Column, error: Column) -> Column:
    if translator.options.takes_bytes:
        return error
    return F.when(~F.is_valid_utf8(message.cast("string")), "the message is not UTF-8 text").otherwise(error)


class Unframed:
    def __init__(self, context: Context, translator: Translator[Any]) -> None:
        self.context, self.translator = context, translator

    def parse(self, message: Column) -> Column:
        return self.translator.parse(
            self.context, message if self.translator.options.takes_bytes else message.cast("string")
        )

    def error(self, message: Column, own: Column) -> Column:
        error = _as_text(self.translator, message, own)
        if isinstance(self.translator, RegistryTranslator):
            return self.translator.unframed_error(self.context, message, error)
        return error


class Framed:
    """One expression with a branch for each writer's schema, so that no row leaves the JVM."""

    def __init__(
        self,
        context: Context,
        translator: RegistryTranslator[Any],
        registry: Registry,
        ids: Collection[int],
        other_id: Column,
    ) -> None:
        self.translator, self.other_id = translator, other_id
        self.nothing = Unframed(context, translator).parse(F.lit(None).cast("binary"))
        # By the bytes that a message starts with.
        self.parsers: dict[bytes, Callable[[Column], Column]] = {}
        self.causes: dict[bytes, str] = {}
        for schema_id in sorted(ids):
            header, writer = header_of(schema_id), registry.by_id(schema_id)
            about = f"the writer's schema, with the id {schema_id},"
            if writer is None:
                self.causes[header] = f"{about} is not in the registry at {context.redact(registry.options.url)}"
                continue
            try:
                if writer.type != translator.schema_type:
                    raise Misfit(f"its type is {writer.type}")
                self.parsers |= {header + rest: parse for rest, parse in translator.resolve(context, writer).items()}
                self.causes[header] = f"{about} has several kinds of message, and this is not of the reader's"
            except Misfit as misfit:
                self.causes[header] = f"{about} does not fit the reader's: {misfit}"

    def parse(self, message: Column) -> Column:
        branches = {start: parse(payload_of(message, len(start))) for start, parse in self.parsers.items()}
        return _by_start(message, branches).otherwise(self.nothing)

    def error(self, message: Column, own: Column) -> Column:
        is_parsed = reduce(or_, (F.startswith(message, F.lit(start)) for start in self.parsers), F.lit(False))
        unparsed = _by_start(message, {start: F.lit(cause) for start, cause in self.causes.items()})
        unparsed = unparsed.when(_has_header(message), self.other_id).otherwise(NO_HEADER)
        return F.when(is_parsed, _as_text(self.translator, payload_of(message), own)).otherwise(unparsed)


def _by_start(message: Column, branches: Mapping[bytes, Column]) -> Column:
    found = F.when(F.lit(False), None)
    for start, value in branches.items():
        found = found.when(F.startswith(message, F.lit(start)), value)
    return found
