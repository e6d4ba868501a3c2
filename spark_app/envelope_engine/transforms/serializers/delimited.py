"""The `delimited` serializer."""

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, raise_in_step
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.serializers import Serializer
from envelope_engine.spec.options.serializers import DelimitedSerializerOptions


class DelimitedSerializer(Serializer[DelimitedSerializerOptions]):
    def serialize(self, context: Context, rows: DataFrame) -> Column:
        delimiter, texts = self.options.delimiter, []
        for name in rows.columns:
            text = F.coalesce(column(name).cast("string"), F.lit(self.options.null_text))
            cause = f"a value of '{name}' holds the delimiter {delimiter!r}; choose another, or the json serializer"
            is_ambiguous = text.contains(delimiter) & F.lit(name != rows.columns[-1])
            texts.append(F.when(is_ambiguous, raise_in_step(context.step, F.lit(cause))).otherwise(text))
        return F.concat_ws(delimiter, *texts)
