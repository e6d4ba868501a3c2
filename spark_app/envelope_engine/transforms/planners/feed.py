"""A step's rows as a change feed: each with its key, its place in the key's order, and whether it is a delete."""

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column, find_field, find_names
from envelope_engine.sdk.conditions import MET, columns_of, marked
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.schema_cast import TIMES, fitted_values, known_columns
from envelope_engine.spec.options.planners import FeedOptions, Mutation
from envelope_engine.transforms.planners.arriving import key_of

# Working columns have names that no table has.
DELETED, LATER = "\ue000deleted", "\ue000later"
# What a planned row asks of the table, as a `Mutation` or null.
ACTION = "\ue000action"


def steering_columns(options: FeedOptions, rows: DataFrame) -> list[str]:
    """Those that order the records or mark deletes, and which an existing table may lack."""
    marking = columns_of(rows, options.delete_when) if options.delete_when else []
    return [*find_names(rows, options.ordering_fields), *marking]


class Feed:
    def __init__(
        self,
        context: Context,
        options: FeedOptions,
        rows: DataFrame,
        key: Sequence[str] | None,
        time: Sequence[str] = (),
    ) -> None:
        """A time model reads the fields of the `time`."""
        self.context, self.table = context, context.table
        order = [_orderable(find_field(rows, name)) for name in options.ordering_fields]
        self.sequence = [f"\ue000q{n}" for n in range(len(order))]
        self.sequence_types = [field.dataType for field in order]
        identity = [*key_of(context, rows, key), *find_names(rows, time)]
        steering = steering_columns(options, rows)
        given = (
            marked(context, rows, options.delete_when) if options.delete_when else rows.withColumn(MET, F.lit(False))
        )
        values = self._fitted(
            rows, [name for name in steering if name not in identity], identity, bool(options.delete_when)
        )
        working = [column(field.name).alias(name) for field, name in zip(order, self.sequence, strict=True)]
        self.rows = given.select(*values.values(), *working, column(MET).alias(DELETED))
        # The columns that it writes, under the table's names.
        self.columns = list(values)
        self.schema = self.rows.select(*map(column, self.columns)).schema
        spelt = {name.lower(): name for name in self.columns}
        self.key, self.time = find_names(self.rows, key_of(context, rows, key)), find_names(self.rows, time)
        self.steering = [spelt[name.lower()] for name in steering if name.lower() in spelt]
        # The table's column for each field of the order. What it has no column for must be remembered.
        self.stored_sequence = [spelt.get(field.name.lower()) for field in order]

    def _fitted(
        self, rows: DataFrame, optional: Sequence[str], identity: Sequence[str], deletes: bool
    ) -> dict[str, Column]:
        """In the table's types, so that what is compared is what would be stored. A delete keeps no other value."""
        schema = self.table.schema if self.table else None
        known = {name.lower() for name in schema.names} if schema else None
        rows = known_columns(rows, self.table).drop(*(n for n in optional if known and n.lower() not in known))
        # Nulls are refused later, in the rows that are written.
        lenient = schema and T.StructType([T.StructField(f.name, f.dataType, True, f.metadata) for f in schema])
        values = fitted_values(self.context, rows, lenient)
        return {
            name: (F.when(~column(MET), value) if deletes and own not in identity else value).alias(name)
            for own, (name, value) in zip(rows.columns, values.items(), strict=True)
        }

    def with_sequence(self, stored: DataFrame) -> DataFrame:
        """The table's rows with the working columns of the feed's."""
        order = zip(self.sequence, self.stored_sequence, self.sequence_types, strict=True)
        values = {name: column(own) if own else F.lit(None).cast(kind) for name, own, kind in order}
        return stored.withColumns(values | {DELETED: F.lit(False)})

    def is_comparable(self, name: str) -> bool:
        return "map<" not in self.schema[name].dataType.simpleString()

    def keys_of(self, rows: DataFrame) -> DataFrame:
        return rows.select(*map(column, self.key))

    def last_of(self, rows: DataFrame, group: Sequence[str], order: Sequence[str]) -> DataFrame:
        """Among equals, a delete comes last."""
        window = Window.partitionBy(*map(column, group)).orderBy(*map(column, [*order, DELETED]))
        return rows.withColumn(LATER, F.lead(column(DELETED)).over(window)).where(column(LATER).isNull()).drop(LATER)

    def pinned(self, planned: DataFrame, conditions: Mapping[str, Column]) -> tuple[DataFrame, dict[str, int]]:
        """The rows, and how many meet each condition."""
        counts = [F.count_if(condition).alias(name) for name, condition in conditions.items()]
        rows, found = self.context.session.pinning.pin_and_measure(planned, counts)
        return rows, {name: found.get(name) or 0 for name in conditions}


def asks(mutation: Mutation) -> Column:
    return column(ACTION).eqNullSafe(mutation.value)


def actions() -> dict[str, Column]:
    """In an order in which no unique index of the table is broken on the way."""
    return {each.value: asks(each) for each in (Mutation.DELETE, Mutation.UPDATE, Mutation.INSERT)}


def changes_of(
    planned: DataFrame, counts: Mapping[str, int], key: Sequence[str], columns: Sequence[str]
) -> list[Change]:
    """There is always an insert, which creates the table or leaves a receipt."""
    return [
        Change(
            mutation,
            planned.where(asks(mutation)).select(*map(column, key if mutation is Mutation.DELETE else columns)),
            key,
            counts[mutation.value],
        )
        for mutation in map(Mutation, actions())
        if counts[mutation.value] or mutation is Mutation.INSERT
    ]


def _orderable(field: T.StructField) -> T.StructField:
    if not isinstance(field.dataType, (T.NumericType, T.BinaryType, *TIMES)):
        raise RunError(
            f"the field '{field.name}' orders the records and holds {field.dataType.simpleString()}, in which 10 may "
            "come before 9; cast it to a number or a time"
        )
    return field
