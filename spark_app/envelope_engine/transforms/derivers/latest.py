"""The `latest` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column, find_column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import LatestOptions


class LatestDeriver(Deriver[LatestOptions]):
    def derive(self, context: Context) -> DataFrame:
        rows = context.rows_of(self.options.step)
        newest_first = Window.partitionBy(*(find_column(rows, name) for name in self.options.key_fields)).orderBy(
            find_column(rows, self.options.timestamp_field).desc_nulls_last()
        )
        rank = "\ue000rank"
        return rows.withColumn(rank, F.row_number().over(newest_first)).where(column(rank) == 1).drop(rank)
