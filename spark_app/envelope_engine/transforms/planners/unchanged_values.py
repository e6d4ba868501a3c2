"""A change feed may leave a large value out of an update that keeps it, and send a placeholder."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.runtime.expressions import F, Window
from envelope_engine.sdk.columns import column, refusing
from envelope_engine.transforms.planners.feed import DELETED
from envelope_engine.transforms.planners.records import Records

ARRIVES, IS_REPLAY = "\ue000arrives", "\ue000replay"


def restored(records: Records, placeholder: str, known: Sequence[DataFrame]) -> DataFrame:
    """The arriving records, with the value before each placeholder in its place. `known` are the earlier records."""
    forms: dict[T.DataType, Column] = {
        T.StringType(): F.lit(placeholder),
        T.BinaryType(): F.lit(placeholder.encode()),
        **{T.ArrayType(T.StringType(), nulls): F.array(F.lit(placeholder)) for nulls in (True, False)},
    }
    kinds = {name: records.schema[name].dataType for name in records.data}
    lacks = {name: column(name).eqNullSafe(forms[kind]) for name, kind in kinds.items() if kind in forms}
    own = list(map(column, records.rows.columns))
    rows = records.rows.withColumn(ARRIVES, F.lit(True))
    for each in known:
        rows = rows.union(each.select(*own, F.lit(False)))

    key, instant = list(map(column, records.key)), list(map(column, records.instant))
    order = [*instant, *map(column, [*records.sequence, DELETED, ARRIVES])]
    so_far = Window.partitionBy(*key).orderBy(*order).rowsBetween(Window.unboundedPreceding, Window.currentRow)
    at_once = Window.partitionBy(*key).orderBy(*instant).rangeBetween(Window.currentRow, Window.currentRow)
    # In a struct, so that a null is a value too.
    last = {
        name: F.last(F.when(~is_lacking, F.struct(column(name).alias("value"), column(DELETED))), True).over(so_far)
        for name, is_lacking in lacks.items()
    }
    found = {name: f"\ue000last{n}" for n, name in enumerate(last)}
    # A known record of its instant that it does not follow wins anyway.
    rows = rows.withColumns({found[name]: value for name, value in last.items()})
    rows = rows.withColumn(IS_REPLAY, F.bool_or(~column(ARRIVES) & ~column(DELETED)).over(at_once))

    def value_of(name: str) -> Column:
        cause = (
            f"a record leaves '{name}' unchanged, and its key has no earlier value, as after a change of the key; "
            "have the source send whole rows, and give this one a value or null in a sql step"
        )
        is_unknown = ~column(found[name])[DELETED].eqNullSafe(False) & ~column(IS_REPLAY)
        is_sound = refusing(records.context.step, is_unknown, cause, [*records.key, *records.time])
        return F.when(lacks[name], F.when(is_sound, column(found[name])["value"])).otherwise(column(name))

    return rows.where(column(ARRIVES)).withColumns({name: value_of(name) for name in lacks}).select(*own)
