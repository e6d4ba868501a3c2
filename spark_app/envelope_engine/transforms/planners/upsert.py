"""The `upsert` planner."""

from dataclasses import replace

from pyspark.sql import DataFrame

from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.editing import with_key_in
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.spec.options.planners import Mutation, UpsertPlannerOptions
from envelope_engine.transforms.planners.append import stamped
from envelope_engine.transforms.planners.arriving import one_row_each
from envelope_engine.transforms.planners.feed import DELETED, Feed
from envelope_engine.transforms.planners.instants import everything
from envelope_engine.transforms.planners.latest import Latest


class SystemTimeUpsertPlanner(Planner[UpsertPlannerOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        options = self.options
        feed = Feed(context, options, rows, options.key_fields)
        return [
            change
            if change.is_for_memory or change.mutation is Mutation.DELETE
            else replace(change, rows=stamped(context, change.rows, options.last_updated))
            for change in (self._in_order(feed) if feed.sequence else self._as_they_come(feed))
        ]

    def _in_order(self, feed: Feed) -> list[Change]:
        rows = one_row_each(feed.context, feed.rows, feed.key, apart=[*feed.sequence, DELETED])
        values = [name for name in feed.columns if name not in feed.key and feed.is_comparable(name)]
        latest = Latest(feed, (), lambda stored: stored, values)
        arriving = feed.context.session.pinning.pin(feed.last_of(rows, feed.key, feed.sequence))
        return latest.changes(latest.planned(arriving), feed.columns)

    def _as_they_come(self, feed: Feed) -> list[Change]:
        rows, table = one_row_each(feed.context, feed.rows, feed.key), feed.table
        kept = rows.where(~column(DELETED)) if self.options.delete_when else rows
        upserts = Change(Mutation.UPSERT, kept.select(*map(column, feed.columns)), feed.key)
        if (table and table.schema is None) or not (self.options.delete_when or self.options.delete_missing):
            return [upserts]
        gone = feed.keys_of(rows.where(column(DELETED)))
        if table and self.options.delete_missing:
            stored = table.every_row(feed.key).where(everything(column(name).isNotNull() for name in feed.key))
            gone = with_key_in(stored, feed.keys_of(rows), is_in=False).distinct()
        return [Change(Mutation.DELETE, feed.context.session.pinning.pin(gone), feed.key), upserts]
