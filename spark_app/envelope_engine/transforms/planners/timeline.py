"""The versions of each key in event time, which follow from its records whatever the order of their arrival.

A record is shown unless it is a delete or repeats the values before it. A version ends just before the next shown
record or delete. Only what the arriving records affect is changed, so rows that other tools wrote stay as they are.
"""

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column, refusing
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.time_models import FAR_FUTURE_MILLIS
from envelope_engine.spec.options.planners import BitemporalOptions, HistoryOptions, Mutation
from envelope_engine.spec.options.values import seconds_of
from envelope_engine.transforms.planners.feed import ACTION, DELETED, actions
from envelope_engine.transforms.planners.instants import anything, everything, same_instant
from envelope_engine.transforms.planners.known_records import (
    ALTERED,
    ARRIVED,
    FRESH,
    REMEMBERED,
    STORED,
    Believed,
    KnownRecords,
    was,
)
from envelope_engine.transforms.planners.memory import FORGOT, SINCE
from envelope_engine.transforms.planners.records import Records

SHOWN, BOUNDS, RESPAN, LIFE = (f"\ue000{word}" for word in ("shown", "bounds", "respan", "life"))
IS_TWIN, IS_TOO_OLD, OPENS_GAP, IN_GAP = (f"\ue000{word}" for word in ("twin", "old", "opens", "gap"))
# What a row asks of the memory.
NOTED, DROPPED = "\ue000noted", "\ue000dropped"


