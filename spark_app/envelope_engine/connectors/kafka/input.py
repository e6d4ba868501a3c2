"""The `kafka` input."""

from collections.abc import Collection
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from envelope_engine.connectors.kafka import client
from envelope_engine.connectors.kafka.client import Offsets
from envelope_engine.connectors.kafka.positions import as_json, follow_topics, from_json
from envelope_engine.core.errors import RunError
from envelope_engine.core.suggestions import suggest
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.sdk.inputs import SourceProgress, StreamInput
from envelope_engine.sdk.planners import Change
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.stores.kafka import KafkaInputOptions
from envelope_engine.transforms.registries.client import registry_at
from envelope_engine.transforms.translators.applying import apply_to_messages
from envelope_engine.transforms.translators.framing import registry_of

# Envelope's table of offsets.
OFFSETS = pa.schema({"group_id": pa.string(), "topic": pa.string(), "partition": pa.int32(), "offset": pa.int64()})
PREVIEWED_MESSAGES = 10_000
CONSUMER_DEFAULTS = {
    # Messages of aborted transactions were never meant to be seen.
    "isolation.level": "read_committed",
    # A task reads a known range, so larger and fewer fetches cost no latency. With -1 the system sizes the buffer.
    "max.poll.records": "20000",
    "max.partition.fetch.bytes": str(4 << 20),
    "receive.buffer.bytes": "-1",
}


class KafkaInput(StreamInput[KafkaInputOptions]):
    def __init__(self, options: KafkaInputOptions) -> None:
        super().__init__(options)
        self._schema_ids: set[int] = set()

    def open(self, context: Context, is_new: bool) -> DataFrame:
        options = self.options
        self.admin = client.Admin(context, options)
        self.group = options.group if options.manages_offsets else None
        self._acknowledged: Offsets = {}
        self.translates_lazily = options.translator is not None
        self._check_topics()
        if registry := registry_of(options.translator):
            registry_at(context, registry).check_access()
        settings = CONSUMER_DEFAULTS | client.client_settings(options)
        reader = context.spark.readStream.format("kafka").options(
            **client.spark_options(settings | ({"group.id": options.group} if options.group else {})),
            subscribe=",".join(options.topics),
            maxOffsetsPerTrigger=options.max_records,
            failOnDataLoss=True,
        )
        if is_new:
            reader = reader.option("startingOffsets", as_json(self._start(context, options.topics)))
        return self._messages(reader.load())

    def resume(self, context: Context, progress: SourceProgress) -> None:
        follow_topics(progress, self.options.topics, partial(self._start, context))

    def read(self, context: Context) -> DataFrame | Translated:
        """The oldest messages, for a preview. It joins no group."""
        self.admin = client.Admin(context, self.options)
        with closing(self.admin):
            self._check_topics()
        settings = client.spark_options(CONSUMER_DEFAULTS | client.client_settings(self.options))
        rows = context.spark.read.format("kafka").options(**settings, subscribe=",".join(self.options.topics)).load()
        return self.read_batch(context, self._messages(rows).limit(PREVIEWED_MESSAGES))

    def _check_topics(self) -> None:
        options, known = self.options, self.admin.topics()
        for topic in options.topics:
            if topic not in known:
                raise RunError(
                    f"Kafka at {options.brokers} has no topic '{topic}' that this user may see{suggest(topic, known)}"
                )

    def _start(self, context: Context, topics: Collection[str]) -> Offsets:
        """Spark knows nothing of a group's offsets, so a pipeline that moves here would skip or repeat messages."""
        partitions = self.admin.partitions(topics)
        ends = {which: self.admin.ends(partitions, which) for which in ("earliest", "latest")}
        stored = {place: offset for place, offset in self._stored(context).items() if place in partitions}
        for (topic, partition), offset in stored.items():
            first, last = ends["earliest"][topic, partition], ends["latest"][topic, partition]
            if not first <= offset <= last:
                raise RunError(
                    f"the group '{self.group}' stands at offset {offset} of {topic}, partition {partition}, which now "
                    f"holds {first} to {last}, so messages were lost; to accept that, reset the group's offsets"
                )
        return ends[self.options.parameters.get("auto.offset.reset", "earliest")] | stored

    def _stored(self, context: Context) -> Offsets:
        if not self.group:
            return {}
        if self.options.offsets_output is None:
            return self.admin.committed(self.group)
        with closing(self.options.offsets_output.create().open(context)) as table:
            if table.schema is None:
                return {}
            found = table.matching(context.spark.range(1).select(F.lit(self.group).alias("group_id")))
            return {(row["topic"], row["partition"]): row["offset"] for row in found.collect()}

    def read_batch(self, context: Context, messages: DataFrame) -> DataFrame | Translated:
        if self.options.translator is None:
            return messages
        return apply_to_messages(context, self.options.translator, messages, self._schema_ids)

    def acknowledge(self, context: Context, end: Any, latest: Any) -> int | None:
        offsets = from_json(end)
        if self.group and offsets != self._acknowledged:
            self._store(context, self.group, offsets)
            self._acknowledged = offsets
        return (
            sum(max(0, last - offsets.get(place, 0)) for place, last in from_json(latest).items()) if latest else None
        )

    def _store(self, context: Context, group: str, offsets: Offsets) -> None:
        if self.options.offsets_output is None:
            try:
                self.admin.commit(group, offsets)
            except RunError as error:
                context.warn(
                    f"the offsets of the group '{group}' fall behind the checkpoint; is another consumer in it? {error}"
                )
            return
        records = [dict(zip(OFFSETS.names, (group, *place, offset), strict=True)) for place, offset in offsets.items()]
        change = Change(
            Mutation.UPSERT, context.spark.createDataFrame(pa.Table.from_pylist(records, OFFSETS)), OFFSETS.names[:3]
        )
        with closing(self.options.offsets_output.create().stage(context, [change])) as staged:
            staged.publish()

    def close(self) -> None:
        self.admin.close()

    def _messages(self, rows: DataFrame) -> DataFrame:
        rows = rows.where(F.col("value").isNotNull()) if self.options.skips_tombstones else rows
        return rows.select(
            "key", "value", F.unix_millis("timestamp").alias("timestamp"), "topic", "partition", "offset"
        )
