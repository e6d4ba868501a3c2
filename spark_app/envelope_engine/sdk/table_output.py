"""Outputs that are tables: a plan is made against one version, and made again if another writer comes between."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from typing import Any, TypeVar

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from envelope_engine.core.errors import RunError
from envelope_engine.core.report import RowChanges
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.outputs import Output, Plan, Staged, replaced_by
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.planning import Planned, TableView, view_of
from envelope_engine.sdk.receipts import Receipt
from envelope_engine.sdk.rows_table import RowsTable
from envelope_engine.sdk.tables import Conflict, Table
from envelope_engine.spec.options.outputs import TableOutputOptions
from envelope_engine.spec.options.planners import Mutation

OptionsT = TypeVar("OptionsT", bound=TableOutputOptions)
MAX_PLANS = 5


class TableOutput(Output[OptionsT], ABC):
    @abstractmethod
    def open(self, context: Context) -> Table:
        """The table as it is now. A dry run opens it too, so that must change nothing."""

    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        return self.stage_plan(context, lambda _: changes)

    def stage_plan(self, context: Context, plan: Plan) -> Staged:
        return TablePlan(context, self, plan)

    def keep_up(self, context: Context, retention: timedelta) -> str:
        """For a store that can be compacted: does so, deletes what only older versions need, and says what it did."""
        raise NotImplementedError


class UnbornTable(RowsTable):
    """A table that an earlier step of the run is about to create."""

    def matching(self, keys: DataFrame) -> DataFrame:
        return self.every_row(self.rows_held.columns)


class TablePlan(Staged):
    """A planner's changes to a table. They are planned again if the table changes before they are published."""

    def __init__(self, context: Context, output: TableOutput[Any], plan: Plan) -> None:
        self.context, self.output, self.plan = context, output, plan
        # Earlier plans' staging is dropped last, since an open transaction may have read it.
        self._tables = ExitStack()
        self._verified: Table | None = None
        try:
            self._stage()
        except BaseException:
            self.close()
            raise

    def _stage(self) -> None:
        self.table = table = self._tables.enter_context(closing(self.output.open(self.context)))
        view = view_of(self.context, self.output.options, table, self._open_memory)
        self.planned = planned = Planned(self.context, view, self.plan)
        self.changes = planned.changes
        _stage_in(view, planned.changes)
        if planned.memory:
            _stage_in(planned.memory, planned.remembered)
        self.location, self.rows, self.joint = table.location, table.rows or 0, table.joint
        self.replaces = replaced_by(self.changes, table.replaces == "partitions")
        self.keeps_receipts = table.keeps_receipts
        self.counts = RowChanges(inserted=self.rows) if self.replaces == "nothing" else _counted(self.changes)

    def _open_memory(self) -> Table | None:
        if (memory := self.table.open_memory()) is None:
            return None
        memory.is_repeatable = True
        self._tables.enter_context(closing(memory))
        if self.table.schema is None and memory.schema is not None:
            # It belongs to a table that was dropped or never created, unless another run is creating that now.
            with suppress(Conflict), self.table.exclusive():
                self.table.check_unchanged()
                memory.drop()
                memory.schema = None
            return self._open_memory() if memory.schema is None else memory
        return memory

    @property
    def creates_table(self) -> bool:
        return self.table.schema is None and bool(self.changes)

    @property
    def schema_after(self) -> StructType | None:
        return self.planned.view.schema or next((change.rows.schema for change in self.changes), None)

    def check_after(self, creator: "TablePlan") -> None:
        """It will be planned again once `creator` has made the table, and then it is too late to fail."""
        first = creator.changes[0]
        table = UnbornTable(self.context, first.rows.limit(0))
        table.primary_key = first.key
        view = view_of(self.context, self.output.options, table, table.open_memory)
        self.replaces = replaced_by(Planned(self.context, view, self.plan).changes, self.replaces == "partitions")
        self.rows = self.counts = None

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
        if self.planned.memory:
            with self.table.exclusive():
                self._publish_with(self.planned.memory.table)
            return
        # Before the commit, so that a memory that cannot be opened fails a run that has published nothing.
        if obsolete := self.table.open_memory() if self.replaces == "all" else None:
            self._tables.enter_context(closing(obsolete))
        self.table.publish()
        if obsolete and obsolete.schema and not self.table.is_repeat:
            obsolete.drop()

    def _publish_with(self, memory: Table) -> None:
        table = self.table
        memory.check_unchanged()
        if not self.planned.remembered:
            table.publish()
        elif table.joint:
            table.publish()
            if not table.is_repeat:
                memory.publish()
        else:
            # A crash between the two loses no record, and planning the same rows again completes the table.
            table.check_unchanged()
            memory.publish()
            table.must_commit = True
            table.publish()

    def publish(self) -> None:
        if not self.changes and self.table.schema is None:
            self._stage()  # An earlier step may have created it.
        self._until_it_fits(self._publish)
        self.is_repeat = self.table.is_repeat
        altered = [] if self.is_repeat else self.table.alterations
        for warning in self.planned.warnings:
            self.context.warn(warning)
        if altered:
            self.context.warn(f"step '{self.context.step}': {self.location} evolved: {', '.join(map(str, altered))}")

    def _until_it_fits(self, work: Callable[[], None]) -> None:
        for plans in range(1, MAX_PLANS + 1):
            self.table.receipt = self.receipt
            with suppress(Conflict):
                if self.changes:
                    work()
                return
            if self.context.foresees:
                raise RunError(
                    f"another writer changed {self.location} after later steps or checks had seen this step's result; "
                    "nothing was published there, so run it again"
                )
            if plans < MAX_PLANS:
                self._stage()
        raise RunError(f"other writers changed {self.location} {MAX_PLANS} times; nothing was published there")

    def close(self) -> None:
        self._tables.close()


def _stage_in(view: TableView, changes: Sequence[Change]) -> None:
    if changes:
        view.table.new_schema = view.schema if view.schema != view.table.schema else None
        view.table.stage(changes)


def _counted(changes: Sequence[Change]) -> RowChanges | None:
    if any(change.count is None for change in changes):
        return None
    return counted((change.mutation, change.count or 0) for change in changes)


def counted(counts: Iterable[tuple[str, int]]) -> RowChanges:
    total = Counter[str]()
    for kind, count in counts:
        total[kind] += count
    return RowChanges(inserted=total[Mutation.INSERT], updated=total[Mutation.UPDATE], deleted=total[Mutation.DELETE])
