"""The step's rows, made ready for a planner that goes by key."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schema_cast import fit, known_columns

COUNT = "\ue000count"


def fitted(context: Context, rows: DataFrame) -> DataFrame:
    """In the table's types, so that what is compared is what would be stored."""
    return fit(context, known_columns(rows, context.table), context.table.schema if context.table else None)


def key_of(context: Context, rows: DataFrame, written: Sequence[str] | None) -> list[str]:
    if names := written or (context.table.primary_key if context.table else ()):
        return find_names(rows, names)
    raise RunError("its planner needs 'fields.key', because the output has no primary key")


def one_row_each(
    context: Context, rows: DataFrame, names: Sequence[str], instant: Sequence[Column] = (), apart: Sequence[str] = ()
) -> DataFrame:
    """Rows that are wholly equal count once. Others that share the key and the time fail the run, as nulls do.

    `names` are the key's fields and then the time's, from which `instant` is read. The columns `apart` may be null,
    and tell such rows apart.
    """
    parts = [*map(column, names[: len(names) - len(instant)]), *instant]

    def offenders(candidates: DataFrame) -> DataFrame:
        groups = candidates.groupBy(*(part.alias(f"p{n}") for n, part in enumerate(parts)), *map(column, apart)).agg(
            F.count(F.lit(1)).alias(COUNT), *(F.min(column(name)).alias(f"w{n}") for n, name in enumerate(names))
        )
        lacking = reduce(or_, (F.col(f"p{n}").isNull() for n in range(len(parts))))
        return groups.withColumn("lacking", lacking).where(F.col("lacking") | (column(COUNT) > 1))

    if offenders(context.session.pinning.gathered(rows)).isEmpty():
        return rows
    rows = context.session.pinning.pin(rows.distinct())
    found = offenders(rows)
    if found.isEmpty():
        return rows
    shown = [F.col(f"w{n}").cast("string") for n in range(len(names))]
    lacking, count, *values = (
        found.select("lacking", column(COUNT), *shown).orderBy(F.desc("lacking"), *shown).take(1)[0]
    )
    which = ", ".join(f"{name} = {'null' if v is None else repr(v)}" for name, v in zip(names, values, strict=True))
    if lacking:
        unread = "; a time must be one that 'time.model.event' can read" if None not in values else ""
        raise RunError(f"a row has {which}, and a planner needs every key and time{unread}; mend or filter such rows")
    raise RunError(f"{count} different rows have {which}; keep one of them, or order them with fields.sequence")
