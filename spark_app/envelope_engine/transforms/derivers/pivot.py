"""The `pivot` deriver."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_column, find_names, raise_in_step, refuse_clashes
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import PivotOptions


class PivotDeriver(Deriver[PivotOptions]):
    def derive(self, context: Context) -> DataFrame:
        options, rows = self.options, context.rows_of(self.options.step)
        entity = find_names(rows, options.entity_fields)
        key, value = find_column(rows, options.key_field), find_column(rows, options.value_field)
        keys = options.keys if options.keys is not None else _keys_in(context, rows.select(key))
        refuse_clashes([*entity, *(name or "null" for name in keys)], "change the key in an earlier step")
        # Envelope takes any one of several values. The lowest and the highest tell whether they differ.
        values = [F.when(key.cast("string").eqNullSafe(F.lit(name)), value) for name in keys]
        columns = (_only_value(context, each, name or "null", entity) for name, each in zip(keys, values, strict=True))
        return (
            rows.groupBy(*map(column, entity)).agg(*columns) if keys else rows.select(*map(column, entity)).distinct()
        )


MAX_KEYS = 10_000


def _keys_in(context: Context, keys: DataFrame) -> Sequence[str | None]:
    found = [
        row[0]
        for row in context.session.transfer.as_text(keys.distinct().orderBy(column(keys.columns[0])), MAX_KEYS + 1)
    ]
    if len(found) > MAX_KEYS:
        raise RunError(f"the pivot has more than the limit of {MAX_KEYS:,} keys")
    return found


def _only_value(context: Context, value: Column, key: str, entity: Sequence[str]) -> Column:
    conflict = F.concat(
        F.lit("the entity "),
        F.struct(*map(column, entity)).cast("string"),
        F.lit(f" has different values for the key '{key}'; keep one in an earlier step, such as a latest deriver"),
    )
    return (
        F.when(F.min(value) != F.max(value), raise_in_step(context.step, conflict)).otherwise(F.min(value)).alias(key)
    )
