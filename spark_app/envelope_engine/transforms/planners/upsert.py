"""The `upsert` planner."""

from pyspark.sql import DataFrame

from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.spec.options.planners import Mutation, UpsertPlannerOptions
from envelope_engine.transforms.planners.append import stamped
from envelope_engine.transforms.planners.arriving import fitted, key_of, one_row_each


class SystemTimeUpsertPlanner(Planner[UpsertPlannerOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        rows = fitted(context, rows)
        key = key_of(context, rows, self.options.key_fields)
        rows = stamped(context, one_row_each(context, rows, key), self.options.last_updated)
        return [Change(Mutation.UPSERT, rows, key)]
