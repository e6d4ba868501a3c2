"""Changing a table through Spark's own SQL: all the changes become one statement."""

import secrets
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from pyspark.sql import Column, DataFrame

from envelope_engine.core.quoting import quoted
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_names
from envelope_engine.sdk.conditions import meeting
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.editing import KeyRange, with_key_in
from envelope_engine.sdk.outputs import replaced_by
from envelope_engine.sdk.partitions import (
    check_partitioning,
    in_same_partitions,
    may_drop_partitions,
    refuse_dropping,
    replaces_touched,
    what_it_replaces,
)
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.tables import Table
from envelope_engine.spec.options.outputs import Partitioning
from envelope_engine.spec.options.planners import Mutation

WHICH, FOUND_BY = "envelope change", "envelope key"


class MergedTable(Table):
    """The rows are kept in Spark until the statement runs."""

    partitioned_by: Sequence[str] = ()
    keeps_receipts = moves_keys = True

    def __init__(self, context: Context, options: Partitioning, location: str) -> None:
        self.context, self.partitioning, self.location = context, options, location
        self.changes: list[Change] = []
        self.was_read = False

    @property
    def overwrites(self) -> bool:
        return any(change.mutation is Mutation.OVERWRITE for change in self.changes)

    @property
    def slice(self) -> str | None:
        return next((change.where for change in self.changes if change.where), None)

    @property
    def replaces_touched_partitions(self) -> bool:
        return bool(self.partitioned_by) and not self.slice and replaces_touched(self.context, self.partitioning)

    def stage(self, changes: Sequence[Change]) -> None:
        if self.schema is None:
            self.partitioned_by = find_names(changes[0].rows, self.partitioning.partition_by)
        elif self.partitioning.partition_by:
            check_partitioning(self.partitioning, self.partitioned_by)
        pin = self.context.session.pinning.pin
        # Rows that a planner has counted are pinned already.
        self.changes = [replace(c, rows=pin(c.rows)) if c.count is None else c for c in changes]
        self.rows = sum(change.rows.count() if change.count is None else change.count for change in self.changes)
        self.replaces = replaced_by(self.changes, self.replaces_touched_partitions)
        if self.overwrites and self.partitioned_by and not self.slice:
            self.location += what_it_replaces(self.replaces_touched_partitions)

    @abstractmethod
    def stored_rows(self) -> DataFrame:
        """The rows of the version that was opened."""

    def matching(self, keys: DataFrame) -> DataFrame:
        return with_key_in(self.around(keys), keys)

    def around(self, keys: DataFrame) -> DataFrame:
        self.was_read = True
        return KeyRange(keys).around(self.stored_rows())

    def every_row(self, names: Sequence[str]) -> DataFrame:
        self.was_read = True
        return self.stored_rows().select(*map(column, names))

    def has_stored_rows(self) -> bool:
        rows = self.stored_rows()
        return not (meeting(self.context, rows, self.slice) if self.slice else rows).isEmpty()

    def in_partitions_of(self, stored: DataFrame, rows: DataFrame, is_in: bool) -> DataFrame:
        return in_same_partitions(stored, self.with_computed(rows), list(self.partition_values().values()), is_in)

    def partition_values(self) -> Mapping[str, Column]:
        return {name: column(name) for name in self.partitioned_by}

    @property
    def guards_partitions(self) -> bool:
        """Whether it replaces a partitioned table without the user's word on partitions that it has no rows for."""
        replaces_all = self.replaces == "all" and self.schema is not None and bool(self.partitioned_by)
        return replaces_all and not may_drop_partitions(self.context, self.partitioning)

    def refuse_dropping(self) -> None:
        if self.guards_partitions and (values := self.partition_values()):
            parts = (F.concat_ws("=", F.lit(name), value.cast("string")) for name, value in values.items())
            name = F.concat_ws("/", *parts).alias("partition")
            dropped = self.stored_rows().select(name).subtract(self.with_computed(self.all_rows()).select(name))
            refuse_dropping([row[0] for row in dropped.orderBy("partition").collect()])

    def with_computed(self, rows: DataFrame) -> DataFrame:
        """The rows with the columns that the store would compute."""
        return rows

    @property
    def changes_nothing(self) -> bool:
        return self.schema is not None and not self.rows and not self.overwrites and not self.must_commit

    def all_rows(self) -> DataFrame:
        """For a new table, or for changes that only add."""
        return reduce(DataFrame.unionByName, (change.rows for change in self.changes))

    def apply(self, table: str, guarded: Callable[[DataFrame], DataFrame] = lambda rows: rows) -> None:
        """`table` is quoted. `guarded` may add a check to the statement's source."""
        session, view = self.context.session, f"envelope_changes_{secrets.token_hex(8)}"
        if any(change.is_edit for change in self.changes):
            marked = (_marked(change, number) for number, change in enumerate(self.changes))
            rows = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), marked)
            statement = f"MERGE INTO {table} AS t USING {view} AS s {self._merge_clauses()}"
        else:
            rows = self.all_rows()
            how = "OVERWRITE" if self.overwrites and not self.slice else "INTO"
            statement = f"INSERT {how} {table} ({_listed(rows.columns)}) TABLE {view}"
        guarded(rows).createTempView(view)
        try:
            with session.jvm.settings(
                {
                    "spark.sql.sources.partitionOverwriteMode": "dynamic"
                    if self.replaces_touched_partitions
                    else "static"
                }
            ):
                session.spark.sql(statement)
        finally:
            session.spark.catalog.dropTempView(view)

    def _merge_clauses(self) -> str:
        key = next(change.key for change in self.changes if change.mutation is not Mutation.INSERT)
        matched, unmatched, matching = [], [], []
        for n, change in enumerate(self.changes):
            names, mine = change.columns, f"s.{quoted(WHICH)} = {n}"
            changing = (name for name in names if name not in key or name in change.moved_from)
            settings = ", ".join(f"t.{quoted(name)} = s.{quoted(name)}" for name in changing)
            if change.mutation is not Mutation.INSERT:
                matching.append(mine)
            if change.mutation is Mutation.DELETE:
                matched.append(f"WHEN MATCHED AND {mine} THEN DELETE")
            elif change.mutation is not Mutation.INSERT and settings:
                matched.append(f"WHEN MATCHED AND {mine} THEN UPDATE SET {settings}")
            if change.mutation in (Mutation.INSERT, Mutation.UPSERT):
                unmatched.append(
                    f"WHEN NOT MATCHED AND {mine} THEN INSERT ({_listed(names)}) VALUES ({_listed(names, 's.')})"
                )
        same_key = " AND ".join(f"t.{quoted(name)} = s.{quoted(f'{FOUND_BY} {n}')}" for n, name in enumerate(key))
        return f"ON {same_key} AND ({' OR '.join(matching)}) {' '.join(matched + unmatched)}"

    def close(self) -> None:
        self.changes = []


def _marked(change: Change, number: int) -> DataFrame:
    key = {f"{FOUND_BY} {n}": column(name) for n, name in enumerate(change.found_by.values())}
    return change.rows.withColumns(key | {WHICH: F.lit(number)})


def _listed(names: Sequence[str], prefix: str = "") -> str:
    return ", ".join(prefix + quoted(name) for name in names)
