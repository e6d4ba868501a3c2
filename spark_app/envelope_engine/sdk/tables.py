"""Outputs that are tables: a plan is made against one version, and made again if another writer comes between."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import TypeVar

from pyspark.sql import DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.destination import Destination
from envelope_engine.sdk.outputs import Output, Plan, Staged, replaced_by
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.receipts import Receipt
from envelope_engine.sdk.schema_cast import fit, known_columns
from envelope_engine.spec.options.outputs import TableOutputOptions
from envelope_engine.spec.options.planners import Mutation

OptionsT = TypeVar("OptionsT", bound=TableOutputOptions)
MAX_PLANS = 5
ADDS_ROWS = (Mutation.INSERT, Mutation.UPSERT, Mutation.OVERWRITE)


class Conflict(Exception):
    """The table is no longer the one that the changes were planned for. Nothing was published."""


class Table(Destination, Staged, ABC):
    """`publish` makes all the changes visible at once, or raises `Conflict`. So may `verify`."""

    # Whether `matching` works on the native runtime.
    is_read_natively = True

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
        return TablePlan(context, self.open, plan)


class NewTable(Destination):
    """A table that an earlier step of the run is about to create with these rows."""

    def __init__(self, context: Context, first: Change, is_read_natively: bool) -> None:
        self.schema, self.primary_key = first.rows.schema.toNullable(), first.key
        self._context, self._rows, self._is_read_natively = context, first.rows, is_read_natively

    def matching(self, keys: DataFrame) -> DataFrame:
        if not self._is_read_natively:
            self._context.session.needs_spark("reading through JDBC")
        return self._rows.limit(0)


class TablePlan(Staged):
    """A planner's changes to a table. They are planned again if the table changes before they are published."""

    def __init__(self, context: Context, open_table: Callable[[Context], Table], plan: Plan) -> None:
        self.context, self.open_table, self.plan = context, open_table, plan
        # Earlier plans' staging is dropped last, since an open transaction may have read it.
        self._tables = ExitStack()
        self._verified: Table | None = None
        try:
            self._stage()
        except BaseException:
            self.close()
            raise

    def _stage(self) -> None:
        self.table = table = self._tables.enter_context(closing(self.open_table(self.context)))
        # The planner's warnings count only if this is the plan that gets published.
        self._warnings: list[str] = []
        self.changes = self._plan_for(table, self._warnings.append)
        if self.changes:
            table.stage(self.changes)
        self.location, self.rows, self.joint = table.location, table.rows or 0, table.joint
        self.replaces = replaced_by(self.changes, table.replaces == "partitions")
        self.keeps_receipts = table.keeps_receipts

    def _plan_for(self, table: Destination, warn: Callable[[str], None]) -> list[Change]:
        return [self._fitted(change, table) for change in self.plan(replace(self.context, table=table, warn=warn))]

    def _fitted(self, change: Change, table: Destination) -> Change:
        kept = known_columns(change.rows, table)
        rows = fit(self.context, kept, table.schema)
        given = {*rows.columns, *table.automatic}
        for field in table.schema or () if change.mutation in ADDS_ROWS else ():
            if field.name not in given and not field.nullable:
                raise RunError(f"the table's column '{field.name}' needs a value, and the step has no such column")
            if field.name not in given and change.mutation is Mutation.OVERWRITE:
                raise RunError(
                    f"the step lacks the table's column '{field.name}', so the overwrite would turn it null; "
                    "select it, or a null under its name"
                )
        names = dict(zip(kept.columns, rows.columns, strict=True))
        return Change(change.mutation, rows, [names[name] for name in change.key])

    @property
    def creates_table(self) -> bool:
        return self.table.schema is None and bool(self.changes)

    def check_after(self, creator: "TablePlan") -> None:
        """It will be planned again once `creator` has made the table, and then it is too late to fail."""
        table = NewTable(self.context, creator.changes[0], self.table.is_read_natively)
        self.replaces = replaced_by(self._plan_for(table, lambda _: None), self.replaces == "partitions")
        self.rows = None

    def earlier(self) -> Receipt | None:
        return self.table.earlier()

    def receipts(self) -> list[Receipt]:
        return self.table.receipts()

    def has_stored_rows(self) -> bool:
        return self.table.schema is not None and self.table.has_stored_rows()

    def reserve(self) -> None:
        self.table.reserve()

    def verify(self) -> None:
        self._until_it_fits(self._verify)

    def _verify(self) -> None:
        if self._verified is not self.table:
            self.table.verify()
            self._verified = self.table

    def _publish(self) -> None:
        self._verify()
        self.table.publish()

    def publish(self) -> None:
        if not self.changes and self.table.schema is None:
            self._stage()  # An earlier step may have created it.
        self._until_it_fits(self._publish)
        self.is_repeat = self.table.is_repeat
        for warning in self._warnings:
            self.context.warn(warning)

    def _until_it_fits(self, work: Callable[[], None]) -> None:
        for plans in range(1, MAX_PLANS + 1):
            self.table.receipt = self.receipt
            with suppress(Conflict):
                if self.changes:
                    work()
                return
            if plans < MAX_PLANS:
                self._stage()
        raise RunError(f"other writers changed {self.location} {MAX_PLANS} times; nothing was published there")

    def close(self) -> None:
        self._tables.close()
