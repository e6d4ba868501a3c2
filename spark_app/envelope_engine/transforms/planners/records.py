"""What the planners that go by event time share: a feed with its times, and the fields that they add."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_names, refuse_clashes
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.destination import Destination
from envelope_engine.sdk.schema_cast import table_field
from envelope_engine.sdk.time_models import Instant, TimeModel
from envelope_engine.spec.options.planners import EventTimeOptions, LastUpdatedOptions
from envelope_engine.spec.options.time_models import TimeModelOptions
from envelope_engine.transforms.planners.append import lasting_uuid
from envelope_engine.transforms.planners.arriving import one_row_each
from envelope_engine.transforms.planners.feed import DELETED, Feed


def now_millis() -> int:
    return time.time_ns() // 1_000_000


class Records(Feed):
    table: Destination

    def __init__(self, context: Context, options: EventTimeOptions, rows: DataFrame) -> None:
        if context.table is None:
            raise RunError(f"the {options.type} planner needs an output that is a table")
        refuse_clashes([*rows.columns, *options.added_fields()], "the planner adds it, so leave it out of the step")
        super().__init__(context, options, rows, options.key_fields, options.time_fields)
        self.options = options
        # Taken after the table's version, so that system time never runs backwards between two writers.
        self.now_millis = now_millis()
        self.data = [name for name in self.columns if name not in (*self.key, *self.time)]
        named = find_names(self.rows, options.value_fields or ())
        self.values = [n for n in self.data if n in named or not (named or n in self.steering)]
        # With the time among the values, every record differs from the one before it.
        self.all_differ = bool(set(named) & set(self.time))
        self.added = [self.name(name) for name in options.added_fields()]
        self.clock = self.model(options.event_time, self.time, "time.model.event")
        for at, (fields, model) in options.times().items():
            if at.startswith(("fields.effective", "fields.event")):
                self.model(model, [self.name(name) for name in fields], "time.model.event")
        # The working columns of a record's event time.
        self.instant = [f"\ue000t{n}" for n in range(len(self.time))]
        self.apart = [*self.sequence, *[DELETED] * bool(options.delete_when)]
        place = [*self.key, *self.time]
        self.rows = self.with_instant(
            one_row_each(context, self.rows, place, self.read(self.clock, self.time), self.apart)
        )

    def with_instant(self, rows: DataFrame) -> DataFrame:
        return rows.withColumns(dict(zip(self.instant, self.read(self.clock, self.time), strict=True)))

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
        if name is None:
            return {}
        # Another output may be published with these keys first, so a retry must make the same ones.
        parts = (F.md5(column(each).cast("string")) for each in (*self.key, *self.instant))
        return self.either(
            is_new, {self.name(name): lasting_uuid(self.context, parts) if self.context.foresees else F.expr("uuid()")}
        )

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
