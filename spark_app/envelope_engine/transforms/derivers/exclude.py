"""The `exclude` deriver."""

from pyspark.sql import DataFrame

from envelope_engine.sdk.columns import column, find_column, find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import ExcludeOptions


class ExcludeDeriver(Deriver[ExcludeOptions]):
    def derive(self, context: Context) -> DataFrame:
        rows, others = context.rows_of(self.options.compare), context.rows_of(self.options.others)
        keys = find_names(rows, self.options.fields)
        theirs = others.select(*(find_column(others, name).alias(f"\ue000{index}") for index, name in enumerate(keys)))
        matches = [column(name) == column(f"\ue000{index}") for index, name in enumerate(keys)]
        # The keys come first, as in Envelope's join with USING.
        order = [*keys, *(name for name in rows.columns if name not in keys)]
        return rows.join(theirs, matches, "left_anti").select(*map(column, order))
