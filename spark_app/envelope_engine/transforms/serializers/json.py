"""The `json` serializer."""

from pyspark.sql import Column, DataFrame

from envelope_engine.core.spellings import TIMESTAMP_FORMAT
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.serializers import Serializer
from envelope_engine.spec.options.serializers import JsonSerializerOptions


class JsonSerializer(Serializer[JsonSerializerOptions]):
    def serialize(self, context: Context, rows: DataFrame) -> Column:
        return F.to_json(
            F.struct("*"), {"timestampFormat": f"{TIMESTAMP_FORMAT}XXX", "timestampNTZFormat": TIMESTAMP_FORMAT}
        )
