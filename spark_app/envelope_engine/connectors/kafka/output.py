"""The `kafka` output."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import BinaryType

from envelope_engine.connectors.kafka import client
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import find_column, find_field
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.outputs import Output, Staged
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.serializers import Serializer
from envelope_engine.spec.options.stores.kafka import KafkaOutputOptions


@dataclass
class StagedMessages(Staged):
    options: KafkaOutputOptions
    serializer: Serializer[Any]
    messages: DataFrame
    location: str
    rows: int | None

    def publish(self) -> None:
        if self.rows:
            settings = {"max.block.ms": "30000"} | client.client_settings(self.options)
            messages = self.messages
            if header := self.serializer.header():
                messages = messages.withColumn("value", F.concat(F.lit(header), F.col("value").cast("binary")))
            messages.write.format("kafka").options(**client.spark_options(settings), topic=self.options.topic).save()

    def close(self) -> None:
        pass


class KafkaOutput(Output[KafkaOutputOptions]):
    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        options, rows = self.options, reduce(DataFrame.unionByName, (change.rows for change in changes))
        if context.attempt.may_repeat:
            # A broker that cannot be reached should fail the run before any other output is published.
            with closing(client.Admin(context, options)) as admin:
                admin.topics()
        serializer: Serializer[Any] = options.serializer.create()
        serializer.prepare(context, options.topic)
        parts = [serializer.serialize(context, rows).alias("value")]
        if name := options.key_field:
            is_binary = find_field(rows, name).dataType == BinaryType()
            parts.append(find_column(rows, name).cast("binary" if is_binary else "string").alias("key"))
        messages, found = context.session.pinning.pin_and_measure(
            rows.select(*parts), [F.count(F.lit(1)).alias("rows")]
        )
        return StagedMessages(options, serializer, messages, f"the topic {options.topic}", found.get("rows", 0))
