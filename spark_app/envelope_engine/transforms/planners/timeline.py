"""The versions of each key in event time, as windows over stored and arriving rows together."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.time_models import FAR_FUTURE_MILLIS
from envelope_engine.spec.options.planners import BitemporalOptions, HistoryOptions
from envelope_engine.transforms.planners.records import NEW, Records, everything, same_instant

TWIN, REPEATED, CORRECTED, KEEP, FOLLOWED = (f"\ue000{word}" for word in ("twin", "again", "fixed", "keep", "followed"))


class Timeline:
    def __init__(self, records: Records, options: HistoryOptions | BitemporalOptions) -> None:
        self.records, self.options = records, options
        self.data = [*(name for name in records.values if name not in records.time), *records.others]
        self.values = [name for name in self.data if name in records.values]

    def was(self, name: str) -> Column:
        """A field of a stored version as the table holds it."""
        return column(self._working("was", name))

    def flag(self, value: str) -> dict[str, Column]:
        if self.options.current_flag is None:
            return {}
        name = self.records.name(self.options.current_flag)
        return {name: F.lit(value).cast(self.records.kind(name) or "string")}

    def changed(self, rows: DataFrame, remember: Sequence[str] = ()) -> DataFrame:
        """The versions that are new or must change, as they are to be. `remember` adds fields for `was`."""
        records = self.records
        rows = rows.withColumns({self._working("was", n): column(n) for n in (*self.data, *remember)})
        rows = self._carried(rows, {self._filled(name): name for name in self.values})
        # Each pass of windows sorts the rows anew, so one looks at all that is needed of a row's neighbours.
        if records.table.schema:
            rows = self._corrected(rows.withColumns(self._repeats() | self._twins()))
        else:
            rows = rows.withColumns(self._repeats() | {CORRECTED: F.lit(False)})
        return self._spanned(self._carried(rows.where(column(KEEP)), {name: name for name in self.data}))

    def _working(self, role: str, name: str) -> str:
        return f"\ue000{role}{name.encode().hex()}"

    def _filled(self, name: str) -> str:
        """The column that has the value, or the last one before it where nulls are filled."""
        return self._working("filled", name) if self.options.carry_forward else name

    def _repeats(self) -> dict[str, Column]:
        """An arriving record with the values of the one before it starts no version."""
        records, is_new = self.records, column(NEW)
        repeats = [
            records.previous(is_new).isNotNull(),
            *(column(n).eqNullSafe(records.previous(column(self._filled(n)))) for n in self.values),
            # Where the time is among the values, every record differs.
            F.lit(not set(records.time) & set(records.values)),
        ]
        # A stored version with no arriving record beside it neither changes nor ends another, unless nulls are filled.
        matters = F.lit(True) if self.options.carry_forward else records.previous(is_new) | records.next(is_new)
        return {KEEP: F.when(is_new, ~everything(repeats)).otherwise(matters)}

    def _twins(self) -> dict[str, Column]:
        records = self.records
        return {self._working("next", name): records.next(column(name)) for name in self.data} | {
            TWIN: same_instant(records.instant, [records.next(part) for part in records.instant]),
            REPEATED: same_instant(records.instant, [records.previous(part) for part in records.instant]),
        }

    def _corrected(self, rows: DataFrame) -> DataFrame:
        """An arriving record at a stored version's own time corrects that version, if its values differ."""
        records = self.records
        unreadable = ~everything(part.isNotNull() for part in records.instant)
        sound = records.refusing(
            ~column(NEW) & (column(REPEATED) | unreadable),
            "the table has several rows for one key and time, or one with no readable time",
            [*records.key, *records.time],
        )
        arrived = {name: column(self._working("next", name)) for name in self.data}
        if self.options.carry_forward:
            arrived = {name: F.coalesce(value, column(name)) for name, value in arrived.items()}
        equal = everything([F.lit(True), *(column(name).eqNullSafe(arrived[name]) for name in self.values)])
        corrections = {name: F.when(column(CORRECTED), arrived[name]).otherwise(column(name)) for name in self.data}
        # One condition, so that no filter drops a row before it is checked.
        kept = {KEEP: F.when(sound, ~column(REPEATED) & column(KEEP)), CORRECTED: column(TWIN) & ~equal}
        rows = rows.withColumns(kept)
        return rows.withColumns(corrections) if corrections else rows

    def _carried(self, rows: DataFrame, sources: dict[str, str]) -> DataFrame:
        if not (self.options.carry_forward and sources):
            return rows
        so_far = self.records.in_order.rowsBetween(Window.unboundedPreceding, Window.currentRow)
        return rows.withColumns({to: F.last(column(of), True).over(so_far) for to, of in sources.items()})

    def _spanned(self, rows: DataFrame) -> DataFrame:
        """A stored version's span changes only when a new version comes right after it."""
        records, clock = self.records, self.records.clock
        following = {f"\ue000n{n}": records.next(part) for n, part in enumerate(records.instant)}
        rows = rows.withColumns(following | {FOLLOWED: records.next(column(NEW))})
        moved = column(NEW) | F.coalesce(column(FOLLOWED), F.lit(False))
        changed = moved | column(CORRECTED)
        for name in self.data if self.options.carry_forward else ():
            changed |= self.was(name).isNull() & column(name).isNotNull()

        is_last = column(FOLLOWED).isNull()
        ends = zip(clock.at(FAR_FUTURE_MILLIS), clock.preceding([column(name) for name in following]), strict=True)
        end = [F.when(is_last, never).otherwise(before) for never, before in ends]
        span = records.write(clock, [records.name(name) for name in self.options.effective_to], end)
        for (name, yes), no in zip(
            self.flag(self.options.yes).items(), self.flag(self.options.no).values(), strict=True
        ):
            span[name] = F.when(is_last, yes).otherwise(no)
        start = records.write(clock, [records.name(name) for name in self.options.effective_from], records.instant)
        return rows.where(changed).withColumns(records.either(column(NEW), start) | records.either(moved, span))
