"""The `overwrite` planner."""

from pyspark.sql import DataFrame

from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.spec.options.planners import Mutation, OverwritePlannerOptions


class OverwritePlanner(Planner[OverwritePlannerOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        return [Change(Mutation.OVERWRITE, rows)]
