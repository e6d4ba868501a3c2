"""The `overwrite` planner."""

from pyspark.sql import DataFrame

from envelope_engine.context import Context
from envelope_engine.planners.base import Change, Planner
from envelope_engine.spec.options.planners import Mutation, OverwritePlannerOptions


class OverwritePlanner(Planner[OverwritePlannerOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        return [Change(Mutation.OVERWRITE, rows)]
