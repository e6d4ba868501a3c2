"""The `history` planner."""

from pyspark.sql import DataFrame

from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.spec.options.planners import HistoryOptions
from envelope_engine.transforms.planners.records import INSERTED, NEW, Records
from envelope_engine.transforms.planners.timeline import Timeline


class EventTimeHistoryPlanner(Planner[HistoryOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        records = Records(context, self.options, rows)
        versions = Timeline(records, self.options).changed(records.together())
        fields = records.surrogate(column(NEW)) | records.last_updated(self.options) | {INSERTED: column(NEW)}
        return records.changes(versions.withColumns(fields), [*records.key, *records.time])
