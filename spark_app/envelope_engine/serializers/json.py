"""The `json` serializer."""

from pyspark.sql import Column, DataFrame

from envelope_engine.context import Context
from envelope_engine.expressions import F
from envelope_engine.outputs.filesystem import TIMESTAMP_FORMAT
from envelope_engine.serializers.base import Serializer
from envelope_engine.spec.options.kafka import JsonSerializerOptions


class JsonSerializer(Serializer[JsonSerializerOptions]):
    def serialize(self, context: Context, rows: DataFrame) -> Column:
        return F.to_json(
            F.struct("*"), {"timestampFormat": f"{TIMESTAMP_FORMAT}XXX", "timestampNTZFormat": TIMESTAMP_FORMAT}
        )
