"""What the planners that go by event time share: arriving and stored rows side by side, and their times."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column, find_names, raise_in_step, refuse_clashes
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.schema_cast import table_field
from envelope_engine.sdk.time_models import Instant, TimeModel
from envelope_engine.spec.options.planners import EventTimeOptions, LastUpdatedOptions, Mutation
from envelope_engine.spec.options.time_models import TimeModelOptions
from envelope_engine.transforms.planners.arriving import fitted, one_row_each

# Working columns have names that no table has.
NEW, INSERTED = "\ue000new", "\ue000inserted"


def now_millis() -> int:
    return time.time_ns() // 1_000_000


def everything(conditions: Iterable[Column]) -> Column:
    return reduce(and_, conditions)


def same_instant(one: Instant, other: Instant) -> Column:
    """False, not null, where one is missing."""
    return everything(a.eqNullSafe(b) for a, b in zip(one, other, strict=True))


def earlier(one: Instant, other: Instant) -> Column:
    before = one[0] < other[0]
    return before | ((one[0] == other[0]) & earlier(one[1:], other[1:])) if one[1:] else before


class Records:
    def __init__(self, context: Context, options: EventTimeOptions, rows: DataFrame) -> None:
        if context.table is None:
            raise RunError(f"the {options.type} planner needs an output that is a table")
        refuse_clashes([*rows.columns, *options.added_fields()], "the planner adds it, so leave it out of the step")
        self.context, self.table, self.options = context, context.table, options
        # Taken after the table's version, so that system time never runs backwards between two writers.
        self.now_millis = now_millis()
        rows = fitted(context, rows)
        self.schema = rows.schema
        self.key = find_names(rows, options.key_fields)
        self.time = find_names(rows, options.time_fields)
        self.values = [name for name in find_names(rows, options.value_fields) if name not in self.key]
        self.others = [name for name in rows.columns if name not in (*self.key, *self.time, *self.values)]
        self.added = [self.name(name) for name in options.added_fields()]
        self.clock = self.model(options.event_time, self.time, "time.model.event")
        for at, (fields, model) in options.times().items():
            if at.startswith(("fields.effective", "fields.event")):
                self.model(model, [self.name(name) for name in fields], "time.model.event")
        self.arriving = one_row_each(context, rows, [*self.key, *self.time], self.read(self.clock, self.time))
        self.instant = [column(f"\ue000t{n}") for n in range(len(self.time))]
        self.in_order = Window.partitionBy(*map(column, self.key)).orderBy(*self.instant, column(NEW))

    def name(self, name: str) -> str:
        return table_field(self.table.schema, name).name if self.table.schema else name

    def kind(self, name: str) -> T.DataType | None:
        """None for a field that the planner adds to a new table."""
        known = self.table.schema or self.schema
        return next((field.dataType for field in known if field.name == name), None)

    def model(self, options: TimeModelOptions, fields: Sequence[str], key: str) -> TimeModel[Any]:
        model: TimeModel[Any] = options.create()
        for name in fields:
            if (kind := self.kind(name)) and not model.takes(kind):
                raise RunError(
                    f"the field '{name}' holds {kind.simpleString()}, which the time model {options.type} does not "
                    f"read; set '{key}.type' to the one that does, or cast the field"
                )
        return model

    def read(self, model: TimeModel[Any], fields: Sequence[str]) -> Instant:
        return model.read([column(name) for name in fields], self.kind(fields[0]) or T.NullType())

    def write(self, model: TimeModel[Any], fields: Sequence[str], instant: Instant) -> dict[str, Column]:
        """Dates and timestamps take the type of the table's column or, in a new table, of the event time."""
        like = self.kind(fields[0]) or (self.kind(self.time[0]) if model is self.clock else None)
        values = (v.cast(like) if like and not isinstance(like, T.NumericType) else v for v in model.write(instant))
        return dict(zip(fields, values, strict=True))

    def surrogate(self, is_new: Column) -> dict[str, Column]:
        name = self.options.surrogate_key
        return self.either(is_new, {self.name(name): F.expr("uuid()")}) if name else {}

    def last_updated(self, options: LastUpdatedOptions) -> dict[str, Column]:
        if not (fields := [self.name(name) for name in options.stamp_fields]):
            return {}
        model = self.model(options.last_updated_time, fields, "time.model.last.updated")
        return self.write(model, fields, model.at(self.now_millis))

    def either(self, condition: Column, values: Mapping[str, Column]) -> dict[str, Column]:
        """These values where the condition holds, and elsewhere those that the row has."""
        if self.table.schema is None:
            return dict(values)
        return {name: F.when(condition, value).otherwise(column(name)) for name, value in values.items()}

    def next(self, value: Column, step: int = 1, order: Sequence[Column] = ()) -> Column:
        """Within the key, by time and with the stored row first, unless `order` says otherwise."""
        return (F.lead if step > 0 else F.lag)(value).over(self.in_order.orderBy(*order) if order else self.in_order)

    def previous(self, value: Column) -> Column:
        return self.next(value, -1)

    def together(
        self, keep: Callable[[DataFrame], DataFrame] = lambda rows: rows, more: Sequence[str] = ()
    ) -> DataFrame:
        """The arriving rows and the stored ones of their keys, with the instant and which of the two each is."""
        rows = self.arriving.withColumn(NEW, F.lit(True))
        if self.table.schema:
            stored = keep(self.table.matching(self.arriving.select(*map(column, self.key)).distinct()))
            names = [*self.arriving.columns, *self.added, *more]
            stored = stored.select(*map(column, names)).withColumn(NEW, F.lit(False))
            absent = {name: F.lit(None).cast(stored.schema[name].dataType) for name in (*self.added, *more)}
            rows = stored.unionByName(rows.withColumns(absent) if absent else rows)
        return rows.withColumns({f"\ue000t{n}": part for n, part in enumerate(self.read(self.clock, self.time))})

    def refusing(self, condition: Column, cause: str, names: Sequence[str]) -> Column:
        """True, or else the run fails and shows the row's values of these fields."""
        texts = (F.coalesce(column(name).cast("string"), F.lit("null")) for name in names)
        shown = F.concat_ws(", ", *(F.concat(F.lit(f"{n} = "), text) for n, text in zip(names, texts, strict=True)))
        failure = raise_in_step(self.context.step, F.concat(F.lit(f"{cause}: "), shown))
        return F.when(condition, failure.cast("boolean")).otherwise(True)

    def changes(self, planned: DataFrame, identity: Sequence[str], more: Sequence[str] = ()) -> list[Change]:
        """`planned` says in INSERTED which rows are inserts. The others are updates."""
        planned = planned.select(*map(column, [*self.arriving.columns, *self.added, *more, INSERTED]))
        if self.table.schema is None:
            return [Change(Mutation.INSERT, planned.drop(INSERTED), identity)]
        planned = self.context.session.pinning.pin(planned)
        return [
            Change(Mutation.UPDATE, planned.where(~column(INSERTED)).drop(INSERTED), identity),
            Change(Mutation.INSERT, planned.where(column(INSERTED)).drop(INSERTED), identity),
        ]
