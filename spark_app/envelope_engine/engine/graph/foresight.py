"""Making a step's `<step>_result` and `<step>_changes`."""

from collections.abc import Callable, Collection
from contextlib import ExitStack, closing

from pyspark.sql import DataFrame

from envelope_engine.engine.graph.partitioning import spread
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.foresight import Foresight
from envelope_engine.sdk.outputs import Plan
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.planning import Planned, view_of
from envelope_engine.sdk.tables import Table
from envelope_engine.spec.model.steps import RESULT, DataStep


def plan_of(step: DataStep, rows: DataFrame) -> Plan:
    assert step.planner
    planner = step.planner.create()

    def plan(context: Context) -> list[Change]:
        return [spread(step, change) for change in planner.plan(context, rows)]

    return plan


def foreseen(context: Context, planned: Planned, suffixes: Collection[str]) -> dict[str, DataFrame]:
    sight, pin = Foresight(context, planned), context.session.pinning.pin
    return {suffix: sight.result() if suffix == RESULT else pin(sight.changed_rows()) for suffix in suffixes}


def foreseen_without_staging(
    step: DataStep,
    context: Context,
    suffixes: Collection[str],
    plan: Plan,
    open_table: Callable[[Context], Table] | None = None,
) -> dict[str, DataFrame]:
    assert step.output
    with ExitStack() as held:
        table = held.enter_context(closing((open_table or step.output.create().open)(context)))

        def open_memory() -> Table | None:
            memory = table.open_memory()
            return memory and held.enter_context(closing(memory))

        return foreseen(context, Planned(context, view_of(context, step.output, table, open_memory), plan), suffixes)
