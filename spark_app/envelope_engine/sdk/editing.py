"""Making changes to rows as expressions: for a store that rewrites its files, and to foresee any table."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import aggregate, column
from envelope_engine.sdk.evolution import completed
from envelope_engine.sdk.planners import Change
from envelope_engine.spec.options.planners import Mutation


class Side:
    """Rows under column names of their own, for one side of a join. It may be absent, and is then all null."""

    def __init__(self, tag: str, rows: DataFrame | None) -> None:
        self._names = {name: f"\ue000{tag}{n}" for n, name in enumerate(rows.columns)} if rows is not None else {}
        self.is_absent, self.exists = rows is None, F.lit(False)
        if rows is not None:
            self.rows = rows.toDF(*self._names.values()).withColumn(f"\ue000{tag}", F.lit(True))
            self.exists = column(f"\ue000{tag}").isNotNull()

    def __getitem__(self, name: str) -> Column:
        return column(self._names[name]) if name in self._names else F.lit(None)


def keys_of(change: Change) -> DataFrame:
    """Those of the stored rows that it looks for."""
    return change.rows.select(*(column(own).alias(name) for name, own in change.found_by.items()))


def with_key_in(rows: DataFrame, keys: DataFrame, is_in: bool = True) -> DataFrame:
    other = Side("key", keys)
    return rows.join(other.rows, [column(n) == other[n] for n in keys.columns], "left_semi" if is_in else "left_anti")


class KeyRange:
    """The range of some keys, which lets a reader skip files and row groups."""

    def __init__(self, keys: DataFrame) -> None:
        self.keys = keys
        self.field = next((f for f in keys.schema if isinstance(f.dataType, T.IntegralType | T.StringType)), None)
        if self.field:
            self.ends = aggregate(keys, [(F.min, column(self.field.name)), (F.max, column(self.field.name))])

    def around(self, rows: DataFrame) -> DataFrame:
        if not self.field:
            return rows
        return rows.where(column(self.field.name).between(*(F.lit(end).cast(self.field.dataType) for end in self.ends)))

    def matching(self, rows: DataFrame) -> DataFrame:
        return with_key_in(self.around(rows), self.keys)


def edited(stored: DataFrame, edits: Sequence[Change]) -> DataFrame:
    """The stored rows with the updates made, and without those that are deleted."""
    for change in edits:
        if change.mutation is Mutation.DELETE:
            stored = with_key_in(stored, keys_of(change), is_in=False)
            continue
        given, written = Side("edit", change.rows), change.columns
        values = (
            F.when(given.exists, given[name]).otherwise(column(name)).alias(name) if name in written else column(name)
            for name in stored.columns
        )
        same_key = [column(name) == given[own] for name, own in change.found_by.items()]
        stored = stored.join(given.rows, same_key, "left").select(*values)
    return stored


def added(stored: DataFrame, change: Change) -> DataFrame:
    """The rows that a change adds, with the columns of `stored`. That need hold only the rows that it may match."""
    rows = change.rows
    if change.mutation is Mutation.UPSERT:
        rows = with_key_in(rows, stored.select(*map(column, change.key)), is_in=False)
    elif change.is_edit:
        rows = rows.limit(0)
    return completed(rows, stored.schema)


def adds_rows(change: Change) -> bool:
    return change.mutation in (Mutation.INSERT, Mutation.UPSERT, Mutation.OVERWRITE)
