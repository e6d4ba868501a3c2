"""Outputs that are tables: a plan is made against one version, and made again if another writer comes between."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from envelope_engine.context import Context
from envelope_engine.destination import Destination
from envelope_engine.errors import RunError
from envelope_engine.fitting import fit, known_columns
from envelope_engine.outputs.base import Output, Plan, Staged
from envelope_engine.planners.base import Change
from envelope_engine.spec.options.outputs import TableOutputOptions
from envelope_engine.spec.options.planners import Mutation

OptionsT = TypeVar("OptionsT", bound=TableOutputOptions)
MAX_PLANS = 5
ADDS_ROWS = (Mutation.INSERT, Mutation.UPSERT, Mutation.OVERWRITE)


class Conflict(Exception):
    """The table is no longer the one that the changes were planned for. Nothing was published."""


class Table(Destination, Staged, ABC):
    """`publish` makes all the changes visible at once, or raises `Conflict`."""

    @abstractmethod
    def stage(self, changes: Sequence[Change]) -> None:
        """There is at least one, and their rows fit the schema."""


class TableOutput(Output[OptionsT], ABC):
    @abstractmethod
    def open(self, context: Context) -> Table:
        """The table as it is now."""

    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        return self.stage_plan(context, lambda _: changes)

    def stage_plan(self, context: Context, plan: Plan) -> Staged:
        return Planned(context, self.open, plan)


class Planned(Staged):
    def __init__(self, context: Context, open_table: Callable[[Context], Table], plan: Plan) -> None:
        self.context, self.open_table, self.plan = context, open_table, plan
        self._stage()

    def _stage(self) -> None:
        self.table = table = self.open_table(self.context)
        try:
            self.changes = [self._fitted(change) for change in self.plan(replace(self.context, table=table))]
            if self.changes:
                table.stage(self.changes)
        except BaseException:
            table.close()
            raise
        self.location, self.rows = table.location, table.rows or 0

    def _fitted(self, change: Change) -> Change:
        schema = self.table.schema
        kept = known_columns(change.rows, self.table)
        rows = fit(self.context, kept, schema)
        given = {*rows.columns, *self.table.automatic}
        for field in schema or () if change.mutation in ADDS_ROWS else ():
            if not field.nullable and field.name not in given:
                raise RunError(f"the table's column '{field.name}' needs a value, and the step has no such column")
        names = dict(zip(kept.columns, rows.columns, strict=True))
        return Change(change.mutation, rows, [names[name] for name in change.key])

    def publish(self) -> None:
        for plans in range(1, MAX_PLANS + 1):
            try:
                if self.changes:
                    self.table.publish()
                return
            except Conflict:
                if plans == MAX_PLANS:
                    raise RunError(
                        f"other writers changed {self.location} {MAX_PLANS} times; nothing was published"
                    ) from None
            self.table.close()
            self._stage()

    def close(self) -> None:
        self.table.close()
