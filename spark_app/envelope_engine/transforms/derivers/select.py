"""The `select` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.sdk.columns import find_column, find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import SelectOptions


class SelectDeriver(Deriver[SelectOptions]):
    def derive(self, context: Context) -> DataFrame:
        rows = context.rows_of(self.options.step)
        if self.options.include:
            return rows.select(*(find_column(rows, name).alias(name) for name in self.options.include))
        return rows.drop(*find_names(rows, self.options.exclude or []))
