"""How a step's columns differ from those of its table, before any run."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from envelope_engine.core.errors import NeedsSpark, RunError
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.evolution import alterations, evolved
from envelope_engine.sdk.planning import view_of
from envelope_engine.sdk.schema_cast import TO_EVOLVE, fitted_values
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.spec.options.outputs import WarehouseOptions
from envelope_engine.spec.options.planners import DeletePlannerOptions, FeedOptions
from envelope_engine.spec.options.registry import BUILT_IN
from envelope_engine.transforms.planners.feed import steering_columns


def compare_with_table(step: DataStep, context: Context, require_login: Callable[[Context], None]) -> None:
    """Raises what a run would. What `evolve` will do is a warning."""
    planner, output, rows = step.planner, step.output, context.steps[context.step]
    writes_the_rows = planner and planner.type in BUILT_IN["planner"] and not isinstance(planner, DeletePlannerOptions)
    if not (writes_the_rows and isinstance(output, WarehouseOptions) and output.abilities):
        return
    try:
        require_login(context)
        table = output.create().open(context)
    except NeedsSpark:
        raise
    except RunError as error:  # Whoever checks a pipeline may have no rights to its outputs.
        context.warn(f"steps.{context.step}.output was not compared with the step: {error.cause}")
        return
    with closing(table):
        if table.schema is None:
            return
        view = view_of(context, output, table, lambda: None)
        if isinstance(planner, FeedOptions) and not output.evolves:
            steering = steering_columns(planner, rows)
            rows = rows.drop(*(name for name in steering if name.lower() not in map(str.lower, table.schema.names)))
        needed = list(alterations(table.schema, evolved(table.schema, rows.schema, table.can_widen)))
        if not output.evolves and (new := [str(each) for each in needed if not each.old]):
            raise RunError(f"the step has columns that {table.location} lacks; {TO_EVOLVE} to {', '.join(new)}")
        fitted_values(replace(context, table=view), rows, view.schema)
        if needed and output.evolves:
            context.warn(f"steps.{context.step}.output: a run will {', '.join(map(str, needed))} in {table.location}")
