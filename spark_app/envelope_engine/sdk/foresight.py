"""A table as it will be once a plan is published, and the plan's changes to it, row by row."""

from collections.abc import Iterator, Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.conditions import meeting
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.editing import added, adds_rows, edited, keys_of
from envelope_engine.sdk.evolution import completed
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.planning import Planned
from envelope_engine.spec.options.planners import Mutation

# In `<step>_changes`: insert, update or delete.
KIND = "_change"


class Foresight:
    def __init__(self, context: Context, planned: Planned) -> None:
        self.context, self.view = context, planned.view
        self.changes: Sequence[Change] = planned.changes
        self._like = self.changes[0].rows if self.changes else context.steps[context.step]
        # What the store is yet to make up, such as a serial key, cannot be foreseen.
        unknown = {name for c in self.changes if adds_rows(c) for name in self.view.automatic if name not in c.columns}
        fields = (field for field in self.view.schema or self._like.schema if field.name not in unknown)
        self.schema = StructType([StructField(field.name, field.dataType) for field in fields])
        self._overwrite = next((change for change in self.changes if change.mutation is Mutation.OVERWRITE), None)
        if not self._overwrite and self.view.schema and self.view.table.was_published():
            self.changes = []

    def result(self) -> DataFrame:
        rows = self._kept() if self._overwrite else self._stored()
        new = [added(rows, change) for change in self.changes if adds_rows(change)]
        return self._lasting([edited(rows, [change for change in self.changes if change.is_edit]), *new])

    def changed_rows(self) -> DataFrame:
        """A deleted row is as it was, and any other as it will be."""
        parts = [
            rows.withColumn(KIND, F.lit(kind.value)) for change in self.changes for kind, rows in self._rows_of(change)
        ]
        return self._lasting(parts or [self._no_rows().withColumn(KIND, F.lit(""))])

    def _rows_of(self, change: Change) -> Iterator[tuple[Mutation, DataFrame]]:
        found = self._no_rows()
        if change.is_edit and self.view.schema:
            found = completed(self.view.matching(keys_of(change)), self.schema)
            is_delete = change.mutation is Mutation.DELETE
            yield (Mutation.DELETE, found) if is_delete else (Mutation.UPDATE, edited(found, [change]))
        if change.mutation is Mutation.OVERWRITE:
            stored = self._stored()
            yield (
                Mutation.DELETE,
                meeting(self.context, stored, change.where) if change.where else self._replaced(stored),
            )
        if adds_rows(change):
            yield Mutation.INSERT, added(found, change)

    def _no_rows(self) -> DataFrame:
        return completed(self._like.limit(0), self.schema)

    def _stored(self) -> DataFrame:
        return self.view.every_row(self.schema.names) if self.view.schema else self._no_rows()

    def _kept(self) -> DataFrame:
        assert self._overwrite
        if self._overwrite.where:
            return meeting(self.context, self._stored(), self._overwrite.where, meets=False)
        if not (self.view.schema and self.view.table.replaces_touched_partitions):
            return self._no_rows()
        return self.view.table.in_partitions_of(self._stored(), self._overwrite.rows, is_in=False)

    def _replaced(self, stored: DataFrame) -> DataFrame:
        assert self._overwrite
        is_partial = self.view.schema and self.view.table.replaces_touched_partitions
        return self.view.table.in_partitions_of(stored, self._overwrite.rows, is_in=True) if is_partial else stored

    def _lasting(self, parts: Sequence[DataFrame]) -> DataFrame:
        """A database's staging tables go with the publish, and a stream or a later step may read on."""
        rows = reduce(lambda one, other: one.union(other), parts)
        return self.context.session.pinning.pin(rows) if self.view.table.joint else rows
