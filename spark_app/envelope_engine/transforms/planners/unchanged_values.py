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
    order, before = [*records.sequence, DELETED, ARRIVES], (Window.unboundedPreceding, Window.currentRow)
    so_far = Window.partitionBy(*key).orderBy(*instant, *map(column, order)).rowsBetween(*before)
    found = {name: f"\ue000last{n}" for n, name in enumerate(lacks)}
    # In a struct, so that a null is a value too.
    given = {name: F.when(~lacks[name], F.struct(column(name).alias("value"), column(DELETED))) for name in lacks}
    rows = rows.withColumns({found[name]: F.last(value, True).over(so_far) for name, value in given.items()})
    # A replayed record needs no value if a later one of its instant is known, since that one wins.
    from_last = Window.partitionBy(*key, *instant).orderBy(*(column(name).desc() for name in order))
    rows = rows.withColumn(IS_REPLAY, F.bool_or(~column(ARRIVES)).over(from_last.rowsBetween(*before)))

    def value_of(name: str) -> Column:
        cause = (
            f"a record leaves '{name}' unchanged, and its key has no earlier value, as after a change of the key; "
            "have the source send whole rows, and give this one a value or null in a sql step"
        )
        is_unknown = ~column(found[name])[DELETED].eqNullSafe(False) & ~column(IS_REPLAY)
        is_sound = refusing(records.context.step, is_unknown, cause, [*records.key, *records.time])
        return F.when(lacks[name], F.when(is_sound, column(found[name])["value"])).otherwise(column(name))

    return rows.where(column(ARRIVES)).withColumns({name: value_of(name) for name in lacks}).select(*own)
