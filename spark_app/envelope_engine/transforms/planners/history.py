"""The `history` planner."""

from dataclasses import replace

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change, Planner
from envelope_engine.spec.options.planners import HistoryOptions, Mutation
from envelope_engine.transforms.planners.feed import ACTION, DELETED, actions, asks, changes_of
from envelope_engine.transforms.planners.instants import earlier
from envelope_engine.transforms.planners.records import Records
from envelope_engine.transforms.planners.timeline import Timeline


class EventTimeHistoryPlanner(Planner[HistoryOptions]):
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        records = Records(context, self.options, rows)
        timeline, columns = Timeline(records, self.options), [*records.columns, *records.added]
        fields = records.surrogate(asks(Mutation.INSERT)) | records.last_updated(self.options)
        planned = timeline.planned()
        repeats = {"repeats": asks(Mutation.DELETE) & ~column(DELETED)}
        planned, counts = timeline.pinned(
            planned.withColumns(fields) if fields else planned, [*columns, *timeline.following], repeats
        )
        identity, remembering = [*records.key, *records.time], timeline.remembering(planned, counts)
        if not (counts["repeats"] and counts[Mutation.INSERT.value]):
            changes = changes_of(planned, counts, identity, columns)
        else:
            changes = _with_moves(records, timeline, planned)
        # Where a crash may come between two changes, no row goes before the one that takes its place is there.
        return [
            *(changes if records.table.is_atomic else sorted(changes, key=lambda c: c.mutation is Mutation.DELETE)),
            *remembering,
        ]


def _with_moves(records: Records, timeline: Timeline, planned: DataFrame) -> list[Change]:
    """A version that turns out to have begun earlier keeps its row, and so the keys by which others refer to it."""
    rows = planned.where(asks(Mutation.INSERT) | (asks(Mutation.DELETE) & ~column(DELETED)))
    instant, following = list(map(column, records.instant)), list(map(column, timeline.following))
    in_order = Window.partitionBy(*map(column, records.key)).orderBy(*instant)

    def lead(value: Column) -> Column:
        return F.lead(value).over(in_order)

    def lag(value: Column) -> Column:
        return F.lag(value).over(in_order)

    def lies_within(at: list[Column], until: list[Column]) -> Column:
        return earlier(at, until).eqNullSafe(True) | until[0].isNull()

    takes_over = (
        asks(Mutation.INSERT)
        & lead(asks(Mutation.DELETE)).eqNullSafe(True)
        & lies_within(list(map(lead, instant)), following)
    )
    is_taken = (
        asks(Mutation.DELETE)
        & lag(asks(Mutation.INSERT)).eqNullSafe(True)
        & lies_within(instant, list(map(lag, following)))
    )
    moved_from = {name: f"envelope moved from {n}" for n, name in enumerate(records.time)}
    lasting = [records.name(name) for name in filter(None, [records.options.surrogate_key])]
    values = {name: F.when(takes_over, lead(column(name))).otherwise(column(name)) for name in lasting}
    # Any store can move a row whose primary key is the surrogate key.
    moves = records.table.moves_keys or (bool(lasting) and list(records.table.primary_key) == lasting)
    if moves:
        values |= {
            own: F.when(takes_over, lead(column(name))).otherwise(column(name)) for name, own in moved_from.items()
        }
        values[ACTION] = F.when(takes_over, Mutation.UPDATE.value).when(~is_taken, column(ACTION))
    others = planned.where(asks(Mutation.UPDATE) | (asks(Mutation.DELETE) & column(DELETED)))
    moved_from = moved_from if moves else {}
    others = others.select("*", *(column(name).alias(own) for name, own in moved_from.items()))
    rows, counts = records.pinned((rows.withColumns(values) if values else rows).unionByName(others), actions())
    columns, identity = [*records.columns, *records.added], [*records.key, *records.time]
    updates = rows.where(asks(Mutation.UPDATE)).select(*map(column, [*columns, *moved_from.values()]))
    return [
        replace(change, rows=updates, moved_from=moved_from) if change.mutation is Mutation.UPDATE else change
        for change in changes_of(rows, counts, identity, columns)
    ]
