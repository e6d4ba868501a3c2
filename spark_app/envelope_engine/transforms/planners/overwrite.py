"""The `overwrite` planner."""

from pyspark.sql import DataFrame

from envelope_engine.sdk.columns import column, refusing
from envelope_engine.sdk.conditions import MET, columns_of, marked
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.spec.options.planners import Mutation, OverwritePlannerOptions
from envelope_engine.transforms.planners.arriving import fitted


class OverwritePlanner(Planner[OverwritePlannerOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        if where := self.options.where:
            # In the table's types, in which the condition will judge these rows once they are stored.
            rows = marked(context, fitted(context, rows), where)
            cause = f"a row lies outside the slice {where}"
            rows = rows.where(refusing(context.step, ~column(MET), cause, columns_of(rows, where))).drop(MET)
        return [Change(Mutation.OVERWRITE, rows, where=where)]
