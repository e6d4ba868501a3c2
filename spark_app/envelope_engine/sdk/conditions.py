"""Users' SQL conditions on one row, such as `delete.when`."""

from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql.types import BooleanType, DataType, NullType, StructType

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_field, find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.receipts import digest

MET = "envelope condition"


def columns_of(rows: DataFrame, condition: str) -> list[str]:
    from envelope_engine.spec.formats.queries import columns_in, parse_condition  # The parser is slow to import.

    return list(dict.fromkeys(find_names(rows, columns_in(parse_condition(condition)))))


def types_in(rows: DataFrame, condition: str) -> dict[str, DataType]:
    """Of the columns and nested fields that it names."""
    from envelope_engine.spec.formats.queries import parse_condition, paths_in

    def field_of(kind: DataType, name: str) -> DataType:
        return find_field(kind, name).dataType if isinstance(kind, StructType) else NullType()

    whole: DataType = rows.schema
    return {".".join(path): reduce(field_of, path, whole) for path in paths_in(parse_condition(condition))}


def marked(context: Context, rows: DataFrame, condition: str) -> DataFrame:
    """With the column MET. As in WHERE, a row for which the condition is null does not meet it."""
    view = f"envelope_rows_{digest(context.step)}"
    context.session.register(view, rows)
    # The line break ends a comment.
    rows = context.session.sql(f"SELECT *, ({condition}\n) AS `{MET}` FROM {view}")
    if (kind := rows.schema[MET].dataType) != BooleanType():
        raise RunError(f"the condition {condition} gives {kind.simpleString()}, and not true or false")
    return rows.withColumn(MET, F.coalesce(column(MET), F.lit(False)))


def meeting(context: Context, rows: DataFrame, condition: str, meets: bool = True) -> DataFrame:
    return marked(context, rows, condition).where(column(MET) if meets else ~column(MET)).drop(MET)
