"""The `overwrite` planner."""

from pyspark.sql import DataFrame
from pyspark.sql.types import DoubleType, FloatType

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.columns import column, refusing
from envelope_engine.sdk.conditions import MET, columns_of, marked, types_in
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.spec.options.planners import Mutation, OverwritePlannerOptions
from envelope_engine.transforms.planners.arriving import fitted


class OverwritePlanner(Planner[OverwritePlannerOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        if where := self.options.where:
            # In the table's types, in which the condition will judge these rows once they are stored.
            rows = marked(context, fitted(context, rows), where)
            for name, kind in types_in(rows, where).items():
                # Stores differ on NaN and -0.0, and may pass over the files that hold them.
                if isinstance(kind, FloatType | DoubleType):
                    raise RunError(f"planner.where: '{name}' is a {kind.simpleString()}; slice by an exact type")
            cause = f"a row lies outside the slice {where}"
            rows = rows.where(refusing(context.step, ~column(MET), cause, columns_of(rows, where))).drop(MET)
        return [Change(Mutation.OVERWRITE, rows, where=where)]
