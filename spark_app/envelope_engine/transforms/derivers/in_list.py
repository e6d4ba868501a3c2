"""The `in-list` deriver."""

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_field
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import InListOptions


class InListDeriver(Deriver[InListOptions]):
    def derive(self, context: Context) -> DataFrame:
        options, rows = self.options, context.rows_of(self.options.step)
        field = _only_or_named(rows, options.field, "field")
        if options.literal is not None:
            # Whole numbers compare as the widest, so that a value past the field's range is simply not found.
            kind = T.LongType() if isinstance(field.dataType, T.IntegralType) else field.dataType
            as_written = "decimal(38,18)" if isinstance(kind, T.DecimalType) else kind
            return rows.where(column(field.name).isin([F.lit(value).cast(as_written) for value in options.literal]))
        reference = context.rows_of(options.reference_step)
        value = "\ue000value"
        values = reference.select(
            column(_only_or_named(reference, options.reference_field, "values.reference.field").name).alias(value)
        )
        return rows.join(values, column(field.name) == column(value), "left_semi")


def _only_or_named(rows: DataFrame, name: str | None, key: str) -> T.StructField:
    if name is None and len(rows.columns) != 1:
        raise RunError(f"set '{key}' to one of {', '.join(rows.columns)}")
    return find_field(rows, name or rows.columns[0])
