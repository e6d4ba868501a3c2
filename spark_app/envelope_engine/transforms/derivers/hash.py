"""The `hash` deriver."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_names, refuse_clashes
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import HashOptions


class HashDeriver(Deriver[HashOptions]):
    def derive(self, context: Context) -> DataFrame:
        options, rows = self.options, context.rows_of(self.options.step)
        refuse_clashes([*rows.columns, options.field], "set hash-field to another name")
        chosen = set(find_names(rows, options.include or rows.columns)) - set(find_names(rows, options.exclude or []))
        texts = [
            F.coalesce(_as_java_text(field), F.lit(options.null_string))
            for field in rows.schema
            if field.name in chosen
        ]
        return rows.withColumn(options.field, F.md5(F.concat_ws(options.delimiter, *texts, F.lit(""))))


def _as_java_text(field: T.StructField) -> Column:
    """As Java's `toString`, so that hashes stored by Envelope still match."""
    value = column(field.name)
    text = value.cast("string")
    if isinstance(field.dataType, T.TimestampType | T.TimestampNTZType):
        return F.when(text.contains("."), text).otherwise(F.concat(text, F.lit(".0")))
    if isinstance(field.dataType, T.DecimalType) and field.dataType.scale > 6:
        return F.when(value.isNotNull(), F.format_string("%s", value))
    return F.hex(value) if isinstance(field.dataType, T.BinaryType) else text
