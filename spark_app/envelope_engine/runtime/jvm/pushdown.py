"""Keeping filters on floats away from files' statistics, which leave NaN out and tell -0.0 from 0.0."""

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import DataType, DoubleType, FloatType, StructType

from envelope_engine.core.quoting import quoted
from envelope_engine.runtime.expressions import F


def without_float_pushdown(rows: DataFrame) -> DataFrame:
    """Spark gives a source only the filters on bare columns. Multiplying by one changes no value."""
    fields = rows.schema.fields
    if not any(_has_floats(each.dataType) for each in fields):
        return rows
    columns = [(each, F.col(quoted(each.name))) for each in fields]
    return rows.select(
        *(
            _times_one(column, each.dataType).alias(each.name, metadata=each.metadata)
            if _has_floats(each.dataType)
            else column
            for each, column in columns
        )
    )


def _has_floats(kind: DataType) -> bool:
    """Filters on arrays and maps are never pushed down."""
    if isinstance(kind, StructType):
        return any(_has_floats(each.dataType) for each in kind)
    return isinstance(kind, FloatType | DoubleType)


def _times_one(value: Column, kind: DataType) -> Column:
    if not isinstance(kind, StructType):
        return value * F.lit(1).cast(kind)
    changed = value
    for each in kind:
        if _has_floats(each.dataType):
            changed = changed.withField(quoted(each.name), _times_one(value[each.name], each.dataType))
    return changed
