"""The `eventtimeupsert` planner."""

from pyspark.sql import DataFrame

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.spec.options.planners import EventTimeUpsertOptions
from envelope_engine.transforms.planners.records import INSERTED, NEW, Records, earlier, everything

FIRST, DIFFERS = "\ue000first", "\ue000differs"


class EventTimeUpsertPlanner(Planner[EventTimeUpsertOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        records = Records(context, self.options, rows)
        # The stored row comes first, and the latest arriving one second.
        order = [column(NEW), *(part.desc() for part in records.instant)]
        rows = records.together()
        paired = [name for name in rows.columns if name not in (*records.key, *records.added)]
        arrived = {name: column(f"\ue000a{n}") for n, name in enumerate(paired)}
        rows = rows.withColumns({f"\ue000a{n}": records.next(column(name), 1, order) for n, name in enumerate(paired)})
        rows = rows.withColumn(FIRST, records.next(column(NEW), -1, order).isNull()).where(column(FIRST))

        instant = [arrived[f"\ue000t{n}"] for n in range(len(records.time))]
        is_new = column(NEW)
        unreadable = ~everything(part.isNotNull() for part in records.instant)
        sound = records.refusing(
            ~is_new & (~arrived[NEW] | unreadable),
            "the table has several rows for one key, or one with no readable time",
            records.key,
        )
        differs = ~everything([F.lit(True), *(column(n).eqNullSafe(arrived[n]) for n in records.values)])
        # A later record with the same values moves only the time, or an older one could then win.
        wanted = is_new | earlier(records.instant, instant) | (differs & ~earlier(instant, records.instant))
        rows = rows.where(F.when(sound, wanted)).withColumn(DIFFERS, is_new | differs)

        taken = {name: ~is_new & column(DIFFERS) for name in (*records.values, *records.others)}
        taken |= dict.fromkeys(records.time, ~is_new)
        fields = {name: F.when(take, arrived[name]).otherwise(column(name)) for name, take in taken.items()}
        fields |= records.surrogate(is_new) | records.either(column(DIFFERS), records.last_updated(self.options))
        return records.changes(rows.withColumns(fields | {INSERTED: is_new}), records.key)
