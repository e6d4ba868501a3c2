"""The `eventtimeupsert` planner."""

from pyspark.sql import DataFrame

from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.editing import with_key_in
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.spec.options.planners import EventTimeUpsertOptions, Mutation
from envelope_engine.transforms.planners.feed import asks
from envelope_engine.transforms.planners.latest import DIFFERS, Latest
from envelope_engine.transforms.planners.records import Records
from envelope_engine.transforms.planners.snapshots import deletes_of, snapshot_time


class EventTimeUpsertPlanner(Planner[EventTimeUpsertOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        records = Records(context, self.options, rows)
        latest = Latest(records, records.instant, records.with_instant, records.values, records.added)
        arriving, at = records.last_of(records.rows, records.key, latest.order), None
        if self.options.delete_missing and records.table.schema:
            stored = records.with_instant(records.table.every_row([*records.key, *records.time]))
            remembered = latest.memory.recall(None, arriving.schema) if latest.memory.exists else None
            at = snapshot_time(records, stored, remembered)
            gone = with_key_in(
                stored.where(column(records.instant[0]) <= at), records.keys_of(records.rows), is_in=False
            )
            arriving = arriving.union(deletes_of(records, records.keys_of(gone).distinct(), at))
        planned = latest.planned(context.session.pinning.pin(arriving) if records.table.schema else arriving, at)
        fields = records.surrogate(asks(Mutation.INSERT)) | records.either(
            column(DIFFERS), records.last_updated(self.options)
        )
        return latest.changes(planned.withColumns(fields) if fields else planned, [*records.columns, *records.added])
