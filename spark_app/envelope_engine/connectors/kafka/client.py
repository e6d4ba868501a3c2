"""Kafka's own admin client, in Spark's JVM."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.stores.kafka import Brokers

# By topic and partition.
Offsets = dict[tuple[str, int], int]
# Spark asks three times, so a broker that is gone is named within a minute.
PATIENCE = {"default.api.timeout.ms": "15000", "request.timeout.ms": "15000"}


def client_settings(options: Brokers) -> dict[str, str]:
    given = {name: value for name, value in options.parameters.items() if name != "auto.offset.reset"}
    patience = {} if given.keys() & PATIENCE.keys() else PATIENCE
    return {"bootstrap.servers": options.brokers} | patience | given


def spark_options(settings: Mapping[str, str]) -> dict[str, str]:
    return {f"kafka.{name}": value for name, value in settings.items()}


class Admin:
    def __init__(self, context: Context, options: Brokers) -> None:
        context.session.load_connector("kafka")
        self.session, self.brokers = context.session, options.brokers
        settings = self.session.jvm.java_class("java.util.Properties")()
        settings.putAll(client_settings(options))
        self._client = self._ask(lambda: self._class("clients.admin.AdminClient").create(settings))

    def _class(self, name: str) -> Any:
        return self.session.jvm.java_class(f"org.apache.kafka.{name}")

    def _ask(self, question: Callable[[], Any]) -> Any:
        try:
            return question()
        except Exception as error:
            if (cause := self.session.explain(error)) is None:
                raise
            cause = re.sub(r"[a-z.]+\.\w+Exception: ", "", cause)
            if "Timed out" in cause or "Cancelled" in cause:
                cause = "no broker answers; check 'brokers', and the security protocol under 'parameter'"
            raise RunError(f"Kafka at {self.brokers}: {cause}") from None

    def topics(self) -> set[str]:
        return set(self._ask(lambda: self._client.listTopics().names().get()))

    def partitions(self, topics: Iterable[str]) -> list[tuple[str, int]]:
        found = self._ask(lambda: self._client.describeTopics(list(topics)).allTopicNames().get())
        return [(topic, each.partition()) for topic in found for each in found[topic].partitions()]

    def ends(self, partitions: Iterable[tuple[str, int]], which: str) -> Offsets:
        """`which` is earliest or latest."""
        end = getattr(self._class("clients.admin.OffsetSpec"), which)()
        return _offsets(
            self._ask(lambda: self._client.listOffsets(self._by_partition(dict.fromkeys(partitions, end))).all().get())
        )

    def committed(self, group: str) -> Offsets:
        return _offsets(
            self._ask(lambda: self._client.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get())
        )

    def commit(self, group: str, offsets: Offsets) -> None:
        marks = {place: self._class("clients.consumer.OffsetAndMetadata")(offset) for place, offset in offsets.items()}
        self._ask(lambda: self._client.alterConsumerGroupOffsets(group, self._by_partition(marks)).all().get())

    def _by_partition(self, values: Mapping[tuple[str, int], Any]) -> Any:
        found, partition = self.session.jvm.java_class("java.util.HashMap")(), self._class("common.TopicPartition")
        for place, value in values.items():
            found.put(partition(*place), value)
        return found

    def close(self) -> None:
        self._client.close(self.session.jvm.java_class("java.time.Duration").ofSeconds(1))


def _offsets(found: Any) -> Offsets:
    return {(place.topic(), place.partition()): mark.offset() for place in found if (mark := found[place]) is not None}
