"""The `join` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.sdk.columns import column, find_column, find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import JoinOptions


class JoinDeriver(Deriver[JoinOptions]):
    def derive(self, context: Context) -> DataFrame:
        left, right = context.dependencies.values()
        return self._prefixed(left, "l_").join(self._prefixed(right, "r_"), self.options.fields, self.options.how)

    def _prefixed(self, rows: DataFrame, prefix: str) -> DataFrame:
        keys = find_names(rows, self.options.fields)
        others = (column(name).alias(prefix + name) for name in rows.columns if name not in keys)
        return rows.select(*(find_column(rows, name).alias(name) for name in self.options.fields), *others)
