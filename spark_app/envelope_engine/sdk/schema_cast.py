"""Making rows fit a table. A value that the table would change or could not hold fails the run."""

import re
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.core.suggestions import suggest
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import aggregate, column, raise_in_step, refuse_clashes
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.destination import Destination
from envelope_engine.sdk.evolution import alterations, evolved, holds, reshaped

TO_EVOLVE = "set evolve: true in the output"
TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)
# In a field's metadata: the digits after the second that a timestamp column keeps, if fewer than six.
SECOND_DIGITS = "second_digits"
# There too, Spark notes that a string column is a char(n) or varchar(n).
CHAR_TYPE = "__CHAR_VARCHAR_TYPE_STRING"


def table_field(schema: T.StructType, name: str, may_evolve: bool = False) -> T.StructField:
    found = [f for f in schema if f.name == name] or [f for f in schema if f.name.lower() == name.lower()]
    if len(found) != 1:
        raise RunError(
            f"the table has no column '{name}'{suggest(name, schema.names)}; "
            f"{f'{TO_EVOLVE}, ' * may_evolve}add it to the table, or leave it out of the step"
        )
    return found[0]


def by_name_or_position(given: Sequence[str], wanted: Sequence[str], whose: str, cure: str) -> list[str]:
    """The given name for each wanted one. They go by position, as in Envelope, unless the names say otherwise."""
    by_lower, order = {name.lower(): name for name in given}, [name.lower() for name in wanted]
    if sorted(by_lower) == sorted(order) and len(given) == len(wanted):
        return [by_lower[name] for name in order]
    if len(given) != len(wanted) or any(
        g.lower() in order and g.lower() != w for g, w in zip(given, order, strict=True)
    ):
        raise RunError(
            f"its columns ({', '.join(given)}) match those of {whose} ({', '.join(wanted)}) "
            f"neither by name nor by position; {cure}"
        )
    return list(given)


def known_columns(rows: DataFrame, table: Destination | None) -> DataFrame:
    if not (table and table.schema and table.drops_other_columns):
        return rows
    known = {name.lower() for name in table.schema.names}
    return rows.select(*(column(name) for name in rows.columns if name.lower() in known))


def fit(context: Context, rows: DataFrame, schema: T.StructType | None) -> DataFrame:
    """The same columns, under the table's names and types."""
    values = fitted_values(context, rows, schema)
    return rows.select(*(value.alias(name) for name, value in values.items())) if schema else rows


def fitted_values(context: Context, rows: DataFrame, schema: T.StructType | None) -> dict[str, Column]:
    refuse_clashes(rows.columns, "rename one")
    known = {name.lower() for name in schema.names} if schema else set()
    for field in rows.schema if schema is None or (context.table and context.table.evolves) else ():
        if field.dataType == T.NullType() and field.name.lower() not in known:
            raise RunError(f"the column '{field.name}' has no type to create it with; cast its null in a sql step")
    if schema is None:
        return {name: column(name) for name in rows.columns}
    may_evolve = bool(context.table and context.table.may_evolve)
    pairs = [(field, table_field(schema, field.name, may_evolve)) for field in rows.schema]
    # A column of a file with no value in it is read as text, and fits any type.
    texts = [given.name for given, wanted in pairs if given.dataType == T.StringType() != wanted.dataType]
    counts = dict(
        zip(texts, aggregate(rows, [(F.count, column(name)) for name in texts]) if texts else (), strict=True)
    )
    return {
        wanted.name: fit_value(
            context, T.StructField(given.name, T.NullType()) if counts.get(given.name) == 0 else given, wanted
        )
        for given, wanted in pairs
    }


def fit_value(context: Context, given: T.StructField, wanted: T.StructField) -> Column:
    original, source, kind = column(given.name), given.dataType, wanted.dataType

    def refusal(*cause: Column) -> Column:
        return raise_in_step(context.step, F.concat(*cause)).cast(kind)

    value = original
    digits = wanted.metadata.get(SECOND_DIGITS)
    if source == T.NullType():
        value = F.lit(None).cast(kind)
    elif holds(kind, source) and digits is None:
        value = reshaped(original, source, kind)
    elif source.simpleString() != kind.simpleString() or digits is not None:
        _check_alike(context, given.name, source, kind)
        converted = original.try_cast(kind)
        survives = converted.try_cast(source).eqNullSafe(original)
        if digits is not None:
            survives &= original.isNull() | (F.unix_micros(original.cast("timestamp")) % 10 ** (6 - digits) == 0)
        shown = kind.simpleString() + ("" if digits is None else f"({digits})")
        where = f" does not fit the table's column '{wanted.name}' of type {shown}; round or cast it in a sql step"
        where += f", or {TO_EVOLVE}" * _could_evolve(context, source, kind)
        value = F.when(survives, converted).otherwise(refusal(original.cast("string"), F.lit(where)))
    if limit := re.fullmatch(r"(?:var)?char\(([0-9]+)\)", wanted.metadata.get(CHAR_TYPE, "")):
        where = f"' is longer than the table's column '{wanted.name}' of type {limit[0]}; cut it in a sql step"
        value = F.when(F.length(value) > int(limit[1]), refusal(F.lit("'"), value, F.lit(where))).otherwise(value)
    if given.nullable and not wanted.nullable:
        value = F.coalesce(value, refusal(F.lit(f"the table's column '{wanted.name}' cannot be null, and a row's is")))
    return value


def _could_evolve(context: Context, source: T.DataType, kind: T.DataType) -> bool:
    old, given = (T.StructType([T.StructField("value", each)]) for each in (kind, source))
    new = evolved(old, given)
    return bool(context.table and context.table.may_evolve and any(alterations(old, new)) and holds(new, given))


def _check_alike(context: Context, name: str, source: T.DataType, kind: T.DataType) -> None:
    cure = f", or {TO_EVOLVE}" * _could_evolve(context, source, kind)
    while isinstance(source, T.ArrayType) and isinstance(kind, T.ArrayType):
        source, kind = source.elementType, kind.elementType
    if not any(isinstance(source, family) and isinstance(kind, family) for family in (T.NumericType, TIMES)):
        raise RunError(
            f"the column '{name}' holds {source.simpleString()}, and the table's holds {kind.simpleString()}; "
            f"cast it in a sql step{cure}"
        )
