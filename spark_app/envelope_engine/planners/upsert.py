"""The `upsert` planner."""

from pyspark.sql import DataFrame

from envelope_engine.context import Context
from envelope_engine.planners.append import stamped
from envelope_engine.planners.arriving import fitted, key_of, one_row_each
from envelope_engine.planners.base import Change, Planner
from envelope_engine.spec.options.planners import Mutation, UpsertPlannerOptions


class SystemTimeUpsertPlanner(Planner[UpsertPlannerOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        rows = fitted(context, rows)
        key = key_of(context, rows, self.options.key_fields)
        rows = stamped(context, one_row_each(context, rows, key), self.options.last_updated)
        return [Change(Mutation.UPSERT, rows, key)]
