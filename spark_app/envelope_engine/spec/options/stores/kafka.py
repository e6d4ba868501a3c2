"""Options of the `kafka` input and output."""

from typing import Self

from pydantic import model_validator

from envelope_engine.spec.options.base import Count, Model, Name, Names, TextMap, key
from envelope_engine.spec.options.datasets import DatasetName
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.options.outputs import OutputOptions, TableOutputOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.registry import built_in
from envelope_engine.spec.options.serializers import SerializerOptions
from envelope_engine.spec.options.translators import TranslatorOptions

# The engine, or Spark, sets these itself.
OWN_PARAMETERS = (
    *("bootstrap.servers", "group.id", "enable.auto.commit", "interceptor.classes"),
    *("key.deserializer", "value.deserializer", "key.serializer", "value.serializer"),
)


class Brokers(Model):
    brokers: Name = key(None, "The brokers, as `host:port,host:port`.")
    parameters: TextMap = key("parameter", "`parameter.NAME` sets the Kafka client's NAME, as for SASL and TLS.", {})

    def connectors(self) -> set[str]:
        return {"kafka"}

    def topic_named(self, topic: str) -> DatasetName:
        return DatasetName(f"kafka://{self.brokers.split(',')[0].strip().rpartition('//')[2]}", topic)

    @model_validator(mode="after")
    def _parameters_are_the_users(self) -> Self:
        if taken := self.parameters.keys() & set(OWN_PARAMETERS):
            raise ValueError(f"'parameter.{min(taken)}' cannot be set: the engine does that")
        if self.parameters.get("auto.offset.reset", "earliest") not in ("earliest", "latest"):
            raise ValueError("'parameter.auto.offset.reset' is earliest or latest")
        return self


@built_in("kafka", "connectors.kafka.input:KafkaInput")
class KafkaInputOptions(Brokers, InputOptions):
    """Reads topics as a stream."""

    topics: Names = key(None, "The topics.")
    translator: TranslatorOptions | None = key(None, "Turns each message into fields. Unset, `raw`.", None)
    group: Name | None = key("group.id", "The consumer group whose offsets a new checkpoint starts from.", None)
    manages_offsets: bool = key("offsets.manage", "Start from the group's offsets, and keep them up to date.", True)
    offsets_output: OutputOptions | None = key("offsets.output", "A table for those offsets, in place of Kafka.", None)
    max_records: Count = key("batch.max.records", "The most messages in one micro-batch.", 500_000)
    allows_all_errored: bool = key("allow-all-errored", "Go on past a batch in which no message can be read.", False)
    skips_tombstones: bool = key("skip-tombstones", "Leave out null messages, such as follow a delete.", False)
    is_windowed: bool = key("window.enabled", "Give each micro-batch all that arrived within the window.", False)
    window_length: Count | None = key("window.milliseconds", "The window's length.", None)
    slide: Count | None = key("window.slide.milliseconds", "How often it moves. It replaces the batch's length.", None)

    @property
    def is_stream(self) -> bool:
        return True

    @property
    def has_errored(self) -> bool:
        return self.translator is not None

    @property
    def stops_if_all_errored(self) -> bool:
        return not self.allows_all_errored

    @property
    def window_millis(self) -> int | None:
        return self.window_length if self.is_windowed else None

    @property
    def slide_millis(self) -> int | None:
        return self.slide if self.is_windowed else None

    def datasets(self) -> list[DatasetName]:
        return list(map(self.topic_named, self.topics))

    def connectors(self) -> set[str]:
        return super().connectors() | (self.offsets_output.connectors() if self.offsets_output else set())

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.is_windowed is True:
            self.require("with 'window.enabled'", "window_length")
        elif not self.written("is_windowed"):
            self.forbid("without 'window.enabled'", "window_length", "slide")
        if output := self.offsets_output:
            self.require("with 'offsets.output'", "group")
            if not (
                output.is_opaque or (isinstance(output, TableOutputOptions) and Mutation.UPSERT in output.mutations)
            ):
                raise ValueError("'offsets.output' must be a table that takes upserts")
        return self


@built_in("kafka", "connectors.kafka.output:KafkaOutput")
class KafkaOutputOptions(Brokers, OutputOptions):
    """Sends each row as a message, at least once."""

    accepts = frozenset({Mutation.INSERT})

    topic: Name = key(None, "The topic.")
    serializer: SerializerOptions = key(None, "How a row becomes a message.")
    key_field: Name | None = key("key.field", "The column that is also the message's key.", None)

    def datasets(self) -> list[DatasetName]:
        return [self.topic_named(self.topic)]
