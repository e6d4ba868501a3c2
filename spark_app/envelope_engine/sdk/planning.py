"""Having a planner plan against one version of a table. Nothing here writes, so dry runs share it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.conditions import columns_of, meeting
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.destination import Destination
from envelope_engine.sdk.editing import adds_rows
from envelope_engine.sdk.evolution import completed, evolved
from envelope_engine.sdk.outputs import Plan
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.schema_cast import fitted_values, known_columns, table_field
from envelope_engine.sdk.tables import Table
from envelope_engine.spec.options.outputs import OutputOptions, WarehouseOptions
from envelope_engine.spec.options.planners import Mutation

OpenMemory = Callable[[], Table | None]


class TableView(Destination):
    """A table as its planner sees it: with the columns that it is about to gain, which are null in stored rows."""

    def __init__(self, table: Table, evolves: bool, open_memory: OpenMemory = lambda: None) -> None:
        self.table, self.evolves, self._open_memory = table, evolves, open_memory
        self.schema, self.primary_key, self.automatic = table.schema, table.primary_key, table.automatic
        self.is_atomic, self.moves_keys = table.is_atomic, table.moves_keys
        self.drops_other_columns = table.drops_other_columns
        self.asked_for_memory = False

    def make_room_for(self, schemas: Sequence[StructType]) -> None:
        self.schema = self.table.schema
        for given in schemas if self.evolves else ():
            self.schema = self.schema and evolved(self.schema, given, self.table.can_widen)

    def matching(self, keys: DataFrame) -> DataFrame:
        return self._read(self.table.matching, keys)

    def around(self, keys: DataFrame) -> DataFrame:
        return self._read(self.table.around, keys)

    def _read(self, read: Callable[[DataFrame], DataFrame], keys: DataFrame) -> DataFrame:
        assert self.schema
        assert self.table.schema
        for name in keys.columns:
            table_field(self.table.schema, name)
        rows = read(keys)
        return rows if self.schema == self.table.schema else completed(rows, self.schema)

    def every_row(self, names: Sequence[str]) -> DataFrame:
        assert self.schema
        assert self.table.schema
        rows = self.table.every_row([name for name in names if name in self.table.schema.names])
        return completed(rows, StructType([self.schema[name] for name in names]))

    def memory(self) -> "TableView | None":
        self.asked_for_memory = True
        return self._memory

    @cached_property
    def _memory(self) -> "TableView | None":
        table = self._open_memory()
        return TableView(table, evolves=True) if table else None

    def fitted(self, context: Context, changes: Sequence[Change]) -> list[Change]:
        """Under the table's names and types, once that has evolved as far as it may."""
        written = (change for change in changes if change.mutation is not Mutation.DELETE)
        self.make_room_for([change.rows.drop(*change.moved_from.values()).schema for change in written])
        return [self._fitted(replace(context, table=self), change) for change in changes]

    def _fitted(self, context: Context, change: Change) -> Change:
        earlier = change.moved_from.values()
        kept = known_columns(change.rows.drop(*earlier) if earlier else change.rows, self)
        values = fitted_values(context, kept, self.schema)
        rows = change.rows.select(*(value.alias(name) for name, value in values.items()), *map(column, earlier))
        given = {*rows.columns, *self.automatic}
        for field in self.schema or () if adds_rows(change) else ():
            if field.name not in given and not field.nullable:
                raise RunError(f"the table's column '{field.name}' needs a value, and the step has no such column")
            if (
                field.name not in given
                and change.mutation is Mutation.OVERWRITE
                and self._loses(context, change, field.name)
            ):
                raise RunError(
                    f"the step lacks the table's column '{field.name}', so the overwrite would turn it null; "
                    "select it, or a null under its name"
                )
        names = dict(zip(kept.columns, rows.columns, strict=False))
        return replace(change, rows=rows, key=[names[name] for name in change.key])

    def _loses(self, context: Context, overwrite: Change, name: str) -> bool:
        """A slice from before the table gained a column may be replaced without it."""
        if not (self.evolves and overwrite.where):
            return True
        stored = self.every_row(list(dict.fromkeys([name, *columns_of(overwrite.rows, overwrite.where)])))
        return not meeting(context, stored, overwrite.where).where(column(name).isNotNull()).isEmpty()


def view_of(context: Context, options: OutputOptions, table: Table, open_memory: OpenMemory) -> TableView:
    view = TableView(table, isinstance(options, WarehouseOptions) and options.evolves, open_memory)
    view.may_evolve = isinstance(options, WarehouseOptions) and not view.evolves
    view.make_room_for([context.steps[context.step].schema] if context.step in context.steps else [])
    return view


class Planned:
    """A planner's changes to one version of a table, and to its memory."""

    def __init__(self, context: Context, view: TableView, plan: Plan) -> None:
        self.view = view
        # They count only if this is the plan that gets published.
        self.warnings: list[str] = []
        changes = plan(replace(context, table=view, warn=self.warnings.append))
        if context.foresees:  # So that what is judged is what is published.
            changes = [replace(change, rows=context.session.pinning.pin(change.rows)) for change in changes]
        self.changes = view.fitted(context, [change for change in changes if not change.is_for_memory])
        self.memory = view.memory() if view.asked_for_memory else None
        remembered = [change for change in changes if change.is_for_memory]
        self.remembered = self.memory.fitted(context, remembered) if self.memory else []
