"""Changing a table through Spark's own SQL: all the changes become one statement."""

import secrets
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.core.quoting import quoted
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import aggregate, column, find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.outputs import replaced_by
from envelope_engine.sdk.partitions import (
    check_partitioning,
    may_drop_partitions,
    refuse_dropping,
    replaces_touched,
    what_it_replaces,
)
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.tables import Table
from envelope_engine.spec.options.outputs import Partitioning
from envelope_engine.spec.options.planners import Mutation

WHICH = "envelope change"


def with_keys(context: Context, keys: DataFrame) -> Callable[[DataFrame], DataFrame]:
    """Narrows rows to those with one of the keys. The keys' range lets the reader skip files and row groups."""
    ranged = [field.name for field in keys.schema if isinstance(field.dataType, T.IntegralType | T.StringType)][:1]
    bounds = {name: aggregate(keys, [(F.min, column(name)), (F.max, column(name))]) for name in ranged}
    renamed = keys.toDF(*(f"\ue000key{n}" for n in range(len(keys.columns))))

    def narrow(rows: DataFrame) -> DataFrame:
        for name, (low, high) in bounds.items():
            kind = rows.schema[name].dataType
            rows = rows.where(column(name).between(F.lit(low).cast(kind), F.lit(high).cast(kind)))
        same_key = [column(name) == column(other) for name, other in zip(keys.columns, renamed.columns, strict=True)]
        return rows.join(renamed, same_key, "left_semi")

    return narrow


def completed(rows: DataFrame, schema: T.StructType) -> DataFrame:
    """The rows with all the table's columns, in its order. A column that they lack is null."""
    given = set(rows.columns)
    return rows.select(
        *(column(f.name) if f.name in given else F.lit(None).cast(f.dataType).alias(f.name) for f in schema)
    )


class MergedTable(Table):
    """The rows are kept in Spark until the statement runs."""

    partitioned_by: Sequence[str] = ()
    keeps_receipts = True

    def __init__(self, context: Context, options: Partitioning, location: str) -> None:
        self.context, self.partitioning, self.location = context, options, location
        self.changes: list[Change] = []
        self.was_read = False

    @property
    def overwrites(self) -> bool:
        return any(change.mutation is Mutation.OVERWRITE for change in self.changes)

    @property
    def only_touched(self) -> bool:
        return bool(self.partitioned_by) and replaces_touched(self.context, self.partitioning)

    def stage(self, changes: Sequence[Change]) -> None:
        if self.schema is None:
            self.partitioned_by = find_names(changes[0].rows, self.partitioning.partition_by)
        elif self.partitioning.partition_by:
            check_partitioning(self.partitioning, self.partitioned_by)
        self.changes = [Change(c.mutation, self.context.session.pinning.pin(c.rows), c.key) for c in changes]
        self.rows = sum(change.rows.count() for change in self.changes)
        self.replaces = replaced_by(self.changes, self.only_touched)
        if self.overwrites and self.partitioned_by:
            self.location += what_it_replaces(self.only_touched)

    @abstractmethod
    def stored_rows(self) -> DataFrame:
        """The rows of the version that was opened."""

    def matching(self, keys: DataFrame) -> DataFrame:
        self.was_read = True
        return with_keys(self.context, keys)(self.stored_rows())

    def has_stored_rows(self) -> bool:
        return not self.stored_rows().isEmpty()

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
        return self.schema is not None and not self.rows and not self.overwrites

    def all_rows(self) -> DataFrame:
        """For a new table, or for changes that only add."""
        return reduce(DataFrame.unionByName, (change.rows for change in self.changes))

    def apply(self, table: str, guarded: Callable[[DataFrame], DataFrame] = lambda rows: rows) -> None:
        """`table` is quoted. `guarded` may add a check to the statement's source."""
        session, view = self.context.session, f"envelope_changes_{secrets.token_hex(8)}"
        if any(change.mutation not in (Mutation.INSERT, Mutation.OVERWRITE) for change in self.changes):
            marked = (change.rows.withColumn(WHICH, F.lit(n)) for n, change in enumerate(self.changes))
            rows = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), marked)
            statement = f"MERGE INTO {table} AS t USING {view} AS s {self._merge_clauses()}"
        else:
            rows = self.all_rows()
            statement = (
                f"INSERT {'OVERWRITE' if self.overwrites else 'INTO'} {table} ({_listed(rows.columns)}) TABLE {view}"
            )
        guarded(rows).createTempView(view)
        try:
            with session.jvm.settings(
                {"spark.sql.sources.partitionOverwriteMode": "dynamic" if self.only_touched else "static"}
            ):
                session.spark.sql(statement)
        finally:
            session.spark.catalog.dropTempView(view)

    def _merge_clauses(self) -> str:
        key = next(change.key for change in self.changes if change.mutation is not Mutation.INSERT)
        matched, unmatched, matching = [], [], []
        for n, change in enumerate(self.changes):
            names, mine = change.rows.columns, f"s.{quoted(WHICH)} = {n}"
            settings = ", ".join(f"t.{quoted(name)} = s.{quoted(name)}" for name in names if name not in key)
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
        same_key = " AND ".join(f"t.{quoted(name)} = s.{quoted(name)}" for name in key)
        return f"ON {same_key} AND ({' OR '.join(matching)}) {' '.join(matched + unmatched)}"

    def close(self) -> None:
        self.changes = []


def _listed(names: Sequence[str], prefix: str = "") -> str:
    return ", ".join(prefix + quoted(name) for name in names)
