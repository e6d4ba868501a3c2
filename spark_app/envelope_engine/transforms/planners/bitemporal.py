"""The `bitemporal` planner."""

from pyspark.sql import DataFrame

from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column, refusing
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.sdk.time_models import FAR_FUTURE_MILLIS
from envelope_engine.spec.options.planners import BitemporalOptions, Mutation
from envelope_engine.transforms.planners.feed import ACTION, asks, changes_of
from envelope_engine.transforms.planners.instants import earlier
from envelope_engine.transforms.planners.known_records import STORED, was
from envelope_engine.transforms.planners.records import Records
from envelope_engine.transforms.planners.timeline import Timeline

CLOSES = "\ue000closes"


class BitemporalHistoryPlanner(Planner[BitemporalOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        options = self.options
        records = Records(context, options, rows)
        timeline = Timeline(records, options)
        start, end = ([records.name(name) for name in fields] for fields in (options.system_from, options.system_to))
        clock = records.model(options.system_time, [*start, *end], "time.model.system")
        now = clock.at(records.now_millis)
        begun = records.write(clock, start, now) | records.write(clock, end, clock.at(FAR_FUTURE_MILLIS))
        identity, columns = [*records.key, *records.time, *start], [*records.columns, *records.added]
        if records.table.schema is None:
            planned, counts = timeline.pinned(
                timeline.planned().withColumns(begun | records.surrogate(F.lit(True))), columns, {}
            )
            return [*changes_of(planned, counts, identity, columns), *timeline.remembering(planned, counts)]

        repairs: list[Change] = []

        def still_believed(stored: DataFrame) -> DataFrame:
            rows = stored.where(~earlier(records.read(clock, end), now).eqNullSafe(True))
            if records.table.is_atomic:
                return rows
            # A crash may have left a row open beside its successor.
            since = records.read(clock, start)
            versions = Window.partitionBy(*map(column, [*records.key, *records.time])).orderBy(*since)
            following = {f"{CLOSES}{n}": F.lead(part).over(versions) for n, part in enumerate(since)}
            rows, successor = rows.withColumns(following), [column(name) for name in following]
            closing = records.write(clock, end, clock.preceding(successor)) | timeline.flag(options.no)
            overdue = rows.where(successor[0].isNotNull()).withColumns(closing).drop(*following)
            repairs[:] = [Change(Mutation.UPDATE, overdue, identity)]
            return rows.where(successor[0].isNull()).drop(*following)

        # A successor inherits the columns that the step does not write.
        inherited = [name for name in records.table.schema.names if name not in {*columns, *records.table.automatic}]
        columns += inherited
        since, changes_stored = records.read(clock, start), column(STORED) & column(ACTION).isNotNull()
        cause = "a row's system time is unreadable, or later than this machine's clock"
        on_time = refusing(context.step, changes_stored & ~earlier(now, since).eqNullSafe(False), cause, identity)
        # A row from this same instant, as a coarse time model allows, has no earlier span, and is changed in place.
        planned = timeline.planned(still_believed, inherited)
        planned = planned.withColumn(CLOSES, F.when(on_time, changes_stored & earlier(since, now)))
        succeeds = asks(Mutation.UPDATE) & column(CLOSES)
        before = {name: column(was(name)) for name in (*records.data, *records.added, *inherited)}
        fields = records.either(~asks(Mutation.DELETE), begun) | records.surrogate(asks(Mutation.INSERT) | succeeds)
        tallies = {"closed": column(CLOSES), "succeeded": succeeds}
        planned, counts = timeline.pinned(planned.withColumns(fields), [*columns, CLOSES, *map(was, before)], tallies)

        closing = before | records.write(clock, end, clock.preceding(now)) | timeline.flag(options.no)
        closed = planned.where(column(CLOSES)).withColumns(closing | {ACTION: F.lit(Mutation.UPDATE.value)})
        successors = planned.where(succeeds).withColumn(ACTION, F.lit(Mutation.INSERT.value))
        rest = planned.where(~column(CLOSES)).unionByName(closed)
        tally = {
            Mutation.DELETE.value: counts[Mutation.DELETE.value] - counts["closed"] + counts["succeeded"],
            Mutation.UPDATE.value: counts[Mutation.UPDATE.value] + counts["closed"] - counts["succeeded"],
            Mutation.INSERT.value: counts[Mutation.INSERT.value] + counts["succeeded"] * records.table.is_atomic,
        }
        remembering = timeline.remembering(planned, counts)
        if records.table.is_atomic:
            return [*changes_of(rest.unionByName(successors), tally, identity, columns), *remembering]
        # Successors come first, and closing last. So a crash loses no row, and planning again completes the rest.
        first = Change(Mutation.INSERT, successors.select(*map(column, columns)), identity, counts["succeeded"])
        return [*repairs, first, *reversed(changes_of(rest, tally, identity, columns)), *remembering]