class Timeline:
    def __init__(self, records: Records, options: HistoryOptions | BitemporalOptions) -> None:
        self.records, self.options, self.known = records, options, KnownRecords(records, options)
        self.memory = self.known.memory
        self._in_order = Window.partitionBy(*map(column, records.key)).orderBy(*map(column, records.instant))
        self._so_far = self._in_order.rowsBetween(Window.unboundedPreceding, Window.currentRow)
        # Where nulls are filled, the working columns of a record's own values.
        self._own = {name: f"\ue000own{n}" for n, name in enumerate(records.data) if options.carry_forward}
        # The working columns of the instant at which a version's successor starts.
        self.following = [f"\ue000n{n}" for n in range(len(records.instant))]

    def flag(self, value: str) -> dict[str, Column]:
        if self.options.current_flag is None:
            return {}
        name = self.records.name(self.options.current_flag)
        return {name: F.lit(value).cast(self.records.kind(name) or "string")}

    def planned(self, believed: Believed = lambda rows: rows, inherited: Sequence[str] = ()) -> DataFrame:
        """The rows that change the table, as they are to be and with their ACTION, and those that change the memory."""
        rows = self.known.rows(believed, inherited)
        if self._own:
            rows = self._with_lives(rows.withColumns({own: column(name) for name, own in self._own.items()}))
            rows = self._filled(rows, self.records.values, F.lit(True))
        # Each pass of windows sorts the rows anew, so one looks at all that is needed of a row's neighbours.
        rows = rows.withColumns(self._among_neighbours())
        rows = rows.withColumn(BOUNDS, F.when(self._is_sound(), column(SHOWN) | column(DELETED)))
        rows = self._filled(rows, [name for name in self._own if name not in self.records.values], column(SHOWN))
        return self._spanned(rows)

    def pinned(
        self, planned: DataFrame, columns: Sequence[str], more: Mapping[str, Column]
    ) -> tuple[DataFrame, dict[str, int]]:
        """With these columns and those that the memory needs, and the counts of each action and of `more`."""
        needed = dict.fromkeys([*columns, *self.memory.names, *self._own.values(), ACTION, NOTED, DROPPED, REMEMBERED])
        counted = actions() | {"noted": column(NOTED), "dropped": column(DROPPED)} | dict(more)
        return self.records.pinned(
            planned.select(*map(column, needed)), counted | {"again": column(NOTED) & column(REMEMBERED)}
        )

    def remembering(self, planned: DataFrame, counts: Mapping[str, int]) -> list[Change]:
        rows = planned.withColumns({name: column(own) for name, own in self._own.items()}) if self._own else planned
        wanted = (
            {Mutation.UPSERT if counts["again"] else Mutation.INSERT: rows.where(column(NOTED))}
            if counts["noted"]
            else {}
        )
        return self.memory.changes(
            wanted | ({Mutation.DELETE: rows.where(column(DROPPED))} if counts["dropped"] else {})
        )

    def _previous(self, value: Column) -> Column:
        return F.lag(value).over(self._in_order)

    def _next(self, value: Column, steps: int = 1) -> Column:
        return F.lead(value, steps).over(self._in_order)

    def _with_lives(self, rows: DataFrame) -> DataFrame:
        """No value is carried across a delete."""
        return rows.withColumn(LIFE, F.count_if(column(DELETED)).over(self._so_far))

    def _filled(self, rows: DataFrame, names: Sequence[str], counts: Column) -> DataFrame:
        if not names:
            return rows
        life = Window.partitionBy(*map(column, [*self.records.key, LIFE])).orderBy(*map(column, self.records.instant))
        so_far = life.rowsBetween(Window.unboundedPreceding, Window.currentRow)
        return rows.withColumns({name: F.last(F.when(counts, column(name)), True).over(so_far) for name in names})

    def _refilled(self, names: Sequence[str]) -> Column:
        """Whether filling nulls gives a stored row other values than it has."""
        if not (self._own and self.records.table.schema):
            return F.lit(False)
        return anything(
            ~column(name).eqNullSafe(column(was(name)))
            if self.records.is_comparable(name)
            else column(name).isNull() != column(was(name)).isNull()
            for name in names
        )

    def _gained(self, names: Sequence[str]) -> Column:
        return anything(column(self._own[name]).isNull() & column(name).isNotNull() for name in names if self._own)

    def _among_neighbours(self) -> dict[str, Column]:
        records, stored, remembered = self.records, column(STORED), column(REMEMBERED)
        if records.all_differ or self.memory.table is None:
            repeats = F.lit(False)
        else:
            equal = (
                column(self._own.get(name, name)).eqNullSafe(self._previous(column(name))) for name in records.values
            )
            repeats = ~column(DELETED) & self._previous(column(DELETED)).eqNullSafe(False) & everything(equal)
        found = {RESPAN: F.lit(True), IS_TWIN: F.lit(False), IS_TOO_OLD: F.lit(False)}
        if records.table.schema is None:
            return found | {SHOWN: ~column(DELETED) & ~repeats}
        shifted = column(ALTERED) | F.when(stored, self._refilled(records.values)).otherwise(
            self._gained(records.values)
        )
        following = self._next(~stored | column(ALTERED) | remembered)
        instant = list(map(column, records.instant))
        found[RESPAN] = ~stored | F.coalesce(following | (shifted & following.isNotNull()), F.lit(False))
        found[IS_TWIN] = anything(part.isNull() for part in instant) | same_instant(
            instant, list(map(self._previous, instant))
        )
        # Equal rows that stand side by side in the table stay so, until a record lands beside them.
        is_hidden = repeats & (~stored | remembered | column(ALTERED) | self._previous(shifted))
        found |= {SHOWN: ~column(DELETED) & ~is_hidden}
        return found | self._with_memory(is_hidden) if self.memory.exists else found

    def _with_memory(self, is_hidden: Column) -> dict[str, Column]:
        """Of several expired repeats in a row, only the first and the last are kept. The first says so."""
        is_real = column(STORED) | column(ARRIVED)
        # The rows that it repeated were erased from the table, or never got there.
        real = F.count_if(is_real).over(self._so_far)
        is_orphan = (real == 0) & ~column(DELETED)
        is_hidden = is_hidden & (real > is_real.cast("int"))
        cutoff = self.records.now_millis - int(seconds_of(self.options.retention) * 1000)
        expired = (column(SINCE) <= cutoff).eqNullSafe(True) & ~is_real & ~column(DELETED)
        around = [
            each.eqNullSafe(True) for each in (self._previous(expired), self._next(expired), self._next(expired, 2))
        ]
        is_known = column(STORED) | column(REMEMBERED)
        in_gap = ~is_known & F.last(F.when(is_known, column(FORGOT)), True).over(self._so_far).eqNullSafe(True)
        return {
            SHOWN: ~column(DELETED) & ~is_hidden & ~is_orphan,
            IS_TOO_OLD: (in_gap & ~is_hidden) | (column(FORGOT) & column(ALTERED)),
            DROPPED: is_orphan | (is_hidden & expired & around[0] & around[1]),
            IN_GAP: in_gap,
            OPENS_GAP: expired & around[1] & around[2],
        }

    def _is_sound(self) -> Column:
        records = self.records
        if records.table.schema is None:
            return F.lit(True)
        step, place = records.context.step, [*records.key, *records.time]
        twin = "the table has several rows for one key and time, or one with no readable time"
        old = (
            "a record is too old to place, since records after it were forgotten under memory.retention; "
            "leave it out, or erase its key with the delete planner and load all the key's records again"
        )
        return F.when(refusing(step, column(IS_TWIN), twin, place), refusing(step, column(IS_TOO_OLD), old, place))

    def _spanned(self, rows: DataFrame) -> DataFrame:
        records, clock, options = self.records, self.records.clock, self.options
        instant, stored, shown = list(map(column, records.instant)), column(STORED), column(SHOWN)
        bounds = Window.partitionBy(*map(column, [*records.key, BOUNDS])).orderBy(*instant)
        rows = rows.withColumns(
            {name: F.lead(part).over(bounds) for name, part in zip(self.following, instant, strict=True)}
        )

        is_last = column(self.following[0]).isNull()
        ends = zip(clock.at(FAR_FUTURE_MILLIS), clock.preceding(list(map(column, self.following))), strict=True)
        span = records.write(
            clock, self.known.end, [F.when(is_last, never).otherwise(before) for never, before in ends]
        )
        for (name, yes), no in zip(self.flag(options.yes).items(), self.flag(options.no).values(), strict=True):
            span[name] = F.when(is_last, yes).otherwise(no)
        start = records.write(clock, [records.name(name) for name in options.effective_from], instant)
        is_compared = bool(self._own) and all(map(records.is_comparable, records.data))
        changed = (column(ALTERED) & F.lit(not is_compared)) | self._refilled(records.data)
        if records.table.schema:
            changed |= column(RESPAN) & anything(~value.eqNullSafe(column(name)) for name, value in span.items())
        action = (
            F.when(~shown, F.when(stored, Mutation.DELETE.value))
            .when(~stored, Mutation.INSERT.value)
            .when(changed, Mutation.UPDATE.value)
        )
        values = records.either(~stored, start) | records.either(column(RESPAN), span) | {ACTION: action}
        return rows.withColumns(values | self._notes()).where(
            column(ACTION).isNotNull() | column(NOTED) | column(DROPPED)
        )

    def _notes(self) -> dict[str, Column]:
        """The memory has what the table does not show as it arrived, and keeps up with whatever it once had."""
        records, remembered = self.records, column(REMEMBERED)
        lacks_order = column(FRESH) & F.lit(None in records.stored_sequence)
        is_new = ~remembered & (~column(SHOWN) | self._gained(records.data) | lacks_order)
        now = F.lit(records.now_millis).cast("long")
        if not self.memory.exists:
            is_noted = is_new & F.lit(self.memory.table is not None)
            return {NOTED: is_noted, DROPPED: F.lit(False), SINCE: now, FORGOT: F.lit(False)}
        opens_gap = column(OPENS_GAP) & ~column(FORGOT)
        is_outdated = remembered & (column(FRESH) | opens_gap | (column(STORED) & ~column(SHOWN)))
        return {
            NOTED: ~column(IN_GAP) & ~column(DROPPED) & (is_new | is_outdated),
            SINCE: F.coalesce(column(SINCE), now),
            FORGOT: column(FORGOT) | opens_gap,
        }
