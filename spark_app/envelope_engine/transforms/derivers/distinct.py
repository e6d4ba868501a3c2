"""The `distinct` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import DistinctOptions


class DistinctDeriver(Deriver[DistinctOptions]):
    def derive(self, context: Context) -> DataFrame:
        return context.rows_of(self.options.step).distinct()
