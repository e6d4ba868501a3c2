"""An incremental input whose cursor is a column.

Each run reads from a floor, which lies the lookback below the cursor, and leaves out the rows that were seen there
before. So a late row is taken once, and what is kept grows no larger than that window.
"""

import json
import secrets
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any, cast

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.engine.incremental.state import Cursor, StateFolder
from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import aggregate, column, find_field, refuse_clashes
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.editing import Side
from envelope_engine.sdk.evolution import completed
from envelope_engine.sdk.inputs import EPOCH, Input, LowerBound
from envelope_engine.sdk.schema_cast import TIMES
from envelope_engine.spec.options.inputs import Incremental
from envelope_engine.spec.options.values import seconds_of

MICROSECOND, NTH = timedelta(microseconds=1), "\ue000nth"
DATES_KEPT = 1000
# Without a lookback. A transaction may commit after a later one, and its rows then lie below the cursor.
DEFAULT_TIME, DEFAULT_DATES, DEFAULT_ROWS = timedelta(hours=1), timedelta(days=1), 10_000


@dataclass
class NewRows:
    context: Context
    source: Input[Any]
    options: Incremental
    before: Cursor
    folder: StateFolder
    # Whether the rows reach an `append`, which would keep both versions of a row that was edited in place.
    are_appended: bool

    def __post_init__(self) -> None:
        self._pin, self.is_empty = self.context.session.pinning.pin, False

    def take(self) -> tuple[DataFrame, Cursor]:
        before, rows = self.before, self._from(self.before.floor)
        at = self._at(rows)
        # A time in the future must not carry the cursor past rows that are yet to come.
        has_come = at <= (self.context.attempt.started_at - EPOCH) // MICROSECOND if self._is_time else F.lit(True)
        is_above = at > self._position(before.top) if before.top else at.isNotNull()
        found = aggregate(
            rows, [(F.max, F.when(has_come, at)), (F.max, at), (F.count_if, is_above), (F.count_if, at.isNull())]
        )
        self._refuse_nulls(rows, found[3])
        value, top = _greatest(before.value, found[0]), _greatest(before.top, found[1])
        floor = value and _greatest(before.floor, self._floor(rows, Decimal(value)))
        seen = self._seen(before)
        late, edited = self._unseen(rows.where(~is_above.eqNullSafe(True)), seen)
        self.is_empty = not found[2] and late.isEmpty()
        if self.is_empty:
            return late, before
        taken = rows if seen is None else rows.where(is_above).union(late)
        window = self._within(rows if edited is None else _without(rows, edited), floor)
        if seen is not None:  # A row that is missing today may be back tomorrow.
            window = window.union(completed(_without(self._within(seen, floor), window), rows.schema))
        day, ranges = self.context.run.date, dict(list(before.ranges.items())[-DATES_KEPT:])
        ranges[day] = (ranges.get(day, [before.value])[0], value)
        after = {"is_time": self._is_time, "value": value, "floor": floor, "top": top, "ranges": ranges}
        return taken, before.model_copy(update=after | {"seen": self._keep(window), "columns": rows.schema.json()})

    def repeat(self, after: Cursor) -> DataFrame:
        """The rows within the new window are those that the first attempt kept, whatever has arrived since."""
        rows, kept, seen = self._from(self.before.floor), self._seen(after), self._seen(self.before)
        if kept is None or after.seen == self.before.seen:
            return rows.limit(0)
        below = rows.where(self._at(rows) < self._position(after.floor)) if after.floor else rows.limit(0)
        rows = below.union(completed(kept, rows.schema))
        return rows if seen is None else self._unseen(rows, seen)[0]

    def _unseen(self, rows: DataFrame, seen: DataFrame | None) -> tuple[DataFrame, DataFrame | None]:
        """The rows to take, and any edits: rows below the cursor that were and are alone at their position."""
        unseen = self._pin(rows if seen is None else _without(rows, seen))
        if seen is None or not (self.are_appended and self.before.value) or self.options.lookback or unseen.isEmpty():
            return unseen, None
        counts = rows.select(self._at(rows).alias("at"), F.lit(1).alias("gain"))
        counts = counts.union(seen.select(self._at(seen).alias("at"), F.lit(-1).alias("gain")))
        gains = counts.groupBy("at").agg(F.sum(column("gain")).alias("gain"), F.count(column("gain")).alias("both"))
        # Among several rows, an edit looks like one that has left and another that is late, which must not be lost.
        is_alone = (column("gain") == 0) & (column("both") == 2)
        same = gains.where(is_alone & (column("at") < self._position(self.before.value)))
        side = Side("same", same.select(column("at")))
        taken, edited = (
            self._pin(unseen.join(side.rows, [self._at(unseen) == side["at"]], how))
            for how in ("left_anti", "left_semi")
        )
        return taken, None if edited.isEmpty() else edited

    def redo(self) -> DataFrame:
        """The rows that now lie in the range that the date's runs took or, if it had none, in the date itself."""
        before, run = self.before, self.context.run
        low, high = before.ranges.get(run.date, (None, None))
        if high is None and before.is_time and run.end_of_date:
            start = datetime.combine(run.date, time(), run.end_of_date.tzinfo)
            low, high = (str((end - EPOCH) // MICROSECOND - 1) for end in (start, run.end_of_date))
        if high is None:
            self.context.warn(f"step '{self.context.step}': no run took rows on {run.date}")
            return self.nothing()
        rows = self._from(low)
        is_taken = self._at(rows) <= self._position(high)
        return rows.where(is_taken & (self._at(rows) > self._position(low)) if low else is_taken)

    def nothing(self) -> DataFrame:
        return self._from(self.before.top).limit(0)

    def _from(self, least: str | None) -> DataFrame:
        context, name = self.context, self.options.column or ""
        if least is None:
            rows = cast(DataFrame, self.source.read(context))  # Validation rules out a translator.
        else:
            number = Decimal(least) if "." in least else int(least)
            rows = self.source.read_from(
                context, LowerBound(name, EPOCH + int(number) * MICROSECOND if self.before.is_time else number)
            )
        refuse_clashes(rows.columns, "an incremental input needs a name for each")
        self._kind = kind = find_field(rows, name).dataType
        self._is_time = isinstance(kind, (*TIMES, T.StringType))
        if not (self._is_time or isinstance(kind, T.IntegralType | T.DecimalType)):
            raise RunError(
                f"incremental.column: '{name}' holds {kind.simpleString()}, and no whole number, decimal or time"
            )
        if self.before.top and self._is_time != self.before.is_time:
            raise RunError(
                f"incremental.column: '{name}' has changed its type; start anew with `envelope state --reset`"
            )
        rows = self._within(rows, least)
        rows = rows.where(column(find_field(rows, name).name).isNotNull()) if self.options.nulls == "skip" else rows
        return self._pin(rows) if self.source.options.consistency == "live" else rows

    def _at(self, rows: DataFrame) -> Column:
        """A row's position."""
        value = column(find_field(rows, self.options.column or "").name)
        if self._kind == T.StringType():
            # Other spellings do not sort as their times do, so the source could not leave out old rows.
            value = F.when(value.rlike("^[0-9]{4}-[0-9]{2}-[0-9]{2}"), value.try_cast("timestamp"))
        return F.unix_micros(value.cast("timestamp")) if self._is_time else value

    def _position(self, text: str) -> Column:
        return F.lit(text).cast(self._kind if isinstance(self._kind, T.DecimalType) else "long")

    def _within(self, rows: DataFrame, floor: str | None) -> DataFrame:
        return rows.where((self._at(rows) >= self._position(floor)) | self._at(rows).isNull()) if floor else rows

    def _floor(self, rows: DataFrame, value: Decimal) -> int | Decimal | None:
        if self.options.lookback:
            return value - self._lookback(self.options.lookback.strip())
        if self._is_time:
            return value - (DEFAULT_DATES if self._kind == T.DateType() else DEFAULT_TIME) // MICROSECOND
        # A number has no known unit, and may be one row's id or a whole batch's.
        positions = rows.select(self._at(rows).alias("at")).where(column("at").isNotNull())
        latest = positions.orderBy(column("at").desc()).limit(DEFAULT_ROWS)
        least, count = aggregate(latest, [(F.min, column("at")), (F.count, column("at"))])
        return None if self.before.floor and count < DEFAULT_ROWS else cast(int | Decimal | None, least)

    def _lookback(self, text: str) -> int:
        if text != "0" and text.isdecimal() == self._is_time:
            wanted = "a duration such as 10m" if self._is_time else "a whole number, with no unit"
            raise RunError(
                f"incremental.lookback: '{self.options.column}' holds {self._kind.simpleString()}, so write {wanted}"
            )
        return round(seconds_of(text) * 10**6) if self._is_time else int(text)

    def _refuse_nulls(self, rows: DataFrame, count: int) -> None:
        if not count:
            return
        name = find_field(rows, self.options.column or "").name
        if odd := rows.where(self._at(rows).isNull() & column(name).isNotNull()).select(column(name)).take(1):
            raise RunError(
                f"incremental.column: '{name}' holds the text '{odd[0][0]}', which is no ISO 8601 time; "
                "give it a type, with a schema or a cast in the query"
            )
        if self.options.nulls == "fail":
            raise RunError(
                f"incremental.column: '{name}' is null in {count:,} row(s); set incremental.nulls to take or skip"
            )

    def _seen(self, cursor: Cursor) -> DataFrame | None:
        if not (cursor.seen and cursor.columns):
            return None
        schema = T.StructType.fromJson(json.loads(cursor.columns))
        files = [file for file in (self.folder.rows / cursor.seen).sizes_under() if file.suffix == ".parquet"]
        if not files:
            raise RunError(
                f"{self.folder.rows / cursor.seen} is gone; put it back, or start anew with `envelope state --reset`"
            )
        stored = T.StructType([T.StructField(f"c{n}", field.dataType) for n, field in enumerate(schema)])
        return self.context.session.files.read_parquet(files, stored).toDF(*schema.names)

    def _keep(self, rows: DataFrame) -> str | None:
        if self.context.storage.is_read_only:
            return None
        folder = self.folder.folder_for_rows(secrets.token_hex(8))
        self.context.session.files.write_parquet(rows.toDF(*(f"c{n}" for n in range(len(rows.columns)))), folder)
        for file in folder.sizes_under():
            file.flush()
        return folder.name


def _greatest(known: str | None, found: int | Decimal | None) -> str | None:
    given = [Decimal(each) for each in (known, found) if each is not None]
    return f"{max(given):f}" if given else None


def _without(rows: DataFrame, seen: DataFrame) -> DataFrame:
    """As EXCEPT ALL, by the columns that both have."""
    known = {name.lower() for name in seen.columns}
    common = T.StructType([field for field in rows.schema if field.name.lower() in known])
    # Spark compares no maps.
    values = {
        f"\ue000v{n}": column(f.name).cast("string") if "map<" in f.dataType.simpleString() else column(f.name)
        for n, f in enumerate(common)
    }
    nth = F.row_number().over(Window.partitionBy(*map(column, values)).orderBy(column(next(iter(values)))))
    own, other = (each.withColumns(values).withColumn(NTH, nth) for each in (rows, completed(seen, common)))
    side = Side("seen", other.select(*map(column, [*values, NTH])))
    left = own.join(side.rows, [column(name).eqNullSafe(side[name]) for name in (*values, NTH)], "left_anti")
    return left.select(*map(column, rows.columns))
