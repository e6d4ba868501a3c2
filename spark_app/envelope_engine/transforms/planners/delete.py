"""The `delete` planner."""

from dataclasses import replace

from pyspark.sql import DataFrame

from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.spec.options.planners import DeletePlannerOptions, Mutation
from envelope_engine.transforms.planners.arriving import fitted, key_of, one_row_each


class DeletePlanner(Planner[DeletePlannerOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        if context.table and context.table.schema is None:
            context.warn(f"step '{context.step}': the table does not exist, so there is nothing to delete")
            return []
        keys = fitted(context, rows.select(*map(column, key_of(context, rows, self.options.key_fields))))
        change = Change(Mutation.DELETE, one_row_each(context, keys, keys.columns), keys.columns)
        # Erasing a key leaves none of its records behind.
        memory = context.table.memory() if context.table else None
        is_remembered = memory and memory.schema and set(keys.columns) <= set(memory.schema.names)
        return [change, replace(change, is_for_memory=True)] if is_remembered else [change]
