"""Keeping each key's latest record, in whatever order records and deletes arrive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column, refusing
from envelope_engine.sdk.editing import Side
from envelope_engine.sdk.planners import Change
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.transforms.planners.feed import ACTION, DELETED, Feed, actions, changes_of
from envelope_engine.transforms.planners.instants import anything, sorts_before
from envelope_engine.transforms.planners.memory import Memory

TWINS, DIFFERS, NOTED = "\ue000twins", "\ue000differs", "\ue000noted"


@dataclass
class Latest:
    feed: Feed
    # The working columns of the event time, and what adds them to stored rows.
    instant: Sequence[str]
    with_instant: Callable[[DataFrame], DataFrame]
    # The columns that tell whether a record corrects the stored one of the same time.
    values: Sequence[str]
    # The columns that the planner adds.
    added: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.order = [*self.instant, *self.feed.sequence]
        self.memory = Memory(self.feed, self.instant, is_by_time=False)

    def planned(self, arriving: DataFrame, overruled_until: Column | None = None) -> DataFrame:
        """With ACTION, and DIFFERS where the values change. A snapshot overrules the deletes up to its own time."""
        feed, table = self.feed, self.feed.table
        new = Side("a", arriving)
        old = noted = Side("s", None)
        if table and table.schema:
            keys = feed.keys_of(arriving)
            stored = feed.with_sequence(self.with_instant(table.matching(keys)))
            stored = stored.select(*map(column, [*feed.columns, *self.added, *self.order, DELETED]))
            twins = F.count(column(DELETED)).over(Window.partitionBy(*map(column, feed.key)))
            # A primary key rules them out.
            is_unique = bool(table.primary_key) and set(table.primary_key) <= set(feed.key)
            old = Side("s", stored.withColumn(TWINS, F.lit(False) if is_unique else twins > 1))
            if self.memory.exists:
                remembered = self.memory.recall(keys, arriving.schema)
                if overruled_until is not None:
                    remembered = remembered.where(column(self.instant[0]) > overruled_until)
                noted = Side("m", remembered)
        rows = new.rows
        for side in (side for side in (old, noted) if not side.is_absent):
            rows = rows.join(side.rows, [new[name] == side[name] for name in feed.key], "left")

        def before(one: Side, other: Side) -> Column:
            if one.is_absent or other.is_absent:
                return F.lit(one.is_absent)
            return sorts_before(*([side[name] for name in (*self.order, DELETED)] for side in (one, other)))

        wins = ~(old.exists & before(new, old)) & ~(noted.exists & before(new, noted))
        differs = anything(~new[name].eqNullSafe(old[name]) for name in self.values if not old.is_absent)
        # A run that was killed may have remembered a delete and not made it.
        is_overdue = (
            F.lit(overruled_until is None) & noted[DELETED].cast("boolean").eqNullSafe(True) & before(old, noted)
        )
        is_later = before(old, new) & before(noted, new)
        if None in feed.stored_sequence and not old.is_absent:  # It may also have remembered an order and no more.
            is_later |= anything(~new[name].eqNullSafe(old[name]) for name in feed.columns if feed.is_comparable(name))
        action = (
            F.when(old.exists & F.when(wins, new[DELETED]).otherwise(is_overdue), Mutation.DELETE.value)
            .when(~wins | new[DELETED], None)
            .when(~old.exists, Mutation.INSERT.value)
            .when(is_later | differs, Mutation.UPDATE.value)
        )
        needs_noting = new[DELETED] | F.lit(None in feed.stored_sequence)
        rows = rows.select(
            *(new[name].alias(name) for name in arriving.columns),
            *(old[name].alias(name) for name in self.added if not old.is_absent),
            action.alias(ACTION),
            (differs | ~old.exists).alias(DIFFERS),
            (wins & needs_noting & before(noted, new)).alias(NOTED),
            (old.exists & anything([old[TWINS].cast("boolean"), *(old[name].isNull() for name in self.instant)])).alias(
                TWINS
            ),
        )
        cause = "the table has several rows for one key, or one with no readable time"
        sound = refusing(feed.context.step, column(TWINS), cause, feed.key)
        return rows.where(F.when(sound, column(ACTION).isNotNull() | column(NOTED)))

    def changes(self, planned: DataFrame, columns: Sequence[str]) -> list[Change]:
        planned, counts = self.feed.pinned(planned, actions() | {"noted": column(NOTED)})
        noted = {Mutation.UPSERT: planned.where(column(NOTED))} if counts["noted"] else {}
        return [*changes_of(planned, counts, self.feed.key, columns), *self.memory.changes(noted)]
