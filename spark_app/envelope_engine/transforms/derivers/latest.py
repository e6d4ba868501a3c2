"""The `latest` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.core.quoting import quoted
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import LatestOptions


class LatestDeriver(Deriver[LatestOptions]):
    def derive(self, context: Context) -> DataFrame:
        rows = context.rows_of(self.options.step)
        *key, time = map(quoted, find_names(rows, [*self.options.key_fields, self.options.timestamp_field]))
        # As SQL, so that a tie between different rows is left to Spark.
        place = F.expr(f"row_number() OVER (PARTITION BY {', '.join(key)} ORDER BY {time} DESC NULLS LAST)")
        rank = "\ue000rank"
        return rows.withColumn(rank, place).where(column(rank) == 1).drop(rank)
