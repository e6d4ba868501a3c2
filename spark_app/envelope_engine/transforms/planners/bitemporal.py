"""The `bitemporal` planner."""

from pyspark.sql import DataFrame

from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.sdk.time_models import FAR_FUTURE_MILLIS
from envelope_engine.spec.options.planners import BitemporalOptions, Mutation
from envelope_engine.transforms.planners.records import INSERTED, NEW, Records, earlier
from envelope_engine.transforms.planners.timeline import Timeline

SUPERSEDES = "\ue000supersedes"


class BitemporalHistoryPlanner(Planner[BitemporalOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        options = self.options
        records = Records(context, options, rows)
        timeline = Timeline(records, options)
        start, end = ([records.name(name) for name in fields] for fields in (options.system_from, options.system_to))
        clock = records.model(options.system_time, [*start, *end], "time.model.system")
        now = clock.at(records.now_millis)
        begun = records.write(clock, start, now) | records.write(clock, end, clock.at(FAR_FUTURE_MILLIS))
        identity = [*records.key, *records.time, *start]
        if records.table.schema is None:
            fields = begun | records.surrogate(F.lit(True)) | {INSERTED: F.lit(True)}
            return records.changes(timeline.changed(records.together()).withColumns(fields), identity)

        repairs: list[Change] = []

        def still_believed(stored: DataFrame) -> DataFrame:
            rows = stored.where(~earlier(records.read(clock, end), now).eqNullSafe(True))
            if records.table.is_atomic:
                return rows
            # A crash may have left a row open beside its successor.
            since = records.read(clock, start)
            versions = Window.partitionBy(*map(column, [*records.key, *records.time])).orderBy(*since)
            following = {f"{SUPERSEDES}{n}": F.lead(part).over(versions) for n, part in enumerate(since)}
            rows, successor = rows.withColumns(following), [column(name) for name in following]
            closing = records.write(clock, end, clock.preceding(successor)) | timeline.flag(options.no)
            overdue = rows.where(successor[0].isNotNull()).withColumns(closing).drop(*following)
            repairs.append(Change(Mutation.UPDATE, overdue, identity))
            return rows.where(successor[0].isNull()).drop(*following)

        # A successor inherits the columns that the step does not write.
        known = {*records.arriving.columns, *records.added, *records.table.automatic}
        inherited = [name for name in records.table.schema.names if name not in known]
        versions = timeline.changed(records.together(still_believed, inherited), remember=records.added)
        since = records.read(clock, start)
        on_time = records.refusing(
            ~column(NEW) & ~earlier(now, since).eqNullSafe(False),
            "a row's system time is unreadable, or later than this machine's clock",
            identity,
        )
        # A row from this same instant, as a coarse time model allows, has no earlier span to keep. It is updated.
        versions = versions.withColumn(SUPERSEDES, F.when(on_time, ~column(NEW) & earlier(since, now)))
        versions = context.session.pinning.pin(versions)

        inserted = column(NEW) | column(SUPERSEDES)
        current = versions.withColumns(begun | records.surrogate(inserted) | {INSERTED: inserted})
        closing = {name: timeline.was(name) for name in (*timeline.data, *records.added)}
        closing |= records.write(clock, end, clock.preceding(now)) | timeline.flag(options.no)
        closed = versions.where(column(SUPERSEDES)).withColumns(closing | {INSERTED: F.lit(False)})
        if records.table.is_atomic:
            return records.changes(current.unionByName(closed), identity, inherited)
        # Successors come first and new versions last. So a crash loses no row, and leaves a version to arrive again.
        _, successors = records.changes(current.where(column(SUPERSEDES)), identity, inherited)
        rest = current.where(~column(SUPERSEDES)).unionByName(closed)
        return [*repairs, successors, *records.changes(rest, identity, inherited)]
