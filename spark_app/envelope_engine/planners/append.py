"""The `append` planner."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from envelope_engine.context import Context
from envelope_engine.fitting import table_field
from envelope_engine.planners.base import Change, Planner
from envelope_engine.spec.options.planners import AppendPlannerOptions, Mutation

# As java.util.Date prints itself, which is what existing tables hold.
LAST_UPDATED_FORMAT = "%a %b %d %H:%M:%S UTC %Y"


class AppendPlanner(Planner[AppendPlannerOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        if self.options.uuid_key and self.options.key_fields:
            rows = rows.withColumn(self.options.key_fields[0], F.expr("uuid()"))
        return [Change(Mutation.INSERT, stamped(context, rows, self.options.last_updated))]


def stamped(context: Context, rows: DataFrame, name: str | None) -> DataFrame:
    if name is None:
        return rows
    schema = context.table.schema if context.table else None
    if schema and table_field(schema, name).dataType != StringType():
        return rows.withColumn(name, F.lit(context.started_at.replace(microsecond=0)))
    return rows.withColumn(name, F.lit(context.started_at.strftime(LAST_UPDATED_FORMAT)))
