"""The `append` planner."""

from collections.abc import Iterable

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StringType

from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.sdk.schema_cast import table_field
from envelope_engine.spec.options.planners import AppendPlannerOptions, Mutation

# As java.util.Date prints itself, which is what existing tables hold.
LAST_UPDATED_FORMAT = "%a %b %d %H:%M:%S UTC %Y"
# What precedes each group, with the version and the variant, and which of a digest's digits it takes.
UUID_PARTS = [("", 1, 8), ("-", 9, 4), ("-3", 14, 3), ("-8", 18, 3), ("-", 21, 12)]


class AppendPlanner(Planner[AppendPlannerOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        if self.options.uuid_key and self.options.key_fields:
            name, may_be_half_written = self.options.key_fields[0], context.table and not context.table.is_atomic
            rows = (
                _with_lasting_uuid(context, rows, name)
                if may_be_half_written
                else rows.withColumn(name, F.expr("uuid()"))
            )
        return [Change(Mutation.INSERT, stamped(context, rows, self.options.last_updated))]


def _with_lasting_uuid(context: Context, rows: DataFrame, name: str) -> DataFrame:
    """The same in each attempt at this publish, so that a retry adds no row twice."""
    others = [column(each) for each in rows.columns if each.lower() != name.lower()]
    content = F.md5(F.to_json(F.struct(*others), {"timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS"}))
    nth = F.row_number().over(Window.partitionBy(content).orderBy(F.lit(1)))
    return rows.withColumn(name, lasting_uuid(context, [content, nth.cast("string")]))


def lasting_uuid(context: Context, texts: Iterable[Column]) -> Column:
    """The same for the same texts in each attempt at this publish."""
    digits = F.md5(F.concat_ws(" ", F.lit(f"{context.writer} {context.attempt.batch}"), *texts))
    return F.concat(
        *(each for lead, start, length in UUID_PARTS for each in (F.lit(lead), F.substring(digits, start, length)))
    )


def stamped(context: Context, rows: DataFrame, name: str | None) -> DataFrame:
    if name is None:
        return rows
    schema = context.table.schema if context.table else None
    if schema and table_field(schema, name).dataType != StringType():
        return rows.withColumn(name, F.lit(context.attempt.started_at.replace(microsecond=0)))
    return rows.withColumn(name, F.lit(context.attempt.started_at.strftime(LAST_UPDATED_FORMAT)))
