"""The `history` planner."""

from pyspark.sql import DataFrame

from envelope_engine.columns import column
from envelope_engine.context import Context
from envelope_engine.planners.base import Change, Planner
from envelope_engine.planners.records import INSERTED, NEW, Records
from envelope_engine.planners.timeline import Timeline
from envelope_engine.spec.options.planners import HistoryOptions


class EventTimeHistoryPlanner(Planner[HistoryOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        records = Records(context, self.options, rows)
        versions = Timeline(records, self.options).changed(records.together())
        fields = records.surrogate(column(NEW)) | records.last_updated(self.options) | {INSERTED: column(NEW)}
        return records.changes(versions.withColumns(fields), [*records.key, *records.time])
