"""All that is known of the arriving keys, with one row for each key and instant.

A record may be stored, remembered or arriving, or several of these. Its row has the values that win.
"""

from collections.abc import Callable, Sequence

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.editing import Side, with_key_in
from envelope_engine.spec.options.planners import BitemporalOptions, HistoryOptions
from envelope_engine.transforms.planners.feed import DELETED
from envelope_engine.transforms.planners.instants import anything, same_instant, sorts_before
from envelope_engine.transforms.planners.memory import FORGOT, SINCE, Memory
from envelope_engine.transforms.planners.records import Records
from envelope_engine.transforms.planners.snapshots import deletes_of, snapshot_time
from envelope_engine.transforms.planners.unchanged_values import restored

STORED, REMEMBERED, ARRIVED = "\ue000stored", "\ue000remembered", "\ue000arrived"
# The arriving record is new or wins. It also has other values, or is a delete where the known one is not.
FRESH, ALTERED = "\ue000fresh", "\ue000altered"
Believed = Callable[[DataFrame], DataFrame]


def was(name: str) -> str:
    """The working column with a field of a stored row as the table holds it."""
    return f"\ue000was{name.encode().hex()}"


class KnownRecords:
    def __init__(self, records: Records, options: HistoryOptions | BitemporalOptions) -> None:
        self.records, self.options = records, options
        self.memory = Memory(records, records.instant, is_by_time=True)
        self.end = [records.name(name) for name in options.effective_to]
        self._like = records.rows.withColumns({SINCE: F.lit(0).cast("long"), FORGOT: F.lit(False)}).schema

    def rows(self, believed: Believed, inherited: Sequence[str]) -> DataFrame:
        """`believed` leaves out stored rows that no longer hold. `inherited` are further columns to take from those."""
        records = self.records
        place = [*records.key, *records.instant]

        def last_of(rows: DataFrame) -> DataFrame:
            return records.last_of(rows, place, records.sequence) if records.apart else rows

        arriving, placeholder = last_of(records.rows), self.options.unchanged_value
        if records.table.schema is None:
            arriving = last_of(restored(records, placeholder, [])) if placeholder else arriving
            return self._merged(Side("a", arriving), Side("s", None), Side("m", None), [])
        if self.options.delete_missing:
            arriving = self._as_a_feed(arriving, believed)
        elif records.apart:
            arriving = records.context.session.pinning.pin(arriving)
        remembered = None
        if self.memory.exists:
            remembered = self.memory.recall(records.keys_of(arriving).distinct(), self._like)
            remembered = records.context.session.pinning.pin(remembered)
        kept = [*records.added, *inherited]
        stored = self._stored(arriving, remembered, believed).select(*map(column, [*records.rows.columns, *kept]))
        if placeholder:
            stored = records.context.session.pinning.pin(stored)
            arriving = last_of(restored(records, placeholder, [stored] if remembered is None else [stored, remembered]))
        return self._merged(Side("a", arriving), Side("s", stored), Side("m", remembered), kept)

    def _stored(self, arriving: DataFrame, remembered: DataFrame | None, believed: Believed) -> DataFrame:
        """Without the versions that ended before anything here began, unless nulls are filled from those."""
        records, time = self.records, self.records.instant[0]
        times = arriving.select(*map(column, [*records.key, time]))
        times = times if remembered is None else times.union(remembered.select(*map(column, times.columns)))
        first = times.groupBy(*map(column, records.key)).agg(F.min(column(time)).alias(time))
        first = records.context.session.pinning.pin(first)
        takes_all = self.options.carry_forward or len(records.instant) > 1
        stored = (records.table.matching if takes_all else records.table.around)(records.keys_of(first))
        stored = records.with_sequence(records.with_instant(believed(stored)))
        if takes_all:
            return stored
        start = Side("first", first)
        [end], [before] = records.read(records.clock, self.end), records.clock.preceding([start[time]])
        is_over = (end < before) & (column(time) <= end)
        same_key = [column(name) == start[name] for name in records.key]
        return stored.join(start.rows, [*same_key, ~is_over.eqNullSafe(True)], "left_semi")

    def _as_a_feed(self, snapshot: DataFrame, believed: Believed) -> DataFrame:
        """With a delete for each key that it lacks. A record that a delete has overtaken takes the snapshot's time."""
        records, [time] = self.records, self.records.instant
        stored = records.with_instant(believed(records.table.every_row([*records.key, *records.time, *records.added])))
        remembered = self.memory.recall(None, self._like) if self.memory.exists else None
        at = snapshot_time(records, stored, remembered)
        [end] = records.read(records.clock, self.end)
        held = stored.where((column(time) <= at) & ~(end < at).eqNullSafe(True))
        gone = with_key_in(records.keys_of(held), records.keys_of(snapshot), is_in=False).distinct()
        if remembered is not None:
            deletes = remembered.where(column(DELETED) & (column(time) <= at)).groupBy(*map(column, records.key))
            last = Side("last", deletes.agg(F.max(column(time)).alias(time)))
            joined = snapshot.join(last.rows, [column(name) == last[name] for name in records.key], "left")
            moved = {
                n: v.cast(snapshot.schema[n].dataType)
                for n, v in records.write(records.clock, records.time, [at]).items()
            }
            values = records.either(column(time) < last[time], moved | {time: at})
            snapshot = joined.withColumns(values).select(*map(column, snapshot.columns))
        return records.context.session.pinning.pin(snapshot.union(deletes_of(records, gone, at)))

    def _merged(self, new: Side, old: Side, noted: Side, kept: Sequence[str]) -> DataFrame:
        records = self.records
        rows, place = new.rows, {name: new[name] for name in (*records.key, *records.instant)}
        others = [side for side in (old, noted) if not side.is_absent]
        for side in others:
            rows = rows.join(side.rows, [value == side[name] for name, value in place.items()], "full")
            place = {name: F.coalesce(side[name], value) for name, value in place.items()}
        flags = {STORED: old.exists, REMEMBERED: noted.exists, ARRIVED: new.exists}
        flags |= {} if noted.is_absent else {SINCE: noted[SINCE], FORGOT: noted[FORGOT].eqNullSafe(True)}
        if others:
            values = self._winning(new, old, noted) | {name: old[name] for name in kept}
            values |= {was(name): old[name] for name in (*records.data, *kept)}
            values |= {name: F.coalesce(*(side[name] for side in (*others, new))) for name in records.time}
        else:
            values = {name: new[name] for name in records.rows.columns} | {FRESH: new.exists, ALTERED: new.exists}
        return rows.select(*(value.alias(name) for name, value in (values | place | flags).items()))

    def _winning(self, new: Side, old: Side, noted: Side) -> dict[str, Column]:
        """A stored row has its values from the table, so that they may be mended there. Its order is the memory's."""
        records, carries = self.records, self.options.carry_forward
        known = {name: old[name] for name in records.rows.columns} | {DELETED: F.lit(False)}
        if not noted.is_absent:
            known[DELETED] = noted[DELETED].eqNullSafe(True)
            known |= {name: F.coalesce(noted[name], old[name]) for name in records.sequence}
            for name in records.data:
                was_filled = noted.exists & noted[name].isNull() & F.lit(carries)
                known[name] = F.when(old.exists & ~known[DELETED] & ~was_filled, old[name]).otherwise(noted[name])
        offered = {name: new[name] for name in (*records.data, *records.sequence, DELETED)}
        if carries:
            offered |= {name: F.when(~new[DELETED], F.coalesce(new[name], known[name])) for name in records.data}

        def differ(names: Sequence[str]) -> Column:
            return anything(~offered[name].eqNullSafe(known[name]) for name in names)

        differs = differ(
            [name for name in records.data if records.is_comparable(name)] if records.sequence else records.values
        )
        if records.table.evolves:  # A column that came later is filled by the same record, arriving again.
            differs |= anything(known[name].isNull() & offered[name].isNotNull() for name in records.data)
        order = [[each[name] for name in (*records.sequence, DELETED)] for each in (known, offered)]
        wins = sorts_before(*order) | (same_instant(*order) & differs)
        if self.options.delete_missing:
            wins = differ([DELETED]) | differs
        is_unknown = ~old.exists & ~noted.exists
        fresh = new.exists & (is_unknown | wins)
        values = {name: F.when(fresh, value).otherwise(known[name]) for name, value in offered.items()}
        return values | {FRESH: fresh, ALTERED: fresh & (is_unknown | differs | differ([DELETED]))}
